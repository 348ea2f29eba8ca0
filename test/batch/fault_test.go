package batch_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func secret(name, value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {key: '" + value + "'}}"
}

func binding(role string) string {
	return "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: recreated}, roleRef: {kind: ClusterRole, name: " + role + "}}"
}

// The upgrade from oldRelease to newRelease creates, changes, recreates and prunes, and both widens and narrows the set.
var (
	oldRelease = Join(ConfigMap("changed", "a: old, dropped: x"), ConfigMap("pruned", "a: old"), Service("pruned", "ports: [{port: 1}]"),
		binding("view"), Workload("Deployment", "changed", "replicas: 0", Container("env: [{name: OLD}]")))
	newRelease = Join(ConfigMap("changed", "a: new"), secret("created", "new"),
		binding("edit"), Workload("Deployment", "changed", "replicas: 0", Container("env: [{name: NEW}]")))
)

// members returns every object of the releases with its record, and nothing of the set's bookkeeping.
func members(s *Story) map[string]string {
	state := map[string]string{}
	for _, resource := range []string{"configmaps", "secrets", "services", "rolebindings", "deployments"} {
		for _, obj := range s.List(resource) {
			if name := obj.GetName(); name != "kube-root-ca.crt" && !strings.HasPrefix(name, "davit-set-app") {
				content := Comparable(&obj)
				delete(content, "metadata")
				state[resource+"/"+name] = fmt.Sprint(content, len(obj.GetLabels()), obj.GetAnnotations()["record.davit-k8s.github.io/davit"])
			}
		}
	}
	return state
}

func TestAFaultAtEachWriteLeavesWhollyOldOrWhollyNew(t *testing.T) {
	t.Parallel()
	opts := []applier.Option{applier.Set("app"), applier.Recreate(true), applier.Concurrency(1)}
	// A renewal comes with time, not with the batch.
	counted := func(r proxy.Request) bool { return IsRealWrite(r) && (r.Resource != "leases" || r.Verb != "patch") }
	s := New(t)
	s.Apply(oldRelease, opts...)
	old := members(s)
	s.Via.Reset()
	s.Apply(newRelease, opts...)
	next, writes := members(s), s.Via.Requests().Where(counted)
	if len(writes) < 12 {
		t.Fatalf("the upgrade makes too few writes:\n%s", writes)
	}
	for _, fault := range []string{"refused", "500 once", "500 for good", "answer lost", "cancelled", "cancelled and lost"} {
		for n, write := range writes {
			t.Run(fmt.Sprint(fault, " at ", n+1, " ", write.Verb, " ", write.Resource), func(t *testing.T) {
				t.Parallel()
				s := New(t)
				s.Apply(oldRelease, opts...)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				hook, fired := faultAt(n+1, counted, fault, cancel)
				s.Via.SetHook(hook)
				queue := applier.New(applier.Namespace(s.Namespace))
				if fault == "500 for good" { // which uses up its retries
					queue = applier.New(applier.Namespace(s.Namespace), quick())
				}
				queue.Apply(s.Read(newRelease)...)
				result, err := queue.Run(ctx, s.Davit, opts...)

				want := next
				if err != nil {
					want = old
				}
				mends := fault == "500 once" || fault == "answer lost"
				if !fired.Load() || errors.Is(err, applier.ErrPartial) || result.Changed() != (err == nil) || mends && err != nil {
					t.Errorf("fired %t, changed %t, error %v", fired.Load(), result.Changed(), err)
				}
				Same(t, fmt.Sprint("members after ", err), members(s), want)

				s.Via.SetHook(nil)
				s.Apply(newRelease, append(opts, quick(), applier.Timeout(time.Hour))...)
				Same(t, "members after the next run", members(s), next)
				s.Absent("lease/davit-set-app")
				Same(t, "Secrets, of which none is a journal", len(s.List("secrets")), 1)
			})
		}
	}
}

// faultAt breaks the n-th counted request and, for a lasting fault, each repeat of it.
func faultAt(n int, counted func(proxy.Request) bool, fault string, cancel func()) (proxy.Hook, *atomic.Bool) {
	var fired atomic.Bool
	var seen atomic.Int64
	var broken atomic.Value
	return proxy.Every(counted, func(r proxy.Request) proxy.Action {
		same := r.Verb + r.Path
		if r.Resource != "leases" {
			same += string(r.Body)
		}
		if seen.Add(1) == int64(n) {
			fired.Store(true)
			broken.Store(same)
		} else if fault != "500 for good" || broken.Load() != same {
			return proxy.Pass()
		}
		if strings.HasPrefix(fault, "cancelled") {
			cancel()
		}
		switch fault {
		case "refused":
			return proxy.Fail(http.StatusForbidden)
		case "500 once", "500 for good":
			return proxy.Fail(http.StatusInternalServerError)
		case "answer lost", "cancelled and lost":
			return proxy.LoseAnswer()
		}
		return proxy.Pass()
	}), &fired
}

