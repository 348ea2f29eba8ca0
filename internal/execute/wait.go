package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// waiter handles the operations that wait.
type waiter struct{ run *Execution }

type waitFunc func(context.Context, kubernetes.Interface, []resources.Resource, ...resources.WaitOption) ([]status.Report, error)

// wait is one wait for some items, and keeps their reports.
func (w waiter) wait(ctx context.Context, await waitFunc, items []*item, more ...resources.WaitOption) error {
	if len(items) == 0 {
		return nil
	}
	awaited := make([]resources.Resource, len(items))
	for i, it := range items {
		awaited[i] = it.value.Resource
	}
	opts := w.options(func(p resources.Progress) {
		it := items[p.Index]
		w.run.Reporter.update(it, func() { it.Report = p.Report })
		w.unblock(ctx, it, p.Report)
		writer(w).makeWayForPods(ctx, it, p.Report)
	})
	if !items[0].planned.IsDelete() {
		w.run.readSecrets(ctx, items)
	}
	reports, err := await(w.context(ctx, w.expected()), w.run.Client, awaited, append(opts, more...)...)
	w.run.Reporter.locked(func() {
		for i, report := range reports {
			items[i].Report = report
		}
	})
	return writer(w).withHoldersOfPods(err, items, reports)
}

func (w waiter) options(onProgress resources.OnProgress) []resources.WaitOption {
	own := []resources.WaitOption{resources.Timeout(w.run.Timeout), onProgress}
	return slices.Concat(own, optionsOfType[resources.WaitOption](w.run.Applies), w.run.Waits)
}

// context tells a wait which failures are older than the run, what the run expects, and which values must not show in a log.
func (w waiter) context(ctx context.Context, expected map[meta.ID]run.Expected) context.Context {
	return run.With(ctx, run.Run{Began: w.run.began, Secrets: w.run.secrets(), Look: lookIn(ctx), Expected: expected})
}

// unblock replaces the pods that hold up a rollout, once its report names one.
func (w waiter) unblock(ctx context.Context, it *item, report status.Report) {
	isHeldUp := slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Reason == "OrderedReady" })
	if e := w.run; isHeldUp && it.planned.Unblocks {
		err := write.ReplaceStuckPods(run.With(ctx, e.scope()), e.API.Uncached(), it.planned.Ref(), write.Options{Manager: e.plan.Shape.Manager})
		if ctx.Err() == nil {
			e.Reporter.Warn(it.named(err))
		}
	}
}

// awaitActive leaves out the Jobs that were seen to succeed, since a time to live may have removed them by now.
func (w waiter) awaitActive(ctx context.Context, _ plan.Operation, items []*item) error {
	w.run.Reporter.locked(func() { items = where(items, func(it *item) bool { return !it.isOpen || !it.planned.MayExpire }) })
	outside, err := w.scaledOutside(ctx, items)
	if err != nil {
		return err
	}
	return w.wait(ctx, excusingOutdatedPods(items), append(items, outside...))
}

// excusingOutdatedPods is WaitActive, but leaves it to awaitMended to judge the failing pods that the run was never going to replace.
func excusingOutdatedPods(items []*item) waitFunc {
	return func(ctx context.Context, client kubernetes.Interface, awaited []resources.Resource, opts ...resources.WaitOption) ([]status.Report, error) {
		all := run.From(ctx).Expected // It is this wait's own.
		for _, it := range where(items, func(it *item) bool { return it.planned.LeavesOutdatedPods }) {
			expected := all[it.planned.ID]
			expected.ExcusesOutdatedPods = true
			all[it.planned.ID] = expected
		}
		return resources.WaitActive(ctx, client, awaited, opts...)
	}
}

// awaitMended lets the run go on if it has not touched the workloads that still fail. An undo could not mend those.
func (w waiter) awaitMended(ctx context.Context, _ plan.Operation, items []*item) error {
	err := w.wait(ctx, resources.WaitActive, items)
	failed, isVerdict := errors.AsType[*resources.WaitError](err)
	isTouched := func(p resources.Progress) bool {
		it := items[p.Index]
		return (!it.planned.IsUntouched || it.IsChanged()) && (!it.planned.LeavesOutdatedPods || !wait.FailsByOutdatedPods(p.Report))
	}
	if !isVerdict || ctx.Err() != nil || isInProgress(err) || slices.ContainsFunc(failed.Unfinished, isTouched) {
		return err
	}
	w.run.oldFailure = err
	return nil
}

