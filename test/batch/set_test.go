package batch_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const (
	app    = applier.Set("app")
	parent = "configmap/davit-set-app"
	scope  = `{.metadata.annotations.applyset\.kubernetes\.io/contains-group-kinds}|{.metadata.annotations.applyset\.kubernetes\.io/additional-namespaces}`
)

func TestASetPrunesAnyKindInAnyNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"
	s.Apply(Join(ConfigMap("stays", ""), WithMetadata(secret("far", "x"), "namespace: "+far), role), app)
	s.Expect(parent, scope, "ClusterRole.rbac.authorization.k8s.io,ConfigMap,Secret|"+far)
	found, err := applier.Members(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
	Must(t, err)
	Same(t, "members", len(found), 3)

	t.Log("an apply outside the set leaves the membership alone")
	s.Quietly(func() { s.Apply(role) })

	result := s.Apply(ConfigMap("stays", ""), app)
	Same(t, "actions", Actions(result), map[string]resources.Action{"stays": resources.Unchanged, "far": resources.Deleted, s.Namespace: resources.Deleted})
	s.Absent("secret/"+far+"/far", "clusterrole/$NS", "lease/davit-set-app")
	s.Expect(parent, scope, "ConfigMap|")

	_, err = s.Run(applier.New(), app)
	Mentions(t, err, "nothing to apply")
	_, err = s.Run(applier.New(), app, applier.AllowEmpty(true))
	Must(t, err)
	s.Absent("configmap/stays", parent)
	if _, err := applier.Members(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace)); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("got %v", err)
	}
}

func TestWhatASetKeeps(t *testing.T) {
	t.Parallel()
	s := New(t)
	stays := Join(WithMetadata(ConfigMap("stays", ""), inOwn), Service("web", "selector: {a: b}, ports: [{port: 1}]"), Gadget("stays", ""))
	s.Apply(Join(stays, ownNamespace, CRD(AnySpec), ConfigMap("adopted", ""), ConfigMap("owner", ""),
		WithMetadata(ConfigMap("annotated", ""), "annotations: {"+applier.KeepAnnotation+": 'true'}"),
		"{apiVersion: v1, kind: Endpoints, metadata: {name: manual}}"), app)
	s.Await("endpoints/web", "{.metadata.name}", "web")
	owner := func(object, more string) string {
		return "{metadata: {ownerReferences: [{apiVersion: v1, " + s.Field(object, "kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}") + more + "}]}}"
	}
	s.Edit("configmap/adopted", owner("service/web", ", controller: true"))
	s.Edit("service/web", owner("configmap/owner", ""))

	kept := map[string]string{}
	for _, item := range s.Apply(stays, app, applier.AllowDataLoss(true)).Items {
		if item.Action == applier.Kept {
			kept[item.ID.Kind+" "+strings.ReplaceAll(item.ID.Name, s.Namespace, "NS")] = strings.ReplaceAll(item.Message, s.Namespace, "NS")
		}
	}
	Same(t, "kept", kept, map[string]string{
		"Endpoints web":       "it only inherited the set's label",
		"ConfigMap adopted":   "Service web controls it",
		"ConfigMap annotated": "it has the annotation " + applier.KeepAnnotation,
		"ConfigMap owner":     "deleting it would delete Service NS/web",
		"Namespace NS-own":    "deleting it would delete ConfigMap NS-own/stays",

		"CustomResourceDefinition gadgets.NS.test": "deleting it would delete Gadget NS/stays",
	})
	s.Present("endpoints/web", "configmap/adopted", "configmap/annotated", "configmap/owner", "namespace/$NS-own", "gadgets.$NS.test/stays")
	s.Absent("endpoints/manual")
}

