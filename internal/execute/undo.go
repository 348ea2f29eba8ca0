package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// undoer handles the operations of an undo. No failure stops them.
type undoer struct {
	// run is the attempt that is being undone. It is root, or an earlier one of root's run.
	run, root *Execution
	// earlier holds the journals of the attempts before it, oldest first.
	earlier []plan.StoredJournal
	// moves are those of an earlier attempt. The run's own process holds the Leases of their sets, whose lists then stay as they are.
	moves []plan.Move
	scope run.Run
	// cause is why the run is being undone.
	cause error
	// keepsRestart holds the workloads whose settings stay changed.
	keepsRestart []meta.ID
	// undos counts the objects that have been undone.
	undos  *atomic.Int64
	panics *parallel.Panics
}

// Undo ends a run that went wrong. If that went on with an open run, it undoes all of that. It
// returns the items that it leaves changed, and why it could not get to those of the earlier attempts.
func (e *Execution) Undo(ctx context.Context, cause error) (left []Left, whyNotUndone error) {
	if e.DryRun {
		return nil, nil
	}
	ctx, cancel := setKeeper{e}.outlasting(ctx)
	defer cancel()
	u := &undoer{run: e, root: e, scope: e.scope(), cause: cause, undos: &atomic.Int64{}, panics: &parallel.Panics{}}
	u.scope.Owners = &guard.Owners{}
	defer u.panics.Resume()
	u.tidy(ctx)
	undoesEarlier := e.continues() && e.hasOpened
	if !e.NoRollback && (undoesEarlier || slices.ContainsFunc(e.items, (*item).mayHaveWritten)) {
		u.begin(ctx, undoesEarlier)
		u.undo(ctx)
	} else {
		u.keepWrites(ctx)
	}
	for _, attempt := range append([]*Execution{e}, e.recalled...) {
		for _, it := range where(attempt.items, func(it *item) bool { return it.IsChanged() }) {
			left = append(left, Left{it.Item, it.mayHaveWritten() || attempt != e})
		}
	}
	return left, e.whyNotUndone
}

// begin makes the open run forget the hooks that have passed, since the undo takes back what they have made.
func (u *undoer) begin(ctx context.Context, undoesEarlier bool) {
	e := u.run
	if undoesEarlier {
		if u.earlier = e.opening().Earlier; e.opening().Run.IsUnrecorded {
			e.whyNotUndone = errors.New("it has no journal")
		}
	}
	if !e.hasOpened {
		return
	}
	if run, _ := e.Set.Notes().Runs.Latest(); len(run.Passed) > 0 || len(run.Waits) > 0 || len(run.Templates) > 0 {
		_ = e.Set.Update(ctx, nil, func(run *set.Run) { run.Passed, run.Waits, run.Templates = nil, nil, nil }) // Its own webhook may refuse that. The last write tries again.
	}
}

// Left is an object that a failed run has left changed.
type Left struct {
	Item
	// WasWritten is false if only the deletion of its owner has changed it.
	WasWritten bool
}

// IsForwardOnly reports whether the undo was meant to leave it changed.
func (l Left) IsForwardOnly() bool { return errors.Is(l.UndoErr, errForwardOnly) }

// tidy does what comes before an undo, and also where that is turned off.
func (u *undoer) tidy(ctx context.Context) {
	e, panics := u.run, u.panics
	for _, it := range where(e.items, (*item).wasCalled) { // before the undo deletes it
		_, err := setKeeper{e}.settle(ctx, it)
		e.Reporter.Warn(err)
	}
	hasFailed := func(object int) bool {
		it := e.items[object]
		return it.wasCalled() && it.Err == nil && it.planned.MustSucceed && !it.isOpen
	}
	for _, object := range e.plan.Ordering.CleanUpAfter(hasFailed) {
		panics.Hold(func() { e.Reporter.Warn(writer{e}.cleanUp(ctx, e.items[object])) })
	}
	for _, it := range e.items {
		if why := it.planned.WhyUndoSpares(); why != "" && it.Change.Action == resources.Created && !e.NoRollback {
			panics.Hold(func() { u.spare(it, why) })
		}
	}
}

func (u *undoer) spare(it *item, why string) {
	u.run.Reporter.update(it, func() {
		if it.written, it.Message = nil, why; it.Action != Failed {
			it.Action = Kept
		}
	})
}

