package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
)

// askedLimit is the number of revisions that the option or else the parent asks for.
func askedLimit(d *Draft) int { return *cmp.Or(d.History, &d.facts.Set.History) }

// askForRevisions asks if the set has or wants revisions, or if a parent that was deleted may have left some. A dry run needs no right to them.
func askForRevisions(d *Draft) Question {
	if !d.hasSet() || d.DryRun {
		return nil
	}
	isOn := askedLimit(d) > 0 || d.facts.Set.History > 0 || d.Replay != nil
	mayHaveLeftovers := !d.facts.Set.Exists() && (len(d.facts.Leftovers) > 0 || len(d.applied) == 0)
	if !isOn && !mayHaveLeftovers {
		return nil
	}
	return AskRevisions{IsOptional: !isOn}
}

// limitHistory decides how many revisions the set keeps.
func limitHistory(d *Draft) {
	r := d.plan.Release
	if r == nil {
		return
	}
	r.History = askedLimit(d)
	if isForgotten := !d.facts.Set.Exists() && len(d.applied) > 0 || d.Replay != nil; isForgotten && d.History == nil && r.History == 0 {
		r.History = d.facts.Revisions.Limit()
	}
	if r.IsEnding {
		r.History = 0
	}
	if r.History == 0 && d.HasMessage {
		d.warn("set %s keeps no history, so the message is not stored", d.Set)
	}
	r.Trims = len(d.revisions().Excess(r.History)) > 0
}

func storesRevision(d *Draft) bool {
	return d.plan.Release != nil && d.plan.Release.History > 0 && !d.DryRun
}

// makeRevision decides what the run would store in a revision.
func makeRevision(d *Draft) {
	if storesRevision(d) {
		d.plan.Release.Revision = newRevision(d)
	}
}

// revisions returns the set's revisions. While it keeps a history, those that someone has deleted are among them.
func (d *Draft) revisions() revision.History {
	if d.plan.Release.History == 0 {
		return d.facts.Revisions
	}
	return d.facts.Revisions.WithDeleted(d.facts.Set.LatestRevision)
}

// askForDamage has the content of the current revision read only if the run repeats it, and someone else may have written it.
func askForDamage(d *Draft) Question {
	if !repeatsCurrentRevision(d) || d.open.isLooking {
		return nil
	}
	if current, _ := d.revisions().Current(); current.MayBeEdited(goal.DefaultManager) {
		return AskDamage(current.Number)
	}
	return nil
}

func repeatsCurrentRevision(d *Draft) bool {
	r := d.plan.Release
	return r != nil && r.Revision != nil && d.revisions().IsAt(r.Revision.Digest)
}

// addRevision lets the run store its revision unless the current one declares the same, and is whole.
func addRevision(d *Draft) {
	if repeatsCurrentRevision(d) && !d.facts.IsDamaged {
		d.plan.Release.Revision = nil
	}
}

// askForHealth asks how the current revision is doing, if the run replaces it and the set is wholly at it.
func askForHealth(d *Draft) Question {
	if !replacesCurrentRevision(d) {
		return nil
	}
	var workloads AskHealth
	for id, live := range d.facts.Set.Labelled {
		if id.Group == "apps" && d.facts.Set.HasMember(live) && tree.Int(live, "status", "observedGeneration") > 0 {
			workloads = append(workloads, live)
		}
	}
	return unlessEmpty(workloads)
}

func replacesCurrentRevision(d *Draft) bool {
	return d.HoldsLease && d.plan.Release != nil && d.plan.Release.Revision != nil && d.revisions().IsSettled() && !hasOpenRun(d)
}

// noteHealth lets the default target of a rollback pass over a revision that was failing. A run without a wait succeeds all the same.
func noteHealth(d *Draft) {
	switch {
	case !replacesCurrentRevision(d):
	case slices.Contains(slices.Collect(maps.Values(d.facts.Troubles)), Failing):
		d.plan.Release.Revision.PreviousHealth = revision.Failing
	default:
		d.plan.Release.Revision.PreviousHealth = revision.Healthy
	}
}

