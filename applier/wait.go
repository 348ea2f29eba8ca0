package applier

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// await carries out a node that waits.
func (b *batch) await(ctx context.Context, action plan.Action, tasks []*task) error {
	if b.DryRun {
		return nil
	}
	switch action {
	case plan.AwaitServed:
		return b.failOn(ctx, tasks[0], b.awaitServed(ctx, tasks[0]))
	case plan.AwaitVacant:
		return b.failOn(ctx, tasks[0], b.awaitGone(ctx, where(tasks, func(t *task) bool { return b.api.Real() && t.Change.Before != nil })))
	case plan.AwaitFinalizers:
		return b.awaitGone(ctx, where(tasks, (*task).hadFinalizers))
	case plan.AwaitGone:
		return b.awaitGone(ctx, where(tasks, (*task).wasDeleted))
	}
	return b.wait(ctx, resources.WaitActive, tasks)
}

// failOn counts the failure of a wait that completes a write as the failure of that write.
func (b *batch) failOn(ctx context.Context, t *task, err error) error {
	if err != nil && ctx.Err() == nil {
		b.update(t, func() { t.Action, t.Err = Failed, err })
		b.log(ctx, t)
	}
	return err
}

func (b *batch) awaitServed(ctx context.Context, t *task) error {
	crd := t.Change.After
	if !b.api.Real() || crd == nil || t.Change.Action == resources.Unchanged && kube.IsEstablished(crd.Object) {
		return nil
	}
	return t.named(b.api.AwaitServed(ctx, crd.Object))
}

func (t *task) hadFinalizers() bool {
	return t.Change.Before != nil && len(t.Change.Before.GetFinalizers()) > 0
}

func (t *task) wasDeleted() bool {
	return t.Action != Kept && (t.Change.Before != nil || !t.isInspected())
}

func (b *batch) awaitGone(ctx context.Context, tasks []*task) error {
	err := b.wait(ctx, resources.WaitGone, tasks)
	// After a cancellation, undo waits for the objects that are going and makes them again.
	if failed, ok := errors.AsType[*resources.WaitError](err); ok && ctx.Err() == nil {
		for _, p := range failed.Unfinished {
			tasks[p.Index].written.isStuck = true
		}
	}
	return err
}

type waiter func(context.Context, kubernetes.Interface, []resources.Resource, ...resources.WaitOption) ([]status.Report, error)

func (b *batch) wait(ctx context.Context, wait waiter, tasks []*task) error {
	if len(tasks) == 0 {
		return nil
	}
	awaited := make([]resources.Resource, len(tasks))
	for i, t := range tasks {
		awaited[i] = t.resource
	}
	opts := []resources.WaitOption{resources.Timeout(b.Timeout), resources.OnProgress(func(p resources.Progress) {
		b.update(tasks[p.Index], func() { tasks[p.Index].Report = p.Report })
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
		tasks[i].Report = report
	}
	return err
}
