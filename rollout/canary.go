package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Phase is how far a canary has come. Later releases may add values.
type Phase string

// The phases of a canary that is in progress.
const (
	Running   Phase = "running" // its pods are starting or soaking
	Paused    Phase = "paused"
	Passed    Phase = "passed"    // it has soaked, and waits for Promote
	Promoting Phase = "promoting" // the other nodes or units are being updated
	Aborting  Phase = "aborting"
)

// The phases in which the workload holds no state.
const (
	Promoted Phase = "promoted"
	Aborted  Phase = "aborted"
	Unneeded Phase = "unneeded" // the template does not change
	Planned  Phase = "planned"  // by a dry run
)

// The reasons for a pause that are davit's own. For a pod that fails the reason
// is Kubernetes' word, such as "CrashLoopBackOff" or "Unschedulable".
const (
	ReasonRequested   = "Requested"        // by [Pause]
	ReasonRestarts    = "TooManyRestarts"  // see [MaxRestarts]
	ReasonCheck       = "CheckFailed"      // see [Check]
	ReasonTimeout     = "Timeout"          // the pods were not ready within the [Timeout]
	ReasonNodesGone   = "NodesGone"        // none of the canary's nodes is left
	ReasonSpecChanged = "DaemonSetChanged" // someone else changed the template or the strategy

	ReasonBeforeUnit         = "BeforeUnitFailed"   // see [BeforeUnit]
	ReasonAfterUnit          = "AfterUnitFailed"    // see [AfterUnit]
	ReasonUnitsGone          = "UnitsGone"          // a scale-down has left no unit for the new revision
	ReasonStatefulSetChanged = "StatefulSetChanged" // as ReasonSpecChanged, for a StatefulSet
)

// Canary is the state of a canary. A call returns it with an error too; its
// Phase is empty if the call found none and started none.
type Canary struct {
	ID    resources.ID
	Phase Phase
	// Nodes are those that were chosen of a DaemonSet, sorted.
	Nodes []string
	// Unit is the one that was chosen of a StatefulSet, by the name of its pod.
	Unit    string
	Started time.Time
	// Reason is a word for why it is paused, and otherwise empty.
	Reason string
	// Message is one line for a person: why it is paused, or how far it has come.
	Message string
	// Others is what [StartCanary] did to the application's other objects.
	Others []applier.Item
	// Warnings are those of [StartCanary] and of its Apply.
	Warnings []string
}

func canaryOf(id resources.ID, state canary.State) Canary {
	c := Canary{ID: id, Phase: Phase(state.Phase), Nodes: slices.Clone(state.Nodes), Unit: state.Units.Canary, Started: state.Started}
	slots := "nodes"
	if state.HasUnits() {
		slots = "units"
	}
	switch c.Phase {
	case Running:
		c.Message = "the new revision is on trial on " + some(state.Chosen())
	case Paused:
		c.Reason, c.Message = state.Pause.Reason, state.Pause.Message
	case Passed:
		c.Message = "the new revision has soaked on " + some(state.Chosen()) + "; promote or abort it"
		if state.Checked && !state.Manual {
			c.Message += ", or resume it with the check that it was started with"
		}
	case Promoting:
		c.Message = "the new revision is going to all " + slots
	case Aborting:
		c.Message = "the " + slots + " are returning to the old revision"
	}
	return c
}

// Pause stops a canary where it is, and a process that drives it. The pods stay.
// A promotion stops too, since the strategy is then OnDelete. If it is
// paused already, the error is a [*PausedError] with the first reason, which stays.
func Pause(ctx context.Context, client kubernetes.Interface, id resources.ID, reason string, opts ...Option) (Canary, error) {
	c, id, err := callOn(ctx, client, id, opts)
	if err != nil {
		return Canary{ID: id}, err
	}
	d := newDriver(c, id)
	return d.outcome(d.steer(ctx, func(s *Snapshot, state canary.State) error {
		switch state.Phase {
		case canary.Paused:
			return pausedError(id, state)
		case canary.Aborting:
			return errAborting()
		}
		return d.store(ctx, s, d.paused(state, ReasonRequested, cmp.Or(oneLine(reason), "paused on request")))
	}))
}

// Resume takes a canary up where it was paused or cut off, and drives it as
// [StartCanary] does, with the soak and limits that it was started with. It
// finishes a promotion or an abort too. After a pause the soak starts anew and
// the restarts so far are forgiven; a pod that still fails pauses it again.
// A StatefulSet that was paused in its promotion goes on with that.
func Resume(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) (Canary, error) {
	c, id, err := callOn(ctx, client, id, opts, driving("Check")...)
	if err != nil {
		return Canary{ID: id}, err
	}
	d := newDriver(c, id)
	return d.drive(ctx, d.steer(ctx, func(s *Snapshot, state canary.State) error { return d.resume(ctx, s, state) }))
}

func (d *driver) resume(ctx context.Context, s *Snapshot, state canary.State) error {
	next := canary.Running
	switch err := d.checkHooks(state); {
	case err != nil:
		return err
	case state.Phase != canary.Paused && state.Phase != canary.Passed:
		return d.storeOptions(ctx, s, state)
	case !state.IsOnTrial(s.raw):
		return errOtherTemplate()
	case state.Phase == canary.Paused:
		if state.Pause.Promoting {
			next = canary.Promoting
		}
		state.Pause, state.Forgiven = nil, s.mostRestarts()
	}
	state.Phase = next
	return d.store(ctx, s, state)
}

// storeOptions writes only if the options have added to the stored state.
func (d *driver) storeOptions(ctx context.Context, s *Snapshot, state canary.State) error {
	if !state.HasUnits() || state.Encode() == canary.Text(s.raw) {
		return nil
	}
	return d.store(ctx, s, state)
}

