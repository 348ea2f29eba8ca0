// Package daemon tells a DaemonSet's current revision, the pods of that revision, and their nodes, as its controller does.
package daemon

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// templateGenerationLabel is on a DaemonSet's pod, and counts changes of the template.
const templateGenerationLabel = "pod-template-generation"

// IsCurrent reports whether a pod has ds's template: by the count of its changes,
// or else by hash, which is that of the current revision and may be empty.
func IsCurrent(ds *appsv1.DaemonSet, hash string, pod *corev1.Pod) bool {
	generation := ds.Annotations[appsv1.DeprecatedTemplateGeneration]
	sameGeneration := generation != "" && pod.Labels[templateGenerationLabel] == generation
	return sameGeneration || hash != "" && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash
}

// CurrentRevision returns the revision that ds's controller is rolling out,
// among those that ds owns. That is the highest, after a rollback too, since
// the controller renumbers a revision that comes back. Its pods carry the same
// [appsv1.DefaultDaemonSetUniqueLabelKey] label.
//
// It returns nil if there is none, or if the controller has not observed the
// latest spec, whose revision may not exist yet.
func CurrentRevision(ds *appsv1.DaemonSet, revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision {
	owned := slices.DeleteFunc(slices.Clone(revisions), func(r *appsv1.ControllerRevision) bool {
		ref := metav1.GetControllerOfNoCopy(r)
		return ref == nil || ref.UID != ds.UID || ref.Name != ds.Name || r.Namespace != ds.Namespace
	})
	if len(owned) == 0 || ds.Status.ObservedGeneration < ds.Generation {
		return nil
	}
	return slices.MaxFunc(owned, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Name, b.Name))
	})
}

// NodeOf returns the node that a pod is on, or the one that an unscheduled
// DaemonSet pod is meant for. It is empty if there is neither.
func NodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, field := range required.NodeSelectorTerms[0].MatchFields {
		if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
}
