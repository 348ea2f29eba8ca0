package release

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Run is one run's writes to its set's bookkeeping.
//
// The parent decides whether a run is open. So the revision and the journal are stored before
// it says so, and a journal is deleted only once it no longer does.
type Run struct {
	Store   *Store
	Lock    *Lock
	History *History
	warn    func(error)

	found   set.Found
	parent  parentWriter
	parcels *parcelWriter

	hasBegun bool // it has read under the Lease, and has gone on to write
	// isOpen is true while the newest open run of the parent is this one, or may be.
	isOpen atomic.Bool
}

// NewRun sends no request. warn is told of each failure that does not fail the run, and may be given nil.
func NewRun(store *Store, warn func(error)) *Run {
	lock := &Lock{store: store}
	parcels := &parcelWriter{store: store, lock: lock}
	return &Run{
		Store: store, Lock: lock, warn: warn, parcels: parcels, parent: parentWriter{store: store, lock: lock, parcels: parcels, warn: warn},
		History: &History{writer: historyWriter{store: store, lock: lock, parcels: parcels}, warn: warn},
	}
}

// StartFrom gives the run the set as its latest plan has found it, and the number of revisions to keep.
func (r *Run) StartFrom(found set.Found, revisions revision.History, limit int) {
	r.found, r.parent.object, r.parent.state = set.Found{Set: found.Set, Object: found.Object, State: found.State}, found.Object, found.State
	if r.found.List == nil {
		r.found.Labelled = found.Labelled // Their marks say which are members.
	}
	r.History.startFrom(found.Notes, revisions, limit)
}

// Notes returns what the set has come to remember during the run.
func (r *Run) Notes() set.Notes {
	notes := r.parent.held().Notes
	notes.LatestRevision = cmp.Or(r.History.own, r.found.LatestRevision)
	return notes
}

// Owners returns the owner references that the parent has.
func (r *Run) Owners() []tree.Object { return r.parent.held().Owners }

// Runs returns what the parent says of the set's runs, as far as this run knows.
func (r *Run) Runs() set.Runs { return r.parent.held().Runs }

// IsUnsure reports whether the run's latest write of the parent has failed.
func (r *Run) IsUnsure() bool { return r.parent.isUnsure() }

// IsOpen reports whether this run is the open one of its set.
func (r *Run) IsOpen() bool { return r.isOpen.Load() }

// Opening is what a run stores before its first write.
type Opening struct {
	// Addition is nil unless it adds a revision.
	Addition *Addition
	// Run is nil unless it becomes the set's open run. With Continues it takes the place of the newest.
	Run       *set.Run
	Continues bool
	// Journal is nil unless it has one to store.
	Journal *Journal
	// Wanted is the parent after the run, and Installed and Successes are what holds before it.
	Wanted    set.State
	Installed set.Installed
	Successes []set.Success
}

// Journal is one that is ready to be stored.
type Journal struct {
	Seal   string
	Shares map[string][]byte
}

// Open begins the writes. The run must hold the Lease, so no other is still running.
func (r *Run) Open(ctx context.Context, o Opening) error {
	r.hasBegun = true
	if o.Continues {
		r.History.GoOnWith(*o.Run)
	}
	if err := r.History.add(ctx, o.Addition); err != nil {
		return err
	}
	wide := r.widened(o.Wanted)
	wide.Installed, wide.Succeeded = o.Installed, wide.Succeeded.WithAll(o.Successes)
	if o.Run == nil {
		return r.parent.put(ctx, wide)
	}
	run := *o.Run
	if run.Revision = r.History.own; o.Continues {
		wide.Runs = wide.Runs.WithoutLatest()
	}
	if err := r.addJournal(ctx, &run, o.Journal, o.Wanted.Owners); err != nil {
		return err
	}
	if len(run.Adopted) > mostAdopted && !run.IsUnrecorded {
		run.Adopted = nil
	}
	wide.Runs, wide.Runs.Failure = wide.Runs.With(run), nil
	r.isOpen.Store(true)
	err := r.parent.put(ctx, wide)
	if kube.IsRefusal(err) && len(run.Journals) > len(o.Run.Journals) { // No parent will ever refer to it.
		r.warn(r.parcels.delete(ctx, run.Journals[len(run.Journals)-1]))
	}
	return err
}

// mostAdopted bounds the adoptions that a parent repeats beside a journal, which has them all.
const mostAdopted = 1000

