package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// probeInterval is how often events are read, and an embedder's check is called.
const probeInterval = 2 * time.Second

// driver carries one canary on. Each step follows from the stored state and the
// pods, so another process can take over at any point. What a driver remembers
// beyond that only bounds and paces its own work.
type driver struct {
	*call
	id     resources.ID
	state  canary.State
	result Canary
	ended  bool
	memory // of the present phase
}

type memory struct {
	since    time.Time // when the Timeout began to count
	most     int       // the furthest progress so far
	soaked   bool      // a soak has begun
	probed   time.Time
	checked  time.Time
	troubles wait.Troubles
	lasting  []status.Cause
	verdict  *PausedError    // a failure stands although the next look may miss it
	touched  map[string]bool // nodes whose pod an abort has deleted
	prepared *canary.Turn    // the turn for which BeforeUnit has just succeeded
}

func newDriver(c *call, id resources.ID) *driver {
	return &driver{call: c, id: id, result: Canary{ID: id}}
}

// adopt takes note of the stored state.
func (d *driver) adopt(state canary.State) {
	moved := state.Phase != d.state.Phase || !state.Same(d.state)
	if d.state, d.result.Unit = state, state.Units.Canary; !moved {
		return
	}
	d.memory = memory{since: d.now(), touched: map[string]bool{}}
	others, warnings := d.result.Others, d.result.Warnings
	d.result = canaryOf(d.id, state)
	d.result.Others, d.result.Warnings = others, warnings
	d.announce()
}

func (d *driver) announce() {
	if d.progress != nil {
		(*d.progress)(d.result)
	}
}

// say sets the message of a phase that is under way.
func (d *driver) say(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); message != d.result.Message {
		d.result.Message = message
		d.announce()
	}
}

func (d *driver) end(phase Phase, message string) {
	d.ended, d.result.Phase, d.result.Reason, d.result.Message = true, phase, "", message
	d.announce()
}

func (d *driver) outcome(err error) (Canary, error) { return d.result, named(d.id, err) }

// drive follows the canary until it rests or ends, unless err says that it never began.
func (d *driver) drive(ctx context.Context, err error) (Canary, error) {
	if err != nil || d.ended {
		return d.outcome(err)
	}
	err = d.follow(ctx, []resources.ID{d.id}, func(snapshots []*Snapshot) step { return d.next(ctx, snapshots[0]) })
	if err != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w; the canary is left %s, so resume or abort it", err, d.result.Phase)
	}
	return d.outcome(err)
}

func (d *driver) next(ctx context.Context, s *Snapshot) step {
	if s == nil || s.facts.object.GetDeletionTimestamp() != nil {
		return finish(errDeleted())
	}
	if canary.Text(s.raw) == "" {
		return d.endedElsewhere(s)
	}
	state, err := s.storedState()
	if err != nil {
		return finish(err)
	}
	if !state.Same(d.state) {
		return finish(conflict("the canary has ended, and another has begun"))
	}
	was := d.state.Phase
	switch d.adopt(state); {
	case state.Phase == canary.Aborting && was != canary.Aborting:
		return finish(conflict("someone else is aborting the canary"))
	case state.Phase == canary.Paused:
		return finish(pausedError(d.id, state))
	case state.Phase == canary.Passed:
		return finish(nil)
	case d.checkHooks(state) != nil: // Another process has given the canary a hook meanwhile.
		return finish(d.checkHooks(state))
	case state.Phase == canary.Aborting:
		return d.aborting(ctx, s)
	case state.Phase == canary.Promoting:
		return s.workload.promote(ctx, d, s)
	}
	return d.trial(ctx, s)
}

// endedElsewhere tells by the template how someone else has ended the canary.
func (d *driver) endedElsewhere(s *Snapshot) step {
	aborting := d.state.Phase == canary.Aborting
	hasNewTemplate, hasOwnStrategy := d.state.IsOnTrial(s.raw), d.state.New.OnDelete() || !heldByOnDelete(s.raw)
	switch {
	case !aborting && hasNewTemplate && hasOwnStrategy:
		d.end(Promoted, "someone else has promoted it")
		return finish(nil)
	case s.Revision != nil && s.Revision.Name == d.state.From.Name:
		if d.end(Aborted, "someone else has aborted it"); aborting {
			return finish(nil)
		}
		return finish(conflict("someone else has aborted the canary"))
	}
	d.result = Canary{ID: d.id, Others: d.result.Others, Warnings: d.result.Warnings}
	return finish(conflict("someone else has ended the canary"))
}

// writing makes a step of a write. One that came too late is followed by a new look.
func (d *driver) writing(write func(context.Context) error) step {
	return func(ctx context.Context) (bool, error) {
		err := write(ctx)
		if errors.Is(err, errStale) {
			return false, nil
		}
		return d.ended, err
	}
}

func (d *driver) storing(s *Snapshot, state canary.State) step {
	return d.writing(func(ctx context.Context) error { return d.store(ctx, s, state) })
}

// overdue reports whether the Timeout has passed since progress last rose.
func (d *driver) overdue(progress int) bool {
	if progress > d.most {
		d.most, d.since = progress, d.now()
	}
	return d.now().Sub(d.since) >= d.timeout
}

// lastingTroubles returns what has kept pods in some slots from starting for
// grace. Many such causes pass at once: the scheduler, for one, may not know
// yet that the old pod has freed its host port.
func (d *driver) lastingTroubles(ctx context.Context, s *Snapshot, slots []slot, grace time.Duration) []status.Cause {
	now := d.now()
	switch {
	case len(slots) == 0:
		d.troubles, d.lasting, d.probed = wait.Troubles{}, nil, now
	case d.probed.IsZero():
		d.probed = now
	case now.Sub(d.probed) >= probeInterval:
		preempting := func(sl slot) bool { return sl.pod() != nil && sl.pod().Object.Status.NominatedNodeName != "" }
		slots = filter(slots, func(sl slot) bool { return sl.isUp() && !preempting(sl) })
		d.probed = now
		causes := filter(restrict(d.withEvents(ctx)(s), slots), func(c status.Cause) bool { return allowanceIn(d.state).isTrouble(s, c) })
		d.troubles.ByClass = true
		d.lasting = d.troubles.Lasting(causes, func(status.Class) time.Duration { return grace }, now)
	}
	return d.lasting
}

// isTrouble reports whether a cause ends the call once it has lasted. A node that is
// down is left to the Timeout, and a container that exits to [MaxRestarts].
func (a allowance) isTrouble(s *Snapshot, c status.Cause) bool {
	return c.Reason != reasonNodeNotReady && !s.restartsWithin(a, c)
}

// allowanceIn returns the restarts that are put up with. The old revision gets none in an abort.
func allowanceIn(state canary.State) allowance {
	if state.Phase == canary.Aborting {
		return allowance{}
	}
	return allowance{state.MaxRestarts, state.Forgiven}
}

// failures returns those of the snapshot, less the crashes that the canary puts up with.
func (a allowance) failures(s *Snapshot) []status.Cause {
	return filter(s.failures(), func(c status.Cause) bool { return !s.restartsWithin(a, c) })
}
