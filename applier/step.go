package applier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// runStep runs ops side by side, except those of one object. After a failure it
// starts no more and ends their retries, and lets the requests under way finish.
func (b *batch) runStep(ctx context.Context, ops []*op) error {
	ops = where(ops, func(o *op) bool { return !o.started })
	if len(ops) == 0 {
		return nil
	}
	b.journal = append(b.journal, nil)
	giveUp := make(chan struct{})
	stop := sync.OnceFunc(func() { close(giveUp) })
	hooks := b.hooks
	hooks.GiveUp = giveUp
	stepCtx := run.With(ctx, hooks)
	each(byObject(ops), b.Concurrency, func(chain []*op) bool {
		for _, o := range chain {
			if ctx.Err() != nil || !b.runOp(stepCtx, o) {
				stop()
				return false
			}
		}
		return true
	})
	var errs []error
	for _, o := range ops {
		if o.Err != nil && (ctx.Err() == nil || !errors.Is(o.Err, ctx.Err())) {
			errs = append(errs, o.Err)
		}
	}
	if len(errs) > maxListed {
		errs = append(errs[:maxListed], fmt.Errorf("and %d more failed", len(errs)-maxListed))
	}
	return errors.Join(append(errs, interruption(ctx))...)
}

// maxListed bounds the failures in an error, which are often all the same. The Result has each.
const maxListed = 10

// interruption is why ctx has ended, or nil.
func interruption(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err != nil && !errors.Is(cause, err) {
		err = &caused{cause, err}
	}
	return kube.Classify(err)
}

// caused is a context's error in the words of its cause.
type caused struct{ cause, err error }

func (c *caused) Error() string   { return c.cause.Error() }
func (c *caused) Unwrap() []error { return []error{c.cause, c.err} }

func byObject(ops []*op) [][]*op {
	var chains [][]*op
	index := make(map[resources.ID]int, len(ops))
	for _, o := range ops {
		if _, ok := index[o.key]; !ok {
			index[o.key], chains = len(chains), append(chains, nil)
		}
		chains[index[o.key]] = append(chains[index[o.key]], o)
	}
	return chains
}

// runOp writes one object and reports whether that went well.
func (b *batch) runOp(ctx context.Context, o *op) bool {
	o.started = true
	if b.DryRun && !canDryRun(o) {
		b.update(o, func() { o.Message = "it does not support a dry run" })
		return true
	}
	start := b.api.Clock().Now()
	change, err := b.call(ctx, o)
	if err == nil && change.Action == "" { // from a resource that does not say
		change.Action = resources.Unchanged
		if change.Undo != nil {
			change.Action = resources.Configured
		}
	}
	if err == nil && b.set != nil && o.verb == apply && (change.After == nil || !b.set.Has(change.After.Object)) && !b.DryRun {
		change.Warnings = append(change.Warnings, "not marked as a member, so set "+b.set.String()+" will never prune it")
	}
	if err == nil && !b.DryRun {
		err = b.settle(ctx, o, change)
	}
	if err != nil && o.inspection == nil {
		err = fmt.Errorf("%s: %w", o.ID, err)
	}
	b.update(o, func() {
		o.undo, change.Undo, o.live = change.Undo, nil, nil
		o.Change, o.Err, o.Elapsed = change, err, b.api.Clock().Now().Sub(start)
		if err != nil {
			o.Action = Failed
		} else if o.Action != Kept {
			o.Action = change.Action
		}
		b.journal[len(b.journal)-1] = append(b.journal[len(b.journal)-1], o)
	})
	b.log(ctx, o)
	return err == nil
}

func (b *batch) log(ctx context.Context, o *op) {
	if !b.Logger.Enabled(ctx, slog.LevelError) {
		return
	}
	for _, warning := range o.Change.Warnings {
		b.Logger.WarnContext(ctx, warning, "object", o.ID.String())
	}
	switch {
	case o.Err != nil:
		b.Logger.ErrorContext(ctx, "write failed", "object", o.ID.String(), "error", o.Err.Error())
	case o.changed():
		b.Logger.InfoContext(ctx, string(o.Action), "object", o.ID.String(), "dryRun", b.DryRun)
	default:
		b.Logger.DebugContext(ctx, string(o.Action), "object", o.ID.String())
	}
}