func TestAKeepAnnotationThatComesDuringTheRunHolds(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("stays", ""), secret("left", "x")), app)
	before(s, "delete", "secrets", func() { s.Edit("secret/left", "{metadata: {annotations: {"+applier.KeepAnnotation+": 'true'}}}") })
	Same(t, "action", Actions(s.Apply(ConfigMap("stays", ""), app))["left"], applier.Kept)
	s.Present("secret/left")
	s.Expect(parent, scope, "ConfigMap,Secret|")
}

func TestWhatASetRefusesBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("stays", ""), dataClaim), app)
	s.Apply(ConfigMap("taken", ""), applier.Set("rival"))
	s.Quietly(func() {
		_, err := s.Try(Join(ConfigMap("stays", "a: new"), ConfigMap("taken", "")), app)
		Mentions(t, err, "PersistentVolumeClaim "+s.Namespace+"/data: holds data", "/taken", "set "+s.Namespace+"/rival")

		for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError} {
			s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Resource == "persistentvolumeclaims" }, proxy.Do(proxy.Fail(code))))
			_, err = s.Try(ConfigMap("stays", "a: new"), app, quick(), applier.AllowDataLoss(true))
			Mentions(t, err, "listing its members of kind PersistentVolumeClaim")
		}
		s.Via.SetHook(nil)
	})
	s.Apply(ConfigMap("stays", ""), app, applier.AllowDataLoss(true), applier.Wait(true))
	s.Absent("persistentvolumeclaim/data")
}

func TestFailedDiscoveryIsNotNoMembers(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(CRD(AnySpec))
	s.Apply(Join(ConfigMap("stays", ""), Gadget("one", "")), app)
	s = s.As(s.Access) // a client that has discovered nothing
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return strings.Contains(r.Path, ".test") }, proxy.Do(proxy.Fail(http.StatusServiceUnavailable))))
	s.Quietly(func() {
		_, err := s.Try(ConfigMap("stays", ""), app, quick())
		Mentions(t, err, "Gadget")
	})
}

func TestAMemberWhoseDeleteFailedStaysAMember(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("stays", ""), secret("left", "x")), app)
	s.Via.SetHook(proxy.Every(writeOf("delete", "secrets"), proxy.Do(proxy.Fail(http.StatusForbidden))))
	_, err := s.Try(Service("new", "clusterIP: None"), app, applier.NoRollback(true))
	Mentions(t, err, "/left")
	s.Via.SetHook(nil)
	s.Apply(ConfigMap("stays", ""), app)
	s.Absent("secret/left", "service/new")
}

func TestASetThatBringsItsOwnNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	home := applier.Namespace(s.Namespace + "-own")
	declared := Join(ConfigMap("c", ""), ownNamespace)
	if _, err := s.Try(Join(declared, refused), app, home); err == nil || errors.Is(err, applier.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	s.Absent("namespace/$NS-own")

	s.Apply(declared, app, home)
	s.Create(WithMetadata(secret("theirs", "x"), inOwn))
	_, err := s.Run(applier.New(), app, home, applier.DeleteSet(true))
	Mentions(t, err, "holds data", "theirs")
	s.Remove("secret/$NS-own/theirs")

	s.Via.Reset()
	_, err = s.Run(applier.New(), app, home, applier.DeleteSet(true), applier.Wait(true))
	Must(t, err)
	var deleted []string
	for _, r := range s.Via.Writes().Where(func(r proxy.Request) bool { return r.Verb == "delete" && !r.IsDryRun() }) {
		deleted = append(deleted, r.Resource)
	}
	Same(t, "deletes", deleted, []string{"configmaps", "leases", "namespaces", "configmaps", "secrets"})
	s.Absent("namespace/$NS-own")
}

func release(name string) string {
	var documents []string
	for i := range 5 {
		documents = append(documents, ConfigMap(fmt.Sprint("shared", i), "from: "+name), ConfigMap(fmt.Sprint(name, i), "from: "+name))
	}
	return Join(documents...)
}

