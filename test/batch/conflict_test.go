package batch_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const merge, fail, force = resources.MergeConflicts, resources.FailOnConflict, resources.ForceConflicts

func TestAWriteBetweenReadAndPatch(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy       resources.ConflictPolicy
		theirs, want string
		conflict     []string
	}{
		{merge, "b: theirs", `{"a":"new","b":"theirs"}`, nil},
		{merge, "a: new", `{"a":"new"}`, nil},
		{merge, "a: theirs", `{"a":"theirs"}`, []string{"data.a"}},
		{fail, "b: theirs", `{"a":"old","b":"theirs"}`, []string{"data.b"}},
		{force, "a: theirs, b: theirs", `{"a":"new","b":"theirs"}`, nil},
	} {
		t.Run(fmt.Sprint(c.policy, " ", c.theirs), func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(ConfigMap("c", "a: old"))
			before(s, "patch", "configmaps", func() { s.Edit("configmap/c", "{data: {"+c.theirs+"}}") })
			_, err := s.Try(ConfigMap("c", "a: new"), applier.Conflicts(c.policy))
			s.Expect("configmap/c", "{.data}", c.want)
			if c.conflict == nil {
				Must(t, err)
				return
			}
			conflict, ok := errors.AsType[*resources.ConflictError](err)
			if !ok || !errors.Is(err, resources.ErrConflict) || !apierrors.IsConflict(err) {
				t.Fatalf("got %v", err)
			}
			Same(t, "fields", conflict.Fields, c.conflict)
			Same(t, "managers", conflict.Managers, []string{Other})
			Mentions(t, err, "ConfigMap "+s.Namespace+"/c", Other, c.conflict[0])
		})
	}
}

func TestALostRaceToCreate(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy       resources.ConflictPolicy
		theirs, want string
	}{
		{merge, "b: theirs", `{"a":"mine","b":"theirs"}`},
		{merge, "a: theirs", `{"a":"theirs"}`},
		{fail, "a: theirs", `{"a":"theirs"}`},
		{force, "a: theirs", `{"a":"mine"}`},
	} {
		s := New(t)
		before(s, "create", "configmaps", func() { s.Create(ConfigMap("c", c.theirs)) })
		_, err := s.Try(ConfigMap("c", "a: mine"), applier.Conflicts(c.policy))
		s.Expect("configmap/c", "{.data}", c.want)
		Same(t, fmt.Sprint(c, " conflicts"), errors.Is(err, resources.ErrConflict), c.want == `{"a":"theirs"}`)
	}
}

func TestDeleteUnderConflict(t *testing.T) {
	t.Parallel()
	for _, policy := range []resources.ConflictPolicy{merge, fail, force} {
		s := New(t)
		remove := func() error {
			_, err := s.Read(ConfigMap("c", ""))[0].Delete(t.Context(), s.Davit, resources.Namespace(s.Namespace), policy)
			return err
		}
		s.Apply(ConfigMap("c", "a: old"))
		before(s, "delete", "configmaps", func() {
			s.Remove("configmap/c")
			s.Create(ConfigMap("c", "a: newer"))
		})
		if err := remove(); !errors.Is(err, resources.ErrConflict) {
			t.Errorf("%s of a newer object: %v", policy, err)
		}
		s.Expect("configmap/c", "{.data.a}", "newer")

		before(s, "delete", "configmaps", func() { s.Edit("configmap/c", "{data: {a: edited}}") })
		Same(t, string(policy)+" conflicts", errors.Is(remove(), resources.ErrConflict), policy == fail)
		Same(t, string(policy)+" left it", s.Get("configmap/c") != nil, policy == fail)
	}
}

