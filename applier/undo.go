package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// fail ends a run that went wrong, and returns its error.
func (b *batch) fail(ctx context.Context, cause error) error {
	if why := interruption(ctx); why != nil && !errors.Is(cause, context.Cause(ctx)) {
		cause = errors.Join(cause, why)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), b.UndoTimeout)
	defer cancel()
	b.hooks.Owners = &guard.Owners{}
	for _, step := range slices.Backward(b.journal) {
		// The set's own namespace was made before its parent and Lease, and goes after them.
		if b.set != nil && b.set.home != nil && b.set.home.verb == apply && slices.Contains(step, b.set.home) {
			b.undoRefused(ctx)
			b.set.abandon(ctx)
		}
		b.undoStep(run.With(ctx, b.hooks), step)
	}
	b.undoRefused(ctx)
	if b.set != nil {
		b.set.abandon(ctx)
	}
	left := where(b.ops, func(o *op) bool { return o.changed() })
	if len(left) == 0 || b.DryRun {
		return cause
	}
	return errors.Join(cause, partial(left))
}

// undoRefused tries again what the batch's own CRDs or policies refused, now that those are undone.
func (b *batch) undoRefused(ctx context.Context) {
	refused := func(o *op) bool {
		return !o.retried && (errors.Is(o.UndoErr, jujuerrors.NotValid) || errors.Is(o.UndoErr, jujuerrors.Forbidden))
	}
	if !slices.ContainsFunc(b.ops, func(o *op) bool { return o.Action == Undone && stageOf(o.key) < workloads && o.inspection != nil }) {
		return
	}
	ctx = run.With(ctx, b.hooks)
	each(where(b.ops, func(o *op) bool { return refused(o) && !o.replaces && o.inspection != nil }), b.Concurrency, func(o *op) bool {
		_, _ = b.api.Poll(ctx, schemaLag, func() (bool, error) {
			b.undoOp(ctx, o)
			return !refused(o) || !b.redefined(o), nil
		})
		o.retried = true
		return true
	})
}

func (b *batch) undoStep(ctx context.Context, step []*op) {
	step = slices.Clone(step)
	slices.Reverse(step)
	each(byObject(step), b.Concurrency, func(chain []*op) bool {
		for _, o := range chain {
			b.undoOp(ctx, o)
		}
		return true
	})
}

var (
	errNoRollback = errors.New("its write may have landed")
	errNoUndo     = errors.New("it has no undo")
)

func (b *batch) undoOp(ctx context.Context, o *op) {
	var err error
	switch {
	case b.DryRun || o.undo == nil && !o.changed():
		return
	case b.NoRollback && o.Action != Failed:
		return
	case b.NoRollback:
		err = errNoRollback
	case o.undo == nil:
		err = errNoUndo
	case o.stuck:
		err = errors.New("its deletion has begun and cannot be stopped")
	default:
		if b.hooks.Gate != nil {
			err = b.hooks.Gate(ctx, o.ref())
		}
		if err == nil {
			err = o.undo(ctx, b.client)
		}
		if err == nil && o.lost != "" && o.Action == resources.Deleted {
			err = fmt.Errorf("%w: made again, but its deletion may have destroyed %s", resources.ErrHoldsData, o.lost)
		}
	}
	b.update(o, func() {
		if o.UndoErr = err; err == nil && o.Action != Failed {
			o.Action = Undone
		}
	})
	if err != nil {
		b.Logger.ErrorContext(ctx, "not undone", "object", o.ID.String(), "error", err.Error())
	} else {
		b.Logger.InfoContext(ctx, "undone", "object", o.ID.String())
	}
}

// partial names each object that a failed run has left changed.
func partial(left []*op) error {
	errs := []error{fmt.Errorf("%w; these objects are not as they were:", ErrPartial)} //nolint:revive,staticcheck // a list follows
	for _, o := range left {
		if o.UndoErr == nil {
			errs = append(errs, fmt.Errorf("  %s: %s", o.ID, o.Action))
			continue
		}
		why := strings.TrimPrefix(o.UndoErr.Error(), o.ID.String()+": ")
		errs = append(errs, &caused{fmt.Errorf("  %s: %s, not undone: %s", o.ID, cmp.Or(o.Change.Action, resources.Action("written")), why), o.UndoErr})
	}
	return errors.Join(errs...)
}
