package write

import (
	"context"
	"errors"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// record notes a write, here and in the run's journal.
func (w *writer) record(e journal.Entry) { w.recordWithEffect(e, w.schemaEffect(e.Before)) }

func (w *writer) recordWithEffect(e journal.Entry, effect *journal.SchemaEffect) {
	e.Ref, e.Manager, e.At = w.ref, w.manager, w.api.Clock().Now()
	e.IsSideWrite, e.SchemaEffect = w.isSideWriter, effect
	w.landed, w.inDoubt = append(w.landed, e), nil
	if !w.dryRun {
		w.run.Journal.Add(e)
		w.run.Journal.Protect(w.ref, e.After)
	}
}

// land records a create or patch that the server has answered.
func (w *writer) land(e journal.Entry) {
	foundNothingToChange := !w.dryRun && w.api.Real() && tree.Version(e.After) == tree.Version(w.live)
	if !foundNothingToChange {
		w.record(e)
	}
	w.live, w.inDoubt = e.After, nil
}

// doubt notes a write that failed with err, if it may have landed all the same.
func (w *writer) doubt(e journal.Entry, err error) {
	if kube.MayHaveLanded(err) && !w.dryRun {
		e.Unanswered = true
		e.CutOff = errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || w.inDoubt != nil && w.inDoubt.CutOff
		e.Manager, w.inDoubt = w.manager, &e
	}
}

// resolveDoubt reports whether live shows that the write in doubt has landed.
func (w *writer) resolveDoubt() bool {
	if w.inDoubt == nil {
		return false
	}
	e, landed := asLanded(*w.inDoubt, w.live)
	switch {
	case landed:
		w.record(e)
	case mayBeOwnCreate(*w.inDoubt, w.live): // it stays unanswered, so that undo spares it and says why
		w.record(*w.inDoubt)
		return true
	}
	return landed
}

// asLanded returns an unanswered create or patch as live shows it, if live proves that it has landed.
func asLanded(e journal.Entry, live tree.Object) (_ journal.Entry, landed bool) {
	e.Unanswered, e.CutOff = false, false
	if e.IsCreate() {
		landed = isOwnCreate(e, live)
		e.After = live
	} else if live != nil && tree.UID(live) == tree.UID(e.Before) {
		e.Before, e.After, landed = merge.Landed(e.Before, e.After, live, e.Manager)
	}
	return e, landed
}

// mayBeOwnCreate is true when live looks like the result of an unanswered create,
// and its server keeps no managedFields that could tell.
func mayBeOwnCreate(e journal.Entry, live tree.Object) bool {
	return e.IsCreate() && hasSameRecord(e, live) && len(tree.List(live, "metadata", "managedFields")) == 0
}

// result sums up the writes. err is how they ended.
func (w *writer) result(err error) Result {
	if w.inDoubt != nil && err != nil {
		w.record(*w.inDoubt)
	}
	return Result{Entries: w.landed, Live: w.live, Warnings: w.warnings, DryRun: w.dryRun, IsUnchecked: w.isUnchecked}
}
