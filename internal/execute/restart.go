package execute

import (
	"context"
	"fmt"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// restartMark returns the mark for an item's workload by what the run has really done to its settings, or "". A dry run goes by its plan.
func (w writer) restartMark(it *item) string {
	e, o := w.run, it.planned
	if o.Restarting == nil || e.DryRun {
		return o.Directive.RestartMark
	}
	cause := o.CauseOfRestart(func(id meta.ID) (before, after tree.Object) {
		entries := e.journal.Of(id)
		if len(entries) == 0 {
			return nil, nil
		}
		return entries[0].Before, entries[len(entries)-1].After
	})
	e.Reporter.locked(func() { it.Message = plan.ReasonToRestart(cause) })
	return o.Restarting.Mark(cause)
}

// restart marks a workload that the run does not apply after its settings.
func (w writer) restart(ctx context.Context, it *item) error {
	if err := checker(w).checkBefore(ctx, it); err != nil {
		return err
	}
	return w.record(ctx, it, func(ctx context.Context, it *item) (resources.Change, error) {
		e, mark := w.run, w.restartMark(it)
		if it.preview.Action = resources.Unchanged; mark == "" {
			return resources.Change{}, nil
		}
		if it.approved != nil && it.approved.Action == resources.Unchanged {
			return resources.Change{}, it.named(fmt.Errorf("%w: %s", errkind.ErrStale, it.Message))
		}
		result, err := e.markRestart(w.directed(ctx, it), it, func(tree.Object) string { return mark })
		change := changeOf(result.Entries, resources.Configured, e.API.Clock())
		change.Unchecked = result.IsUnchecked
		if change.Warnings, it.preview.Action = result.Warnings, resources.Configured; e.DryRun {
			change.Undo = nil
		}
		return change, it.named(err)
	})
}

// markRestart gives an item's workload the mark that markOf returns for it, unless that is empty or the workload has gone.
func (e *Execution) markRestart(ctx context.Context, it *item, markOf func(live tree.Object) string) (write.Result, error) {
	marked := func(live tree.Object) (tree.Object, error) { return goal.WithRestartMark(live, markOf(live)), nil }
	return write.Edit(ctx, run.API(ctx, e.Client, e.API.Clock()), it.planned.Ref(), marked, write.Options{Manager: e.plan.Shape.Manager, Conflicts: write.Force})
}
