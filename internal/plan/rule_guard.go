package plan

import (
	"fmt"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
)

// guardedAs says what a delete is doing if it must not destroy data, and is "" if it may.
func (d *Draft) guardedAs(s *subject) string {
	switch {
	case d.AllowDataLoss:
		return ""
	case s.declared.IsSynced || s.Verb == Prune:
		return "pruning"
	case d.applied[s.ID] != nil:
		return "replacing"
	}
	return ""
}

// mayUndoDeletes reports whether the run may delete dependants with their owner, and fail after that.
func (d *Draft) mayUndoDeletes() bool {
	return len(d.subjects) > 1 && !d.DryRun && !d.OrphansDependants
}

// needsLoss is true for a delete that is guarded, and for one that may take dependants along and then be undone.
// The write engine itself reports what a deleted object held.
func (d *Draft) needsLoss(s *subject) bool {
	return s.deletesSomething() && !d.open.isLooking && (d.guardedAs(s) != "" || d.mayUndoDeletes() && s.ID.Data() == "")
}

func askForLosses(d *Draft) Question {
	var doomed AskLosses
	for _, s := range d.where(d.needsLoss) {
		doomed = append(doomed, Doomed{Live: s.Live, IsTeardown: d.DeleteSet && d.guardedAs(s) != ""})
	}
	return unlessEmpty(doomed)
}

// guardData refuses the deletes that would destroy data, unless the caller has
// asked for them by name or allows that. For the others it notes what an undo cannot bring back.
func guardData(d *Draft) {
	for _, s := range d.where(d.needsLoss) {
		loss, doing := d.facts.Losses[meta.IDOf(s.Live)], d.guardedAs(s)
		if loss.Err != nil {
			d.haltUnread(s, loss.Err)
			return
		}
		if s.Lost = loss.Data; doing == "" {
			continue
		}
		if s.Warnings = append(s.Warnings, loss.Warnings...); s.Lost != "" {
			d.refuse(s, fmt.Errorf("%w: %s it would destroy %s", errkind.ErrHoldsData, doing, s.Lost))
		}
	}
}
