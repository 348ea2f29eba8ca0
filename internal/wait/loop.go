// Package wait decides when a wait is over: for a batch, a gate or a canary.
//
// [Loop] is the one loop. [Troubles] counts how long each cause has lasted, and
// [Steadiness] how long each container has stayed up. [Objects] is the wait for
// objects to be active or gone that stands on all three.
package wait

import (
	"context"
	"time"

	"github.com/juju/clock"

	"github.com/davit-k8s/davit/internal/kube"
)

// Outcome is what follows a read.
type Outcome int

const (
	// Pending means that there is nothing to do until something changes.
	Pending Outcome = iota
	// Acted means that something was written, so that the next read follows at once.
	Acted
	// Over ends the loop.
	Over
)

// Loop follows watches, which cost no request but may lag or fall silent, and
// leaves every write and every ending to a read from the server.
type Loop struct {
	Clock clock.Clock
	// Interval is how often to look again at what depends on the time or is polled.
	Interval time.Duration
	// Read judges by what the server has now, and acts on that. An error ends the loop.
	Read func(ctx context.Context) (Outcome, error)
	// Watch is called after the first read that is pending. Its channel signals a change in the watches.
	Watch func(ctx context.Context) <-chan struct{}
	// Peek judges by the watches, and reports whether it is time for a read. due
	// is true once in each Interval. An error ends the loop.
	Peek func(ctx context.Context, due bool) (bool, error)
	// Steadiness is looked at again as soon as a container has stayed up for long enough.
	Steadiness *Steadiness

	changed <-chan struct{}
	tick    time.Time
}

// Run returns when a read ends the loop, or ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	for {
		began := l.Clock.Now()
		outcome, err := l.Read(ctx)
		if err != nil || outcome == Over {
			return err
		}
		if outcome == Acted {
			continue
		}
		read := false
		if l.changed == nil {
			l.changed, l.tick = l.Watch(ctx), began.Add(l.Interval)
			read, err = l.Peek(ctx, false) // which asks for the caches that it needs
		}
		if !read && err == nil {
			err = l.peekUntilRead(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (l *Loop) peekUntilRead(ctx context.Context) error {
	for cost := time.Duration(0); ; {
		next := l.Steadiness.nextBefore(l.tick)
		if err := l.pause(ctx, next, cost); err != nil {
			return err
		}
		began, now := time.Now(), l.Clock.Now()
		due := !now.Before(next)
		if due {
			l.tick = now.Add(l.Interval)
			l.Steadiness.pass(now)
		}
		if read, err := l.Peek(ctx, due); read || err != nil {
			return err
		}
		cost = time.Since(began)
	}
}

// pause returns at the next change or tick. After a costly look it first lets
// changes pile up, so that a rollout of thousands of pods does not take a whole
// core. That is a matter of processor time, so it is not on the injected clock.
func (l *Loop) pause(ctx context.Context, tick time.Time, cost time.Duration) error {
	const costly, longestRest = 10 * time.Millisecond, 250 * time.Millisecond
	if cost > costly {
		select {
		case <-time.After(min(2*cost, longestRest)):
		case <-ctx.Done():
		}
	}
	alarm := l.Clock.NewAlarm(tick)
	defer alarm.Stop()
	select {
	case <-l.changed:
	case <-alarm.Chan():
	case <-ctx.Done():
	}
	return kube.Classify(ctx.Err())
}
