package applier

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func (b *batch) awaitActive(ctx context.Context) error {
	if !b.Wait {
		return nil
	}
	return b.await(ctx, resources.WaitActive, where(b.ops, func(o *op) bool { return o.verb == apply && !o.followed }))
}

func endsDeleted(o *op) bool {
	return o.verb != apply && o.started && o.Action != Kept && !o.followed && (o.Change.Before != nil || o.inspection == nil)
}

func (b *batch) awaitGone(ctx context.Context, ops []*op) error {
	err := b.await(ctx, resources.WaitGone, ops)
	// After a cancellation, undo waits for the objects that are going and makes them again.
	if failed, ok := errors.AsType[*resources.WaitError](err); ok && ctx.Err() == nil {
		for _, p := range failed.Unfinished {
			ops[p.Index].stuck = true
		}
	}
	return err
}

type waiter func(context.Context, kubernetes.Interface, []resources.Resource, ...resources.WaitOption) ([]status.Report, error)

func (b *batch) await(ctx context.Context, wait waiter, ops []*op) error {
	if len(ops) == 0 || b.DryRun {
		return nil
	}
	awaited := make([]resources.Resource, len(ops))
	for i, o := range ops {
		awaited[i] = o.resource
	}
	opts := []resources.WaitOption{resources.Timeout(b.Timeout), resources.OnProgress(func(p resources.Progress) {
		b.update(ops[p.Index], func() { ops[p.Index].Report = p.Report })
	})}
	for _, opt := range b.applies {
		if common, ok := opt.(resources.WaitOption); ok {
			opts = append(opts, common)
		}
	}
	reports, err := wait(ctx, b.client, awaited, append(opts, b.WaitOptions...)...)
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, report := range reports {
		ops[i].Report = report
	}
	return err
}
