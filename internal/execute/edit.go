package execute

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// edit frees a member of its set. It writes as the member's own field manager, so that an undo gives the fields back to that one.
func (w writer) edit(ctx context.Context, it *item) error {
	return w.record(ctx, it, func(ctx context.Context, it *item) (resources.Change, error) {
		e, action := w.run, resources.Action(Disowned)
		if it.planned.Disowning.IsKept {
			action = Kept
		}
		result, err := w.disown(w.directed(ctx, it), it)
		change := changeOf(result.Entries, action, e.API.Clock())
		if change.Warnings, change.Unchecked = result.Warnings, result.IsUnchecked; err == nil {
			change.Action, it.preview.Action = action, Disowned
		}
		if e.DryRun {
			change.Undo = nil
		}
		return change, it.named(err)
	})
}

func (w writer) disown(ctx context.Context, it *item) (_ write.Result, err error) {
	e, o := w.run, it.planned
	api, opts := run.API(ctx, e.Client, e.API.Clock()), write.Options{Manager: o.Disowning.Manager, Conflicts: write.Force, WasRead: true, Live: o.Live}
	if e.FailsOnConflict {
		opts.Conflicts = write.Fail
	}
	var givenBack []journal.Entry
	if len(o.GivesBack) > 0 && !e.DryRun {
		if givenBack, err = w.giveBack(ctx, it); err != nil {
			return write.Result{Entries: givenBack}, err
		}
		opts.WasRead = false
	}
	result, err := write.Edit(ctx, api, o.Ref(), o.Disowning.Target, opts)
	own := result.Entries
	if result.Entries = slices.Concat(givenBack, own); err != nil || len(own) == 0 || e.DryRun {
		return result, err
	}
	opts.WasRead, opts.Live = true, result.Live
	repair, err := write.Edit(ctx, api, o.Ref(), o.Disowning.WithHeir(own[0].Before), opts)
	result.Entries = append(result.Entries, repair.Entries...)
	return result, err
}
