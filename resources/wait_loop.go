package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/status"
)

// wait is one call of WaitActive or WaitGone.
type wait struct {
	waitOptions
	client    kubernetes.Interface
	untilGone bool
	common    CommonOptions
	clock     clock.Clock
	observer  observe.Observer
	all       []*awaited
	// lastStarting is when a workload was last seen to be starting.
	lastStarting time.Time
}

func newWait(client kubernetes.Interface, untilGone bool, opts []WaitOption) *wait {
	w := &wait{waitOptions: resolve(opts, WaitOption.toWait), client: client, untilGone: untilGone}
	o := ResolveStatus(w.status...)
	w.common, w.clock = o.CommonOptions, o.Clock
	w.observer = observe.Observer{Judge: o.Judge, OnlyDeletion: untilGone}
	w.timeout = cmp.Or(w.timeout, defaultWaitTimeout)
	if w.clock == nil {
		w.clock = clock.WallClock
	}
	if w.graces == nil {
		w.graces = defaultGraces()
	}
	return w
}

func (w *wait) run(ctx context.Context, rs []Resource) ([]status.Report, error) {
	ctx, cancel := context.WithCancelCause(run.Begin(ctx))
	defer cancel(nil)
	if w.timeout != Forever {
		defer w.clock.AfterFunc(w.timeout, func() { cancel(errWaitTimedOut) }).Stop()
	}
	err := w.prepare(ctx, rs)
	if err == nil {
		err = w.loop(ctx)
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, ErrStuck) {
		err = w.interrupted(context.Cause(ctx), ctx.Err())
	}
	reports := make([]status.Report, len(w.all))
	for i, a := range w.all {
		reports[i] = a.Report
	}
	return reports, err
}

var errWaitTimedOut = errors.New("the wait timed out")

