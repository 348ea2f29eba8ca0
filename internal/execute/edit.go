package execute

import (
	"context"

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
		entries, warnings, err := w.disown(w.directed(ctx, it), it)
		change := changeOf(entries, action, e.API.Clock())
		if change.Warnings = warnings; err == nil {
			change.Action, it.preview.Action = action, Disowned
		}
		if e.DryRun {
			change.Undo = nil
		}
		return change, it.named(err)
	})
}

func (w writer) disown(ctx context.Context, it *item) (entries []journal.Entry, warnings []string, err error) {
	e, o := w.run, it.planned
	api, opts := run.API(ctx, e.Client, e.API.Clock()), write.Options{Manager: o.Disowning.Manager, Conflicts: write.Force, WasRead: true, Live: o.Live}
	if e.FailsOnConflict {
		opts.Conflicts = write.Fail
	}
	if len(o.GivesBack) > 0 && !e.DryRun {
		if entries, err = w.giveBack(ctx, it); err != nil {
			return entries, nil, err
		}
		opts.WasRead = false
	}
	result, err := write.Edit(ctx, api, o.Ref(), o.Disowning.Target, opts)
	if entries = append(entries, result.Entries...); err != nil || len(result.Entries) == 0 || e.DryRun {
		return entries, result.Warnings, err
	}
	opts.WasRead, opts.Live = true, result.Live
	repair, err := write.Edit(ctx, api, o.Ref(), o.Disowning.WithHeir(result.Entries[0].Before), opts)
	return append(entries, repair.Entries...), result.Warnings, err
}
