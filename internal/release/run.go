package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Run is one run's writes to its set's bookkeeping.
type Run struct {
	Store *Store
	Lock  *Lock
	warn  func(error)

	found   set.Found
	parent  parentWriter
	history historyWriter
	author  string // the client's user, once that has been looked up
	limit   int    // how many revisions the set keeps after the run

	own         int  // the number of the revision that the run has begun to store
	hasOpened   bool // it has read under the Lease, and has gone on to write
	isCommitted bool // the parent is narrowed or gone, and only the set's Namespace is left to delete
}

// NewRun sends no request. warn is told of each failure that does not fail the run, and may be given nil.
func NewRun(store *Store, warn func(error)) *Run {
	lock := &Lock{store: store}
	return &Run{
		Store: store, Lock: lock, warn: warn,
		parent: parentWriter{store: store, lock: lock, warn: warn}, history: historyWriter{store: store, lock: lock},
	}
}

// StartFrom gives the run the set as its latest plan has found it, and the number of revisions to keep.
func (r *Run) StartFrom(found set.Found, revisions revision.History, limit int) {
	r.found, r.parent.object, r.parent.state = found, found.Object, found.State
	if r.history.revisions, r.limit = revisions, limit; limit > 0 {
		r.history.revisions = revisions.WithDeleted(found.LatestRevision)
	}
}

// CheckRights fails a run, before its first write, that could not store or delete its revisions.
func (r *Run) CheckRights(ctx context.Context) error { return r.history.checkRights(ctx, r.limit == 0) }

// FindAuthor asks the server who the client is, for a revision that names no author. That stays empty if the server does not say.
func (r *Run) FindAuthor(ctx context.Context, client kubernetes.Interface) {
	asDryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} // It stores nothing either way.
	if review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, asDryRun); err == nil {
		r.author = revision.Cut(review.Status.UserInfo.Username)
	}
}

// Notes returns what the set has come to remember during the run.
func (r *Run) Notes() set.Notes {
	return set.Notes{LatestRevision: cmp.Or(r.own, r.found.LatestRevision), Succeeded: r.parent.held().Succeeded}
}

// Addition is a revision to be stored.
type Addition struct {
	Content                       revision.Encoded
	Author, Message, FieldManager string
	RollbackTo                    int
	Owners                        []tree.Object
}

// Open begins the writes, with the revision that the run adds, if any. The run must hold the Lease, so no other is still running.
func (r *Run) Open(ctx context.Context, a *Addition) error {
	if r.hasOpened = true; a == nil || r.own != 0 {
		return nil
	}
	wasInterrupted := r.closeInterrupted(ctx)
	revisions := r.history.revisions
	parts, header := revision.Secrets(r.Store.Set, revision.Header{
		Number: revisions.Next(), Outcome: revision.Running, Time: r.Store.api.Clock().Now().UTC().Truncate(time.Second),
		Author: cmp.Or(a.Author, r.author), Message: a.Message, Holder: r.Store.lease.Identity(), Limit: r.limit,
		FieldManager: a.FieldManager, Previous: revisions.Previous(), RollbackTo: a.RollbackTo,
	}, a.Content)
	for i := range parts {
		parts[i] = tree.WithOwners(parts[i], a.Owners)
	}
	r.own = header.Number
	if err := r.history.create(ctx, parts); err != nil {
		return fmt.Errorf("set %s: storing revision %d: %w", r.Store, header.Number, err)
	}
	if wasInterrupted { // Runs that are killed time after time must not pile up.
		r.warn(r.history.trim(ctx, max(r.limit, r.found.History)))
	}
	return nil
}

// closeInterrupted marks the revisions whose runs never ended, and reports whether there was one.
func (r *Run) closeInterrupted(ctx context.Context) (wasInterrupted bool) {
	for i, earlier := range r.history.revisions {
		if earlier.IsDeleted() {
			r.warn(fmt.Errorf("set %s: someone has deleted revision %d", r.Store, earlier.Number))
		}
		if earlier.Outcome == revision.Running {
			wasInterrupted = true
			r.warn(r.history.putHeader(ctx, &r.history.revisions[i], earlier.Ended(revision.Interrupted, interruptedCause, nil)))
		}
	}
	return wasInterrupted
}

