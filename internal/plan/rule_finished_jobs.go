package plan

import (
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// No undo makes a finished Job again, since that would run it. This file keeps its set from missing it, and from running it after all.

// leftGone returns the name under which a set remembers such a Job. Its record tells which declaration it had.
func leftGone(job tree.Object, manager string) string {
	return "undone " + tree.Annotation(job, record.Key(manager))
}

// FinishedAndGone returns the finished Jobs and Pods that a run has deleted, with what the set is to remember of those that had succeeded.
func (p Plan) FinishedAndGone(outcomes []Outcome) (gone []meta.ID, successes []set.Success) {
	for i, outcome := range outcomes {
		o, job := p.Objects[i], outcome.Deleted
		if job == nil || tree.UID(job) != tree.UID(o.Live) || !meta.HasSucceeded(job) && !meta.HasFailed(job) {
			continue
		}
		if gone = append(gone, o.ID); meta.HasSucceeded(job) && tree.Label(job, stored.PartOfLabel) != "" {
			successes = append(successes, set.Success{ID: o.ID, Digest: leftGone(job, p.Shape.Manager)})
		}
	}
	return gone, successes
}

// spareFinishedJobs does not create a Job that had succeeded with this declaration when a run that was undone deleted it.
func spareFinishedJobs(d *Draft) {
	if len(d.succeeded) == 0 {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return s.isApply() && s.isDeclaration() && s.Live == nil && s.WasRead }) {
		if !runsToSuccess(s.ID) || s.policy.Update.RunsToSuccess() {
			continue
		}
		fresh, err := s.predict(nil, d.goalOptions(s))
		s.HasSucceeded = err == nil && d.succeeded.Has(s.ID, leftGone(fresh.Object, d.manager()))
	}
}
