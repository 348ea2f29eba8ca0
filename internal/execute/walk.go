package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// walk calls do for each operation that has a handler, side by side where the graph allows. Once do has returned false, no more start.
func (e *Execution) walk(g plan.Graph, table handlers, do func(node int, handle func(context.Context) error) bool) {
	graph := parallel.Graph{
		Len:       len(g),
		After:     func(node int) []int { return g[node].After },
		Unlimited: func(node int) bool { return g[node].Type.IsLongWait() },
	}
	parallel.Walk(graph, e.Concurrency, func(node int) bool {
		op := g[node]
		items := make([]*item, len(op.Objects))
		for i, object := range op.Objects {
			items[i] = e.items[object]
		}
		return do(node, func(ctx context.Context) error {
			if handle := table[op.Type]; handle != nil {
				return handle(ctx, op, items)
			}
			return nil
		})
	})
}

// walkUntilFailure carries out the graph of a run. After a failure it starts nothing more
// and ends the waits and the retries, and lets the requests under way finish.
//
// It also ends, with no error, once an awaited kind is served. Other waits may be for what
// an object of that kind brings about, and only the next plan can write that object.
func (e *Execution) walkUntilFailure(ctx context.Context, g plan.Graph, table handlers) error {
	waitCtx, endWaits := context.WithCancel(ctx)
	defer endWaits()
	failed, scope := make(chan struct{}), e.scope()
	scope.GiveUp = failed
	fail := sync.OnceFunc(func() {
		close(failed)
		endWaits()
	})
	writeCtx, errs := run.With(ctx, scope), make([]error, len(g))
	// An operation that is in progress holds up only those that come after it.
	pending, isHeldUp := make([]error, len(g)), make([]bool, len(g))
	var hasNewKind atomic.Bool
	e.walk(g, table, func(node int, handle func(context.Context) error) bool {
		if isHeldUp[node] = slices.ContainsFunc(g[node].After, func(earlier int) bool { return isHeldUp[earlier] }); isHeldUp[node] {
			return true
		}
		errs[node] = ErrPanicked // unless the handler returns
		defer func() {
			if errs[node] != nil {
				fail()
			}
		}()
		switch t, err := g[node].Type, run.Interruption(ctx); {
		case err != nil:
			errs[node] = err
		case t.Writes():
			errs[node] = handle(writeCtx)
		case !t.IsWait():
			errs[node] = handle(ctx)
		default:
			if errs[node] = handle(waitCtx); isEndedByOthers(ctx, waitCtx, errs[node]) || errs[node] == nil && t == plan.AwaitKind && !e.DryRun {
				errs[node] = nil
				endWaits()
				hasNewKind.Store(true)
				return false
			}
			if isInProgress(errs[node]) {
				pending[node], errs[node], isHeldUp[node] = errs[node], nil, true
			}
		}
		return errs[node] == nil
	})
	if advice := e.keepAfterGuesses(errs); advice != nil {
		return errors.Join(failure(ctx, errs), advice)
	}
	if err := failure(ctx, errs); err != nil || hasNewKind.Load() {
		return err
	}
	return failure(ctx, pending)
}

// ErrPanicked is the cause of a run that a panic has ended. It does not quote the panic, which may hold anything.
var ErrPanicked = errors.New("the program has panicked")

// isEndedByOthers is true for a wait that was cancelled only because another operation has ended the plan.
func isEndedByOthers(ctx, waitCtx context.Context, err error) bool {
	return ctx.Err() == nil && waitCtx.Err() != nil && errors.Is(err, context.Canceled)
}

// maxListed bounds the failures in an error, which are often all the same. The items have each.
const maxListed = 10

// failure joins the errors of a plan's operations. Of those that only repeat that
// ctx has ended, it keeps a wait's, which says what was still awaited.
func failure(ctx context.Context, errs []error) error {
	if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil || errors.Is(err, errRefusedElsewhere) }); len(errs) == 0 {
		return nil
	}
	errs = slices.DeleteFunc(errs, func(err error) bool {
		_, isWait := errors.AsType[*resources.WaitError](err)
		return ctx.Err() != nil && errors.Is(err, ctx.Err()) && !isWait
	})
	if len(errs) == 0 {
		return run.Interruption(ctx)
	}
	return JoinSome(errs)
}

// JoinSome joins the first few of some errors, and counts the rest.
func JoinSome(errs []error) error {
	if len(errs) > maxListed {
		errs = append(errs[:maxListed:maxListed], fmt.Errorf("and %d more failed", len(errs)-maxListed))
	}
	return errors.Join(errs...)
}
