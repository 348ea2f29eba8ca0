package applier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// write carries out the batch: applies, the wait, and then deletes.
func (b *batch) write(ctx context.Context) error {
	first := where(b.ops, func(o *op) bool { return o.verb != prune && (b.InOrder || b.applied[o.key] != nil) })
	last := where(b.ops, func(o *op) bool {
		return o.Action != Kept && (o.verb == prune || !b.InOrder && b.applied[o.key] == nil)
	})
	for _, step := range b.applySteps(first) {
		if err := b.runStep(ctx, step); err != nil {
			return err
		}
		b.forgetTakenAlong(step)
	}
	if err := b.awaitActive(ctx); err != nil {
		return err
	}
	if err := b.deleteAll(ctx, last); err != nil {
		return err
	}
	if b.set != nil {
		return b.set.commit(ctx)
	}
	return nil
}

// forgetTakenAlong drops what was read of the objects that may have gone with one that a step deleted.
func (b *batch) forgetTakenAlong(step []*op) {
	for _, holder := range step {
		if b.DryRun || holder.Action != resources.Deleted && holder.Action != resources.Recreated || holder.Change.Before == nil {
			continue
		}
		owns := func(owner tree.Object) bool { return owner["uid"] == string(holder.Change.Before.GetUID()) }
		for _, o := range b.ops {
			if o.live != nil && (heldBy(holder.key, []*op{o}) != nil || slices.ContainsFunc(tree.Maps(o.liveObject(), "metadata", "ownerReferences"), owns)) {
				o.live = nil
			}
		}
	}
}

func (b *batch) applySteps(ops []*op) [][]*op {
	if b.InOrder {
		return slices.Collect(slices.Chunk(ops, 1))
	}
	steps := make([][]*op, stages)
	for _, o := range ops {
		s := stageOf(o.key)
		// The token controller deletes such a Secret while its account does not exist.
		if lead := b.applied[o.key]; o.is("Secret") && lead.intent()["type"] == "kubernetes.io/service-account-token" {
			s = bindings
		}
		steps[s] = append(steps[s], o)
	}
	return steps
}

// deleteAll deletes in reverse stage order.
func (b *batch) deleteAll(ctx context.Context, ops []*op) error {
	steps := make([][]*op, stages)
	for _, o := range ops {
		if b.set == nil || o != b.set.home {
			steps[deleteStageOf(o.key)] = append(steps[deleteStageOf(o.key)], o)
		}
	}
	for s, step := range slices.Backward(steps) {
		if err := b.runStep(ctx, step); err != nil {
			return err
		}
		// What serves their finalizers may be next.
		if stage(s) == custom && len(slices.Concat(steps[:s]...)) > 0 {
			if err := b.awaitGone(ctx, where(step, hadFinalizers)); err != nil {
				return err
			}
		}
	}
	if !b.Wait {
		return nil
	}
	return b.awaitGone(ctx, where(b.ops, endsDeleted))
}

func hadFinalizers(o *op) bool {
	return o.Change.Before != nil && len(o.Change.Before.GetFinalizers()) > 0
}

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
	stepCtx := kube.WithGiveUp(run.With(ctx, b.hooks), giveUp)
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

// call is the one write path: Apply or Delete on the value that was queued.
func (b *batch) call(ctx context.Context, o *op) (resources.Change, error) {
	if b.hooks.Gate != nil {
		if err := b.hooks.Gate(ctx); err != nil {
			return resources.Change{}, err
		}
	}
	switch {
	case o.verb == prune:
		return b.set.prune(ctx, o)
	case o.verb != apply:
		return b.delete(ctx, o)
	case b.DryRun:
		return b.dryApply(ctx, o)
	}
	change, err := b.apply(ctx, o)
	if errors.Is(err, jujuerrors.NotValid) && change.Undo == nil && b.redefined(o) {
		_, _ = b.api.Poll(ctx, schemaLag, func() (bool, error) {
			change, err = b.apply(ctx, o)
			return !errors.Is(err, jujuerrors.NotValid) || change.Undo != nil, nil
		})
	}
	return change, err
}