// prepare gives each resource its address, unless it is to be asked itself.
func (w *wait) prepare(ctx context.Context, rs []Resource) error {
	for i, r := range rs {
		unread := status.Report{Status: status.Unknown, Message: "not read", Since: w.clock.Now()}
		w.all = append(w.all, &awaited{resource: r, Progress: Progress{Index: i, Report: unread}})
		if !run.IsNil(r) {
			w.all[i].ID = r.ID()
		}
	}
	if w.timeout < 0 {
		return notValid("the timeout %s is negative", w.timeout)
	}
	for _, a := range w.all {
		if run.IsNil(a.resource) {
			return notValid("resource %d is nil", a.Index)
		}
		if c, own := coreOf(a.resource); own {
			if err := w.locate(ctx, a, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *wait) locate(ctx context.Context, a *awaited, c core) error {
	api, ref, err := c.locate(ctx, w.client, w.common)
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && w.untilGone {
		if err = nil; len(unserved.Served) == 0 {
			w.update(a, gone(), w.clock.Now())
			return nil
		}
		ref = c.ref(unserved.Served[0], w.common) // any version is the same object
	}
	if err != nil {
		return c.named(ref, err)
	}
	w.observer.API = api
	a.ID, a.ref, a.watched = idOf(ref), ref, true
	a.remember(c, w.untilGone)
	return nil
}

// loop reads everything once, which is all that most objects need, and then
// watches what is left.
func (w *wait) loop(ctx context.Context) error {
	now := w.clock.Now()
	if err := errors.Join(w.read(ctx, w.where((*awaited).isWatched), now), w.ask(ctx, now)); err != nil {
		return err
	}
	if over, err := w.outcome(ctx, now, false); over {
		return err
	}
	refs := make(map[int]observe.Subject)
	for _, a := range w.where((*awaited).isWatched) {
		refs[a.Index] = observe.Subject{Ref: a.ref, PodSelector: a.selector}
	}
	watcher := w.observer.Watch(ctx, refs)
	defer watcher.Close()
	for tick := now.Add(observe.PollInterval); ; {
		began := time.Now()
		now = w.clock.Now()
		due := !now.Before(tick)
		if due {
			tick = now.Add(observe.PollInterval)
		}
		if err := w.round(ctx, watcher, now, due); err != nil {
			return err
		}
		if over, err := w.outcome(ctx, now, true); over {
			return err
		}
		if err := w.pause(ctx, watcher, tick, time.Since(began)); err != nil {
			return err
		}
	}
}

// round takes in what has changed and, when due, what only time or a poll can tell.
func (w *wait) round(ctx context.Context, watcher *observe.Watcher, now time.Time, due bool) error {
	if due {
		for _, a := range w.where((*awaited).isPending) {
			watcher.Touch(a.Index)
		}
		if err := w.ask(ctx, now); err != nil {
			return err
		}
	}
	found := watcher.Judge(ctx, now)
	for _, i := range slices.Sorted(maps.Keys(found)) {
		if err := w.absorb(ctx, w.all[i], found[i], now); err != nil {
			return err
		}
		if !w.all[i].isWatched() {
			watcher.Forget(i)
		}
	}
	return nil
}

// pause returns at the next change or tick. After a costly round it first lets
// changes pile up, so that a rollout of thousands of pods does not take a whole
// core. That is a matter of processor time, so it is not on the injected clock.
func (w *wait) pause(ctx context.Context, watcher *observe.Watcher, tick time.Time, cost time.Duration) error {
	const costly, longestRest = 10 * time.Millisecond, 250 * time.Millisecond
	if cost > costly {
		select {
		case <-time.After(min(2*cost, longestRest)):
		case <-ctx.Done():
		}
	}
	alarm := w.clock.NewAlarm(tick)
	defer alarm.Stop()
	select {
	case <-watcher.Changed():
	case <-alarm.Chan():
	case <-ctx.Done():
	}
	return ctx.Err()
}

// read judges resources by what the server has now.
func (w *wait) read(ctx context.Context, some []*awaited, now time.Time) error {
	refs := make([]kube.Ref, len(some))
	for i, a := range some {
		refs[i] = a.ref
	}
	var first error
	for i, seen := range w.observer.Read(ctx, refs, now) {
		first = cmp.Or(first, w.absorb(ctx, some[i], seen, now))
	}
	return first
}

// ask polls the resources that are not this package's own.
func (w *wait) ask(ctx context.Context, now time.Time) error {
	others := w.where(func(a *awaited) bool { return !a.watched && !a.Done })
	results := make([]StatusResult, len(others))
	var askers errgroup.Group
	askers.SetLimit(statusConcurrency)
	for i, a := range others {
		askers.Go(func() error {
			results[i].Report, results[i].Err = a.resource.ComputeStatus(ctx, w.client, now, w.status...)
			return nil
		})
	}
	_ = askers.Wait()
	var first error
	for i, a := range others {
		first = cmp.Or(first, w.absorbAnswer(ctx, a, results[i], now))
	}
	return first
}

// outcome reports whether the wait is over, and how.
func (w *wait) outcome(ctx context.Context, now time.Time, cached bool) (bool, error) {
	if slices.ContainsFunc(w.all, (*awaited).isStarting) {
		w.lastStarting = now
	}
	isStuck := func(a *awaited) bool { return !a.Done && w.overdue(a, now) }
	// A watch may be down or behind. Undoing a batch takes the server's own word.
	doubted := w.where(func(a *awaited) bool { return cached && a.watched && isStuck(a) && !a.has(status.ClassFailed) })
	if len(doubted) > 0 {
		if err := w.read(ctx, doubted, now); err != nil {
			return true, err
		}
	}
	if stuck := w.where(isStuck); len(stuck) > 0 {
		err := &WaitError{Unfinished: w.unfinished(), text: describeProgress("", progressOf(stuck)), causes: []error{ErrStuck}}
		for _, a := range stuck {
			if a.missing != nil {
				err.causes = append(err.causes, a.missing)
			}
		}
		return true, err
	}
	return !slices.ContainsFunc(w.all, (*awaited).isPending), nil
}

func (w *wait) interrupted(cause, ctxErr error) error {
	heading, causes := "cancelled while waiting", []error{ctxErr, cause}
	if errors.Is(cause, errWaitTimedOut) {
		heading, causes = fmt.Sprintf("timed out after %s waiting", w.timeout), []error{jujuerrors.Timeout}
	} else if errors.Is(ctxErr, context.DeadlineExceeded) {
		heading, causes = "timed out waiting", append(causes, jujuerrors.Timeout)
	}
	unfinished := w.unfinished()
	return &WaitError{Unfinished: unfinished, text: describeProgress(heading, unfinished), causes: causes}
}

func (w *wait) unfinished() []Progress { return progressOf(w.where((*awaited).isPending)) }

func (w *wait) where(match func(*awaited) bool) []*awaited {
	var found []*awaited
	for _, a := range w.all {
		if match(a) {
			found = append(found, a)
		}
	}
	return found
}

func progressOf(some []*awaited) []Progress {
	progress := make([]Progress, len(some))
	for i, a := range some {
		progress[i] = a.Progress
	}
	return progress
}