// Widen makes the parent cover the old members and those of wanted, before the first of them is written.
func (r *Run) Widen(ctx context.Context, wanted set.State) error {
	before := r.found.List
	if before == nil {
		before = r.found.Members()
	}
	wide := set.State{Scope: r.found.Scope.Union(wanted.Scope), List: before.Union(wanted.List), Owners: wanted.Owners, Notes: r.Notes()}
	wide.History = max(r.found.History, wanted.History)
	return r.parent.put(ctx, wide)
}

// RememberSuccess stores at once that a Job has succeeded. It is safe for concurrent use.
func (r *Run) RememberSuccess(ctx context.Context, id meta.ID, digests []string) error {
	return r.parent.addSuccess(ctx, id, digests)
}

// ownRevision returns the revision that the run has stored whole, or nil.
func (r *Run) ownRevision() *revision.Revision {
	if last := len(r.history.revisions) - 1; last >= 0 && r.history.revisions[last].Number == r.own {
		return &r.history.revisions[last]
	}
	return nil
}

// Commit narrows the parent, ends the revision and lets go. The members are wholly new by now, and the next run
// mends what is left undone here, so nothing can fail the run. altered is as [revision.Header.Ended] takes it.
func (r *Run) Commit(ctx context.Context, wanted set.State, trims bool, altered []int) {
	if wanted.History == 0 && trims { // The parent says that there are revisions until the last has gone.
		if err := r.history.trim(ctx, 0); err != nil {
			r.warn(err)
			wanted.History = r.found.History
		}
	}
	r.warn(r.parent.put(ctx, wanted))
	if r.limit > 0 {
		r.warn(r.commitRevision(ctx, altered))
	}
	r.isCommitted = true
	r.warn(r.Lock.Release(ctx))
}

func (r *Run) commitRevision(ctx context.Context, altered []int) error {
	if own := r.ownRevision(); own != nil {
		if err := r.history.putHeader(ctx, own, own.Ended(revision.Succeeded, "", altered)); err != nil {
			return err
		}
	}
	return errors.Join(r.history.trim(ctx, r.limit), r.history.passOnOwners(ctx, r.parent.held().Owners))
}

// Failure is how a run has failed.
type Failure struct {
	Cause string
	// LeavesNothing is true if no member is left changed, and WasUndone if that is also thanks to an undo.
	LeavesNothing, WasUndone bool
	// LosesNamespace is true if the undo goes on to delete the set's namespace.
	LosesNamespace bool
}

// Abandon ends the revision of a failed run and lets go. It puts the
// parent back, unless that must go on covering something that the run has left.
func (r *Run) Abandon(ctx context.Context, f Failure) {
	// Such a set has no reason to stay, or no namespace to stay in.
	isCreatedInVain := !r.found.Exists() && (len(r.Notes().Succeeded) == 0 || f.LosesNamespace)
	if r.hasOpened {
		r.warn(r.abandonRevision(ctx, f, isCreatedInVain))
	}
	if r.hasOpened && (f.LeavesNothing || r.isCommitted) {
		restored := r.found.State
		if !r.isCommitted && !isCreatedInVain { // No undo takes back what the notes have gained.
			restored.Notes = r.parent.held().Notes
		}
		r.warn(r.parent.put(ctx, restored))
	}
	r.warn(r.Lock.Release(ctx))
}

// abandonRevision removes a revision that was never whole, and one whose set goes with the undo. Any other gets its outcome.
func (r *Run) abandonRevision(ctx context.Context, f Failure, isCreatedInVain bool) error {
	own := r.ownRevision()
	if r.own == 0 {
		return nil
	}
	if own == nil || f.LeavesNothing && isCreatedInVain {
		number := r.own
		r.own = 0
		return r.history.deleteUnread(ctx, number)
	}
	outcome := revision.Failed
	if f.WasUndone {
		outcome = revision.Undone
	}
	if err := r.history.putHeader(ctx, own, own.Ended(outcome, f.Cause, nil)); err != nil {
		return err
	}
	return r.history.trim(ctx, max(r.limit, r.found.History))
}

// RevisionNumber returns the number of the revision that stands for the run, or 0. adds says that it was to add one.
func (r *Run) RevisionNumber(adds bool) int {
	if r.limit == 0 || adds && r.ownRevision() == nil {
		return 0
	}
	current, _ := r.history.revisions.Current()
	return cmp.Or(r.own, current.Number)
}
