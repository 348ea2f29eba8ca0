package releases_test

import (
	"errors"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestARollbackThatWasUndoneKeepsItsTarget(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, applier.History(2))
	s.Apply(release(2), app)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return IsRealWrite(r) && r.Name == "settings" }, proxy.Do(proxy.Fail(403))))
	_, err := tryRollback(t, s, 0)
	Mentions(t, err, "/settings")
	Same(t, "outcomes", outcomes(t, s), "1 succeeded, 2 succeeded, 3 undone")
	rollback(t, s, 0)
	Same(t, "the release", releaseAt(s), 1)
}

func TestAnOlderRevisionDoesNotStandInForADamagedCurrentOne(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	s.Apply(release(2), app)
	s.Edit("secret/davit-set-app.v2-1", "{metadata: {annotations: null}}")
	_, err := tryRollback(t, s, applier.CurrentRevision)
	Same(t, "the release", releaseAt(s), 2)
	if Mentions(t, err, "revision 2 is damaged"); !errors.Is(err, jujuerrors.NotValid) {
		t.Errorf("not NotValid: %v", err)
	}
}

func TestARollbackRemovesWhatALaterRevisionAddedUnderAnotherFieldManager(t *testing.T) {
	t.Parallel()
	for name, managers := range map[string][2]applier.FieldManager{"from the default": {"", "ci"}, "to the default": {"ci", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(release(1), Workload("Deployment", "web", "", "")), app, history, managers[0])
			s.Apply(Join(release(2), Workload("Deployment", "web", "minReadySeconds: 1", Container("args: [second]"))), app, managers[1])
			s.Edit("deployment/web", "{metadata: {labels: {theirs: kept}}}")
			rollback(t, s, 0)
			Same(t, "the release", releaseAt(s), 1)
			s.Expect("deployment/web", "{.metadata.labels.theirs}{.spec.minReadySeconds}{.spec.template.spec.containers[0].args}", "kept")
			Same(t, "missing", missing(t, s), nil)
			s.Quietly(func() { rollback(t, s, 1) })
		})
	}
}

func TestARollbackDoesNotBringBackASetThatWasDeletedMeanwhile(t *testing.T) {
	t.Parallel()
	s := New(t)
	other := s.As(s.Access)
	s.Apply(release(1), app, history)
	s.Apply(release(2), app)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.Verb == "create" && r.Resource == "leases" }, func(proxy.Request) proxy.Action {
		if _, err := other.Run(applier.New(), app, applier.DeleteSet(true)); err != nil {
			t.Error(err)
		}
		return proxy.Pass()
	}))
	if _, err := tryRollback(t, s, 0); !errors.Is(err, resources.ErrConflict) {
		t.Errorf("got %v", err)
	}
	s.Absent("configmap/settings")
	Same(t, "bookkeeping", bookkeeping(s), nil)
}
