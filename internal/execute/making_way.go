package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/resources"
)

// applyMakingWay applies an object that may be a departing one under a new name. Deletes come last, so the
// old one may still hold a host, a port or a name that is unique. Where the plan allows, it is then deleted first.
func (w writer) applyMakingWay(ctx context.Context, it *item, apply call, remove func(context.Context, *item) error) (resources.Change, error) {
	var removed []*item
	for {
		change, err := apply(ctx, it)
		if err == nil || change.Undo != nil {
			return change, err
		}
		if setKeeper(w).yieldRoom(ctx, it, err) {
			continue
		}
		holder := w.departingHolder(it, err, removed)
		switch {
		case holder == nil:
			return change, err
		case !it.planned.MayRecreate:
			return change, fmt.Errorf("%w; %s holds that until it is deleted at the end of the run, and --recreate (the option Recreate) deletes it first", err, holder.ID)
		case holder.approved != nil && holder.approved.MakesWayFor == meta.ID{}:
			return change, it.named(fmt.Errorf("%w: %s would have to be deleted first", errkind.ErrStale, holder.ID))
		}
		if err := w.makeWay(ctx, holder, it, remove); err != nil {
			return resources.Change{}, it.named(fmt.Errorf("it has to wait until %s is gone: %w", holder.ID, err))
		}
		removed, it.hasMadeWay = append(removed, holder), true
	}
}

// departingHolder returns an object that the run is going to delete and that a refusal is about, other than those tried.
func (w writer) departingHolder(it *item, refusal error, tried []*item) *item {
	refuser := kube.RefuserOf(refusal)
	if refuser != kube.Admission && refuser != kube.Allocator {
		return nil
	}
	for _, i := range w.run.plan.MayMakeWay() {
		holder := w.run.items[i]
		isNamed := refuser == kube.Admission && holder.planned.MayBeARival() && kube.NamesRival(refusal, holder.planned.ID, it.planned.ID)
		isAllocated := refuser == kube.Allocator && holder.planned.HoldsAllocationOf(*it.planned)
		if (isNamed || isAllocated) && !slices.Contains(tried, holder) {
			return holder
		}
	}
	return nil
}

// makeWay deletes an object ahead of its turn, unless another apply has, and waits until it has gone.
func (w writer) makeWay(ctx context.Context, holder, successor *item, remove func(context.Context, *item) error) error {
	w.run.makingWay.Lock()
	defer w.run.makingWay.Unlock()
	if holder.wasCalled() {
		return holder.Err
	}
	holder.madeWayFor = successor.planned.ID
	if err := remove(ctx, holder); err != nil || w.run.DryRun {
		return err
	}
	return waiter(w).awaitGone(ctx, plan.Operation{}, []*item{holder})
}