// keepWrites stands in for an undo that is turned off, or has nothing to do. A write that failed is left behind like any other.
func (u *undoer) keepWrites(ctx context.Context) {
	e := u.run
	for _, it := range where(e.items, func(it *item) bool { return it.Action == Failed && it.mayHaveWritten() }) {
		e.Reporter.update(it, func() { it.UndoErr = errors.New("its write may have landed") })
	}
	if e.Set != nil {
		u.abandon(ctx)
	}
}

func (u *undoer) undo(ctx context.Context) {
	e, outcomes := u.run, outcomesOf(u.run.items)
	// A dependant of an object that the garbage collector may have taken comes back without that owner, and gets it when it is rescued.
	for _, i := range e.plan.Collected(outcomes) {
		e.journal.Replace(e.plan.Objects[i].ID, tree.UID(e.plan.Objects[i].Live), "")
	}
	for _, i := range e.plan.Restarted(outcomes, true) {
		u.keepsRestart = append(slices.Clip(u.keepsRestart), e.plan.Objects[i].ID)
	}
	table := handlers{
		plan.UndoAdmission:    onItem(u.undoAdmission),
		plan.AwaitAdmission:   u.awaitAdmission,
		plan.Revert:           onItem(u.revert),
		plan.RetryRefused:     u.retryRefused,
		plan.Rescue:           onItem(u.rescue),
		plan.UndoSideEffects:  onItem(u.undoSideEffects),
		plan.FindStalePods:    onItem(u.findStalePods),
		plan.KeepRestart:      onItem(u.keepRestart),
		plan.ReplaceStalePods: onItem(u.replaceStalePods),
		plan.Abandon:          u.undoEarlierOrAbandon,
	}
	isOldest := len(u.earlier) == 0
	e.walk(e.plan.Undo(outcomes), table, func(_ int, handle func(context.Context) error) bool {
		u.panics.Hold(func() { _ = handle(ctx) }) // Each handler keeps its error in its item.
		return true
	})
	if e.plan.Ordering.Wait && u.undos.Load() > 0 && isOldest && !e.NoBlock {
		waiter{e}.awaitRestored(ctx)
	}
}

func (u *undoer) undoAdmission(ctx context.Context, it *item) error {
	unblocking := u.scope
	if u.run.Set != nil {
		unblocking.Gate = u.run.Set.Lock.GateWithoutRenewal
	}
	return u.revertIn(ctx, unblocking, it)
}

// mutationLag is how long a webhook or a policy may go on changing objects after it has been reverted.
// Unlike a refusal, that gives no error to retry on.
const mutationLag = 1500 * time.Millisecond

// awaitAdmission waits until the run's own webhooks and policies no longer stand in the way of its undo.
func (u *undoer) awaitAdmission(ctx context.Context, _ plan.Operation, mutating []*item) error {
	if u.run.Set != nil {
		u.run.Set.Lock.RenewAfterAdmission(ctx)
	}
	if len(mutating) == 0 || !u.run.API.Real() {
		return nil
	}
	return u.run.API.Sleep(ctx, mutationLag)
}

// retryRefused tries each undo again that the server has refused, if something has been
// undone since. That may have been the run's own schema, quota or limit range.
func (u *undoer) retryRefused(ctx context.Context, _ plan.Operation, items []*item) error {
	refused := where(items, func(it *item) bool {
		wasRefused := errors.Is(it.UndoErr, jujuerrors.NotValid) || errors.Is(it.UndoErr, jujuerrors.Forbidden)
		return wasRefused && !it.isForeign() && u.undos.Load() > it.written.undosBefore
	})
	parallel.Each(refused, u.run.Concurrency, func(_ int, it *item) { _ = u.revert(ctx, it) })
	return nil
}

// revert takes back one item's write.
func (u *undoer) revert(ctx context.Context, it *item) error { return u.revertIn(ctx, u.scope, it) }

func (u *undoer) revertIn(ctx context.Context, scope run.Run, it *item) error {
	if !it.wasCalled() { // It has been spared since the undo was planned.
		return nil
	}
	it.written.undosBefore, scope.Notes = u.undos.Load(), &journal.Notes{}
	if slices.Contains(u.keepsRestart, it.planned.ID) {
		scope.Directive = &goal.Directive{ID: it.planned.ID, KeepsRestart: true}
	}
	ctx = run.With(ctx, scope)
	err := ErrPanicked // unless the call returns
	defer func() { u.finish(ctx, it, scope.Notes, err) }()
	err = u.callUndo(ctx, it)
	setKeeper{u.run}.rememberLateSuccess(ctx, it)
	return err
}

