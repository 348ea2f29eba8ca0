package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/resources"
)

// applyMakingWay applies an object that may be a departing one under a new name. Deletes come last, so the
// old one may still hold a host, a port or a name that is unique. With Recreate it is then deleted first.
func (b *batch) applyMakingWay(ctx context.Context, t *task) (resources.Change, error) {
	var deleted []*task
	for {
		change, err := b.applyNow(ctx, t)
		if err == nil || change.Undo != nil {
			return change, err
		}
		holder := b.departingHolder(t, err, deleted)
		switch {
		case holder == nil:
			return change, err
		case !b.mayRecreate(t):
			return change, fmt.Errorf("%w; %s holds that until it is deleted at the end of the run, and --recreate (the option Recreate) deletes it first", err, holder.ID)
		}
		if err := b.makeWay(ctx, holder, t); err != nil {
			return resources.Change{}, t.named(fmt.Errorf("it has to wait until %s is gone: %w", holder.ID, err))
		}
		if deleted = append(deleted, holder); b.DryRun {
			return b.applyUnchecked(ctx, t, t.object.Live)
		}
	}
}

// departingHolder returns an object that the run is going to delete and that a refusal is about, other than those tried.
func (b *batch) departingHolder(t *task, refusal error, tried []*task) *task {
	b.makingWay.Lock()
	defer b.makingWay.Unlock()
	for _, holder := range b.tasks {
		departs := holder.verb == plan.Prune || holder.verb == plan.Delete && !b.InOrder && b.applied[holder.key()] == nil
		if departs && holder.deletesSomething() && !slices.Contains(tried, holder) && plan.Blocks(holder.object, t.object, refusal) {
			return holder
		}
	}
	return nil
}

// makeWay deletes an object ahead of its turn, unless another apply has, and waits until it has gone.
func (b *batch) makeWay(ctx context.Context, holder, t *task) error {
	b.makingWay.Lock()
	defer b.makingWay.Unlock()
	if holder.written != nil {
		return holder.Err
	}
	holder.object.MakesWayFor = t.key()
	if err := b.write(ctx, holder); err != nil {
		return err
	}
	return b.await(ctx, plan.Node{Action: plan.AwaitGone}, []*task{holder})
}
