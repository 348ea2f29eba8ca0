package rollout

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/resources"
)

// tick is how often a wait looks again at what depends on the time.
const tick = 500 * time.Millisecond

// step is something to do about what has been seen. done ends the wait.
type step func(ctx context.Context) (done bool, err error)

// finish is the step that ends a wait.
func finish(err error) step {
	return func(context.Context) (bool, error) { return true, err }
}

// follower is one wait on some workloads.
type follower struct {
	*call
	ids        []resources.ID
	next       func([]*Snapshot) step
	steadiness *wait.Steadiness
	caches     *observe.Caches // nil until a read has left nothing to do
	read       []*Snapshot     // the last that came from the server
	readAt     time.Time
}

// follow takes the steps that next asks for, until one is the last. next
// returns nil while there is nothing to do. It is shown snapshots from watches,
// and a step is taken only if next asks for it again after a direct read.
func (c *call) follow(ctx context.Context, ids []resources.ID, next func([]*Snapshot) step) error {
	f := &follower{call: c, ids: ids, next: next, steadiness: wait.NewSteadiness(c.steady, c.now())}
	loop := wait.Loop{Clock: c.api.Clock(), Interval: tick, Read: f.readAndAct, Watch: f.watch, Peek: f.peek, Steadiness: f.steadiness}
	err := loop.Run(ctx)
	if f.caches != nil {
		f.caches.Close()
	}
	return err
}

func (f *follower) readAndAct(ctx context.Context) (wait.Outcome, error) {
	snapshots, err := f.snapshots(observe.NewServer(ctx, f.api), f.ids)
	if err != nil {
		return wait.Over, err
	}
	// A silent watch may have hidden a start, which must not turn into a timeout.
	isTimeUp := f.now().Sub(f.began) >= f.timeout && f.readAt.Sub(f.began) < f.timeout
	f.discountUnsteady(snapshots, f.read == nil || isTimeUp)
	f.read, f.readAt = snapshots, f.now()
	take := f.next(snapshots)
	if take == nil {
		return wait.Pending, nil
	}
	if done, err := take(ctx); done || err != nil {
		return wait.Over, err
	}
	return wait.Acted, nil
}

func (f *follower) watch(ctx context.Context) <-chan struct{} {
	f.caches = observe.NewCaches(ctx, f.api)
	return f.caches.Changed()
}

// peek reports whether the watches show something to do, or cannot tell.
// next never sees them differ from the direct read in a spec or a canary's state.
func (f *follower) peek(context.Context, bool) (bool, error) {
	snapshots, err := f.snapshots(f.caches, f.ids)
	if err != nil {
		return f.now().Sub(f.readAt) >= observe.PollInterval, nil
	}
	f.discountUnsteady(snapshots, false)
	return !slices.EqualFunc(f.read, snapshots, sameSpec) || f.next(snapshots) != nil, nil
}

// discountUnsteady makes a pod of the current revision unavailable while one of its containers has yet to stay up.
func (f *follower) discountUnsteady(snapshots []*Snapshot, unwatched bool) {
	for _, s := range filter(snapshots, func(s *Snapshot) bool { return s != nil }) {
		for _, sl := range s.slots {
			for i := range sl.pods {
				p := &sl.pods[i]
				if causes := f.steadiness.Causes([]*corev1.Pod{p.Object}, s.at, unwatched); len(causes) > 0 && p.Current && p.Available {
					p.Available, p.Reason, p.Message = false, causes[0].Reason, causes[0].Message
				}
			}
		}
	}
}

func sameSpec(a, b *Snapshot) bool {
	if a == nil || b == nil {
		return a == b
	}
	was, is := a.facts.object, b.facts.object
	return was.GetUID() == is.GetUID() && was.GetGeneration() == is.GetGeneration() && canary.Text(a.raw) == canary.Text(b.raw)
}
