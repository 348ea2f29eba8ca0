package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/canary"
)

// try gives the canary's unit its turn. It chooses again if that unit has been scaled away, or has come to match Last.
func (set statefulSet) try(d *driver, s *Snapshot) pace {
	chosen := s.chosen(d.state)
	due := filter(chosen, hasOldPod)
	order := newLineup(s, d.state, due)
	first, found := firstUnit(s, d.state)
	if found && (len(chosen) == 0 || len(due) > 0 && order.isLast(due[0]) && !order.isLast(first)) {
		units := d.state.Units
		units.Canary = first.name
		return pace{take: d.storingUnits(s, units)}
	}
	return set.takeTurns(d, s, due)
}

// promote gives each of the other units its turn. The controller stays out of it, since it knows neither Last nor the hooks.
func (set statefulSet) promote(ctx context.Context, d *driver, s *Snapshot) step {
	if d.verdict == nil {
		d.verdict = d.judge(ctx, s, s.slotsWhere(isStarting))
	}
	if d.verdict != nil {
		return d.pausing(s)
	}
	if s.Revision == nil {
		return d.pausingIfLate(ctx, s, nil)
	}
	units := unitsToUpdate(s, d.state)
	behind := filter(units, func(unit slot) bool { return !unit.isUpToDate() })
	p := set.takeTurns(d, s, filter(units, hasOldPod))
	switch {
	case p.take != nil:
		return p.take
	case len(p.awaited) > 0:
	case len(behind) > 0:
		p.awaited = behind
	default:
		return d.releasing(s, d.state.New, Promoted, "the new revision is on "+s.count(len(units))+heldBack(s, d.state), nil)
	}
	d.say("the new revision is ready on %d of %s; waiting for %s", len(units)-len(behind), s.count(len(units)), some(namesOf(p.awaited)))
	return d.pausingIfLate(ctx, s, p.awaited)
}

func heldBack(s *Snapshot, state canary.State) string {
	partition := state.New.Partition()
	if held := s.slotsWhere(func(unit slot) bool { return unit.index < partition && hasOldPod(unit) }); len(held) > 0 {
		return fmt.Sprintf("; its partition of %d holds back %s", partition, some(namesOf(held)))
	}
	return ""
}

// restore gives a turn to each unit that has the new revision.
func (set statefulSet) restore(d *driver, s *Snapshot) pace {
	p := set.takeTurns(d, s, s.slotsWhere(func(unit slot) bool { return unit.wanted && slices.ContainsFunc(unit.pods, d.mustReturn) }))
	if p.left == 0 && len(p.awaited) == 0 { // Someone else has deleted these pods, or scaled them away.
		p.awaited = s.slotsWhere(func(unit slot) bool { return slices.ContainsFunc(unit.pods, d.abandoned) })
	}
	return p
}

func hasOldPod(unit slot) bool { return unit.wanted && !unit.isVacant() && !unit.pod().Current }

// isStarting reports whether a unit has, or is about to get, a pod of the new revision that is not available yet.
func isStarting(unit slot) bool { return unit.wanted && !unit.isUpToDate() && !hasOldPod(unit) }

// takeTurns makes a step of what the lineup decides. Each hook is followed by a new look, since it may have taken long.
func (set statefulSet) takeTurns(d *driver, s *Snapshot, due []slot) pace {
	units, m := d.state.Units, newLineup(s, d.state, due).next()
	p := pace{awaited: m.awaited, left: len(due), owesHook: d.afterUnit != nil && len(units.Turns) > 0}
	switch m.action {
	case await:
		d.prepared = nil // What BeforeUnit has found may not hold after a wait.
	case beginTurn:
		p.take = d.storingUnits(s, units.WithTurn(canary.Turn{Unit: m.unit.name, Pod: m.unit.pod().Object.UID}))
	case replacePod:
		p.take = d.replacing(set.rowOf(m.unit))
	case endTurn:
		p.take = d.endingTurn(s, set.rowOf(m.unit))
	case dropTurn:
		p.take = d.storingUnits(s, units.WithoutTurn(m.unit.name))
	}
	return p
}

func (d *driver) storingUnits(s *Snapshot, units canary.Units) step {
	state := d.state
	state.Units = units
	return d.storing(s, state)
}

// replacing calls BeforeUnit, or deletes the pod if that was the step before.
func (d *driver) replacing(unit Unit) step {
	turn := canary.Turn{Unit: unit.Name, Pod: unit.Pod.Object.UID}
	return d.writing(func(ctx context.Context) error {
		d.say("replacing %s", unit.Name)
		if d.beforeUnit != nil && (d.prepared == nil || *d.prepared != turn) {
			if d.passesHook(ctx, *d.beforeUnit, unit, "before", ReasonBeforeUnit) {
				d.prepared = &turn
			}
			return nil
		}
		d.prepared, d.since = nil, d.now()
		return d.deletePods(ctx, []Pod{*unit.Pod})
	})
}

func (d *driver) endingTurn(s *Snapshot, unit Unit) step {
	return func(ctx context.Context) (bool, error) {
		d.prepared = nil
		if d.afterUnit != nil && !d.passesHook(ctx, *d.afterUnit, unit, "after", ReasonAfterUnit) {
			return false, nil // the next look finds the verdict, or that ctx has ended
		}
		d.since = d.now()
		return d.storingUnits(s, d.state.Units.WithoutTurn(unit.Name))(ctx)
	}
}

// passesHook calls an embedder's hook, whose time does not count towards the Timeout.
// One that fails because the call was cancelled is no verdict.
func (d *driver) passesHook(ctx context.Context, hook unitHook, unit Unit, when, reason string) bool {
	began := d.now()
	err := hook(ctx, unit)
	if d.since = d.since.Add(d.now().Sub(began)); err != nil && ctx.Err() == nil {
		d.verdict = &PausedError{Reason: reason, Message: fmt.Sprintf("the hook %s %s failed: %s", when, unit.Name, err)}
	}
	return err == nil
}

// amendUnits adds what the options say to what a canary has stored.
func (o options) amendUnits(units canary.Units) canary.Units {
	if o.last != "" {
		units.Last = o.last
	}
	units.Before, units.After = units.Before || o.beforeUnit != nil, units.After || o.afterUnit != nil
	return units
}

// checkHooks refuses to drive a canary without a hook that it has had, which would replace a unit undrained.
func (o options) checkHooks(state canary.State) error {
	var missing []string
	if state.Units.Before && o.beforeUnit == nil {
		missing = append(missing, "BeforeUnit")
	}
	if state.Units.After && o.afterUnit == nil {
		missing = append(missing, "AfterUnit")
	}
	if len(missing) == 0 || o.skipHooks {
		return nil
	}
	return notValid("%w: %s", ErrNeedsHooks, some(missing))
}
