package applier

import (
	"context"
	"slices"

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