func TestTwoRunsStartedTogetherEndAsOneOrTheOther(t *testing.T) {
	t.Parallel()
	s := New(t)
	for range 5 {
		var runs sync.WaitGroup
		for _, name := range []string{"left", "right"} {
			queue := applier.New(app)
			queue.Apply(s.Read(release(name))...)
			runs.Go(func() {
				if _, err := s.Run(queue); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		var sources []string
		for _, obj := range s.List("configmaps") {
			if from := s.Field("configmap/"+obj.GetName(), "{.data.from}"); from != "" {
				sources = append(sources, from)
			}
		}
		if len(sources) != 10 || len(slices.Compact(slices.Clone(sources))) != 1 {
			t.Fatalf("a mixture: %v", sources)
		}
	}
}

func TestADeadHoldersLeaseLapses(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: davit-set-app}, spec: {holderIdentity: dead-host, leaseDurationSeconds: 100000}}")
	_, err := s.Try(ConfigMap("c", ""), app, quick(), applier.Timeout(time.Second))
	if Mentions(t, err, "held by dead-host"); !errors.Is(err, jujuerrors.Timeout) {
		t.Errorf("not a Timeout: %v", err)
	}

	s.Edit("lease/davit-set-app", "{spec: {leaseDurationSeconds: 10}}")
	clock, done := testclock.NewClock(time.Now()), make(chan error)
	var told string
	queue := applier.New(app, applier.WithClock(clock), applier.OnProgress(func(i applier.Item) { told += i.Message }))
	queue.Apply(s.Read(ConfigMap("c", ""))...)
	go func() {
		_, err := s.Run(queue)
		done <- err
	}()
	Must(t, clock.WaitAdvance(9*time.Second, time.Minute, 1))
	Must(t, clock.WaitAdvance(0, time.Minute, 1))
	s.Absent("configmap/c")
	clock.Advance(time.Second)
	Must(t, <-done)
	Same(t, "progress", told, "set "+s.Namespace+"/app is held by dead-host")
}

func TestARunThatLosesItsLeaseStopsWriting(t *testing.T) {
	t.Parallel()
	s := New(t)
	clock := testclock.NewClock(time.Now())
	var once sync.Once
	_, err := s.Try(Join(ConfigMap("first", ""), ConfigMap("second", "")), app, applier.InOrder(true), applier.WithClock(clock),
		applier.OnProgress(func(applier.Item) {
			once.Do(func() { // the process was suspended, and another run took over
				s.Edit("lease/davit-set-app", "{spec: {holderIdentity: successor}}")
				clock.Advance(11 * time.Second)
			})
		}))
	Mentions(t, err, "lost its Lease to successor", "/first: created, not undone")
	s.Present("configmap/first")
	s.Absent("configmap/second")
	s.Expect("lease/davit-set-app", "{.spec.holderIdentity}", "successor")
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("changed", "a: old"), ConfigMap("same", ""), secret("left", "x")), app)
	was := members(s)
	s.Via.Reset()
	result, err := s.Try(Join(ConfigMap("changed", "a: new"), ConfigMap("same", ""), ownNamespace, WithMetadata(ConfigMap("inside", ""), inOwn),
		CRD(AnySpec), Gadget("custom", "a: 1")), app, applier.DryRun(true), applier.Wait(true))
	Must(t, err)
	Same(t, "actions", Actions(result), map[string]resources.Action{
		"changed": resources.Configured, "same": resources.Unchanged, "left": resources.Deleted, "inside": resources.Created,
		"custom": resources.Created, s.Namespace + "-own": resources.Created, "gadgets." + s.Namespace + ".test": resources.Created,
	})
	_, err = s.Try(Workload("Deployment", "refused", "replicas: -1", ""), applier.DryRun(true))
	Mentions(t, err, "spec.replicas")
	Same(t, "writes", s.Via.Requests().Where(IsRealWrite).String(), "")
	Same(t, "members", members(s), was)
}
