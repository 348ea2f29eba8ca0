package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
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
		holder := w.departingHolder(it, err, removed)
		switch mayMakeWay := holder != nil && it.planned.MayRecreate; {
		case !mayMakeWay && setKeeper(w).yieldRoom(ctx, it, err):
			continue
		case !mayMakeWay:
			return change, withHolder(err, holder)
		case holder.approved != nil && holder.approved.MakesWayFor == meta.ID{}:
			return change, it.named(fmt.Errorf("%w: %s would have to be deleted first", errkind.ErrStale, holder.ID))
		}
		if err := w.makeWay(ctx, holder, it, remove); err != nil {
			return resources.Change{}, it.named(fmt.Errorf("it has to wait until %s is gone: %w", holder.ID, err))
		}
		removed, it.hasMadeWay = append(removed, holder), true
	}
}

// withHolder adds to an error the departing object that is in the way, which may be nil.
func withHolder(err error, holder *item) error {
	if holder == nil {
		return err
	}
	return fmt.Errorf("%w; %s holds that until it is deleted at the end of the run, and --recreate (the option Recreate) deletes it first", err, holder.planned.ID)
}

// departingHolder returns an object that the run is going to delete and that a refusal is about, other than those tried.
func (w writer) departingHolder(it *item, refusal error, tried []*item) *item {
	var holds func(holder plan.Object) bool
	switch refuser := kube.RefuserOf(refusal); {
	case refuser == errkind.ByAdmission:
		holds = func(o plan.Object) bool { return o.MayBeARival() && kube.NamesRival(refusal, o.ID, it.planned.ID) }
	case refuser == errkind.ByAllocator:
		holds = func(o plan.Object) bool { return o.HoldsAllocationOf(*it.planned) }
	case kube.SaysQuotaIsUsedUp(refusal):
		shortfall, canFit := kube.QuotaShortfall(refusal)
		makingRoom := w.run.plan.MakingRoom(*it.planned, shortfall)
		holds = func(o plan.Object) bool { return canFit && slices.Contains(makingRoom, o.ID) }
	default:
		return nil
	}
	holders := where(w.departing(holds), func(holder *item) bool { return !slices.Contains(tried, holder) })
	if len(holders) == 0 {
		return nil
	}
	return holders[0]
}

func (w writer) departing(match func(plan.Object) bool) (found []*item) {
	for _, i := range w.run.plan.MayMakeWay() {
		if match(w.run.plan.Objects[i]) {
			found = append(found, w.run.items[i])
		}
	}
	return found
}

// holdersOfPods returns the departing workloads whose pods have what those of an item lack: a port of their node, or room in a quota.
func (w writer) holdersOfPods(it *item, report status.Report) []*item {
	lacksPort := slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return kube.SaysHostPortIsTaken(c.Reason, c.Message) })
	lacksRoom := slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Class == status.ClassQuota })
	if !lacksPort && !lacksRoom {
		return nil
	}
	return w.departing(func(o plan.Object) bool {
		return lacksPort && o.HoldsHostPortOf(*it.planned) || lacksRoom && o.SharesPodQuotaWith(*it.planned)
	})
}

// makeWayForPods deletes those during a wait. No dry run can show that, so a run that is held to a plan does not. A delete that fails ends the run at its own turn.
func (w writer) makeWayForPods(ctx context.Context, it *item, report status.Report) {
	if !it.planned.MayRecreate || it.approved != nil {
		return
	}
	for _, holder := range w.holdersOfPods(it, report) {
		_ = w.deleteAhead(run.With(ctx, w.run.scope()), holder, it, w.write)
	}
}

// withHoldersOfPods adds to the error of a wait the first departing workload that was in the way.
func (w writer) withHoldersOfPods(err error, items []*item, reports []status.Report) error {
	if err == nil || isInProgress(err) {
		return err
	}
	for i, report := range reports {
		if holders := w.holdersOfPods(items[i], report); len(holders) > 0 && (!items[i].planned.MayRecreate || items[i].approved != nil) {
			return withHolder(err, holders[0])
		}
	}
	return err
}

// makeWay deletes an object ahead of its turn, and waits until it has gone.
func (w writer) makeWay(ctx context.Context, holder, successor *item, remove func(context.Context, *item) error) error {
	if err := w.deleteAhead(ctx, holder, successor, remove); err != nil || w.run.DryRun {
		return err
	}
	w.run.makingWay.Lock()
	defer w.run.makingWay.Unlock()
	return waiter(w).awaitGone(ctx, plan.Operation{}, []*item{holder})
}

// deleteAhead does nothing if another object has brought the delete forward already.
func (w writer) deleteAhead(ctx context.Context, holder, successor *item, remove func(context.Context, *item) error) error {
	w.run.makingWay.Lock()
	defer w.run.makingWay.Unlock()
	if holder.wasCalled() {
		return holder.Err
	}
	holder.madeWayFor = successor.planned.ID
	return remove(ctx, holder)
}
