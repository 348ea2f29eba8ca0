// Package daemon tells the pods of a DaemonSet's current revision as its controller does.
package daemon

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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
