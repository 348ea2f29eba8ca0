package releases_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// killedAfter runs do with a client whose first n writes reach the server, and no request after them.
// To the cluster that is a killed process. It reports whether there was a write left to stop.
func killedAfter(s *Story, n int, do func(victim *Story)) (killed bool) {
	var mu sync.Mutex
	victim := s.As(s.Access)
	victim.Via.SetHook(func(r proxy.Request) proxy.Action {
		mu.Lock()
		defer mu.Unlock()
		if isRenewal := r.Resource == "leases" && r.Verb == "patch"; IsRealWrite(r) && !isRenewal && r.Resource != "selfsubjectreviews" {
			n--
		}
		if killed = killed || n < 0; killed {
			return proxy.Fail(http.StatusForbidden)
		}
		return proxy.Pass()
	})
	do(victim)
	mu.Lock()
	defer mu.Unlock()
	return killed
}

// expectSettled checks that the cluster is wholly at a release, with nothing locked and nothing left over.
func expectSettled(t *testing.T, s *Story, release, limit int) {
	t.Helper()
	Same(t, "the release", releaseAt(s), release)
	Same(t, "missing", missing(t, s), nil)
	members, err := applier.Members(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	Same(t, "members", len(members), 2)
	s.Absent("lease/davit-set-app", "configmap/large0")
	all := revisions(t, s)
	if len(all) > limit || !all[len(all)-1].Current || slices.ContainsFunc(all, func(r applier.Revision) bool { return r.Outcome == applier.OutcomeRunning }) {
		t.Errorf("the history is %+v", all)
	}
}

// eachKill tells a story once for each number of writes, and checks that the last is the first at which no run is killed.
func eachKill(t *testing.T, writes int, tell func(t *testing.T, s *Story, n int) (killed bool)) {
	for n := 1; n <= writes; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			Same(t, "killed", tell(t, New(t), n), n < writes)
		})
	}
}

func TestARunThatIsKilledAtAnyWriteCanBeRolledBack(t *testing.T) {
	t.Parallel()
	// The Lease, two parts each of the revision and the journal, the parent, four applies, a prune, the outcome, the parent, a trim, the journal's parts and the Lease.
	const writes, outcome = 17, 12
	eachKill(t, writes, func(t *testing.T, s *Story, n int) bool {
		for _, documents := range []string{release(9), release(1)} {
			_, err := s.Try(documents, app, applier.History(2))
			Must(t, err)
		}
		killed := killedAfter(s, n, func(victim *Story) { _, _ = victim.Try(Join(release(2), large(2, 2)), app) })
		all := revisions(t, s, quick())
		latest := all[len(all)-1]
		Same(t, "interrupted", latest.Outcome == applier.OutcomeInterrupted, n > 1 && n < outcome)
		Same(t, "half stored", latest.Damage != "", n == 2)
		Same(t, "the target", rollback(t, s, 0, quick()).RollbackTo.Revision, 2)
		expectSettled(t, s, 1, 2)
		return killed
	})
}

func TestARollbackThatIsKilledAtAnyWriteCanRunAgain(t *testing.T) {
	t.Parallel()
	// The Lease, one part, the journal, the parent, two applies, a prune, the outcome, the parent, the journal and the Lease.
	eachKill(t, 11, func(t *testing.T, s *Story, n int) bool {
		for i := 1; i <= 3; i++ {
			_, err := s.Try(release(i), app, history)
			Must(t, err)
		}
		killed := killedAfter(s, n, func(victim *Story) { _, _ = tryRollback(t, victim, 1) })
		to := 0
		if !killed {
			to = 1
		}
		Same(t, "the target", rollback(t, s, to, quick()).RollbackTo.Revision, 1)
		expectSettled(t, s, 1, 5)
		return killed
	})
}

func TestADeleteThatIsKilledAtAnyWriteLeavesNothingWhenItRunsAgain(t *testing.T) {
	t.Parallel()
	// The Lease, the journal, the parent, two members, a revision, the parent, the journal and the Lease.
	eachKill(t, 9, func(t *testing.T, s *Story, n int) bool {
		_, err := s.Try(release(1), app, history)
		Must(t, err)
		killed := killedAfter(s, n, func(victim *Story) { _, _ = victim.Run(applier.New(), app, applier.DeleteSet(true)) })
		_, err = s.Run(applier.New(), app, applier.DeleteSet(true), quick())
		Must(t, err)
		s.Absent("configmap/settings", "secret/token1")
		Same(t, "bookkeeping", bookkeeping(s), nil)
		return killed
	})
}

func TestAKilledCommandShowsAsInterrupted(t *testing.T) {
	t.Parallel()
	s := New(t)
	davit(t, s, release(1), "apply", "-f", "-", "--set", "app", "--history", "5").MustSucceed(t)
	pruning := make(chan struct{})
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return r.Verb == "delete" && r.Name == "token1" }, func(proxy.Request) proxy.Action {
		close(pruning)
		return proxy.Block(nil)
	}))
	process := harness.Command{Kubeconfig: s.Via.Kubeconfig, Stdin: release(2), Args: strings.Fields("apply -f - --set app")}.Start(t)
	<-pruning
	process.Signal(os.Kill)
	process.Wait()
	expectOutput(t, davit(t, s, "", "history", "--set", "app"), 0, "2         interrupted")
	expectOutput(t, davit(t, s, "", "rollback", "--set", "app"), 0, "revision 1, the current one, since revision 2 did not finish")
	expectSettled(t, s, 1, 3)
}

func TestAKilledRunThatOnlyMendsDriftIsRolledBackToTheCurrentRevision(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(release(1), app, history)
	s.Apply(release(2), app)
	s.Remove("secret/token2")
	Same(t, "killed", killedAfter(s, 1, func(victim *Story) { _, _ = victim.Try(release(2), app) }), true)
	Same(t, "the target", rollback(t, s, 0, quick()).RollbackTo.Revision, 2)
	expectSettled(t, s, 2, 2)
}
