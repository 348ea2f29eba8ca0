package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// undo ends a run that went wrong, and returns its error.
func (b *batch) undo(ctx context.Context, cause error) error {
	if why := interruption(ctx); why != nil && !errors.Is(cause, context.Cause(ctx)) {
		cause = errors.Join(cause, why)
	}
	if b.DryRun {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), b.UndoTimeout)
	defer cancel()
	b.rememberLateSuccesses(ctx)
	b.cleanUpAfterFailedHook(ctx)
	if !b.NoRollback {
		b.keepSharedCreates()
	}
	switch written := b.writes(); {
	case len(written) > 0 && !b.NoRollback:
		b.presumeCollected(written)
		b.executeUndo(ctx, plan.Undo(b.objects(), b.planOptions(), written))
		b.awaitRestored(ctx)
	case b.set != nil:
		b.keepWrites()
		b.set.abandon(ctx)
	default:
		b.keepWrites()
	}
	return errors.Join(cause, partial(where(b.tasks, func(t *task) bool { return t.changed() })))
}

// mayHaveWritten is true when a resource has changed something, or says that it has, also beside an error.
func (t *task) mayHaveWritten() bool {
	return t.written != nil && (t.written.undo != nil || t.Change.Action != "" && t.Change.Action != resources.Unchanged)
}

// writes returns what an undo is planned from.
func (b *batch) writes() plan.Written {
	written := plan.Written{}
	for i, t := range b.tasks {
		if t.mayHaveWritten() {
			written[i] = t.written.entries
		}
	}
	return written
}

// presumeCollected tells the journal which objects the garbage collector may have
// taken. A dependant of one then comes back without that owner, and gets it when it is rescued.
func (b *batch) presumeCollected(written plan.Written) {
	for _, i := range plan.Collected(b.objects(), written) {
		b.journal.Replace(b.tasks[i].key(), tree.UID(b.tasks[i].object.Live), "")
	}
}

// keepWrites stands in for an undo that is turned off. A write that failed is left behind like any other.
func (b *batch) keepWrites() {
	for _, t := range where(b.tasks, func(t *task) bool { return t.Action == Failed && t.mayHaveWritten() }) {
		b.update(t, func() { t.UndoErr = errors.New("its write may have landed") })
	}
}

// executeUndo carries out the plan of an undo. No failure stops it.
func (b *batch) executeUndo(ctx context.Context, g plan.Graph) {
	scope := b.scope()
	scope.Owners = &guard.Owners{}
	b.walk(g, func(node int, tasks []*task) bool {
		switch g[node].Action {
		case plan.UndoAdmission:
			unblocking := scope
			if b.set != nil {
				unblocking.Gate = b.set.gateWithoutRenewal
			}
			b.revert(ctx, unblocking, tasks[0])
		case plan.AwaitAdmission:
			b.awaitAdmission(ctx, len(tasks) > 0)
		case plan.Revert:
			b.revert(ctx, scope, tasks[0])
		case plan.RetryRefused:
			parallel.Each(where(tasks, b.mayRevertNow), b.Concurrency, func(_ int, t *task) { b.revert(ctx, scope, t) })
		case plan.Rescue:
			b.rescue(ctx, scope, tasks[0])
		case plan.UndoSideEffects:
			b.undoSideEffects(ctx, scope, tasks[0])
		case plan.Abandon:
			b.set.noteSparedNamespace(ctx)
			b.set.abandon(ctx)
		}
		return true
	})
}

// mutationLag is how long a webhook or a policy may go on changing objects after it has been reverted.
// Unlike a refusal, that gives no error to retry on.
const mutationLag = 1500 * time.Millisecond

// awaitAdmission waits until the run's own webhooks and policies no longer stand in the way of its undo.
func (b *batch) awaitAdmission(ctx context.Context, mutating bool) {
	if b.set != nil {
		b.set.renewAfterAdmission(ctx)
	}
	if mutating && b.api.Real() {
		_ = b.api.Sleep(ctx, mutationLag) // if ctx has ended, each revert says so
	}
}

