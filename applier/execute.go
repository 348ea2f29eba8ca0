package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// walk carries out each node of a graph, side by side where the graph allows. Once do has returned false, no more start.
func (b *batch) walk(g plan.Graph, do func(node int, tasks []*task) bool) {
	graph := parallel.Graph{
		Len:       len(g),
		After:     func(node int) []int { return g[node].After },
		Unlimited: func(node int) bool { return g[node].Action.IsLongWait() },
	}
	parallel.Walk(graph, b.Concurrency, func(node int) bool {
		tasks := make([]*task, len(g[node].Objects))
		for i, object := range g[node].Objects {
			tasks[i] = b.tasks[object]
		}
		return do(node, tasks)
	})
}

// execute carries out the plan of a run. After a failure it starts nothing more
// and ends the waits and the retries, and lets the requests under way finish.
//
// It also ends, with no error, once an awaited kind is served. Other waits may be for what
// an object of that kind brings about, and only the next plan can write that object.
func (b *batch) execute(ctx context.Context, g plan.Graph) error {
	b.protectDependants()
	b.noteCustomResources()
	waitCtx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	failed, scope := make(chan struct{}), b.scope()
	scope.GiveUp = failed
	fail := sync.OnceFunc(func() {
		close(failed)
		giveUp()
	})
	writeCtx, errs := run.With(ctx, scope), make([]error, len(g))
	b.walk(g, func(node int, tasks []*task) bool {
		action, err := g[node].Action, interruption(ctx)
		switch {
		case err != nil:
		case action == plan.Write:
			err = b.write(writeCtx, tasks[0])
		case action == plan.CleanUp:
			err = b.cleanUp(ctx, tasks[0])
		case action == plan.Commit:
			b.set.commit(ctx)
		case action != plan.Join:
			if err = b.await(waitCtx, g[node], tasks); endedByOthers(ctx, waitCtx, err) {
				return false
			}
		}
		if errs[node] = err; err != nil {
			fail()
		} else if action == plan.AwaitKind {
			giveUp()
			return false
		}
		return err == nil
	})
	return failure(ctx, errs)
}

// endedByOthers is true for a wait that was cancelled only because another node has ended the plan.
func endedByOthers(ctx, waitCtx context.Context, err error) bool {
	return ctx.Err() == nil && waitCtx.Err() != nil && errors.Is(err, context.Canceled)
}

// maxListed bounds the failures in an error, which are often all the same. The Result has each.
const maxListed = 10

// failure joins the errors of a plan's nodes. Of those that only repeat that
// ctx has ended, it keeps a wait's, which says what was still awaited.
func failure(ctx context.Context, errs []error) error {
	if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) == 0 {
		return nil
	}
	errs = slices.DeleteFunc(errs, func(err error) bool {
		_, isWait := errors.AsType[*resources.WaitError](err)
		return ctx.Err() != nil && errors.Is(err, ctx.Err()) && !isWait
	})
	if len(errs) == 0 {
		return interruption(ctx)
	}
	if len(errs) > maxListed {
		errs = append(errs[:maxListed], fmt.Errorf("and %d more failed", len(errs)-maxListed))
	}
	return errors.Join(errs...)
}

// interruption is why ctx has ended, or nil.
func interruption(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err != nil && !errors.Is(cause, err) {
		err = &caused{cause, err}
	}
	return kube.Classify(err)
}

// caused is an error in the words of its cause.
type caused struct{ cause, err error }

func (c *caused) Error() string   { return c.cause.Error() }
func (c *caused) Unwrap() []error { return []error{c.cause, c.err} }

// protectDependants tells the write engine which objects must stay when the run deletes or recreates their owner.
func (b *batch) protectDependants() {
	for _, t := range where(b.tasks, (*task).outlivesRun) {
		b.journal.Protect(t.object.Ref(), t.object.Live)
	}
}

// noteCustomResources keeps for an undo the objects whose CRD the batch applies. A later read shows them as the new schema has them.
func (b *batch) noteCustomResources() {
	if len(b.definitions) == 0 || b.DryRun {
		return
	}
	for _, t := range b.tasks {
		crd := b.definitions[t.key().GroupKind()]
		if served, ok := t.anyVersion(); ok && crd != nil && crd.written == nil && t.role.Previous < 0 {
			b.journal.NoteSnapshot(journal.Snapshot{Ref: served.Ref(t.key().Namespace, t.key().Name), Object: t.object.Live})
		}
	}
}

// warnOfDetached names the objects that have lost an owner to one of the run's deletes.
func (b *batch) warnOfDetached() {
	for _, t := range b.tasks {
		if t.Action != resources.Deleted || !t.role.Last {
			continue
		}
		for _, d := range b.journal.TakeDetached(t.key()) {
			b.warn(fmt.Errorf("%s: no longer owned by %s, which is deleted and would have taken it along", d.Dependant, t.ID))
		}
	}
}