// failOn counts the failure of a wait that completes a write as the failure of that write.
func (w waiter) failOn(ctx context.Context, it *item, err error) error {
	if err != nil && ctx.Err() == nil && !isInProgress(err) {
		w.run.Reporter.update(it, func() { it.Action, it.Err = Failed, err })
		w.run.Reporter.logWrite(ctx, it, false)
	}
	return err
}

func (w waiter) awaitServed(ctx context.Context, it *item) error {
	crd := it.stored()
	if !w.run.API.Real() || crd == nil || it.Change.Action == resources.Unchanged && meta.IsEstablished(crd) {
		return nil
	}
	return w.failOn(ctx, it, it.named(w.run.API.AwaitServed(ctx, crd)))
}

// deletedObject returns what an item's delete has found, or what an earlier attempt of the run has deleted and is still going. It may be nil.
func (w waiter) deletedObject(it *item) tree.Object {
	if it.Change.Before == nil && w.run.continues() && tree.Terminating(it.planned.Live) {
		return it.planned.Live
	}
	return treeOf(it.Change.Before)
}

func (w waiter) awaitVacant(ctx context.Context, it *item) error {
	if !w.run.API.Real() || w.deletedObject(it) == nil || it.written.isVacant { // by an earlier plan
		return nil
	}
	err := w.untilGone(ctx, []*item{it})
	it.written.isVacant = err == nil
	return w.failOn(ctx, it, err)
}

func (w waiter) awaitFinalizers(ctx context.Context, _ plan.Operation, items []*item) error {
	return w.untilGone(ctx, where(items, func(it *item) bool { return len(tree.List(w.deletedObject(it), "metadata", "finalizers")) > 0 }))
}

func (w waiter) awaitGone(ctx context.Context, _ plan.Operation, items []*item) error {
	return w.untilGone(ctx, where(items, func(it *item) bool { return it.Action != Kept && (w.deletedObject(it) != nil || it.isForeign()) }))
}

func (w waiter) untilGone(ctx context.Context, items []*item) error {
	err := w.wait(ctx, resources.WaitGone, items)
	// After a cancellation, undo waits for the objects that are going and makes them again.
	if failed, ok := errors.AsType[*resources.WaitError](err); ok && ctx.Err() == nil && !isInProgress(err) {
		for _, p := range failed.Unfinished {
			items[p.Index].written.isStuck = true
		}
	}
	return err
}

// awaitRestored waits, after the undo of a run with a wait, until what was active before is active again.
func (w waiter) awaitRestored(ctx context.Context) {
	e := w.run
	judge := resources.ResolveStatus(optionsOfType[resources.StatusOption](e.Waits)...).Judge
	items := where(e.items, func(it *item) bool { return it.UndoErr == nil && wasServing(judge, it.planned, e.began) })
	awaited := make([]resources.Resource, len(items))
	for i, it := range items {
		awaited[i] = declare.Resource(it.planned.Live)
	}
	e.began = e.API.Clock().Now() // The release's failures last until its pods have been tried again.
	opts := w.options(func(p resources.Progress) { w.unblock(ctx, items[p.Index], p.Report) })
	_, err := resources.WaitActive(w.context(ctx, nil), e.Client, awaited, append(opts, resources.Timeout(e.UndoTimeout), resources.Logs(0))...)
	failed, ok := errors.AsType[*resources.WaitError](err)
	if !ok && err != nil {
		e.Reporter.Warn(fmt.Errorf("undone, but not known to be active again: %w", err))
	}
	for i := 0; ok && i < len(failed.Unfinished); i++ {
		p := failed.Unfinished[i]
		e.Reporter.Warn(fmt.Errorf("%s: was active before the run, and is not active again after its undo: %s: %s", p.ID, p.Report.Status, p.Report.Message))
	}
}

// wasServing reports whether an object, as it was read before the run, was active by its own status and was meant to stay so.
func wasServing(judge status.Judge, o *plan.Object, now time.Time) bool {
	return len(tree.Map(o.Live, "status")) > 0 && !o.HasFinishedWork() && judge.Compute(observe.Decode(o.Live), status.Related{}, now).Status == status.Active
}