// newRevision returns what the run declares. A rollback declares all that its target did, also what it cannot replay.
func newRevision(d *Draft) *Revision {
	r := &Revision{}
	var content revision.Content
	if d.Replay == nil {
		if content, r.Wrapped = declaredContent(d); d.isPart {
			content, r.Altered, r.Wrapped = partContent(d, content, r.Wrapped)
		}
	} else {
		content, r.RollbackTo = d.Replay.Content, d.Replay.Number
		content.Options, content.Entries = content.Options.Sorted(), withoutForwardOnly(d, content.Entries)
		r.Altered = where(indexesOf(content.Entries), func(i int) bool {
			return content.Entries[i].Origin == revision.Wrapped && d.Replay.Spared[content.Entries[i].ID] != ""
		})
	}
	r.FieldManager, r.Adopted = content.Options.FieldManager, adoptedAmong(d, content.Entries)
	var err error
	if r.Encoded, err = content.Encode(d.Set.Namespace); err != nil {
		d.halt(nil, errkind.NotValid("set %s cannot keep a revision: %w", d.Set, err))
	}
	return r
}

func declaredContent(d *Draft) (content revision.Content, wrapped []WrappedEntry) {
	content = revision.Content{Options: d.Declaring.Sorted(), InOrder: d.InOrder}
	hooks := slices.Clone(d.hooks.passed)
	for _, s := range d.where(func(s *subject) bool { return s.isHook() && s.isMember && !s.isStoredWhole() }) {
		hooks = append(hooks, s.ID)
	}
	for _, id := range slices.Compact(slices.SortedFunc(slices.Values(hooks), meta.ID.Compare)) {
		content.Options.Hooks = append(content.Options.Hooks, revision.ObjectID(id))
	}
	for i, s := range d.subjects {
		if !s.isStoredWhole() && (!s.isApply() || !s.role.Last || s.isImplied) {
			continue
		}
		e := s.revisionEntry()
		if e.Origin == revision.Wrapped {
			s.Directive.NotesAttempts = true
			wrapped = append(wrapped, WrappedEntry{Entry: len(content.Entries), Object: i, ID: s.ID})
		}
		content.Entries = append(content.Entries, e)
	}
	return content, wrapped
}

func (s *subject) revisionEntry() revision.Entry {
	e := revision.Entry{ID: s.ID, Origin: s.storedOrigin()}
	if s.policy.ForwardOnly || s.Observation && policy.IsForwardOnly(s.Live) {
		return revision.Entry{ID: s.ID, Origin: revision.ForwardOnly}
	}
	if !s.isDeclaration() {
		return e
	}
	if e.Intent = s.Intent; e.ID.Namespace == "" {
		e.Intent = tree.Without(e.Intent, "metadata", "namespace")
	} else if tree.Namespace(e.Intent) == "" {
		e.Intent = tree.With(e.Intent, e.ID.Namespace, "metadata", "namespace")
	}
	return e
}

// checkRollbackTarget refuses a rollback whose choice another run has outdated.
func checkRollbackTarget(d *Draft) {
	switch {
	case d.Replay == nil || d.DryRun:
	case len(d.revisions()) == 0:
		d.refuse(nil, fmt.Errorf("%w: another run has deleted the set or its history since this revision was chosen", errkind.ErrConflict))
	case prunesAdopted(d):
		d.refuse(nil, fmt.Errorf("%w: another run has adopted objects since this revision was chosen; roll back again", errkind.ErrConflict))
	case d.plan.Release.Revision != nil:
		if now, _ := d.revisions().Choose(d.Set, d.Replay.Asked); now.Number != d.Replay.ByHistory && now.Number != d.Replay.Number {
			d.refuse(nil, fmt.Errorf("%w: another run has changed the history since this revision was chosen; look at it, and roll back again", errkind.ErrConflict))
		}
	}
}
