package batch_test

import (
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// TestTenStoriesKeepToTheirRequests holds the common runs to the requests that they need, on a client that has discovered nothing.
func TestTenStoriesKeepToTheirRequests(t *testing.T) {
	t.Parallel()
	cluster := harness.Private(t, harness.Options{Plane: controlplane.Options{NoControllers: true}})
	const history = applier.History(5)
	v1, v2 := mixed(20, 0), mixed(15, 5) // Five objects change, and five leave.
	apply := func(documents string, opts ...applier.Option) func(*testing.T, *Story) {
		return func(t *testing.T, s *Story) {
			_, err := s.Try(documents, opts...)
			Must(t, err)
		}
	}
	both := func(t *testing.T, s *Story) {
		apply(v1, app, history)(t, s)
		apply(v2, app)(t, s)
	}
	for name, c := range map[string]struct {
		before, run   func(*testing.T, *Story)
		reads, writes int
		// checks are the dry runs and the reviews of rights.
		checks int
	}{
		"install a set":            {nil, apply(v1, app), 29, 26, 1},
		"repeat it":                {apply(v1, app, history), apply(v1, app), 7, 0, 0},
		"upgrade and prune":        {apply(v1, app), apply(v2, app), 16, 16, 11},
		"upgrade with a history":   {apply(v1, app, history), apply(v2, app), 18, 18, 12},
		"take over from a manager": {apply(v1, applier.FieldManager("old")), apply(v2, app, applier.TakeOver("old")), 49, 21, 16},
		"fail and undo": {apply(v1, app, history), func(t *testing.T, s *Story) {
			_, err := s.Try(Join(v2, refused), app, applier.InOrder(true))
			Mentions(t, err, "refused")
		}, 25, 20, 14},
		"roll back": {both, func(t *testing.T, s *Story) {
			_, err := applier.Rollback(t.Context(), s.Davit, "app", 0, applier.Namespace(s.Namespace))
			Must(t, err)
		}, 28, 18, 12},
		"sync without a set": {apply(v1), func(t *testing.T, s *Story) {
			queue := applier.New()
			applier.Sync(queue, s.Read(v1), s.Read(v2))
			_, err := s.Run(queue)
			Must(t, err)
		}, 13, 10, 11},
		"delete a set": {both, func(t *testing.T, s *Story) {
			_, err := s.Run(applier.New(), app, applier.DeleteSet(true))
			Must(t, err)
		}, 17, 23, 16},
		"disown a set": {both, func(t *testing.T, s *Story) {
			_, err := applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace))
			Must(t, err)
		}, 14, 23, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := In(t, cluster.Env(t))
			if c.before != nil {
				c.before(t, s)
			}
			s = s.As(s.Access)
			c.run(t, s)
			// How often a Lease is renewed depends on how long the run takes.
			sent := s.Via.Requests().Where(func(r proxy.Request) bool { return r.Resource != "leases" || r.Verb == "create" || r.Verb == "delete" })
			writes, checks := len(sent.Where(IsRealWrite)), len(sent.Where(proxy.Request.IsDryRun))
			if reads := len(sent) - writes - checks; reads > c.reads || writes > c.writes || checks > c.checks {
				t.Errorf("%d reads, %d writes and %d checks, want at most %d, %d and %d:\n%s", reads, writes, checks, c.reads, c.writes, c.checks, sent)
			}
		})
	}
}