var errForwardOnly = errors.New("it is forward-only")

// staysAdvanced is true for the write of a forward-only object, unless that has only deleted it to make it again.
func (it *item) staysAdvanced() bool {
	entries := it.written.entries
	isHalfRecreated := it.planned.IsReplaced || !it.planned.IsDelete() && len(entries) > 0 && entries[len(entries)-1].IsDelete()
	return it.planned.IsForwardOnly && !isHalfRecreated
}

func (u *undoer) callUndo(ctx context.Context, it *item) error {
	switch {
	case it.staysAdvanced():
		return errForwardOnly
	case it.written.undo == nil:
		return errors.New("it has no undo")
	case it.written.whySpared != nil:
		return it.written.whySpared
	case it.written.isStuck:
		return errors.New("its deletion has begun and cannot be stopped")
	}
	if err := mayWrite(ctx, it); err != nil {
		return err
	}
	if err := it.written.undo(ctx, u.run.Client); err != nil || it.planned.Lost == "" || it.Action != resources.Deleted {
		return err
	}
	return fmt.Errorf("%w: made again, but its deletion may have destroyed %s", resources.ErrHoldsData, it.planned.Lost)
}

// noting returns the context for a write of the undo, and the notes that it will leave.
func (u *undoer) noting(ctx context.Context) (context.Context, *journal.Notes) {
	scope := u.scope
	scope.Notes = &journal.Notes{}
	return run.With(ctx, scope), scope.Notes
}

// rescue brings back an item's object if it went with its owner.
func (u *undoer) rescue(ctx context.Context, it *item) error {
	e := u.run
	if it.UndoErr != nil || !e.API.Real() {
		return nil
	}
	ctx, notes := u.noting(ctx)
	wrote, err := write.Rescue(ctx, e.API, it.planned.Ref(), it.planned.Live, e.plan.Shape.Manager)
	if wrote || err != nil || notes.String() != "" {
		u.finish(ctx, it, notes, err)
	}
	return err
}

// undoSideEffects takes back what a new schema did to an item's object in a write that was not its own.
func (u *undoer) undoSideEffects(ctx context.Context, it *item) error {
	ctx, notes := u.noting(ctx)
	wasAffected, err := write.UndoSideEffects(ctx, u.run.API, it.planned.ID, u.run.plan.Shape.Manager)
	if wasAffected {
		u.finish(ctx, it, notes, errors.Join(it.UndoErr, err))
	}
	return err
}

// undoEarlierOrAbandon goes on to the attempt before this one. The undo of the oldest ends the set's part.
func (u *undoer) undoEarlierOrAbandon(ctx context.Context, _ plan.Operation, _ []*item) error {
	if err := (setKeeper{u.root}).relist(ctx, u.moves); err != nil {
		u.root.whyNotUndone = err
	}
	if len(u.earlier) == 0 {
		u.abandon(ctx)
		return nil
	}
	next, stored := *u, u.earlier[len(u.earlier)-1]
	next.earlier = u.earlier[:len(u.earlier)-1]
	err := fmt.Errorf("its journal cannot be read: %s", stored.Why)
	if stored.Journal != nil {
		next.run, err = u.root.recall(run.With(ctx, u.scope), stored.Journal)
		next.moves = plan.MovesIn(stored.Journal)
	}
	if err != nil {
		u.root.whyNotUndone = err
		u.abandon(ctx)
		return nil
	}
	u.root.recalled = append(u.root.recalled, next.run)
	next.tidy(ctx)
	next.undo(ctx)
	return nil
}

func (u *undoer) finish(ctx context.Context, it *item, notes *journal.Notes, err error) {
	reporter := u.run.Reporter
	if kept, isKept := errors.AsType[*errkind.KeptError](err); isKept {
		u.spare(it, "not undone, since "+kept.Why)
		return
	}
	reporter.update(it, func() {
		if it.UndoErr = err; err == nil {
			u.undos.Add(1)
		}
		if err == nil && it.Action != Failed {
			it.Action = Undone
		}
		if err == nil && it.planned.Restarting != nil {
			it.Message = ""
		}
		it.Message = cmp.Or(notes.String(), it.Message)
	})
	if err != nil {
		reporter.logger.ErrorContext(ctx, "not undone", "object", it.ID.String(), "error", err.Error())
	} else {
		reporter.logger.InfoContext(ctx, "undone", "object", it.ID.String())
	}
}
