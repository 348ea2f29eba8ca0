package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps a rollback from deleting what its set has adopted, taken over or moved in. That was there without the set, and is so again.

const reasonAdopted = "the set did not create it, so a rollback releases it and leaves it as it is"

func (s *subject) prunesMember() bool {
	return s.Verb == Prune && s.isMember && !tree.Terminating(s.Live)
}

// spareAdopted follows giveBack, which can do more for what an open run has adopted.
func spareAdopted(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return d.Replay != nil && s.prunesMember() && d.Replay.Adopted.Has(s.ID) }) {
		s.keep(reasonAdopted)
		s.isProtected = true
	}
}

// prunesAdopted is true for a rollback that has read the history before the latest adoption.
func prunesAdopted(d *Draft) bool {
	adopted := d.facts.Revisions.Adopted()
	return d.has(func(s *subject) bool { return s.prunesMember() && adopted.Has(s.ID) })
}

// adoptedAmong returns those of a new revision's entries that the set did not create. The first revision needs none, since no rollback goes before it.
func adoptedAmong(d *Draft, entries []revision.Entry) revision.Adopted {
	if len(d.facts.Revisions) == 0 {
		return nil
	}
	earlier := d.facts.Revisions.Adopted()
	var ids []meta.ID
	for _, e := range entries {
		s := d.applied[e.ID]
		adoptsNow := s != nil && s.adopts() && !d.Set.Has(s.Live) // A set that has lost its parent finds its own objects again.
		isAdoptedBy := func(run set.Run) bool { return slices.Contains(run.Adopted, set.KeyOf(e.ID, "")) }
		if adoptsNow || d.facts.Set.Labelled[e.ID] != nil && (earlier.Has(e.ID) || slices.ContainsFunc(d.runs().Open, isAdoptedBy)) {
			ids = append(ids, e.ID)
		}
	}
	return revision.AdoptedOf(ids)
}
