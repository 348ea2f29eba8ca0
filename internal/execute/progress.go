package execute

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/status"
)

// progress is how far the waits of a run have come. In a run that does not block it outlasts the call. It is safe for concurrent use.
type progress struct {
	mu    sync.Mutex
	waits map[string]set.Wait
	// awaited holds the names of what is still to be waited for.
	awaited []string
}

func (p *progress) of(key string) set.Wait {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waits[key]
}

func (p *progress) put(key string, wait set.Wait, awaited []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits == nil {
		p.waits = map[string]set.Wait{}
	}
	p.waits[key], p.awaited = wait, append(p.awaited, awaited...)
}

func (p *progress) addTo(run *set.Run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	run.Waits, run.Awaiting = maps.Clone(p.waits), cmp.Or(describeAwaited(p.awaited), run.Awaiting)
}

func describeAwaited(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return errkind.SomeOf(slices.Compact(slices.Sorted(slices.Values(names))))
}

func isInProgress(err error) bool { return errors.Is(err, errkind.ErrInProgress) }

// looking makes a wait read once, and go on from where the run's earlier calls have left it.
func (w waiter) looking(handle handler) handler {
	e := w.run
	return func(ctx context.Context, op plan.Operation, items []*item) error {
		key := e.plan.WaitKey(op)
		wait := e.progress.of(key)
		if wait.IsOver {
			e.Reporter.locked(func() {
				for _, it := range items {
					it.isOpen = it.isOpen || op.Type == plan.AwaitOpen
				}
			})
			return nil
		}
		look := &run.Look{Wait: wait, IsFirst: wait.Began.IsZero(), HasNoMemory: e.opening() == nil}
		if look.IsFirst {
			look.Began = e.API.Clock().Now().UTC()
		}
		err := handle(context.WithValue(ctx, lookKey{}, look), op, items)
		switch {
		case isInProgress(err):
			e.progress.put(key, look.Wait, w.awaitedIn(op, items))
		case err == nil && op.Type.IsPassedForGood():
			e.progress.put(key, set.Wait{IsOver: true}, nil)
		}
		return err
	}
}

type lookKey struct{}

// lookIn returns nil where a wait is to block.
func lookIn(ctx context.Context) *run.Look {
	look, _ := ctx.Value(lookKey{}).(*run.Look)
	return look
}

// awaitedIn names what an operation still waits for.
func (w waiter) awaitedIn(op plan.Operation, items []*item) (names []string) {
	if op.Type == plan.AwaitOutside {
		return []string{op.Outside.String()}
	}
	w.run.Reporter.locked(func() {
		for _, it := range items {
			hasGone := it.planned.IsDelete() && it.Report.Status == status.Terminated && len(it.Report.Causes) == 0
			if !it.isOpen && !hasGone && (it.Report.Status != status.Active || op.Type == plan.AwaitSuccess) {
				names = append(names, it.ID.String())
			}
		}
	})
	return names
}

// announceAfter is how long a wait that blocks lasts before its set shows what it is for. Most are over sooner, and cost no request.
const announceAfter = 2 * time.Second

// announcing lets others see what a wait that blocks is waiting for, also once its process has died.
func (w waiter) announcing(handle handler) handler {
	e := w.run
	return func(ctx context.Context, op plan.Operation, items []*item) error {
		if e.Set == nil || !e.Set.IsOpen() {
			return handle(ctx, op, items)
		}
		var announcer sync.WaitGroup
		defer announcer.Wait()
		over := make(chan struct{})
		defer close(over)
		announcer.Go(func() {
			select {
			case <-over:
			case <-time.After(announceAfter): // It is for a person, so it is not on the injected clock.
				ctx, cancel := setKeeper(w).outlasting(ctx)
				defer cancel()
				awaited := describeAwaited(w.awaitedIn(op, items))
				_ = e.Set.Update(ctx, nil, func(run *set.Run) { run.Awaiting = awaited }) // The next write of the parent tries again.
			}
		})
		return handle(ctx, op, items)
	}
}

// hasFoundNothingNew reports whether a look without the Lease has left the open run just as it is stored.
func (e *Execution) hasFoundNothingNew(err error) bool {
	stored := e.opening().Run
	now := stored
	e.progress.addTo(&now)
	return isInProgress(err) && reflect.DeepEqual(now, stored)
}

// Suspend leaves the run open for a later call, with what its waits have seen.
func (e *Execution) Suspend(ctx context.Context) error {
	if e.Set == nil {
		return nil
	}
	ctx, cancel := setKeeper{e}.outlasting(ctx)
	defer cancel()
	if !e.hasOpened {
		e.Set.LetGo(ctx)
		return nil
	}
	return e.Set.Suspend(ctx, func(run *set.Run) {
		e.progress.addTo(run)
		noteTemplates(run, e.items)
	})
}
