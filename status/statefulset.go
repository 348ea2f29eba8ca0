package status

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func (s *scene) statefulSet(set *appsv1.StatefulSet) Report {
	if report, ok := s.unobserved(set, set.Status.ObservedGeneration); ok {
		return report
	}
	r := replicas{
		desired:   orOne(set.Spec.Replicas),
		existing:  set.Status.Replicas,
		updated:   set.Status.UpdatedReplicas,
		available: set.Status.AvailableReplicas,
		minReady:  set.Spec.MinReadySeconds,
	}
	// Under OnDelete the current revision may never catch up, so go by the count.
	r.complete = r.updated >= r.desired && r.available >= r.desired && set.Status.Replicas == r.desired
	pods := controlledBy(set, s.Pods)
	r.current, r.old = split(pods, func(pod *corev1.Pod) bool {
		return pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision
	})

	var findings []finding
	if set.Status.Replicas < r.desired {
		findings = r.unlessMoving(s.refusedPods(set, pods, time.Time{}))
	}
	if r.updated < set.Status.Replicas {
		findings = append(findings, s.outdatedMembers(set, r)...)
	}
	return s.judgeReplicas(r, findings...)
}

// outdatedMembers says why a StatefulSet's old pods are not being replaced.
func (s *scene) outdatedMembers(set *appsv1.StatefulSet, r replicas) []finding {
	atRest := set.Status.Replicas == r.desired && s.atRest(r)
	strategy := set.Spec.UpdateStrategy
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return []finding{onDelete(r, atRest)}
	}
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
		if partition := *rolling.Partition; updatedFrom(set, r, partition) {
			what := fmt.Sprintf("partition %d leaves %s in place", partition, plural(r.desired-r.updated, "outdated pod"))
			return []finding{outdated("Partition", what, atRest)}
		}
	}
	if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	var findings []finding
	for _, pod := range r.old {
		if isLive(pod) && !isReady(pod) {
			f := progress("OrderedReady", "an old pod that is not ready holds up the rollout until it recovers or is deleted")
			f.pod = pod.Name
			findings = append(findings, f)
		}
	}
	return findings
}

// updatedFrom reports whether every pod from the partition up is updated. The
// count alone cannot tell, as a pod below it may have the new revision too.
func updatedFrom(set *appsv1.StatefulSet, r replicas, partition int32) bool {
	first := partition
	if set.Spec.Ordinals != nil {
		first += set.Spec.Ordinals.Start
	}
	return r.updated >= r.desired-partition && !slices.ContainsFunc(r.old, func(pod *corev1.Pod) bool {
		var ordinal int32
		_, err := fmt.Sscanf(pod.Name[min(len(set.Name), len(pod.Name)):], "-%d", &ordinal)
		return err == nil && ordinal >= first
	})
}
