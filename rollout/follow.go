package rollout

import (
	"context"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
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

// follow takes the steps that next asks for, until one is the last. next
// returns nil while there is nothing to do. It is shown snapshots from watches,
// which cost no request but may lag, so a step is taken only if next asks for
// it again after a direct read.
func (c *call) follow(ctx context.Context, ids []resources.ID, next func([]*Snapshot) step) error {
	mirror := observe.NewCaches(ctx, c.api)
	defer mirror.Close()
	for {
		snapshots, err := c.snapshots(observe.NewServer(ctx, c.api), ids)
		if err != nil {
			return err
		}
		done := false
		if take := next(snapshots); take != nil {
			done, err = take(ctx)
		} else {
			err = c.awaitStep(ctx, mirror, ids, snapshots, next)
		}
		if done || err != nil {
			return err
		}
	}
}

// awaitStep returns when the watches show something to do, or cannot tell.
// next never sees them differ from the direct read in a spec or a canary's state.
func (c *call) awaitStep(ctx context.Context, mirror *observe.Caches, ids []resources.ID, read []*Snapshot, next func([]*Snapshot) step) error {
	pollAt := c.now().Add(observe.PollInterval)
	_, _ = c.snapshots(mirror, ids) // starts the watches
	for {
		timer := c.api.Clock().NewTimer(tick)
		select {
		case <-mirror.Changed():
		case <-timer.Chan():
		case <-ctx.Done():
		}
		timer.Stop()
		if err := ctx.Err(); err != nil {
			return kube.Classify(err)
		}
		snapshots, err := c.snapshots(mirror, ids)
		if err != nil && c.now().Before(pollAt) {
			continue
		}
		if err != nil || !slices.EqualFunc(read, snapshots, sameSpec) || next(snapshots) != nil {
			return nil
		}
	}
}

func sameSpec(a, b *Snapshot) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.DaemonSet.UID == b.DaemonSet.UID && a.DaemonSet.Generation == b.DaemonSet.Generation && canary.Text(a.raw) == canary.Text(b.raw)
}
