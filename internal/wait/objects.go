package wait

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/juju/clock"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

const (
	// AskedAtOnce bounds the targets that are asked for their own report at the same time.
	AskedAtOnce = 8
	// lastReadLimit bounds the read that follows a timeout. It guards against a
	// dead link, so it is not on the injected clock.
	lastReadLimit = 5 * time.Second
)

// Target is one thing to wait for.
type Target struct {
	// Name is what errors call it.
	Name string
	// Ref is the object to read. It is empty for a target that can only be asked.
	Ref meta.Ref
	// Ask, unless it is nil, has the last word on the report. seen is the latest observation of Ref.
	Ask func(ctx context.Context, now time.Time, seen observe.Observation) Answer
	// Intent is what the caller has applied to the object. It is nil if the caller only looks on.
	Intent tree.Object
	// Expected is zero outside a run.
	Expected run.Expected
	// UID is that of the object that the caller last saw, if any.
	UID types.UID
	// Deleted is true if the caller deleted the object with that UID, so that any other is its successor.
	Deleted bool
	// Expires is true for a Job with a time to live.
	Expires bool
	// Gone is true if the object is known to have gone with its kind.
	Gone bool
}

// Answer is what a target that is asked says of itself.
type Answer struct {
	Report status.Report
	Err    error
	// UsesObservation is true if the answer rests on the observation. Otherwise the target is asked once a second.
	UsesObservation bool
}

// State is how far one target has come.
type State struct {
	Report status.Report
	// Done is true if the wait needs nothing more of the target.
	Done bool
	// Stuck is true if a cause has outlasted its grace.
	Stuck bool
	// Absent is the NotFound error of a target that is to be active and does not exist.
	Absent error
}

// Options shapes a wait for objects.
type Options struct {
	// Observer needs no API if every target is asked.
	Observer  observe.Observer
	Client    kubernetes.Interface
	Clock     clock.Clock
	UntilGone bool
	Timeout   time.Duration
	Graces    Graces
	Steady    time.Duration
	// RunBegan is when the run began whose writes are waited for, if there is
	// one. A failure from before then may have been mended by it.
	RunBegan time.Time
	// Look, unless it is nil, makes the wait read once and return.
	Look *run.Look
	// Mask hides the values of Secrets in the reports, and learns those among the targets. It may be nil.
	Mask *observe.Mask
	// Logs, unless it is nil, fills in the logs of the causes of a wait that fails.
	Logs *observe.LogReader
	// OnChange is told of each target's first state, and of each new status or message.
	OnChange func(target int, state State)
}

var (
	// ErrStuck ends a wait in which some states are [State.Stuck].
	ErrStuck = errors.New("stuck")
	// ErrTimedOut ends a wait whose timeout has passed.
	ErrTimedOut = errors.New("the wait timed out")
)

// ReadError ends a wait for a target that cannot be read.
type ReadError struct {
	Target int
	Err    error
}

func (e *ReadError) Error() string { return e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }

// objects is one call of Objects.
type objects struct {
	Options
	all        []*awaited
	steadiness *Steadiness
	watcher    *observe.Watcher // nil until the first read has left something pending
	refreshed  time.Time
	// areLogsHopeless is true once a read of a crash's log was refused or got no answer. The next would hold up the wait as long.
	areLogsHopeless bool
}

// Objects waits until all targets are active or held, or else gone, and returns
// the last state of each. Its error is [ErrStuck], [ErrTimedOut], a [*ReadError], an [*OverruledError] or that of ctx.
func Objects(ctx context.Context, targets []Target, opts Options) ([]State, error) {
	now := opts.Clock.Now()
	opts.Mask = cmp.Or(opts.Mask, &observe.Mask{})
	w := &objects{Options: opts, steadiness: NewSteadiness(opts.Steady, now)}
	if opts.Look != nil {
		w.steadiness = NewSteadiness(opts.Steady, opts.Look.Began)
	}
	for i, target := range targets {
		a := &awaited{Target: target, index: i, State: State{Report: Unread(now)}, earlier: earlierFailures{runBegan: opts.RunBegan, hasCompany: len(targets) > 1}}
		if w.all = append(w.all, a); target.Gone {
			w.update(a, gone(), now)
		}
	}
	err := w.run(ctx)
	if errors.Is(err, ErrTimedOut) && w.finishedUnseen(ctx) {
		err = nil
	}
	if errors.Is(err, ErrTimedOut) || errors.Is(err, ErrStuck) {
		w.fillLogs(ctx)
	}
	states := make([]State, len(w.all))
	for i, a := range w.all {
		states[i] = a.State
	}
	return states, err
}

// Unread is the report of a target that has not been read.
func Unread(now time.Time) status.Report {
	return status.Report{Status: status.Unknown, Message: "not read", Since: now}
}

