package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Release is what a run does to its set's own bookkeeping.
type Release struct {
	Pruning
	// IsDeleted is true if the run was asked to delete or disown the set. IsEnding is also
	// true if it prunes the set's namespace. The history then goes, and all else that the set remembers.
	IsDeleted, IsEnding, PrunesNamespace bool
	// IsPart is true if the run declares only a part, so that the other members stay listed.
	IsPart bool
	// Unread is where members may be that could not be listed.
	Unread set.Scope
	// Owners are the owner references of the parent and the revisions.
	Owners []tree.Object

	// Installed is as it is before the run, and Successes are those that the set has yet to store.
	Installed set.Installed
	Successes []set.Success
	// HasOpenRun is true if the set has one, and Opening is nil unless this run is to be.
	HasOpenRun bool
	Opening    *Opening
	// AbandonedMoves are those of the open runs that this one does not complete.
	AbandonedMoves []Move

	// HasHooks is true if the set has some after the run, and Hooks is nil unless the run stores them.
	HasHooks bool
	Hooks    *StoredHooks
	// History is the number of revisions that the set keeps after the run.
	History int
	// Revision is nil unless the run adds one.
	Revision *Revision
	// Trims is true if there are more revisions than History.
	Trims bool
}

// Revision is the one that a run adds.
type Revision struct {
	revision.Encoded
	FieldManager string
	// RollbackTo is 0 unless the run is a rollback.
	RollbackTo int
	// PreviousHealth is how the current revision is doing, or empty.
	PreviousHealth revision.Health
	// Adopted holds the entries that no rollback may prune.
	Adopted revision.Adopted
	// Altered holds the indexes of the entries that no later rollback may replay.
	Altered []int
	// Wrapped holds the entries that join those if their wrapper stores something other than it shows.
	Wrapped []WrappedEntry
}

// WrappedEntry is an entry of a revision, and the object of the plan that it comes from.
type WrappedEntry struct {
	Entry, Object int
	// ID is as the revision has it.
	ID meta.ID
}

// LeavesHistoryAlone reports whether the run neither adds nor deletes a revision.
func (r *Release) LeavesHistoryAlone() bool { return r.Revision == nil && !r.Trims }

// Parent returns what the set's parent holds once the run has succeeded. notes are the
// latest that the run knows. outcomes is nil before the run.
func (p Plan) Parent(notes set.Notes, outcomes []Outcome) set.State {
	r := p.Release
	state := set.State{Scope: set.NewScope().Union(r.Unread), List: set.List{}, Owners: r.Owners}
	for id, standing := range r.List {
		if r.IsPart || r.Set.IsWithin(r.Unread, id) {
			state.List[id] = standing
		}
	}
	for i := range p.Objects {
		o := &p.Objects[i]
		standing := o.Standing
		if outcomes != nil && (outcomes[i].StaysAMember || standing.IsMember() && !o.IsOptional) {
			standing = set.StandingOf(o.ID, o.Intent, o.Live)
			if stored := outcomes[i].Stored; stored != nil { // Admission may have given a Job a time to live, or the write may have ended it.
				standing = set.StandingOf(o.ID, stored)
			}
		}
		if o.IsDelete() && !o.IsReplaced {
			state.List.Remove(o.ID)
		}
		if standing.IsMember() {
			state.List.Remove(o.ID)
			state.List[o.ID] = standing
		}
	}
	for id := range state.List {
		r.Set.Add(state.Scope, id.GroupKind(), id.Namespace)
	}
	state.Installed = set.IsNotInstalled
	if keepsGoing := len(state.List) > 0 || r.History > 0 || r.HasHooks; keepsGoing && !r.IsEnding {
		state.Notes = set.Notes{History: r.History, Succeeded: notes.Succeeded, Hooks: notes.Hooks, Installed: set.IsInstalled}
		if r.History > 0 {
			state.LatestRevision = notes.LatestRevision
		}
	}
	return state
}

// AlteredEntries returns the indexes of the revision's entries that a rollback must not replay: those whose
// declaration would change what their wrapper has stored. stored returns that for an object, or nil.
func (p Plan) AlteredEntries(stored func(object int) tree.Object) []int {
	altered := slices.Clone(p.Release.Revision.Altered)
	for _, w := range p.Release.Revision.Wrapped {
		o := p.Objects[w.Object]
		if o.HasRunBefore() {
			continue
		}
		if o.Update == policy.Always { // It is the content that is compared, and not the object's age.
			inPlace := *o.Directive.Policy
			inPlace.Update, o.Directive.Policy = "", &inPlace
		}
		// If its kind was installed during the run, it may have another scope than the revision has assumed.
		if target, err := p.Predict(o, stored(w.Object)); err != nil || target.Changed || o.ID != w.ID {
			altered = append(altered, w.Entry)
		}
	}
	slices.Sort(altered)
	return altered
}
