package canary

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Units is the part of a state that only a StatefulSet has. A unit is named by its pod.
type Units struct {
	// Canary is the unit that is tried first.
	Canary string `json:"canary"`
	// Last is a label selector for the pods that go at the end. The empty one matches none.
	Last string `json:"last,omitempty"`
	// Before and After say that the canary has an embedder's hooks, which only some processes can run.
	Before bool `json:"before,omitempty"`
	After  bool `json:"after,omitempty"`
	// Turns are those that have begun and not ended. Only an abort has more than one.
	Turns []Turn `json:"turns,omitempty"`
	// Spared are the pods that were of an earlier revision when the canary began. An abort leaves them, even if that revision is the one on trial.
	Spared []types.UID `json:"spared,omitempty"`
}

// Turn is the replacement of one unit's pod. It is stored before the first hook
// is called and removed after the second, so that any process knows which unit is owed that call.
type Turn struct {
	Unit string `json:"unit"`
	// Pod is the pod that is to go. Once the unit has another, it has been replaced.
	Pod types.UID `json:"pod"`
}

// TurnOf returns a unit's turn, and whether it has one.
func (u Units) TurnOf(unit string) (Turn, bool) {
	i := slices.IndexFunc(u.Turns, func(t Turn) bool { return t.Unit == unit })
	if i < 0 {
		return Turn{}, false
	}
	return u.Turns[i], true
}

// WithTurn returns u with a turn, in place of an earlier one of its unit.
func (u Units) WithTurn(turn Turn) Units {
	u = u.WithoutTurn(turn.Unit)
	u.Turns = append(u.Turns, turn)
	return u
}

// WithoutTurn returns u without a unit's turn.
func (u Units) WithoutTurn(unit string) Units {
	u.Turns = slices.DeleteFunc(slices.Clone(u.Turns), func(t Turn) bool { return t.Unit == unit })
	return u
}

// LastSelector returns Last, which must be valid.
func (u Units) LastSelector() labels.Selector {
	selector, err := labels.Parse(u.Last)
	if err != nil || selector.Empty() {
		return labels.Nothing()
	}
	return selector
}

func (u Units) isValid() bool {
	_, err := labels.Parse(u.Last)
	return err == nil && !slices.ContainsFunc(u.Turns, func(t Turn) bool { return t.Unit == "" })
}
