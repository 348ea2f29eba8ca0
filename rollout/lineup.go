package rollout

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/canary"
)

// lineup decides which unit of a StatefulSet goes next. It is made anew from each snapshot, since a leader can move.
type lineup struct {
	// units are in the order of their ordinals.
	units []slot
	// due are those whose pod must be replaced.
	due      []slot
	stored   canary.Units
	last     labels.Selector
	aborting bool
	// isOrdered is true under OrderedReady, where the controller creates no pod while a lower one is not available.
	isOrdered bool
}

func newLineup(s *Snapshot, state canary.State, due []slot) lineup {
	return lineup{
		units: s.slots, due: due, stored: state.Units, last: state.Units.LastSelector(), aborting: state.Phase == canary.Aborting,
		isOrdered: s.StatefulSet.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
}

// action is what to do about a unit.
type action int

const (
	// await is to do nothing until the awaited units change. With none, all is done.
	await action = iota
	// beginTurn stores that the unit's pod is about to go.
	beginTurn
	// replacePod calls BeforeUnit, and then deletes the pod.
	replacePod
	// endTurn calls AfterUnit, and then removes the turn.
	endTurn
	// dropTurn removes the turn of a unit that has been scaled away.
	dropTurn
)

// move is a lineup's decision.
type move struct {
	action  action
	unit    slot
	awaited []slot
}

func (l lineup) next() move {
	if len(l.due) == 0 {
		return l.endTurns("")
	}
	unit := slices.MinFunc(l.due, l.compare)
	// Such a pod serves nobody, and may be the very reason why another unit does not come back.
	if l.isBroken(unit) {
		return l.replace(unit)
	}
	if m := l.endTurns(unit.name); m.action != await || len(m.awaited) > 0 {
		return m
	}
	if blockers := l.blockersOf(unit); len(blockers) > 0 {
		return move{awaited: blockers}
	}
	return l.replace(unit)
}

// compare puts the unit that goes earlier first.
func (l lineup) compare(a, b slot) int {
	if l.isBroken(a) && l.isBroken(b) {
		return cmp.Compare(a.index, b.index) // The controller may create them in no other order.
	}
	return cmp.Or(
		trueFirst(l.isBroken(a), l.isBroken(b)),
		trueFirst(l.isUnproven(a), l.isUnproven(b)),
		falseFirst(l.isLast(a), l.isLast(b)),
		trueFirst(l.isInTurn(a), l.isInTurn(b)),
		cmp.Compare(b.index, a.index),
	)
}

func (l lineup) isLast(unit slot) bool {
	return unit.pod() != nil && l.last.Matches(labels.Set(unit.pod().Object.Labels))
}

// isBroken reports whether an abort has found a due unit not ready.
func (l lineup) isBroken(unit slot) bool { return l.aborting && !unit.pod().Ready }

// isInTurn reports whether a unit's turn has begun, and the pod that is to go is still there.
func (l lineup) isInTurn(unit slot) bool {
	turn, found := l.stored.TurnOf(unit.name)
	return found && !unit.isVacant() && unit.pod().Object.UID == turn.Pod
}

// isUnproven reports whether a unit has lost its pod, and AfterUnit has not accepted the next one.
func (l lineup) isUnproven(unit slot) bool {
	_, found := l.stored.TurnOf(unit.name)
	return found && !l.isInTurn(unit)
}

func (l lineup) replace(unit slot) move {
	if l.isInTurn(unit) {
		return move{action: replacePod, unit: unit}
	}
	return move{action: beginTurn, unit: unit}
}

// endTurns ends the turn of any unit but one. Where an abort has replaced several at once, it awaits them all, as a check of
// their quorum would. A unit that keeps its pod after all is not waited for: it may be unready only because it was drained.
func (l lineup) endTurns(except string) move {
	var replaced []slot
	for _, turn := range l.stored.Turns {
		i := slices.IndexFunc(l.units, func(unit slot) bool { return unit.wanted && unit.name == turn.Unit })
		switch {
		case turn.Unit == except:
		case i < 0:
			return move{action: dropTurn, unit: slot{name: turn.Unit}}
		case l.isInTurn(l.units[i]):
			return move{action: endTurn, unit: l.units[i]}
		default:
			replaced = append(replaced, l.units[i])
		}
	}
	awaited := filter(replaced, func(unit slot) bool { return !unit.isAvailable() })
	if len(replaced) > 0 && len(awaited) == 0 {
		return move{action: endTurn, unit: replaced[0]}
	}
	return move{awaited: awaited}
}

// blockersOf returns the units for which a unit's pod must stay. A ready pod stays for any other unit that is not
// available or is being scaled away. One that is not ready stays only if the controller would not replace it.
func (l lineup) blockersOf(unit slot) []slot {
	return filter(l.units, func(other slot) bool {
		if unit.pod().Ready {
			return other.name != unit.name && (!other.wanted || !other.isAvailable())
		}
		return l.isOrdered && other.wanted && other.index < unit.index && !other.isAvailable()
	})
}
