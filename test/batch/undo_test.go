package batch_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestUndoKeepsWhatOthersWroteMeanwhile(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("c", "a: old, b: old, dropped: old"))
	before(s, "create", "deployments", func() {
		s.Edit("configmap/c", "{data: {b: theirs, more: theirs}}")
		s.Remove("configmap/replaced")
		s.Create(ConfigMap("replaced", "a: theirs"))
	})
	result, err := s.Try(Join(ConfigMap("c", "a: new, b: new, added: new"), ConfigMap("replaced", ""), ConfigMap("created", ""), refused))
	Mentions(t, err, "spec.replicas")
	Same(t, "actions", Actions(result), map[string]resources.Action{"c": applier.Undone, "replaced": applier.Undone, "created": applier.Undone, "refused": applier.Failed})
	s.Expect("configmap/c", "{.data}", `{"a":"old","b":"theirs","dropped":"old","more":"theirs"}`)
	s.Expect("configmap/replaced", "{.data.a}", "theirs")
	s.Absent("configmap/created")

	t.Log("the record is the old one again")
	s.Apply(ConfigMap("c", "a: old"))
	s.Expect("configmap/c", "{.data}", `{"a":"old","more":"theirs"}`)
}

func TestUndoMakesDeletedObjectsAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	doomed := Join(Service("web", "type: NodePort, ports: [{port: 1}]"), secret("web", "x"), Workload("DaemonSet", "web", "", ""),
		"{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {suspend: true, template: {spec: {restartPolicy: Never, "+Container("")+"}}}}")
	s.Apply(doomed)
	state := func() string {
		return fmt.Sprint(s.Field("service/web", "{.spec}"), Comparable(s.Get("secret/web")), Comparable(s.Get("daemonset/web")), Comparable(s.Get("job/web")))
	}
	was := state()
	s.Apply(ConfigMap("last", ""))
	s.Via.SetHook(proxy.Every(writeOf("delete", "configmaps"), proxy.Do(proxy.Fail(http.StatusForbidden))))
	queue := applier.New(applier.InOrder(true))
	queue.Delete(s.Read(doomed, ConfigMap("last", ""))...)
	if _, err := s.Run(queue); err == nil || errors.Is(err, applier.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	Same(t, "objects", state(), was)
	s.Quietly(func() { s.Apply(doomed) })
}

func TestWhatUndoCannotRestoreIsNamed(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Via.SetHook(proxy.Every(writeOf("delete", "configmaps"), proxy.Do(proxy.Fail(http.StatusForbidden))))
	result, err := s.Try(Join(ConfigMap("stuck", ""), secret("fine", "x"), refused))
	Mentions(t, err, "spec.replicas", "ConfigMap "+s.Namespace+"/stuck: created, not undone")
	Same(t, "partial", errors.Is(err, applier.ErrPartial) && result.Items[0].UndoErr != nil, true)
	Same(t, "actions", Actions(result), map[string]resources.Action{"stuck": resources.Created, "fine": applier.Undone, "refused": applier.Failed})

	result, err = s.Try(Join(secret("kept", "x"), refused), applier.NoRollback(true))
	Mentions(t, err, "Secret "+s.Namespace+"/kept: created")
	Same(t, "partial", errors.Is(err, applier.ErrPartial) && result.Changed(), true)
	s.Present("secret/kept")
}

const (
	ownNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}"
	inOwn        = "namespace: $NS-own"
	dataClaim    = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	dataVolume   = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}"
)

