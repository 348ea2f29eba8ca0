package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// History is one run's part in the history of its set.
type History struct {
	writer historyWriter
	warn   func(error)

	author       string // the client's user, once that has been looked up
	limit, found int    // how many revisions the set keeps after the run, and before it
	own          int    // the number of the revision that the run has begun to store

	// mu guards the revisions while members are being written.
	mu sync.Mutex
	// addition is nil unless the run adds a revision. isPostponed is true while a quota has no room for that.
	addition    *Addition
	isPostponed bool
}

// Addition is a revision to be stored.
type Addition struct {
	Adopted                       revision.Adopted
	Content                       revision.Encoded
	Author, Message, FieldManager string
	RollbackTo                    int
	PreviousHealth                revision.Health
	Owners                        []tree.Object
}

func (h *History) startFrom(notes set.Notes, revisions revision.History, limit int) {
	if h.writer.revisions, h.limit, h.found = revisions, limit, notes.History; limit > 0 {
		h.writer.revisions = revisions.WithDeleted(notes.LatestRevision)
	}
}

// FindAuthor asks the server who the client is, for a revision that names no author. That stays empty if the server does not say.
func (h *History) FindAuthor(ctx context.Context, client kubernetes.Interface) {
	asDryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} // It stores nothing either way.
	if review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, asDryRun); err == nil {
		h.author = revision.Cut(review.Status.UserInfo.Username)
	}
}

// Number returns that of the revision which stands for the run, or 0. adds says that it was to add one.
func (h *History) Number(adds bool) int {
	if h.limit == 0 || adds && h.ownRevision() == nil {
		return 0
	}
	current, _ := h.writer.revisions.Current()
	return cmp.Or(h.own, current.Number)
}

// ownRevision returns the revision that the run has stored whole, or nil.
func (h *History) ownRevision() *revision.Revision {
	revisions := h.writer.revisions
	if at := slices.IndexFunc(revisions, func(r revision.Revision) bool { return r.Number == h.own && r.Secrets[1] != nil }); at >= 0 {
		return &revisions[at]
	}
	return nil
}

// GoOnWith makes the revision of an open run this one's own, unless its failure is on record or another has come since.
func (h *History) GoOnWith(run set.Run) {
	r, isKept := h.writer.revisions.Find(run.Revision)
	isUnended := r.Outcome == revision.Running || r.Outcome == revision.Succeeded
	if isKept && isUnended && r.Damage == nil && r.Number == h.writer.revisions.Next()-1 {
		h.own = r.Number
	}
}

// isWayBack is true for a rollback and for a run that shortens the history. Neither may fail for want of room.
func (h *History) isWayBack() bool {
	return h.addition != nil && (h.addition.RollbackTo != 0 || h.limit < h.found)
}

// add stores a revision, unless a is nil or the run goes on with one.
func (h *History) add(ctx context.Context, a *Addition) error {
	if h.addition = a; a == nil {
		return nil
	}
	if own := h.ownRevision(); own != nil && own.Digest == a.Content.Digest { // An earlier process may not have got to the other namespaces.
		return h.writer.parcels.create(ctx, revision.ParcelOf(h.writer.store.Set, own.Header, a.Content), nil)
	}
	h.own = 0
	wasInterrupted := h.closeInterrupted(ctx)
	err := h.store(ctx, revision.Running, nil)
	if kube.RefuserOf(err) == errkind.ByQuota && h.makeRoom(ctx) {
		err = h.store(ctx, revision.Running, nil)
	}
	if h.isPostponed = kube.RefuserOf(err) == errkind.ByQuota && h.isWayBack(); h.isPostponed {
		h.warn(h.forgetOwn(ctx))
		return nil
	}
	if err == nil && wasInterrupted { // Runs that are killed time after time must not pile up.
		h.warn(h.writer.trim(ctx, max(h.limit, h.found)))
	}
	return err
}

func (h *History) store(ctx context.Context, outcome revision.Outcome, altered []int) error {
	a, s, revisions := h.addition, h.writer.store, h.writer.revisions
	header := revision.Header{
		Number: cmp.Or(h.own, revisions.Next()), Time: s.api.Clock().Now().UTC().Truncate(time.Second),
		Author: cmp.Or(a.Author, h.author), Message: a.Message, Holder: s.lease.Identity(), Limit: h.limit,
		FieldManager: a.FieldManager, Previous: revisions.Previous(), PreviousHealth: a.PreviousHealth, RollbackTo: a.RollbackTo,
		ForwardOnly: a.Content.ForwardOnly, Adopted: a.Adopted,
	}.Ended(outcome, "", altered)
	elsewhere := revision.ParcelOf(s.Set, header, a.Content)
	if len(elsewhere.Parts) > 0 {
		header.Elsewhere = &elsewhere.Address
	}
	parts, header := revision.Secrets(s.Set, header, a.Content)
	for i := range parts {
		parts[i] = tree.WithOwners(parts[i], a.Owners)
	}
	h.own = header.Number
	if err := h.writer.create(ctx, parts, elsewhere); err != nil {
		return fmt.Errorf("set %s: storing revision %d: %w", s, header.Number, err)
	}
	return nil
}

