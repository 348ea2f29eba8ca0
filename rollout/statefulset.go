package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/status"
)

// statefulSet is the workload whose slots are units. turns.go has how its pods are replaced.
type statefulSet struct{ *appsv1.StatefulSet }

func (set statefulSet) facts() facts {
	return facts{
		object: set.StatefulSet, template: &set.Spec.Template, minReadySeconds: set.Spec.MinReadySeconds,
		desired: set.replicas(), isObserved: set.Status.ObservedGeneration >= set.Generation,
		noun: "unit", changed: ReasonStatefulSetChanged,
		trialGrace: endingGrace, // A volume takes its time to leave the old pod's node.
	}
}

func (set statefulSet) replicas() int {
	if set.Spec.Replicas == nil {
		return 1
	}
	return int(*set.Spec.Replicas)
}

func (set statefulSet) firstOrdinal() int {
	if set.Spec.Ordinals == nil {
		return 0
	}
	return int(set.Spec.Ordinals.Start)
}

func (set statefulSet) latestRevision(revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision {
	i := slices.IndexFunc(revisions, func(r *appsv1.ControllerRevision) bool { return r.Name == set.Status.UpdateRevision })
	if i < 0 || !set.facts().isObserved {
		return nil
	}
	return revisions[i]
}

func (statefulSet) hashOf(revision *appsv1.ControllerRevision) string { return revision.Name }

func (statefulSet) isCurrent(pod *corev1.Pod, hash string) bool {
	return hash != "" && pod.Labels[hashLabel] == hash
}

func (statefulSet) slotsIn(cause *status.Cause) *[]string { return &cause.Pods }

func (set statefulSet) arrange(s *Snapshot, pods []Pod, _ []*corev1.Node) {
	first, byOrdinal := set.firstOrdinal(), map[int]slot{}
	for i := range set.replicas() {
		byOrdinal[first+i] = slot{name: fmt.Sprintf("%s-%d", set.Name, first+i), wanted: true, index: i}
	}
	for _, pod := range pods {
		if ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")); err == nil {
			byOrdinal[ordinal] = slot{name: pod.Name, pods: []Pod{pod}, wanted: byOrdinal[ordinal].wanted, index: ordinal - first}
		}
	}
	s.StatefulSet = set.StatefulSet
	s.slots = slices.SortedFunc(maps.Values(byOrdinal), func(a, b slot) int { return cmp.Compare(a.index, b.index) })
	s.Units = make([]Unit, len(s.slots))
	for i, unit := range s.slots {
		s.Units[i] = set.rowOf(unit)
	}
}

func (set statefulSet) rowOf(unit slot) Unit {
	return Unit{Name: unit.name, Ordinal: set.firstOrdinal() + unit.index, Wanted: unit.wanted, Pod: unit.pod()}
}

// checkContained keeps scaling out of a canary, since an abort that scaled back could destroy claims.
func (statefulSet) checkContained(p preview) error {
	if fields := p.changed([]string{"spec.replicas", "spec.ordinals", "spec.persistentVolumeClaimRetentionPolicy"}); len(fields) > 0 {
		return notContained("%s decides which units and claims exist, and the controller acts on that at once; "+
			"apply that change by itself, before or after the canary", some(fields))
	}
	return nil
}

func (statefulSet) choose(o options, s *Snapshot, state *canary.State) error {
	state.Units = o.amendUnits(canary.Units{})
	first, found := firstUnit(s, *state)
	switch {
	case !found && s.facts.desired == 0:
		return notValid("it has no replicas, so there is no unit for a canary; apply it plainly")
	case !found:
		return notValid("its partition of %d holds back all of its %s, so there is none for a canary", state.New.Partition(), s.count(s.facts.desired))
	}
	state.Units.Canary = first.name
	for _, pod := range filter(s.Pods(), func(p Pod) bool { return !p.Current }) {
		state.Units.Spared = append(state.Units.Spared, pod.Object.UID)
	}
	return nil
}

func (statefulSet) deserted(s *Snapshot, state canary.State) *PausedError {
	if state.Phase == canary.Promoting || len(unitsToUpdate(s, state)) > 0 {
		return nil
	}
	return &PausedError{Reason: ReasonUnitsGone, Message: "it has been scaled down, and no unit is left for the new revision"}
}

// unitsToUpdate returns the units that are to get the new revision: all but those below the declared partition.
func unitsToUpdate(s *Snapshot, state canary.State) []slot {
	partition := state.New.Partition()
	return s.slotsWhere(func(unit slot) bool { return unit.wanted && unit.index >= partition })
}

// firstUnit returns the unit for a canary: the highest that does not match Last, or else the highest.
func firstUnit(s *Snapshot, state canary.State) (slot, bool) {
	units := unitsToUpdate(s, state)
	if len(units) == 0 {
		return slot{}, false
	}
	order := newLineup(s, state, nil)
	return slices.MinFunc(units, func(a, b slot) int {
		return cmp.Or(falseFirst(order.isLast(a), order.isLast(b)), cmp.Compare(b.index, a.index))
	}), true
}
