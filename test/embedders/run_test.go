package embedders_test

import (
	"context"
	"errors"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAPanicReachesTheCallerAfterTheUndo(t *testing.T) {
	t.Parallel()
	errBug := errors.New("a bug in the program")
	panics := func(context.Context) error { panic(errBug) }
	for name, add := range map[string]func(*Story, applier.Applier) applier.Option{
		"in Apply": func(s *Story, queue applier.Applier) applier.Option {
			queue.Apply(acting{s.Read(Workload("Deployment", "web", "", ""))[0].(*object), panics})
			return nil
		},
		"in OnProgress": func(s *Story, queue applier.Applier) applier.Option {
			queue.Apply(s.Read(Workload("Deployment", "web", "", ""))...)
			return applier.OnProgress(func(item applier.Item) {
				if item.ID.Name == "web" {
					panic(errBug)
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, queue := New(t), applier.New()
			s.Apply(Join(ConfigMap("a", "k: old"), ConfigMap("left", "")), app, applier.History(3))
			queue.Apply(s.Read(ConfigMap("a", "k: new"))...)
			option := add(s, queue)
			func() {
				defer func() {
					if err, _ := recover().(error); !errors.Is(err, errBug) {
						t.Errorf("recovered %v", err)
					}
				}()
				_, _ = s.Run(queue, app, option)
			}()
			s.Expect("configmap/a", "{.data.k}", "old")
			s.Present("configmap/left")
			s.AwaitAbsent("deployment/web")
			Same(t, "Leases", len(s.List("leases")), 0)
			revisions, err := applier.Revisions(t.Context(), s.Davit, "app", applier.Namespace(s.Namespace))
			Must(t, err)
			Same(t, "the outcome", revisions[len(revisions)-1].Outcome, applier.OutcomeUndone)
			s.Apply(ConfigMap("a", "k: next"), app, applier.LeaseTimeout(0))
		})
	}
}

func TestANestedRunOnAnotherClusterHasItsOwnJournal(t *testing.T) {
	t.Parallel()
	here := New(t)
	there := In(t, harness.Private(t, harness.Options{Plane: controlplane.Options{NoControllers: true}}))
	there.Create("{apiVersion: v1, kind: Namespace, metadata: {name: " + here.Namespace + "}}")
	there.Namespace = here.Namespace // Both clusters have an object of the same name.
	here.Apply(ConfigMap("a", "k: here"))
	there.Apply(ConfigMap("a", "k: there"))

	queue := applier.New()
	queue.Apply(acting{here.Read(ConfigMap("a", "k: new here"))[0].(*object), func(ctx context.Context) error {
		nested := applier.New(applier.Namespace(there.Namespace))
		nested.Apply(there.Read(ConfigMap("a", "k: new there"))...)
		_, err := nested.Run(ctx, there.Davit)
		return err
	}})
	queue.Apply(here.Read(refused)...)
	_, err := here.Run(queue)
	if Mentions(t, err, "refused"); errors.Is(err, applier.ErrPartial) {
		t.Error(err)
	}
	here.Expect("configmap/a", "{.data.k}", "here")
	there.Expect("configmap/a", "{.data.k}", "new there")
}

func TestWhatTheFirstReadKeptIsDecidedAgainUnderTheLease(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("a", "k: old"), annotated(ConfigMap("left", ""), "keep: 'true'"), annotated(ConfigMap("common", ""), "shared: 'true'")), app)
	takesLease := func(r proxy.Request) bool { return r.Verb == "create" && r.Resource == "leases" }
	s.Via.SetHook(proxy.Nth(1, takesLease, func(proxy.Request) proxy.Action {
		s.Edit("configmap/left", "{metadata: {annotations: {davit-k8s.github.io/keep: null}}}")
		s.Edit("configmap/common", "{metadata: {annotations: {davit-k8s.github.io/shared: null}}}")
		return proxy.Pass()
	}))
	queue := applier.New()
	applier.Sync(queue, s.Read(ConfigMap("common", "")), s.Read(ConfigMap("a", "k: new")))
	result, err := s.Run(queue, app)
	Must(t, err)
	Same(t, "the actions", Actions(result), actions{"a": resources.Configured, "left": resources.Deleted, "common": resources.Deleted})
	s.Absent("configmap/left", "configmap/common")
}