func TestUndoSparesWhatHoldsData(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		batch     string
		meanwhile func(*Story)
		spared    []string
		gone      []string
	}{
		"an empty namespace goes": {
			Join(ownNamespace, WithMetadata(dataClaim, inOwn), WithMetadata(Service("web", "selector: {a: b}, ports: [{port: 1}]"), inOwn)),
			func(*Story) {}, nil, []string{"namespace/$NS-own"},
		},
		"a namespace with another's object stays": {
			Join(ownNamespace, WithMetadata(ConfigMap("mine", ""), inOwn)),
			func(s *Story) { s.Create(WithMetadata(secret("theirs", "x"), inOwn)) },
			[]string{"namespace/$NS-own"}, []string{"configmap/$NS-own/mine"},
		},
		"a bound claim stays, with its volume and namespace": {
			Join(ownNamespace, dataVolume, WithMetadata(dataClaim, inOwn)),
			func(s *Story) { s.Await("persistentvolumeclaim/$NS-own/data", "{.status.phase}", "Bound") },
			[]string{"namespace/$NS-own", "persistentvolume/$NS", "persistentvolumeclaim/$NS-own/data"}, nil,
		},
		"a namespace with an object of an outside owner stays": {
			Join(ownNamespace, strings.Replace(CRD(AnySpec), "Namespaced", "Cluster", 1)),
			func(s *Story) {
				s.Create(Gadget("owner", ""))
				s.Create(WithMetadata(secret("theirs", "x"), inOwn+", ownerReferences: [{apiVersion: $NS.test/v1, kind: Gadget, name: owner, uid: "+s.Field("gadgets.$NS.test/owner", "{.metadata.uid}")+"}]"))
			},
			[]string{"namespace/$NS-own", "customresourcedefinition/gadgets.$NS.test"}, nil,
		},
		"a CRD with another's object stays": {
			CRD(AnySpec), func(s *Story) { s.Create(Gadget("theirs", "")) }, []string{"customresourcedefinition/gadgets.$NS.test"}, nil,
		},
		"a CRD with only the batch's object goes": {
			Join(CRD(AnySpec), Gadget("mine", "")), func(*Story) {}, nil, []string{"customresourcedefinition/gadgets.$NS.test"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			reached, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
			before(s, "create", "deployments", func() {
				close(reached)
				<-release
			})
			queue := applier.New(applier.InOrder(true))
			queue.Apply(s.Read(c.batch, refused)...)
			go func() {
				_, err := s.Run(queue)
				done <- err
			}()
			<-reached
			func() {
				defer close(release)
				c.meanwhile(s)
			}()
			err := <-done
			if errors.Is(err, applier.ErrPartial) != (c.spared != nil) || strings.Count(err.Error(), "spared") != len(c.spared) {
				t.Errorf("got %v", err)
			}
			s.Present(c.spared...)
			s.Absent(c.gone...)
		})
	}
}

func TestAStatefulSetsBadPodDoesNotBlockItsRollback(t *testing.T) {
	t.Parallel()
	s := New(t)
	good := Workload("StatefulSet", "db", "replicas: 2", "")
	s.Apply(good, applier.Wait(true))
	_, err := s.Try(strings.Replace(good, ":v1'", ":missing'", 1), applier.Wait(true), applier.WithWaitOption(resources.Grace{Class: status.ClassImage}))
	if !errors.Is(err, resources.ErrStuck) || errors.Is(err, applier.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	s.Await("pod/db-1", "{.spec.containers[0].image} {.status.phase}", Image+" Running")
}

func TestPropagation(t *testing.T) {
	t.Parallel()
	for _, propagation := range []resources.Propagation{"", resources.Foreground, resources.Orphan} {
		t.Run(string(propagation), func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Workload("DaemonSet", "agent", "", ""), applier.Wait(true))
			pod := "pod/" + s.List("pods")[0].GetName()
			s.Edit(pod, "{metadata: {finalizers: [a.test/hold]}}")
			_, err := resources.NewDaemonSet("agent", s.Namespace, nil).Delete(t.Context(), s.Davit, propagation)
			Must(t, err)
			gone := func(resource string) {
				harness.Eventually(t, resource+" are gone", func() error {
					if left := s.List(resource); len(left) > 0 {
						return fmt.Errorf("%d left", len(left))
					}
					return nil
				})
			}
			switch propagation {
			case resources.Orphan:
				gone("daemonsets")
				s.Expect(pod, "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
				return
			case resources.Foreground:
				s.Await(pod, "{.metadata.deletionGracePeriodSeconds}", "0")
				s.Expect("daemonset/agent", "{.metadata.finalizers[0]}", "foregroundDeletion")
			default:
				s.Absent("daemonset/agent")
			}
			s.Patch(pod, types.MergePatchType, "{metadata: {finalizers: null}}")
			gone("pods")
			gone("daemonsets")
		})
	}
}

