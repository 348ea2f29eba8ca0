package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

type (
	// History is the number of revisions that a [Set] keeps. By default it keeps none. The set remembers the
	// number, so later runs need not repeat the option, and History(0) deletes the revisions. The revisions of
	// failed runs count too, but with a History above 1 they never push out the default target of a [Rollback].
	//
	// Revisions are stored in Secrets in the set's namespace, so the run needs permission to write those. Whoever
	// can read them can read every declaration of the set, with the values of its Secrets.
	History int
	// Message says what a run is for, and is stored in the revision that the run adds. A new Message alone adds no
	// revision.
	Message string
	// Author says who made a run, and is stored in the revision that the run adds. The default is the user name
	// under which the API server knows the client.
	Author string
)

func (v History) to(o *Options) { o.History = new(int(v)) }
func (v Message) to(o *Options) { o.Message = string(v) }
func (v Author) to(o *Options)  { o.Author = string(v) }

func (o Options) checkHistory() []error {
	var problems []error
	switch {
	case o.History == nil:
	case *o.History < 0:
		problems = append(problems, notValid("the history of %d revisions is negative", *o.History))
	case *o.History > 0 && o.Set == "":
		problems = append(problems, notValid("a history needs a set, and none is named"))
	}
	if max(len(o.Message), len(o.Author)) > revision.LongestText {
		problems = append(problems, notValid("a revision's message and its author may each hold %d bytes", revision.LongestText))
	}
	return problems
}

// history is what a run does to the revisions of its set.
type history struct {
	limit     int              // how many the set keeps after the run
	revisions revision.History // their metadata, as read and as written since
	declared  *declarations    // nil while the set keeps none
	adds      bool             // the run adds a revision

	isChecked bool   // the rights to write have been checked
	author    string // of the revision that the run adds
	own       int    // the number of the revision that the run has begun to store
}

// prepareHistory reads the revisions, if the set has or wants any, and decides whether the run adds one.
func (s *setRun) prepareHistory(ctx context.Context) (err error) {
	b, h := s.b, &s.history
	h.limit, h.revisions, h.adds = s.found.History, nil, false
	if b.History != nil {
		h.limit = *b.History
	}
	if b.DryRun { // which needs no right to the revisions
		return nil
	}
	isOn := h.limit > 0 || s.found.History > 0 || b.replay != nil
	mayHaveLeftovers := s.leftovers.isParentLost && !s.existed || len(b.applied) == 0
	if !isOn && !mayHaveLeftovers {
		return nil
	}
	if h.revisions, err = s.readRevisions(ctx, b.api.OnlyMetadata(), revision.Selector(s.Set)); err != nil && (isOn || !apierrors.IsForbidden(err)) {
		return err
	}
	if isForgotten := !s.existed && len(b.applied) > 0 || b.replay != nil; isForgotten && b.History == nil && h.limit == 0 {
		h.limit = h.revisions.Limit()
	}
	if s.isEnding() {
		h.limit = 0
	}
	if h.limit == 0 {
		return b.replay.checkTarget(s)
	}
	h.revisions = h.revisions.WithDeleted(s.found.LatestRevision)
	if h.declared == nil {
		if h.declared, err = b.declarations(); err != nil {
			return err
		}
	}
	if h.adds = !h.revisions.IsAt(h.declared.Digest); !h.adds {
		if h.adds, err = s.isCurrentDamaged(ctx); err != nil {
			return err
		}
	}
	return b.replay.checkTarget(s)
}

// isCurrentDamaged reads the content of the current revision only if someone else may have written it.
func (s *setRun) isCurrentDamaged(ctx context.Context) (bool, error) {
	current, _ := s.history.revisions.Current()
	if !current.MayBeEdited(write.DefaultManager) {
		return false, nil
	}
	whole, err := s.readRevisions(ctx, s.b.api, revision.SelectorOf(s.Set, current.Number))
	return len(whole) != 1 || whole[0].Verify() != nil, err
}

// excess returns the revisions that the run deletes if the set keeps limit of them.
func (s *setRun) excess(limit int) revision.History {
	if s.prunesNamespace() && limit == 0 { // they go with it, and stay if that fails
		return nil
	}
	return s.history.revisions.Excess(limit)
}

// isHistoryCurrent reports whether the run can leave the revisions alone.
func (s *setRun) isHistoryCurrent() bool {
	return !s.history.adds && len(s.excess(s.history.limit)) == 0
}

// checkHistoryRights fails a run, before its first write, that could not store or delete its revisions.
func (s *setRun) checkHistoryRights(ctx context.Context) (err error) {
	h := &s.history
	asksInDryRun := s.b.DryRun && s.b.History != nil && h.limit > 0
	if h.isChecked || s.isHistoryCurrent() && !asksInDryRun {
		return nil
	}
	h.isChecked = true
	author := make(chan string, 1)
	go func() { author <- s.findAuthor(ctx) }()
	err = s.tryWritingSecrets(ctx)
	h.author = <-author
	return err
}

