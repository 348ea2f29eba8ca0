package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// await carries out a node that waits.
func (b *batch) await(ctx context.Context, node plan.Node, tasks []*task) error {
	if b.DryRun {
		return nil
	}
	switch node.Action {
	case plan.AwaitOpen:
		return b.awaitOpen(ctx, tasks)
	case plan.AwaitOutside:
		return b.awaitOutside(ctx, node.Outside)
	case plan.AwaitSuccess:
		return b.awaitSuccess(ctx, tasks[0])
	case plan.AwaitKind:
		return b.failOn(ctx, tasks[0], b.awaitKind(ctx, tasks[0]))
	case plan.AwaitServed:
		return b.failOn(ctx, tasks[0], b.awaitServed(ctx, tasks[0]))
	case plan.AwaitVacant:
		return b.failOn(ctx, tasks[0], b.awaitVacant(ctx, tasks[0]))
	case plan.AwaitFinalizers:
		return b.awaitGone(ctx, where(tasks, (*task).hadFinalizers))
	case plan.AwaitGone:
		return b.awaitGone(ctx, where(tasks, (*task).wasDeleted))
	}
	return b.wait(ctx, resources.WaitActive, b.stillAwaited(tasks))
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
	if !b.api.Real() || crd == nil || t.Change.Action == resources.Unchanged && meta.IsEstablished(crd.Object) {
		return nil
	}
	return t.named(b.api.AwaitServed(ctx, crd.Object))
}

func (b *batch) awaitVacant(ctx context.Context, t *task) error {
	if !b.api.Real() || t.Change.Before == nil || t.written.isVacant { // by an earlier plan
		return nil
	}
	err := b.awaitGone(ctx, []*task{t})
	t.written.isVacant = err == nil
	return err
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
	reports, err := wait(b.waitContext(ctx), b.client, awaited, b.waitOptions(resources.OnProgress(func(p resources.Progress) {
		b.update(tasks[p.Index], func() { tasks[p.Index].Report = p.Report })
		b.unblock(ctx, tasks[p.Index], p.Report)
	}))...)
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, report := range reports {
		tasks[i].Report = report
	}
	return err
}

func (b *batch) waitOptions(onProgress resources.OnProgress) []resources.WaitOption {
	opts := []resources.WaitOption{resources.Timeout(b.Timeout), onProgress}
	for _, opt := range b.applies {
		if common, ok := opt.(resources.WaitOption); ok {
			opts = append(opts, common)
		}
	}
	return append(opts, b.WaitOptions...)
}

// waitContext tells a wait which failures are older than the run, and which values must not show in a log.
func (b *batch) waitContext(ctx context.Context) context.Context {
	scrubber := sync.OnceValue(func() func(string) string {
		var objects []tree.Object
		for _, t := range b.tasks {
			objects = append(objects, t.intent(), t.object.Live)
		}
		return secret.Scrubber(objects...)
	})
	return run.With(ctx, run.Run{Began: b.began, Scrub: func(text string) string { return scrubber()(text) }})
}

// unblock replaces the pods that hold up a StatefulSet's rollout, once its report names one.
func (b *batch) unblock(ctx context.Context, t *task, report status.Report) {
	isHeldUp := slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Reason == "OrderedReady" })
	if !isHeldUp || !t.isInspected() || !t.key().Is(meta.StatefulSetKind) {
		return
	}
	err := write.ReplaceStuckPods(run.With(ctx, b.scope()), b.api, t.object.Ref(), write.Options{Manager: b.FieldManager})
	if err != nil && ctx.Err() == nil && !b.hasWarned(t.named(err)) {
		b.warn(t.named(err))
	}
}

func (b *batch) hasWarned(err error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Contains(b.warnings, err.Error())
}

// awaitRestored waits, after the undo of a run with a wait, until what was active before is active again.
func (b *batch) awaitRestored(ctx context.Context) {
	if !b.Wait || b.undos == 0 {
		return
	}
	judge := b.judge()
	tasks := where(b.tasks, func(t *task) bool { return t.UndoErr == nil && wasServing(judge, t.object.Live, b.began) })
	awaited := make([]resources.Resource, len(tasks))
	for i, t := range tasks {
		awaited[i] = resources.New(&unstructured.Unstructured{Object: t.object.Live})
	}
	b.began = b.api.Clock().Now() // the release's failures last until its pods have been tried again
	opts := b.waitOptions(func(p resources.Progress) { b.unblock(ctx, tasks[p.Index], p.Report) })
	_, err := resources.WaitActive(b.waitContext(ctx), b.client, awaited, append(opts, resources.Timeout(b.UndoTimeout), resources.Logs(0))...)
	failed, ok := errors.AsType[*resources.WaitError](err)
	if !ok && err != nil {
		b.warn(fmt.Errorf("undone, but not known to be active again: %w", err))
	}
	for i := 0; ok && i < len(failed.Unfinished); i++ {
		p := failed.Unfinished[i]
		b.warn(fmt.Errorf("%s: was active before the run, and is not active again after its undo: %s: %s", p.ID, p.Report.Status, p.Report.Message))
	}
}

// judge returns the rules that the run's waits judge by.
func (b *batch) judge() status.Judge {
	var opts []resources.StatusOption
	for _, opt := range b.WaitOptions {
		if rule, ok := opt.(resources.StatusOption); ok {
			opts = append(opts, rule)
		}
	}
	return resources.ResolveStatus(opts...).Judge
}

// wasServing reports whether an object, as it was read before the run, was active by its own status
// and was meant to stay so. Undo does not start finished work again.
func wasServing(judge status.Judge, live tree.Object, now time.Time) bool {
	isJob := tree.GVK(live).GroupKind().String() == "Job.batch"
	hasFinished := isJob || live["kind"] == "Pod" && tree.String(live, "status", "phase") == "Succeeded"
	if len(tree.Map(live, "status")) == 0 || hasFinished {
		return false
	}
	return judge.Compute(observe.Decode(live), status.Related{}, now).Status == status.Active
}