func TestACustomResourceIsGoneBeforeItsOperator(t *testing.T) {
	t.Parallel()
	s := New(t)
	app := Join(Workload("Deployment", "operator", "replicas: 0", ""), WithMetadata(Gadget("one", ""), "finalizers: [a.test/cleanup]"))
	s.Apply(Join(CRD(AnySpec), app))
	queue := applier.New()
	queue.Delete(s.Read(app)...)

	_, err := s.Run(queue, applier.Timeout(5*time.Minute), quick())
	Mentions(t, err, "a.test/cleanup", "Gadget "+s.Namespace+"/one: deleted, not undone")
	s.Present("deployment/operator")

	_, err = s.Run(queue, applier.OnProgress(func(i applier.Item) {
		if i.Report.Status == status.Terminated && s.Get("gadgets.$NS.test/one") != nil {
			s.Present("deployment/operator")
			s.Patch("gadgets.$NS.test/one", types.MergePatchType, "{metadata: {finalizers: null}}")
		}
	}))
	Must(t, err)
	s.Absent("deployment/operator", "gadgets.$NS.test/one")
}

func TestDeleteThenApplyReplacesOnEveryRun(t *testing.T) {
	t.Parallel()
	s := New(t)
	queue, job := applier.New(), s.Read(ConfigMap("c", ""))
	queue.Delete(job...)
	queue.Apply(job...)
	seen := map[string]bool{}
	for range 3 {
		_, err := s.Run(queue)
		Must(t, err)
		seen[s.Field("configmap/c", "{.metadata.uid}")] = true
	}
	Same(t, "objects", len(seen), 3)

	s.Apply(dataClaim)
	queue.Delete(s.Read(dataClaim)...)
	queue.Apply(s.Read(dataClaim)...)
	s.Quietly(func() {
		if _, err := s.Run(queue); !errors.Is(err, resources.ErrHoldsData) {
			t.Errorf("got %v", err)
		}
	})
}

func TestUndoOfCustomResources(t *testing.T) {
	t.Parallel()
	s := New(t)
	const gadget = "gadgets.$NS.test/one"
	release := func(field, value string) string {
		return Join(CRD("{type: object, properties: {"+field+": {type: integer}, list: {type: array, items: "+AnySpec+"}}}"), Gadget("one", field+": 3, list: [{name: mine, v: "+value+"}]"))
	}
	s.Apply(release("size", "old"))
	before(s, "create", "deployments", func() { s.Patch(gadget, types.JSONPatchType, "[{op: add, path: /spec/list/-, value: {name: theirs}}]") })
	// The object can be put back only after its schema.
	if _, err := s.Try(Join(release("count", "new"), refused), applier.InOrder(true)); err == nil || errors.Is(err, applier.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	s.Expect(gadget, "{.spec}", `{"list":[{"name":"mine","v":"old"},{"name":"theirs"}],"size":3}`)
}

func TestUndoSaysWhenADeleteTookAClaimAlong(t *testing.T) {
	t.Parallel()
	s := New(t)
	doomed := Join(Workload("StatefulSet", "db", "replicas: 0", ""), ConfigMap("last", ""))
	s.Apply(doomed)
	s.Create(WithMetadata(dataClaim, "ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: "+s.Field("statefulset/db", "{.metadata.uid}")+"}]"))

	queue := applier.New()
	applier.Sync(queue, s.Read(doomed), nil)
	s.Quietly(func() {
		_, err := s.Run(queue)
		Mentions(t, err, "pruning it would destroy PersistentVolumeClaim")
	})

	s.Via.SetHook(proxy.Every(writeOf("delete", "configmaps"), proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := s.Run(queue, applier.AllowDataLoss(true))
	Mentions(t, err, "partly applied", "may have destroyed PersistentVolumeClaim "+s.Namespace+"/data")
}
