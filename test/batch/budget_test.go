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
	}{
		"install a set":            {nil, apply(v1, app), 29, 26},
		"repeat it":                {apply(v1, app, history), apply(v1, app), 7, 0},
		"upgrade and prune":        {apply(v1, app), apply(v2, app), 14, 16},
		"upgrade with a history":   {apply(v1, app, history), apply(v2, app), 16, 22},
		"take over from a manager": {apply(v1, applier.FieldManager("old")), apply(v2, app, applier.TakeOver("old")), 43, 21},
		"fail and undo": {apply(v1, app, history), func(t *testing.T, s *Story) {
			_, err := s.Try(Join(v2, refused), app, applier.InOrder(true))
			Mentions(t, err, "refused")
		}, 23, 23},
		"roll back": {both, func(t *testing.T, s *Story) {
			_, err := applier.Rollback(t.Context(), s.Davit, "app", 0, applier.Namespace(s.Namespace))
			Must(t, err)
		}, 27, 22},
		"sync without a set": {apply(v1), func(t *testing.T, s *Story) {
			queue := applier.New()
			applier.Sync(queue, s.Read(v1), s.Read(v2))
			_, err := s.Run(queue)
			Must(t, err)
		}, 12, 10},
		"delete a set": {both, func(t *testing.T, s *Story) {
			_, err := s.Run(applier.New(), app, applier.DeleteSet(true))
			Must(t, err)
		}, 16, 24},
		"disown a set": {both, func(t *testing.T, s *Story) {
			_, err := applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace))
			Must(t, err)
		}, 14, 24},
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
			if writes := len(sent.Where(proxy.Request.IsWrite)); writes > c.writes || len(sent)-writes > c.reads {
				t.Errorf("%d reads and %d writes, want at most %d and %d:\n%s", len(sent)-writes, writes, c.reads, c.writes, sent)
			}
		})
	}
}
