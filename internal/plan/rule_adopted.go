package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file keeps a rollback from deleting what its set has adopted, taken over or moved in. That was there without the set, and is so again.

const (
	reasonAdopted       = "the set did not create it, so a rollback releases it and leaves it as it is, with the set's changes"
	reasonUsedByAdopted = "a workload that the rollback releases uses it, so it leaves the set too"
)

func (s *subject) prunesMember() bool {
	return s.Verb == Prune && s.isMember && !tree.Terminating(s.Live)
}

// spareAdopted follows giveBack, which can do more for what an open run has adopted. A workload that it releases goes on
// running the release that the rollback was to end, so only someone who has named the target gets that.
func spareAdopted(d *Draft) {
	var workloads []Pod
	for _, s := range d.where(func(s *subject) bool { return d.Replay != nil && s.prunesMember() && d.Replay.Adopted.Has(s.ID) }) {
		s.keep(reasonAdopted)
		if s.isProtected = true; !uses.RunsPods(s.ID) {
			continue
		}
		workloads = append(workloads, Pod{Live: s.Live, Workload: s.Workload()})
		if d.Replay.Asked == 0 && !d.plan.Continues {
			d.refuse(s, fmt.Errorf("%w: the set has adopted it since revision %d, so no rollback brings back its earlier pods; give that number to release it as it is",
				errkind.ErrConflict, d.Replay.Number))
		}
	}
	releaseWhatIsUsed(d, workloads)
}

// releaseWhatIsUsed frees what released workloads need. No later run of the set would know that they do.
func releaseWhatIsUsed(d *Draft, workloads []Pod) {
	if len(workloads) == 0 {
		return
	}
	departing := usable(d)
	users := Users(objectsOf(departing), workloads)
	for _, s := range where(departing, func(s *subject) bool { return len(users[s.ID]) > 0 }) {
		s.keep(reasonUsedByAdopted)
		s.isProtected = true
	}
}

// leavesWithAdopted is true for what these rules have kept.
func (s *subject) leavesWithAdopted() bool {
	return s.Reason == reasonAdopted || s.Reason == reasonUsedByAdopted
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