// Promote puts the update strategy of the new declaration in force, waits until
// the controller has updated every node that is ready, and ends the canary. If
// that strategy is OnDelete, the other pods stay until they are deleted. If the
// rollout fails or times out, the canary stays in [Promoting] and can still be aborted.
//
// That is for a DaemonSet. Of a StatefulSet, it replaces each unit that the declared
// partition does not hold back, one at a time, from the highest ordinal down and those
// that match [Last] at the end. A failure pauses it. The declared strategy comes into force after that.
//
// It does not wait for the soak, but is [resources.ErrConflict] while a pod of
// the new revision fails. With [Force] it asks nothing, calls no hook and waits
// for nothing: it ends the canary at once and leaves the rest to the controller.
func Promote(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) (Canary, error) {
	c, id, err := callOn(ctx, client, id, opts, driving("Force")...)
	if err != nil {
		return Canary{ID: id}, err
	}
	d := newDriver(c, id)
	return d.drive(ctx, d.steer(ctx, func(s *Snapshot, state canary.State) error {
		switch failures := s.failures(); {
		case state.Phase == canary.Aborting:
			return errAborting()
		case d.force:
			return d.release(ctx, s, state.New, Promoted, "the rest is left to the controller")
		case d.checkHooks(state) != nil:
			return d.checkHooks(state)
		case state.Phase == canary.Promoting:
			return d.storeOptions(ctx, s, state)
		case !state.IsOnTrial(s.raw):
			return errOtherTemplate()
		case len(failures) > 0:
			return conflict("the new revision is failing: %s; abort the canary, or promote it by force", s.describe(failures))
		}
		return d.store(ctx, s, inPhase(state, canary.Promoting))
	}))
}

// Abort takes back the canary's apply, in any phase: the template, the other
// fields that nobody has changed since, and the update strategy. It replaces
// every pod of the new revision, wherever it runs, and waits for the replacements.
//
// A DaemonSet's pods on the canary's nodes and those that are not ready go at once. Any
// others go as many at a time as the canary had nodes, or as maxUnavailable allows.
//
// A StatefulSet's pods that are not ready go first. The others go in the order of a promotion, and
// all with its hooks. An error from a hook is [ErrPaused], and the phase stays [Aborting].
func Abort(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) (Canary, error) {
	c, id, err := callOn(ctx, client, id, opts, driving()...)
	if err != nil {
		return Canary{ID: id}, err
	}
	d := newDriver(c, id)
	return d.drive(ctx, d.steer(ctx, func(s *Snapshot, state canary.State) error {
		if err := d.checkHooks(state); err != nil {
			return err
		}
		return d.rewind(ctx, s, state)
	}))
}

// errStale means that the canary has moved on since it was read.
const errStale = goal.ErrMovedOn

// steer reads the canary and acts on it, again if someone else was faster.
func (d *driver) steer(ctx context.Context, act func(*Snapshot, canary.State) error) error {
	backoff := d.api.Backoff()
	for {
		s, err := d.snapshot(ctx, d.id)
		if err != nil {
			return err
		}
		if canary.Text(s.raw) == "" {
			return ErrNoCanary
		}
		state, err := s.storedState()
		if err != nil {
			return err
		}
		state.Units = d.amendUnits(state.Units)
		d.adopt(state)
		if err := act(s, state); !errors.Is(err, errStale) {
			return err
		}
		if err := backoff.Contend(ctx, conflict("other writers kept changing the canary")); err != nil {
			return err
		}
	}
}

// swap writes what change makes of the workload, provided that its canary,
// template and strategy are still as in s. Otherwise it is errStale.
func (d *driver) swap(ctx context.Context, s *Snapshot, change func(tree.Object) tree.Object) error {
	essence := func(workload tree.Object) [3]string {
		return [3]string{canary.Text(workload), canary.TemplateOf(workload), tree.String(workload, "spec", "updateStrategy", "type")}
	}
	before, after := essence(s.raw), essence(change(s.raw))
	_, err := d.edit(ctx, d.id, func(live tree.Object) (tree.Object, error) {
		switch essence(live) {
		case after: // a write whose answer was lost
			return live, nil
		case before:
			return change(live), nil
		}
		return nil, errStale
	})
	return err
}

func (d *driver) store(ctx context.Context, s *Snapshot, state canary.State) error {
	err := d.swap(ctx, s, state.Store)
	if err == nil {
		d.adopt(state)
	}
	return err
}

// release ends the canary, and leaves the user's settings.
func (d *driver) release(ctx context.Context, s *Snapshot, settings canary.Settings, phase Phase, message string) error {
	err := d.swap(ctx, s, settings.Release)
	if err == nil {
		d.end(phase, message)
	}
	return err
}

func inPhase(state canary.State, phase canary.Phase) canary.State {
	state.Phase, state.Pause, state.Soaking = phase, nil, nil
	return state
}

func (d *driver) paused(state canary.State, reason, message string) canary.State {
	promoting := state.HasUnits() && state.Phase == canary.Promoting
	state = inPhase(state, canary.Paused)
	state.Pause = &canary.Pause{Reason: oneLine(reason), Message: oneLine(message), Since: d.now().UTC(), Promoting: promoting}
	return state
}

func pausedError(id resources.ID, state canary.State) *PausedError {
	return &PausedError{ID: id, Reason: state.Pause.Reason, Message: state.Pause.Message}
}

func errAborting() error {
	return conflict("the canary is being aborted; if nothing is at work on that, abort it again")
}

func errOtherTemplate() error {
	return conflict("someone else has changed the template during the canary; abort it, or promote what is there by force")
}
