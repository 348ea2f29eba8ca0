package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
)

const reasonForwardOnly = "it is forward-only"

// isForwardOnly also holds for the write that ends it.
func (s *subject) isForwardOnly() bool {
	return s.Verb != Restart && (s.policy.ForwardOnly || policy.IsForwardOnly(s.Live))
}

// spareForwardOnly takes an object out of the hands of a rollback that only the cluster knows to be forward-only, as after a failed run.
func spareForwardOnly(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return d.Replay != nil && s.isApply() && s.isForwardOnly() }) {
		s.keep(reasonForwardOnly)
		delete(d.applied, s.ID)
	}
}

// withoutForwardOnly returns the entries of a rollback's revision, with no content for those that it has spared.
func withoutForwardOnly(d *Draft, entries []revision.Entry) []revision.Entry {
	isSpared := map[meta.ID]bool{}
	for _, s := range d.where((*subject).isForwardOnly) {
		isSpared[s.ID] = true
	}
	entries = slices.Clone(entries)
	for i, e := range entries {
		if isSpared[e.ID] {
			entries[i] = revision.Entry{ID: e.ID, Origin: revision.ForwardOnly}
		}
	}
	return entries
}

// Advanced returns how the set lists the forward-only objects whose writes an undo has left. One that stays deleted is unlisted.
func (p Plan) Advanced(outcomes []Outcome, s set.Set) set.List {
	advanced := set.List{}
	for i, o := range p.Objects {
		if !outcomes[i].StaysAdvanced {
			continue
		}
		if advanced[o.ID] = set.Unlisted; s.Has(outcomes[i].Stored) {
			advanced[o.ID] = set.StandingOf(o.ID, outcomes[i].Stored)
		}
	}
	return advanced
}
