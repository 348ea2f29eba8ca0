package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps a rollback from taking back, unasked, a release that no revision holds. A canary makes one.

const unrecordedRelease = "a canary or another write of davit's outside the set has changed its pod template, which no revision holds"

// spareUnrecordedReleases leaves such a workload alone if the target declares it as the current revision does, since the
// rollback is then about something else. No default target is sure to be the one that is meant.
func spareUnrecordedReleases(d *Draft) {
	if d.Replay == nil || !beganAtCurrentRevision(d) {
		return
	}
	for _, s := range d.where(func(s *subject) bool {
		return s.isApply() && hasUnrecordedRelease(d, s, d.Replay.Current.Intents[s.ID], s.Live)
	}) {
		switch r := d.Replay; {
		case r.Asked == 0 && !d.plan.Continues:
			d.refuse(s, fmt.Errorf("%w: %s; give the target's number: revision %d is the current one and takes back only that, and revision %d is the earlier one",
				errkind.ErrConflict, unrecordedRelease, r.Current.Number, r.Number))
		case tree.Equal(r.Current.Intents[s.ID], s.Intent):
			s.keep(unrecordedRelease + "; a rollback to the current revision takes that back")
			delete(d.applied, s.ID)
		}
	}
}

// refuseToUndoMoreThanOpenRun is for the default target after a run that has failed, which is the current revision.
// The journals tell which template each workload had before that run.
func refuseToUndoMoreThanOpenRun(d *Draft) {
	if r := d.Replay; r == nil || r.Asked != 0 || r.Current.Number != 0 || d.plan.Continues || len(d.facts.Journals) == 0 {
		return
	}
	changes := changesOf(d, d.runs().Open...)
	for _, s := range d.where((*subject).isApply) {
		before := s.Live
		if c := changes[s.ID]; len(c) > 0 && !HaveSameTemplate(c[0].Before, s.Live) {
			before = c[0].Before
		}
		if len(before) > 0 && hasUnrecordedRelease(d, s, s.Intent, before) {
			d.refuse(s, fmt.Errorf("%w: %s; abort takes back only the open run, and a rollback to revision %d by its number takes back both",
				errkind.ErrConflict, unrecordedRelease, d.Replay.Number))
		}
	}
}

// beganAtCurrentRevision is false if the template may be that of a run which has failed.
func beganAtCurrentRevision(d *Draft) bool {
	if d.plan.Continues {
		return len(d.runs().Open) == 1
	}
	return d.Replay.Current.IsSettled && !hasOpenRun(d)
}

// hasUnrecordedRelease tells such a template from drift, which other field managers have written and a rollback mends.
func hasUnrecordedRelease(d *Draft, s *subject, current, live tree.Object) bool {
	if hasCanaries := s.ID.Is(meta.StatefulSetKind) || s.ID.Is("DaemonSet.apps"); !hasCanaries || current == nil || !s.isMember {
		return false
	}
	options := d.goalOptions(s)
	options.TakeOver = nil
	declared, err := goal.Predict(s.ID, current, nil, live, options)
	if err != nil {
		return false
	}
	changes, key := merge.TemplateChanges(declared.Object, live), record.Key(d.manager())
	isDavits := func(manager string) bool { return tree.Annotation(live, record.Key(manager)) != "" }
	hasOtherFields := !record.Same(tree.Annotation(declared.Object, key), tree.Annotation(live, key))
	return len(changes) > 0 && (hasOtherFields || slices.ContainsFunc(merge.Managers(live, changes, ""), isDavits))
}
