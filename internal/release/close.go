package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
)

// This file has the three ways in which a process leaves a run: it commits it, suspends it, or abandons it.

// Commit ends the revision, closes every open run and lets go. The members are wholly new by now, and the next run
// mends what is left undone here, so nothing can fail the run. cause and altered are as [revision.Header.Ended] takes them.
func (r *Run) Commit(ctx context.Context, wanted set.State, cause string, altered []int) {
	if wanted.History == 0 { // The parent says that there are revisions until the last has gone.
		if err := r.History.writer.trim(ctx, 0); err != nil {
			r.warn(err)
			wanted.History = r.found.History
		}
	} else {
		r.warn(r.History.commit(ctx, cause, altered))
		wanted.LatestRevision = r.Notes().LatestRevision
	}
	if err := r.parent.put(ctx, wanted); err != nil && r.IsOpen() {
		r.warn(fmt.Errorf("set %s: the run has succeeded, and shows as open until the next one has: %w", r.Store, err))
	} else {
		r.warn(err)
	}
	if r.isOpen.Store(false); r.History.limit > 0 {
		r.warn(r.History.tidy(ctx, r.parent.held().Owners))
	}
	r.hasBegun = false
	r.LetGo(ctx)
}

// Suspend leaves the run open for a later call, and lets go.
func (r *Run) Suspend(ctx context.Context, edit func(*set.Run)) error {
	defer r.LetGo(ctx)
	return r.Update(ctx, nil, func(run *set.Run) {
		run.State = set.Suspended
		edit(run)
	})
}

// LetGo releases the Lease. If an earlier run has left that behind, it first deletes the journals that nothing refers to.
// A run that could not delete a journal leaves the Lease behind in turn, so that the next run looks for it.
func (r *Run) LetGo(ctx context.Context) {
	if r.Lock.IsHeld() && r.Store.lease.WasAbandoned() && r.found.Set == r.Store.Set && !r.parent.isUnsure() {
		r.warn(r.parcels.sweep(ctx, r.parent.held().Parcels()))
	}
	if r.parcels.hasLeftovers.Load() {
		r.Store.lease.LeaveBehind()
	}
	r.warn(r.Lock.Release(ctx))
}

// TakeUp makes the newest open run this one's to abandon.
func (r *Run) TakeUp() {
	run, _ := r.parent.held().Runs.Latest()
	r.hasBegun, r.History.own = true, run.Revision
	r.isOpen.Store(true)
}

// Failure is how a run has failed.
type Failure struct {
	Cause string
	// LeavesNothing is true if no member is left changed, and WasUndone if that is also thanks to an undo.
	LeavesNothing, WasUndone bool
	// Advanced holds the forward-only objects that stay changed, and that do not count as left. No later undo could do more for them.
	Advanced set.List
	// LosesNamespace is true if the undo goes on to delete the set's namespace.
	LosesNamespace bool
	// Opening is the head of the run's first journal, if another process or call has opened it.
	Opening *openrun.Head
	// Gone holds the members that no undo makes again, and Successes what the set remembers of those.
	Gone      []meta.ID
	Successes []set.Success
	// HoldOff is nil unless the same declarations are not to be tried again at once. Seal is theirs.
	HoldOff *set.Failure
	Seal    string
	// KeepsLease is true if the caller goes on to an earlier open run.
	KeepsLease bool
}

// Abandon ends the revision of a failed run and lets go. If the run has left nothing, it closes
// the run and puts the parent back. Otherwise the run stays open, and the parent goes on covering what it has left.
func (r *Run) Abandon(ctx context.Context, f Failure) {
	if !f.KeepsLease {
		defer r.LetGo(ctx)
	}
	if !r.hasBegun {
		return
	}
	state, existed := r.stateAfter(f)
	// Such a set has no reason to stay, or no namespace to stay in.
	isCreatedInVain := !existed && f.LeavesNothing && (len(state.Succeeded) == 0 && len(f.Advanced) == 0 && f.HoldOff == nil || f.LosesNamespace)
	r.warn(r.History.abandon(ctx, f, isCreatedInVain))
	if state.LatestRevision = cmp.Or(r.History.own, state.LatestRevision); isCreatedInVain {
		state.Notes = set.Notes{}
	} else if f.HoldOff != nil {
		state.Runs.Failure = r.sealed(ctx, *f.HoldOff, f.Seal, state)
	}
	r.isOpen.Store(false)
	r.warn(r.parent.put(ctx, state))
}

// stateAfter returns what the parent holds after a failure, and whether the set existed before the run.
func (r *Run) stateAfter(f Failure) (state set.State, existed bool) {
	held := r.parent.held()
	state, existed = r.found.State, r.found.Exists()
	if f.Opening != nil {
		if before, err := r.Store.Set.Read(f.Opening.Parent); err == nil {
			state, existed = before, f.Opening.Parent != nil
			state.Owners = merge.DeclaredOwners(f.Opening.Parent, goal.DefaultManager)
		}
	}
	if !f.LeavesNothing {
		state = held
	}
	state.Notes = held.Notes // No undo takes back what the notes have gained.
	state.Succeeded, state.List = state.Succeeded.WithAll(f.Successes), maps.Clone(state.List)
	for _, id := range slices.DeleteFunc(slices.Clone(f.Gone), func(id meta.ID) bool { return !state.List.Of(id).IsMember() }) {
		state.List.Remove(id)
		state.List[id] = set.Optional
	}
	state = r.withStandings(state, f.Advanced)
	if run, hasOpenRun := state.Runs.Latest(); hasOpenRun && r.IsOpen() {
		run.State, run.Cause, run.Awaiting, run.Waits = set.Failed, revision.Cut(f.Cause), "", nil
		if state.Runs = state.Runs.WithoutLatest(); !f.LeavesNothing {
			state.Runs = state.Runs.With(run)
		}
	}
	return state, existed
}

// withStandings makes a state list those of some objects that are members, and no longer the others.
func (r *Run) withStandings(state set.State, standings set.List) set.State {
	state.Scope, state.List = state.Scope.Union(set.NewScope()), maps.Clone(state.List)
	for id, standing := range standings {
		if state.List.Remove(id); !standing.IsMember() {
			continue
		}
		if r.Store.Add(state.Scope, id.GroupKind(), id.Namespace); state.List != nil {
			state.List[id] = standing
		}
	}
	return state
}

// sealed returns a failure with the seal of its declarations, if that can be stored.
func (r *Run) sealed(ctx context.Context, failure set.Failure, seal string, state set.State) *set.Failure {
	if failure.Cause = revision.Cut(failure.Cause); seal == "" {
		return &failure
	}
	p := parcel.Pack(r.Store.ID, r.newParcelName("failed"), seal, map[string][]byte{r.Store.Namespace: nil})
	if r.parcels.create(ctx, p, state.Owners) == nil {
		failure.Seal = &p.Address
	}
	return &failure
}