func TestObservations(t *testing.T) {
	t.Parallel()
	s, ctx := New(t), t.Context()
	declared := Workload("DaemonSet", "agent", "minReadySeconds: 1", "")
	s.Apply(declared)
	read := func() *resources.DaemonSet {
		ds := resources.NewDaemonSet("agent", s.Namespace, nil)
		Must(t, ds.Get(ctx, s.Davit))
		return ds
	}
	apply := func(ds *resources.DaemonSet, opts ...resources.ApplyOption) error {
		_, err := ds.Apply(ctx, s.Davit, opts...)
		return err
	}
	s.Quietly(func() { Must(t, apply(read())) })

	t.Log("a restart stamp outlives the next declaration")
	ds := read()
	ds.Spec.Template.Annotations = map[string]string{"restartedAt": "now"}
	Must(t, apply(ds, fail))
	s.Quietly(func() { s.Apply(declared) })
	s.Expect("daemonset/agent", "{.spec.template.metadata.annotations.restartedAt}", "now")

	t.Log("the version that an Apply leaves is not a read")
	s.Edit("daemonset/agent", "{spec: {minReadySeconds: 2}}")
	ds.Spec.MinReadySeconds = 3
	Must(t, apply(ds, fail))

	t.Log("a Get is")
	ds = read()
	s.Edit("daemonset/agent", "{spec: {minReadySeconds: 4}}")
	ds.Spec.MinReadySeconds = 5
	Mentions(t, apply(ds), "conflict", "spec.minReadySeconds", Other)
	Same(t, "the value after a failure", ds.Spec.MinReadySeconds, 5)

	t.Log("a version set by hand cannot be merged")
	stale := resources.NewDaemonSet("agent", s.Namespace, &ds.DaemonSet)
	Mentions(t, apply(stale), "conflict", "resource version")

	t.Log("nor can an object that has gone")
	s.Remove("daemonset/agent")
	Mentions(t, apply(ds), "conflict", "deleted")
	Must(t, apply(ds, force))
	s.Expect("daemonset/agent", "{.spec.minReadySeconds}", "5")
}

func TestTwentyWritersLoseNoUpdate(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Workload("DaemonSet", "agent", "", "nodeSelector: {none: node}"))
	var read, writers sync.WaitGroup
	read.Add(20)
	for i := range 20 {
		writers.Go(func() {
			ds := resources.NewDaemonSet("agent", s.Namespace, nil)
			err := ds.Get(t.Context(), s.Davit)
			read.Done()
			if read.Wait(); err == nil {
				if name, app := fmt.Sprint("W", i), &ds.Spec.Template.Spec.Containers[0]; i%2 == 0 {
					app.Env = append(app.Env, corev1.EnvVar{Name: name})
				} else {
					ds.Labels = map[string]string{name: "x"}
				}
				_, err = ds.Apply(t.Context(), s.Davit)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	ds, err := s.Client.AppsV1().DaemonSets(s.Namespace).Get(t.Context(), "agent", metav1.GetOptions{})
	Must(t, err)
	Same(t, "env and labels", []int{len(ds.Spec.Template.Spec.Containers[0].Env), len(ds.Labels)}, []int{10, 10})
}

func TestABusyStatusWriterStarvesNothing(t *testing.T) {
	t.Parallel()
	for _, policy := range []resources.ConflictPolicy{merge, fail} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			s := New(t)
			declared := func(i int) string {
				return Workload("DaemonSet", "agent", fmt.Sprint("minReadySeconds: ", i), "nodeSelector: {none: node}")
			}
			s.Apply(declared(0))
			var beats atomic.Int64
			beat := func(ctx context.Context) {
				patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Beat","status":"True","message":"%d"}]}}`, beats.Add(1))
				_, _ = s.Client.AppsV1().DaemonSets(s.Namespace).Patch(ctx, "agent", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			}
			go wait.NonSlidingUntilWithContext(t.Context(), beat, time.Second/20)
			// However slow the machine is, no write gets through without a status write before it.
			s.Via.SetHook(proxy.Every(IsRealWrite, func(proxy.Request) proxy.Action {
				beat(t.Context())
				return proxy.Pass()
			}))
			s.Via.SetDelay(80 * time.Millisecond)
			for i := 1; i <= 10; i++ {
				_, err := s.Try(declared(i), applier.Conflicts(policy))
				Must(t, err)
				s.Expect("daemonset/agent", "{.spec.minReadySeconds}", fmt.Sprint(i))
			}
			_, err := s.Read(declared(0))[0].Delete(t.Context(), s.Davit, resources.Namespace(s.Namespace), policy)
			Must(t, err)
			s.Absent("daemonset/agent")
		})
	}
}

func TestThePatchWithTestsStillSeesAConflict(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Service("web", "ports: [{port: 1}]"))
	var patches atomic.Int64
	s.Via.SetHook(proxy.Every(IsRealWrite, func(r proxy.Request) proxy.Action {
		if patches.Add(1) == 1 {
			s.Patch("service/web", types.MergePatchType, "{status: {conditions: [{type: Beat, status: 'True', reason: Beat, message: '', lastTransitionTime: '2020-01-01T00:00:00Z'}]}}", "status")
		} else if r.ContentType == string(types.JSONPatchType) {
			s.Edit("service/web", "{metadata: {labels: {a: theirs}}}")
		}
		return proxy.Pass()
	}))
	_, err := s.Try(WithMetadata(Service("web", "ports: [{port: 1}]"), "labels: {a: mine}"))
	Mentions(t, err, "conflict", "metadata.labels.a")
	s.Expect("service/web", "{.metadata.labels.a}", "theirs")
}
