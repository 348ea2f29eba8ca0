package rollout

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/status"
)

const (
	daemonSetKind   = "DaemonSet"
	statefulSetKind = "StatefulSet"
)

// workload is a DaemonSet or a StatefulSet as it was read. It has all that differs
// between the two kinds. The rest of the package sees either as a list of [slot].
type workload interface {
	facts() facts

	// latestRevision returns the one of its revisions that new pods get, or nil.
	latestRevision(revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision
	// hashOf returns the controller-revision-hash label of a revision's pods.
	hashOf(revision *appsv1.ControllerRevision) string
	// isCurrent reports whether a pod has the latest template, whose hash may be empty.
	isCurrent(pod *corev1.Pod, hash string) bool
	// arrange gives a snapshot its object, its rows and its slots.
	arrange(s *Snapshot, pods []Pod, nodes []*corev1.Node)
	// slotsIn returns the field in which a cause names the slots that it concerns.
	slotsIn(cause *status.Cause) *[]string

	// checkContained refuses a change that the controller would act on at once.
	checkContained(p preview) error
	// choose puts the canary's slots in its first state.
	choose(o options, s *Snapshot, state *canary.State) error
	// deserted returns why the canary has nowhere left to run, or nil.
	deserted(s *Snapshot, state canary.State) *PausedError
	// try brings the new revision to the canary's slots, and restore takes it off all slots.
	try(d *driver, s *Snapshot) pace
	restore(d *driver, s *Snapshot) pace
	// promote returns the next step of a promotion.
	promote(ctx context.Context, d *driver, s *Snapshot) step
}

// facts is what both kinds have, under other names or with other values.
type facts struct {
	object          status.Object
	template        *corev1.PodTemplateSpec
	minReadySeconds int32
	// desired is the controller's count of the pods that should run.
	desired int
	// isObserved is true once the controller has seen the latest spec.
	isObserved bool

	// noun is what a person calls a slot.
	noun string
	// changed is the reason for a pause after someone else's edit.
	changed string
	// trialGrace is how long the canary's pods may be kept from starting.
	trialGrace time.Duration
}

// pace is how far the replacement of some pods has come.
type pace struct {
	// take is the step to take now, if there is one.
	take step
	// awaited are the slots that hold up the next step, or the end.
	awaited []slot
	// left counts the pods that have yet to be deleted, and done the slots whose replacement is available.
	left, done int
	// owesHook is true while a unit has yet to be given to [AfterUnit].
	owesHook bool
}

// slot is the place of one pod: a node of a DaemonSet, or a unit of a StatefulSet.
type slot struct {
	name string
	// pods has more than one during a DaemonSet's surge. The one that will stay comes first.
	pods []Pod
	// wanted is true if a pod should run here.
	wanted bool
	// down is true for a DaemonSet's node that is NotReady, which a rollout goes past. It never goes past a unit.
	down bool
	// index is what a StatefulSet's partition is compared with: the unit's ordinal less the first one.
	index int
}

func (sl slot) pod() *Pod {
	if len(sl.pods) == 0 {
		return nil
	}
	return &sl.pods[0]
}

// isUp reports whether the slot should run a pod, and is not known to be down.
func (sl slot) isUp() bool { return sl.wanted && !sl.down }

func (sl slot) isAvailable() bool { return sl.pod() != nil && sl.pod().Available }

func (sl slot) hasCurrentPod() bool { return sl.pod() != nil && sl.pod().Current }

// isUpToDate reports whether the slot runs the current revision well.
func (sl slot) isUpToDate() bool { return sl.hasCurrentPod() && sl.isAvailable() }

// isVacant reports whether the slot has no pod, or only one that is going.
func (sl slot) isVacant() bool { return sl.pod() == nil || sl.pod().Terminating }

func (s *Snapshot) slotsWhere(match func(slot) bool) []slot { return filter(s.slots, match) }

// count words a number of slots.
func (s *Snapshot) count(n int) string { return plural(n, s.facts.noun) }

func namesOf(slots []slot) []string {
	names := make([]string, len(slots))
	for i, sl := range slots {
		names[i] = sl.name
	}
	return names
}

// outdated returns the pods to replace. On a node that is down there would be no replacement.
func outdated(slots []slot) []Pod {
	var pods []Pod
	for _, sl := range filter(slots, slot.isUp) {
		pods = append(pods, filter(sl.pods, func(p Pod) bool { return !p.Current && !p.Terminating })...)
	}
	return pods
}