// schemaLag is how long the server may go on validating by a CRD that has been changed.
const schemaLag = 2 * time.Second

// redefined reports whether this run has changed the CRD of an op's kind.
func (b *batch) redefined(o *op) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	crd := b.definitions[kindOf(o.key).String()]
	return crd != nil && crd.Change.Action == resources.Configured
}

func (b *batch) apply(ctx context.Context, o *op, more ...resources.ApplyOption) (resources.Change, error) {
	if o.live != nil {
		more = append(more, *o.live)
	}
	if o.replaces && o.inspection != nil && o.inspection.Observation {
		more = append(more, resources.ForceConflicts) // the object that it observed is meant to be gone
	}
	return o.resource.Apply(ctx, b.client, slices.Concat(b.applies, more)...)
}

func (b *batch) delete(ctx context.Context, o *op, more ...resources.DeleteOption) (resources.Change, error) {
	if o.live != nil {
		more = append(more, *o.live)
	}
	return o.resource.Delete(ctx, b.client, slices.Concat(b.deletes, more)...)
}

// offline is a dry run of an apply that sends no write request.
func (b *batch) offline(ctx context.Context, o *op) (resources.Change, error) {
	hooks := b.hooks
	hooks.DryRun, hooks.Offline, hooks.Kind, hooks.Gate = true, true, o.kind, nil
	return b.apply(run.With(ctx, hooks), o, resources.DryRun(true))
}

// dryApply asks the server, unless the answer depends on writes that a dry run does not make.
func (b *batch) dryApply(ctx context.Context, o *op) (resources.Change, error) {
	const unchecked = "not checked by the server, since it depends on an earlier write of the batch"
	switch {
	case o.replaces || kube.IsKindAbsent(o.unserved):
		o.setLive(nil)
	case o.unserved != nil: // a version that the batch adds
		return resources.Change{Action: resources.Configured, Warnings: []string{unchecked}}, nil
	default:
		if change, err := b.apply(ctx, o); err == nil || !b.awaitsBatch(o, err) {
			return change, err
		}
	}
	change, err := b.offline(ctx, o)
	change.Warnings = append(change.Warnings, unchecked)
	return change, err
}

// settle waits for what must hold before anything that comes after the write.
func (b *batch) settle(ctx context.Context, o *op, change resources.Change) error {
	switch {
	case o.inspection == nil || !b.api.Real():
	case o.verb != apply && o.replaces && change.Before != nil:
		return b.awaitGone(ctx, []*op{o})
	case o.verb == apply && o.is(crdKind) && change.After != nil:
		if change.Action != resources.Unchanged || tree.Condition(change.After.Object, "Established")["status"] != "True" {
			return b.awaitServed(ctx, o)
		}
	}
	return nil
}

const servedTimeout = time.Minute

// awaitServed waits until a CRD is established and discovery has its kind.
func (b *batch) awaitServed(ctx context.Context, o *op) error {
	served, err := b.api.Poll(ctx, servedTimeout, func() (bool, error) {
		crd, err := b.api.Get(ctx, o.ref())
		if names := tree.Condition(crd, "NamesAccepted"); names["status"] == "False" {
			return false, notValid("its names are not accepted: %s", tree.String(names, "message"))
		}
		if err != nil || tree.Condition(crd, "Established")["status"] != "True" {
			return false, err
		}
		for _, kind := range servedKinds(crd) {
			if _, err := b.api.Resolve(ctx, kind.GroupVersionKind); err != nil {
				return false, interruption(ctx)
			}
		}
		return true, nil
	})
	if err == nil && !served {
		err = jujuerrors.WithType(fmt.Errorf("its kind is not served after %s", servedTimeout), jujuerrors.Timeout)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.ID, err)
	}
	return nil
}
