package applier

import (
	"context"
	"errors"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
)

// ErrInProgress means that a run with [NoBlock] has done all that it can without waiting. The error says what is awaited. Call it again.
const ErrInProgress = jujuerrors.ConstError("the run is in progress")

type (
	// NoBlock makes the run of a [Set] return [ErrInProgress] where it would wait: for a step, a hook, or with [Wait] for
	// its objects. The run stays open, and the next call with the same declarations goes on with it. Grace periods, Steady and the
	// [Timeout] count across the calls. The Lease is held only during a call, and the default [LeaseTimeout] is zero.
	//
	// Once such a run has failed, the same declarations return the same failure and write nothing. That ends when they
	// change, with [Retry], or at [Result.RetryAt], which is ten minutes later and doubles with each failure.
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it. [Abort] refuses it.
	NoBlock bool
	// Retry lets a run with [NoBlock] try declarations again that have failed a short while ago.
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it.
	Retry bool
	// SuspendOnCancel leaves the run of a [Set] open when its context ends, in place of its undo. Its error is then
	// the context's, [ErrInProgress] and [ErrPartial]. The same declarations or [Resume] go on with it, and [Abort] undoes it.
	//
	// [Applier.Run], [Rollback], [Resume] and [Disown] take it.
	SuspendOnCancel bool
)

func (v NoBlock) to(o *Options)         { o.NoBlock = bool(v) }
func (v Retry) to(o *Options)           { o.Retry = bool(v) }
func (v SuspendOnCancel) to(o *Options) { o.SuspendOnCancel = bool(v) }

// OpenRun is a run of a set that is neither committed nor undone.
type OpenRun struct {
	// Outcome is [OutcomeRunning] while a process drives it or it waits for its next call, [OutcomeInterrupted]
	// if that process has died, and [OutcomeFailed] if its undo was off or incomplete.
	Outcome Outcome
	// Began is when it opened, by the clock of the program that ran it.
	Began time.Time
	// Revision is the number of the revision that it has added, or 0.
	Revision int
	// Awaiting names the objects that it was last known to wait for, and Cause is why it has failed. Each may be empty.
	Awaiting, Cause string
	// HasJournal is false if it cannot be resumed or aborted, since its journal could not be stored.
	HasJournal bool
}

// FindOpenRun returns the newest open run of a set, or nil if it has none. It takes the
// same options as [Members], and may wait to see whether a Lease is being renewed, as [Revisions] does.
func FindOpenRun(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) (*OpenRun, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	store, err := openSet(ctx, client, set, opts)
	if err != nil {
		return nil, err
	}
	found, err := store.OpenRun(ctx)
	return openRunOf(found), err
}

func openRunOf(r *release.OpenRun) *OpenRun {
	if r == nil {
		return nil
	}
	out := &OpenRun{Outcome: OutcomeRunning, Began: r.Began, Revision: r.Revision, Awaiting: r.Awaiting, Cause: r.Cause, HasJournal: !r.IsUnrecorded}
	if r.State == set.Failed {
		out.Outcome = OutcomeFailed
	} else if r.IsInterrupted {
		out.Outcome = OutcomeInterrupted
	}
	return out
}

// end deals with a run that has not succeeded: it suspends it or undoes it, and returns its error.
func (d *driver) end(ctx context.Context, cause error) error {
	if errors.Is(cause, ErrInProgress) {
		if err := d.execution.Suspend(ctx); err != nil { // The next call counts its time anew.
			d.shared.Reporter.Warn(err)
		}
		return fmt.Errorf("set %s: %w: %w", d.request.Set, ErrInProgress, cause)
	}
	isCancelled := ctx.Err() != nil && errors.Is(cause, ctx.Err()) && !errors.Is(context.Cause(ctx), lease.ErrLost)
	if why := run.Interruption(ctx); why != nil && !errors.Is(cause, context.Cause(ctx)) {
		cause = errors.Join(cause, why)
	}
	if isCancelled && d.execution.CanStayOpen() {
		if why := d.whyNotUndoneOnCancel(ctx); why != "" {
			d.shared.Reporter.Warn(d.execution.Suspend(ctx))
			return errors.Join(cause, errkind.Reworded(d.stillOpen(why), errors.Join(ErrPartial, ErrInProgress)))
		}
	}
	if held, isHeldOff := errors.AsType[*plan.HeldOffError](cause); isHeldOff {
		d.retryAt, cause = held.Until, execute.ErrorOf(held.Failure)
	}
	return d.undo(ctx, cause)
}

func (d *driver) whyNotUndoneOnCancel(ctx context.Context) string {
	if d.SuspendOnCancel {
		return "it is suspended"
	}
	if job := d.execution.JobAtWork(ctx); job != "" {
		return job + " is left to finish"
	}
	return ""
}

// undo returns the error of a failed run, which says what is left changed.
func (d *driver) undo(ctx context.Context, cause error) error {
	left, whyNotUndone := d.execution.Undo(ctx, cause)
	errs := []error{cause, partial(left)}
	if d.shared.Set == nil || d.DryRun || errors.Is(cause, ErrBusy) || d.execution.HasMetUnforeseenWrite() {
		return errors.Join(errs...)
	}
	runs := d.shared.Set.Runs()
	switch {
	case whyNotUndone != nil:
		errs = append(errs, d.stillOpen("what its earlier process has written is not undone, since "+whyNotUndone.Error()))
	case len(runs.Open) > 0 && len(left) == 0 && !d.shared.KeepsLease:
		errs = append(errs, d.stillOpen("what it has written is still there"))
	}
	if runs.Failure != nil && d.NoBlock && d.execution.HasOpened() {
		d.retryAt = runs.Failure.Until
	}
	if !d.retryAt.IsZero() {
		errs = append(errs, fmt.Errorf("the same declarations are not tried again before %s", d.retryAt.Format(time.RFC3339)))
	}
	return errors.Join(errs...)
}

func (d *driver) stillOpen(why string) error {
	return fmt.Errorf("%w: set %s has an open run, and %s", ErrPartial, d.request.Set, why)
}