// makeRoom deletes what the run would trim once it has succeeded. A way back gives up an older revision if there is none such.
func (h *History) makeRoom(ctx context.Context) bool {
	dispensable := h.writer.revisions.Excess(max(h.limit-1, 1))
	if h.isWayBack() {
		dispensable = h.dispensable()
		dispensable = dispensable[:min(len(dispensable), max(1, len(h.writer.revisions)+1-h.limit))]
	}
	return h.deleteForRoom(ctx, dispensable)
}

// dispensable returns the revisions that a way back can do without, oldest first.
func (h *History) dispensable() revision.History {
	current, _ := h.writer.revisions.Current()
	return slices.DeleteFunc(slices.Clone(h.writer.revisions), func(r revision.Revision) bool {
		return r.IsDeleted() || slices.Contains([]int{current.Number, h.addition.RollbackTo, h.own}, r.Number)
	})
}

func (h *History) deleteForRoom(ctx context.Context, revisions revision.History) bool {
	if len(revisions) == 0 {
		return false
	}
	h.warn(fmt.Errorf("set %s: a quota on Secrets is used up, so these revisions are deleted to make room: %s", h.writer.store, revisions))
	err := h.writer.deleteAll(ctx, revisions)
	h.warn(err)
	return err == nil
}

// yieldRoom deletes one revision for a member of a way back. The last to go is the target, which the run has read and stores again.
func (h *History) yieldRoom(ctx context.Context) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.isWayBack() {
		return false
	}
	dispensable := h.dispensable()
	current, _ := h.writer.revisions.Current()
	if target, isKept := h.writer.revisions.Find(h.addition.RollbackTo); isKept && target.Number != current.Number {
		dispensable = append(dispensable, target)
	}
	return h.deleteForRoom(ctx, dispensable[:min(len(dispensable), 1)])
}

// closeInterrupted marks the revisions whose runs never ended, and reports whether there was one.
func (h *History) closeInterrupted(ctx context.Context) (wasInterrupted bool) {
	for i, earlier := range h.writer.revisions {
		if earlier.IsDeleted() {
			h.warn(fmt.Errorf("set %s: someone has deleted revision %d", h.writer.store, earlier.Number))
		}
		if earlier.Outcome == revision.Running {
			wasInterrupted = true
			h.warn(h.writer.putHeader(ctx, &h.writer.revisions[i], earlier.Ended(revision.Interrupted, interruptedCause, nil)))
		}
	}
	return wasInterrupted
}

func (h *History) commit(ctx context.Context, cause string, altered []int) error {
	if h.isPostponed {
		return h.storePostponed(ctx, altered)
	}
	if own := h.ownRevision(); own != nil && own.Outcome != revision.Succeeded {
		return h.writer.putHeader(ctx, own, own.Ended(revision.Succeeded, cause, altered))
	}
	return nil
}

// storePostponed stores the revision in the place of those that it supersedes. If even that fails, it shows as deleted, and no older one as current.
func (h *History) storePostponed(ctx context.Context, altered []int) error {
	h.own = h.writer.revisions.Next()
	for {
		hasMadeRoom := h.yieldRoom(ctx)
		if !hasMadeRoom && h.limit == 1 {
			hasMadeRoom = h.deleteForRoom(ctx, slices.Clone(h.writer.revisions))
		}
		if err := h.store(ctx, revision.Succeeded, altered); kube.RefuserOf(err) != errkind.ByQuota || !hasMadeRoom {
			return err
		}
	}
}

func (h *History) tidy(ctx context.Context, owners []tree.Object) error {
	return errors.Join(h.writer.trim(ctx, h.limit), h.writer.passOnOwners(ctx, owners))
}

// abandon removes a revision that was never whole, and those of a set that goes with the undo. Any other gets its outcome.
func (h *History) abandon(ctx context.Context, f Failure, isCreatedInVain bool) error {
	own := h.ownRevision()
	switch {
	case h.own == 0:
		return nil
	case own == nil:
		return h.forgetOwn(ctx)
	case isCreatedInVain && f.Opening != nil: // Each try of the run may have added one.
		return h.writer.trim(ctx, 0)
	case isCreatedInVain:
		return h.forgetOwn(ctx)
	}
	outcome := revision.Failed
	if f.WasUndone && len(f.Advanced) == 0 {
		outcome = revision.Undone
	}
	err := h.writer.putHeader(ctx, own, own.Ended(outcome, f.Cause, nil))
	for i, r := range h.writer.revisions { // Earlier tries of the run are undone with it.
		if f.WasUndone && f.Opening != nil && r.Number > set.LatestRevision(f.Opening.Parent) && r.Number < h.own && r.Digest == own.Digest && r.Outcome != outcome {
			err = errors.Join(err, h.writer.putHeader(ctx, &h.writer.revisions[i], r.Ended(outcome, r.Cause, nil)))
		}
	}
	if err != nil {
		return err
	}
	return h.writer.trim(ctx, max(h.limit, h.found))
}

func (h *History) forgetOwn(ctx context.Context) error {
	number := h.own
	h.own = 0
	return h.writer.deleteUnread(ctx, number)
}