// beginRevision stores the run's revision, if it adds one. The run holds the Lease, so no other is still running.
func (s *setRun) beginRevision(ctx context.Context) error {
	b, h := s.b, &s.history
	if !h.adds {
		return nil
	}
	wasInterrupted := false
	for i, r := range h.revisions {
		if r.IsDeleted() {
			b.warn(fmt.Errorf("set %s: someone has deleted revision %d", s, r.Number))
		}
		if r.Outcome == revision.Running {
			wasInterrupted = true
			b.warn(s.writeHeader(ctx, &h.revisions[i], r.Ended(revision.Interrupted, interruptedCause, nil)))
		}
	}
	header := revision.Header{
		Number: h.revisions.Next(), Outcome: revision.Running, Time: b.api.Clock().Now().UTC().Truncate(time.Second),
		Author: h.author, Message: b.Message, Holder: s.lease.Identity(), Limit: h.limit,
		FieldManager: b.revisionOptions().FieldManager, Previous: h.revisions.Previous(),
	}
	if b.replay != nil {
		header.RollbackTo = b.replay.Revision
	}
	secrets, header := revision.Secrets(s.Set, header, h.declared.Encoded)
	for i := range secrets {
		secrets[i] = tree.WithOwners(secrets[i], s.parentOwners())
	}
	h.own = header.Number
	added, err := s.createRevision(ctx, secrets)
	if err != nil {
		return fmt.Errorf("set %s: storing revision %d: %w", s, header.Number, err)
	}
	h.revisions = append(h.revisions, added)
	if wasInterrupted { // runs that are killed time after time must not pile up
		b.warn(s.trimHistory(ctx, max(h.limit, s.found.History)))
	}
	return nil
}

const interruptedCause = "the run stopped before it could store its outcome"

// ownRevision returns the revision that the run has stored whole, or nil.
func (h *history) ownRevision() *revision.Revision {
	if last := len(h.revisions) - 1; last >= 0 && h.revisions[last].Number == h.own {
		return &h.revisions[last]
	}
	return nil
}

// commitRevision stores that the run has succeeded, and trims the history.
func (s *setRun) commitRevision(ctx context.Context) error {
	h := &s.history
	if h.limit == 0 {
		return nil
	}
	if own := h.ownRevision(); own != nil {
		if err := s.writeHeader(ctx, own, own.Ended(revision.Succeeded, "", h.declared.altered(ctx, s.b))); err != nil {
			return err
		}
	}
	return errors.Join(s.trimHistory(ctx, h.limit), s.passOnOwners(ctx))
}

// abandonRevision stores how a failed run has ended. isUndone says that it has left nothing changed.
// A revision that was never whole is removed, and so is one whose set goes with the undo.
func (s *setRun) abandonRevision(ctx context.Context, isUndone bool) error {
	h := &s.history
	own := h.ownRevision()
	if h.own == 0 {
		return nil
	}
	if own == nil || isUndone && s.isCreatedInVain() {
		number := h.own
		h.own = 0
		return s.deleteUnread(ctx, number)
	}
	outcome := revision.Failed
	if isUndone && !s.b.NoRollback {
		outcome = revision.Undone
	}
	if err := s.writeHeader(ctx, own, own.Ended(outcome, s.b.scrubbed(s.b.cause), nil)); err != nil {
		return err
	}
	return s.trimHistory(ctx, max(h.limit, s.found.History))
}

// scrubbed returns the text of an error without the values of the batch's Secrets, which a foreign resource may have quoted.
func (b *batch) scrubbed(err error) string {
	var objects []tree.Object
	for _, t := range b.tasks {
		objects = append(objects, t.intent(), t.object.Live)
	}
	return secret.Scrubber(objects...)(err.Error())
}

// trimHistory deletes the revisions beyond a limit, oldest first.
func (s *setRun) trimHistory(ctx context.Context, limit int) error {
	var errs []error
	for _, r := range slices.Clone(s.excess(limit)) {
		if err := s.deleteRevision(ctx, r); err != nil {
			errs = append(errs, fmt.Errorf("set %s: deleting revision %d: %w", s, r.Number, err))
			continue
		}
		s.history.revisions = slices.DeleteFunc(s.history.revisions, func(kept revision.Revision) bool { return kept.Number == r.Number })
	}
	return errors.Join(errs...)
}

// revisionNumber returns the number of the revision that stands for the run, or 0.
func (s *setRun) revisionNumber() int {
	if s == nil || s.history.limit == 0 || s.history.adds && s.history.ownRevision() == nil {
		return 0
	}
	current, _ := s.history.revisions.Current()
	return cmp.Or(s.history.own, current.Number)
}