// addJournal stores a journal and adds it to a run. Where the set may not or cannot store Secrets, the run goes on without.
func (r *Run) addJournal(ctx context.Context, run *set.Run, j *Journal, owners []tree.Object) error {
	if j == nil {
		return nil
	}
	p := parcel.Pack(r.Store.ID, r.newParcelName("run"), j.Seal, j.Shares)
	err := r.parcels.create(ctx, p, owners)
	if err == nil {
		run.Journals = append(slices.Clone(run.Journals), p.Address)
		return nil
	}
	if !kube.IsRefusal(err) {
		r.warn(r.parcels.delete(context.WithoutCancel(ctx), p.Address))
		return fmt.Errorf("set %s: storing the run's journal: %w", r.Store, err)
	}
	r.warn(r.parcels.deleteCreated(ctx, p.Address))
	run.IsUnrecorded = true
	r.warn(fmt.Errorf("set %s: the run cannot be aborted or resumed from another process, since its journal cannot be stored: %w", r.Store, err))
	return nil
}

func (r *Run) newParcelName(purpose string) string {
	return r.Store.ParcelPrefix() + purpose + "." + strings.ToLower(rand.Text()[:8])
}

// Widen makes the parent cover the old members and those of wanted, before the first of them is written.
func (r *Run) Widen(ctx context.Context, wanted set.State) error {
	return r.parent.put(ctx, r.widened(wanted))
}

func (r *Run) widened(wanted set.State) set.State {
	before := r.found.List
	if before == nil {
		before = r.found.Members()
	}
	wide := set.State{Scope: r.found.Scope.Union(wanted.Scope), List: before.Union(wanted.List), Owners: wanted.Owners, Notes: r.Notes()}
	wide.History = max(r.found.History, wanted.History)
	return wide
}

// Update stores at once some successes, and an edit of the open run, which may be nil. It is safe for concurrent use.
func (r *Run) Update(ctx context.Context, successes []set.Success, edit func(*set.Run)) error {
	return r.parent.update(ctx, func(state *set.State) {
		state.Succeeded = state.Succeeded.WithAll(successes)
		if run, hasOpenRun := state.Runs.Latest(); hasOpenRun && edit != nil && r.IsOpen() {
			edit(&run)
			state.Runs = state.Runs.WithoutLatest().With(run)
		}
	})
}

// Amend adds a journal to the open run.
func (r *Run) Amend(ctx context.Context, j *Journal, edit func(*set.Run)) error {
	var added set.Run
	if run, _ := r.parent.held().Runs.Latest(); !run.IsUnrecorded {
		if err := r.addJournal(ctx, &added, j, r.parent.held().Owners); err != nil {
			return err
		}
	}
	return r.Update(ctx, nil, func(run *set.Run) {
		run.Journals, run.IsUnrecorded = slices.Concat(run.Journals, added.Journals), run.IsUnrecorded || added.IsUnrecorded
		edit(run)
	})
}

// StoreIn stores the shares that have waited for a namespace which the run has now created.
func (r *Run) StoreIn(ctx context.Context, namespace string) {
	if err := r.parcels.createPending(ctx, namespace); err != nil {
		r.warn(fmt.Errorf("set %s: no rollback, abort or resume has the values of its Secrets in namespace %s: %w", r.Store, namespace, err))
	}
}

// YieldRoom deletes some of the set's own Secrets, for a member that a quota has refused. It is false if it has none to give up.
func (r *Run) YieldRoom(ctx context.Context) bool {
	if run, _ := r.parent.held().Runs.Latest(); !r.IsOpen() || len(run.Journals) == 0 {
		return r.History.yieldRoom(ctx)
	}
	r.warn(fmt.Errorf("set %s: the run cannot be aborted or resumed from another process, since a quota has no room for its journal", r.Store))
	err := r.Update(ctx, nil, func(run *set.Run) { run.Journals, run.IsUnrecorded = nil, true })
	r.warn(err)
	return err == nil
}

// Forget takes the objects off the set's list that have become the members of another. The run must hold the Lease.
func (r *Run) Forget(ctx context.Context, taken set.List) error {
	found, err := r.Store.ReadParent(ctx)
	if err != nil || !found.Exists() {
		return err
	}
	r.StartFrom(found, nil, 0)
	return r.parent.update(ctx, func(state *set.State) {
		state.List = maps.Clone(state.List)
		for id := range taken {
			state.List.Remove(id)
		}
	})
}

// Relist puts objects back on the set's list that another set had taken. It makes the parent again if that has gone. The run must hold the Lease.
func (r *Run) Relist(ctx context.Context, returned set.List) error {
	found, err := r.Store.ReadParent(ctx)
	if err != nil {
		return err
	}
	r.StartFrom(found, nil, 0)
	return r.parent.update(ctx, func(state *set.State) { *state = r.withStandings(*state, returned) })
}
