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
	case d.isJudged(s):
		return "deleting"
	case d.applied[s.ID] != nil:
		return "replacing"
	}
	return ""
}

// mayUndoDeletes reports whether the run may delete dependants with their owner, and fail after that.
func (d *Draft) mayUndoDeletes() bool {
	return len(d.subjects) > 1 && !d.DryRun && !d.OrphansDependants
}

// needsLoss is true for a delete that is guarded, and for one that may take dependants along that are kept, or that an undo lacks.
// The write engine itself reports what a deleted object held.
func (d *Draft) needsLoss(s *subject) bool {
	return s.deletesSomething() && !d.open.isLooking && (d.guardedAs(s) != "" || (d.mayUndoDeletes() || d.isJudged(s)) && s.ID.Data() == "")
}

func askForLosses(d *Draft) Question {
	var question AskLosses
	for _, s := range d.where(d.needsLoss) {
		question.Doomed = append(question.Doomed, Doomed{Live: s.Live, IsGuarded: d.guardedAs(s) != ""})
	}
	if len(question.Doomed) == 0 {
		return nil
	}
	question.Going = goingIn(d)
	return question
}

// guardData refuses the deletes that would destroy data, unless the caller has
// asked for them by name or allows that. For the others it notes what an undo cannot bring back.
func guardData(d *Draft) {
	// An orphaned dependant loses the owner by which it was found to be going.
	takesItsTime, hasKept := d.Server.IsReal && !d.OrphansDependants && (d.Wait || d.HelmHooks || len(d.applied) > 0), false
	for _, s := range d.where(d.needsLoss) {
		loss, doing := d.facts.Losses[meta.IDOf(s.Live)], d.guardedAs(s)
		if loss.Err != nil {
			d.haltUnread(s, loss.Err)
			return
		}
		if loss.WhyKept != "" && d.isJudged(s) && !d.OrphansDependants {
			s.keep(loss.WhyKept)
			s.isProtected, hasKept = true, true
			continue
		}
		if s.Lost = loss.Data; doing == "" {
			continue
		}
		if s.Warnings = append(s.Warnings, loss.Warnings...); s.Lost != "" {
			d.refuse(s, fmt.Errorf("%w: %s it would destroy %s", errkind.ErrHoldsData, doing, s.Lost))
		}
		s.Directive.HoldsNothing = s.ID.IsContainer()
	}
	if hasKept {
		keepHolders(d)
	}
	for _, s := range d.where(func(s *subject) bool { return takesItsTime && s.deletesContainer() && !d.open.isLooking }) {
		s.MayGainContents = d.guardedAs(s) != "" || d.isJudged(s)
	}
	if d.has(func(s *subject) bool { return s.MayGainContents }) {
		d.plan.Going = goingIn(d)
	}
}
