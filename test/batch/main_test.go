// Package batch_test proves conflicts, faults, undo and sets on a real control plane.
package batch_test

import (
	"testing"
	"time"

	"github.com/juju/clock/testclock"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	"github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

// refused is a Deployment that only its real write finds fault with.
var refused = story.Refused()

// quick runs davit's delays fifty times as fast.
func quick() applier.Option {
	return applier.WithClock(testclock.NewDilatedWallClock(20 * time.Millisecond))
}

func writeOf(verb, resource string) func(proxy.Request) bool {
	return func(r proxy.Request) bool { return story.IsRealWrite(r) && r.Verb == verb && r.Resource == resource }
}

// before lets someone else act just before the first such write reaches the server.
func before(s *story.Story, verb, resource string, act func()) {
	s.Via.SetHook(proxy.Nth(1, writeOf(verb, resource), func(proxy.Request) proxy.Action {
		act()
		return proxy.Pass()
	}))
}
