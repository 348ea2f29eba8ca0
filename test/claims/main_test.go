// Package claims_test proves that davit claims no success and no undo that is false, behind a proxy and beside other writers.
package claims_test

import (
	"testing"
	"time"

	"github.com/juju/clock"
	"github.com/juju/clock/testclock"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

func begin(t *testing.T) *Story {
	t.Parallel()
	return New(t)
}

// fastClock runs davit's delays fifty times as fast.
func fastClock() clock.Clock { return testclock.NewDilatedWallClock(20 * time.Millisecond) }

func quick() applier.Option { return applier.WithClock(fastClock()) }

// waited gives the options of a run that waits, and in which no container has to stay up.
func waited(more ...applier.Option) []applier.Option {
	return append([]applier.Option{applier.Wait(true), applier.Timeout(harness.Timeout), applier.WithWaitOption(resources.Steady(0))}, more...)
}

// onceReported calls act at the first report of a wait that matches.
func onceReported(match func(resources.Progress) bool, act func()) applier.Option {
	hasActed := false
	return applier.WithWaitOption(resources.OnProgress(func(p resources.Progress) {
		if !hasActed && match(p) {
			hasActed = true
			act()
		}
	}))
}

func isPending(p resources.Progress) bool { return !p.Done }

func withImage(kind, spec, tag, more string) string {
	return Workload(kind, "web", spec, "containers: [{name: app, image: '127.0.0.1:1/app:"+tag+"', "+more+"}]")
}