func TestWhatIsRetried(t *testing.T) {
	t.Parallel()
	quota := apierrors.NewConflict(schema.GroupResource{Resource: "resourcequotas"}, "q", errors.New("the object has been modified; please apply your changes"))
	webhook := apierrors.NewInternalError(errors.New(`failed calling webhook "a.test": connection refused`))
	for name, c := range map[string]struct {
		action  proxy.Action
		retried bool
	}{
		"throttling":        {proxy.Throttle(1), true},
		"unavailable":       {proxy.Fail(http.StatusServiceUnavailable), true},
		"a broken link":     {proxy.Drop(), true},
		"quota contention":  {proxy.Answer(quota.Status()), true},
		"a webhook not up":  {proxy.Answer(webhook.Status()), true},
		"a refusal":         {proxy.Fail(http.StatusForbidden), false},
		"an invalid object": {proxy.Fail(http.StatusUnprocessableEntity), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			var tries atomic.Int64
			s.Via.SetHook(proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
				if tries.Add(1) <= 3 {
					return c.action
				}
				return proxy.Pass()
			}))
			_, err := s.Try(ConfigMap("c", ""), quick(), applier.Conflicts(fail))
			if want := map[bool]int64{true: 4, false: 1}[c.retried]; (err == nil) != c.retried || tries.Load() != want {
				t.Errorf("%d tries, want %d; error %v", tries.Load(), want, err)
			}

			s.Via.SetHook(proxy.Every(IsRealWrite, proxy.Do(c.action)))
			_, err = s.Try(ConfigMap("never", ""), quick())
			Mentions(t, err, "ConfigMap "+s.Namespace+"/never")
		})
	}
}

func TestALostAnswerIsUndoneLikeAnyWrite(t *testing.T) {
	t.Parallel()
	for object, versions := range map[string][2]string{
		// The server defaults what the patch drops, and clears what it leaves.
		"deployment/web": {Workload("Deployment", "web", "replicas: 0, strategy: {type: Recreate}", "terminationGracePeriodSeconds: 300"), Workload("Deployment", "web", "", "")},
		"service/web":    {Service("web", "type: NodePort, ports: [{port: 1}]"), Service("web", "ports: [{port: 1}]")},
	} {
		for _, cancelled := range []bool{false, true} {
			s := New(t)
			s.Apply(versions[0], applier.Wait(true))
			was := s.Field(object, "{.spec}")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s.Via.SetHook(proxy.Nth(1, IsRealWrite, func(proxy.Request) proxy.Action {
				if cancelled {
					cancel()
				}
				return proxy.LoseAnswer()
			}))
			queue := applier.New(applier.Namespace(s.Namespace), applier.InOrder(true))
			queue.Apply(s.Read(versions[1], refused)...)
			if result, err := queue.Run(ctx, s.Davit); err == nil || result.Changed() {
				t.Errorf("got %v", err)
			}
			Same(t, fmt.Sprint(object, ", cancelled ", cancelled), s.Field(object, "{.spec}"), was)
		}
	}
}

func TestAWriteThatHadToBeCutOffIsReported(t *testing.T) {
	t.Parallel()
	s := New(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Via.SetHook(proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
		cancel()
		return proxy.Block(nil)
	}))
	queue := applier.New(applier.Namespace(s.Namespace), quick())
	queue.Apply(s.Read(ConfigMap("c", ""))...)
	_, err := queue.Run(ctx, s.Davit)
	if Mentions(t, err, "may still land"); !errors.Is(err, applier.ErrPartial) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAFaultDoesNotBringBackAnObservedObjectThatWasDeleted(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Workload("DaemonSet", "agent", "", ""))
	ds := resources.NewDaemonSet("agent", s.Namespace, nil)
	Must(t, ds.Get(t.Context(), s.Davit))
	ds.Spec.MinReadySeconds = 1
	s.Via.SetHook(proxy.Nth(1, IsRealWrite, func(proxy.Request) proxy.Action {
		s.Remove("daemonset/agent")
		return proxy.Fail(http.StatusInternalServerError)
	}))
	if _, err := ds.Apply(t.Context(), s.Davit); !errors.Is(err, resources.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestABatchOutlastsARestartOfTheServer(t *testing.T) {
	t.Parallel()
	s := In(t, harness.Private(t, harness.Options{Plane: controlplane.Options{NoControllers: true}}))
	restarted := make(chan error, 1)
	var once sync.Once
	queue := applier.New(applier.Namespace(s.Namespace), applier.InOrder(true), applier.Set("app"), applier.OnProgress(func(applier.Item) {
		once.Do(func() {
			s.Plane.StopAPIServer()
			go func() { restarted <- s.Plane.RestartAPIServer(t.Context()) }()
		})
	}))
	queue.Apply(s.Read(ConfigMap("a", ""), ConfigMap("b", ""))...)
	_, err := queue.Run(t.Context(), s.Client)
	Must(t, <-restarted)
	Must(t, err)
	s.Present("configmap/a", "configmap/b")
}

func TestErrorsHaveTheirKinds(t *testing.T) {
	t.Parallel()
	s := New(t)
	for code, kind := range map[int]error{401: jujuerrors.Unauthorized, 403: jujuerrors.Forbidden, 422: jujuerrors.NotValid, 405: jujuerrors.NotSupported, 504: jujuerrors.Timeout} {
		s.Via.SetHook(proxy.Every(IsRealWrite, proxy.Do(proxy.Fail(code))))
		_, err := s.Try(ConfigMap("c", ""), quick())
		var status apierrors.APIStatus
		if !errors.Is(err, kind) || !errors.As(err, &status) || status.Status().Status != metav1.StatusFailure {
			t.Errorf("%d: %v is not %v", code, err, kind)
		}
	}
	err := resources.NewDaemonSet("absent", s.Namespace, nil).Get(t.Context(), s.Davit)
	if !errors.Is(err, jujuerrors.NotFound) || !apierrors.IsNotFound(err) {
		t.Errorf("got %v", err)
	}
}