// mayRevertNow is true for an undo that the server has refused, if something has been
// undone since. That may have been the run's own schema, quota or limit range.
func (b *batch) mayRevertNow(t *task) bool {
	wasRefused := errors.Is(t.UndoErr, jujuerrors.NotValid) || errors.Is(t.UndoErr, jujuerrors.Forbidden)
	return wasRefused && t.isInspected() && b.undos > t.written.undosBefore
}

// noting returns the context for a task's undo, and the notes that the undo will leave.
func noting(ctx context.Context, scope run.Run) (context.Context, *[]string) {
	var mu sync.Mutex // a resource may undo several objects side by side
	notes := new([]string)
	scope.Note = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		*notes = append(*notes, text)
	}
	return run.With(ctx, scope), notes
}

// revert takes back one task's write.
func (b *batch) revert(ctx context.Context, scope run.Run, t *task) {
	b.mu.Lock()
	t.written.undosBefore = b.undos
	b.mu.Unlock()
	ctx, notes := noting(ctx, scope)
	err := b.callUndo(ctx, t)
	b.rememberSuccessDuringUndo(ctx, t)
	b.finishUndo(ctx, t, *notes, err)
}

func (b *batch) callUndo(ctx context.Context, t *task) error {
	switch {
	case t.written.undo == nil:
		return errors.New("it has no undo")
	case t.written.whySpared != nil:
		return t.written.whySpared
	case t.written.isStuck:
		return errors.New("its deletion has begun and cannot be stopped")
	}
	if err := mayWrite(ctx, t); err != nil {
		return err
	}
	if err := t.written.undo(ctx, b.client); err != nil || t.lost == "" || t.Action != resources.Deleted {
		return err
	}
	return fmt.Errorf("%w: made again, but its deletion may have destroyed %s", resources.ErrHoldsData, t.lost)
}

// rescue brings back a task's object if it went with its owner.
func (b *batch) rescue(ctx context.Context, scope run.Run, t *task) {
	if t.UndoErr != nil || !b.api.Real() {
		return
	}
	ctx, notes := noting(ctx, scope)
	wrote, err := write.Rescue(ctx, b.api, t.object.Ref(), t.object.Live, b.FieldManager)
	if wrote || err != nil || len(*notes) > 0 {
		b.finishUndo(ctx, t, *notes, err)
	}
}

// undoSideEffects takes back what a new schema did to a task's object when the run detached that from its owner.
func (b *batch) undoSideEffects(ctx context.Context, scope run.Run, t *task) {
	ctx, notes := noting(ctx, scope)
	if wasAffected, err := write.UndoSideEffects(ctx, b.api, t.key()); wasAffected {
		b.finishUndo(ctx, t, *notes, errors.Join(t.UndoErr, err))
	}
}

func (b *batch) finishUndo(ctx context.Context, t *task, notes []string, err error) {
	b.update(t, func() {
		if t.UndoErr = err; err == nil {
			b.undos++
		}
		if err == nil && t.Action != Failed {
			t.Action = Undone
		}
		if len(notes) > 0 {
			t.Message = strings.Join(slices.Compact(notes), "; ")
		}
	})
	if err != nil {
		b.Logger.ErrorContext(ctx, "not undone", "object", t.ID.String(), "error", err.Error())
	} else {
		b.Logger.InfoContext(ctx, "undone", "object", t.ID.String())
	}
}

// partial names each object that a failed run has left changed. It is nil if there is none.
func partial(left []*task) error {
	if len(left) == 0 {
		return nil
	}
	errs := []error{fmt.Errorf("%w; these objects are not as they were:", ErrPartial)} //nolint:revive,staticcheck // a list follows
	for _, t := range left {
		if t.UndoErr == nil {
			errs = append(errs, fmt.Errorf("  %s: %s", t.ID, t.Action))
			continue
		}
		what := cmp.Or(string(t.Change.Action), "written")
		if !t.mayHaveWritten() {
			what = "affected by the deletion of its owner"
		}
		why := strings.TrimPrefix(t.UndoErr.Error(), t.ID.String()+": ")
		errs = append(errs, &caused{fmt.Errorf("  %s: %s, not undone: %s", t.ID, what, why), t.UndoErr})
	}
	return errors.Join(errs...)
}
