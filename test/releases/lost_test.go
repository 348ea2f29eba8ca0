package releases_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAnOlderRevisionDoesNotStandInForADeletedOne(t *testing.T) {
	t.Parallel()
	for name, failsAfterwards := range map[string]bool{"the newest": false, "the current one, before an undone run": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			for n := 1; n <= 3; n++ {
				s.Apply(release(n), app, history)
			}
			s.Expect(parent, `{.metadata.annotations.davit-k8s\.github\.io/latest-revision}`, "3")
			Mentions(t, errors.New(s.Field("secret/davit-set-app.v3-1", `{.metadata.annotations.davit-k8s\.github\.io/header}`)), `"previous":2`)
			if failsAfterwards {
				_, err := s.Try(Join(release(4), refused), app)
				Mentions(t, err, "spec.replicas")
			}
			s.Remove("secret/davit-set-app.v3-1")

			for _, to := range []int{0, applier.CurrentRevision} {
				_, err := tryRollback(t, s, to)
				Mentions(t, err, "revision 3", "name the revision")
			}
			Same(t, "the release", releaseAt(s), 3)
			all := revisions(t, s)
			Mentions(t, errors.New(all[2].Damage), "deleted")
			Same(t, "revision 2 is the current one", all[1].Current, false)
			sets, err := applier.Sets(t.Context(), s.Davit, s.Namespace)
			Must(t, err)
			Same(t, "the current revision in the list", sets[0].Current.Number, 0)

			next := s.Apply(release(3), app)
			Same(t, "the next number", next.Revision, len(all)+1)
			Mentions(t, errors.New(strings.Join(next.Warnings, "\n")), "revision 3", "deleted")
			_, err = tryRollback(t, s, 0)
			Mentions(t, err, "revision 3", "name the revision")
			rollback(t, s, 2)
			Same(t, "the release that was named", releaseAt(s), 2)
		})
	}
}

func TestFailedRunsDoNotPushOutTheTargetOfARollback(t *testing.T) {
	t.Parallel()
	s := New(t)
	fail := func() {
		for range 2 {
			_, err := s.Try(Join(release(9), refused), app)
			Mentions(t, err, "spec.replicas")
		}
	}
	s.Apply(release(1), app, applier.History(2))
	fail()
	s.Apply(release(2), app)
	fail()
	Same(t, "outcomes", outcomes(t, s), "1 succeeded, 4 succeeded, 5 undone, 6 undone")
	rollback(t, s, 0)
	Same(t, "the release", releaseAt(s), 1)
}