func (w *objects) run(ctx context.Context) error {
	if w.Look != nil {
		return w.look(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if w.Timeout != Forever {
		defer w.Clock.AfterFunc(w.Timeout, func() { cancel(ErrTimedOut) }).Stop()
	}
	loop := Loop{Clock: w.Clock, Interval: observe.PollInterval, Read: w.read, Watch: w.watch, Peek: w.peek, Steadiness: w.steadiness}
	err := loop.Run(ctx)
	if w.watcher != nil {
		w.watcher.Close()
	}
	switch {
	case err == nil, errors.Is(err, ErrStuck), ctx.Err() == nil:
		return err
	case errors.Is(context.Cause(ctx), ErrTimedOut):
		return ErrTimedOut
	}
	return ctx.Err()
}

// read first reads everything, which is all that most objects need. Later it
// checks the ending that the watches call for, since they may be down or behind.
func (w *objects) read(ctx context.Context) (Outcome, error) {
	now := w.Clock.Now()
	err := w.readAfresh(ctx, w.where((*awaited).needsCheck), now)
	if w.watcher == nil {
		err = cmp.Or(err, w.ask(ctx, (*awaited).isUnobserved, now))
	}
	if err != nil {
		return Over, err
	}
	if over, err := w.ending(now); over {
		return Over, err
	}
	if w.watcher != nil && now.Sub(w.refreshed) >= observe.PollInterval {
		w.refreshed = now
		w.watcher.Refresh() // the server has contradicted the watches
	}
	return Pending, nil
}

func (w *objects) watch(ctx context.Context) <-chan struct{} {
	subjects := make(map[int]observe.Subject)
	for _, a := range w.where((*awaited).isWatched) {
		selector, _ := observe.PodSelector(a.seen.Object)
		subjects[a.index] = observe.Subject{Ref: a.Ref, PodSelector: selector}
	}
	w.watcher = w.Observer.Watch(ctx, subjects)
	return w.watcher.Changed()
}

// peek takes in what has changed and, when due, what only time or a poll can tell.
func (w *objects) peek(ctx context.Context, due bool) (bool, error) {
	now := w.Clock.Now()
	if due {
		for _, a := range w.where((*awaited).isPending) {
			w.watcher.Touch(a.index)
		}
		if err := w.ask(ctx, (*awaited).isPolled, now); err != nil {
			return false, err
		}
	}
	found := w.watcher.Judge(ctx, now)
	for _, i := range slices.Sorted(maps.Keys(found)) {
		if !w.all[i].isWatched() {
			w.watcher.Forget(i)
		} else if err := w.absorb(ctx, w.all[i], found[i], now, !w.all[i].heard); err != nil {
			return false, err
		}
	}
	over, _ := w.ending(now)
	return over, nil
}

func (w *objects) observe(ctx context.Context, some []*awaited, now time.Time) []observe.Observation {
	refs := make([]meta.Ref, len(some))
	for i, a := range some {
		refs[i] = a.Ref
	}
	seen := w.Observer.Read(ctx, refs, now)
	w.Mask.Learn(seen...)
	return seen
}

func (w *objects) readAfresh(ctx context.Context, some []*awaited, now time.Time) (first error) {
	for i, seen := range w.observe(ctx, some, now) {
		first = cmp.Or(first, w.absorb(ctx, some[i], seen, now, !some[i].heard))
	}
	return first
}

// finishedUnseen reads once more after the timeout, and reports whether all is
// done after all. What cannot be read keeps its last report.
func (w *objects) finishedUnseen(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, lastReadLimit)
	defer cancel()
	now, some, allRead := w.Clock.Now(), w.where((*awaited).needsCheck), true
	for i, seen := range w.observe(ctx, some, now) {
		allRead = w.errorOf(some[i], seen) == nil && w.absorb(ctx, some[i], seen, now, true) == nil && allRead
	}
	return allRead && !slices.ContainsFunc(w.all, (*awaited).isPending)
}

// ask polls those of the pending targets that match.
func (w *objects) ask(ctx context.Context, match func(*awaited) bool, now time.Time) (first error) {
	asked := w.where(func(a *awaited) bool { return !a.Done && match(a) })
	answers := make([]Answer, len(asked))
	parallel.Each(asked, AskedAtOnce, func(i int, a *awaited) { answers[i] = a.Ask(ctx, now, a.latest) })
	for i, a := range asked {
		first = cmp.Or(first, w.absorbAnswer(ctx, a, answers[i], now, true))
	}
	return first
}

// ending counts the graces, and reports whether the wait is over, and how.
func (w *objects) ending(now time.Time) (bool, error) {
	supplierPending := slices.ContainsFunc(w.all, (*awaited).maySupply)
	for _, a := range w.all {
		// What cannot be read is not known to be over, nor to last.
		a.Stuck = !w.UntilGone && a.failures == 0 && len(a.troubles.Lasting(a.countedCauses(supplierPending), w.Graces.Of, now)) > 0
	}
	if slices.ContainsFunc(w.all, (*awaited).isStuck) {
		return true, ErrStuck
	}
	return !slices.ContainsFunc(w.all, (*awaited).isPending), nil
}

func (w *objects) where(match func(*awaited) bool) []*awaited {
	var found []*awaited
	for _, a := range w.all {
		if match(a) {
			found = append(found, a)
		}
	}
	return found
}
