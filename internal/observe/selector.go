package observe

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/davit-k8s/davit/status"
)

// PodSelector returns the label selector of a built-in workload's pods, and
// whether obj is such a workload. The selector may be empty.
func PodSelector(obj status.Object) (string, bool) {
	var selector *metav1.LabelSelector
	switch obj := obj.(type) {
	case *appsv1.DaemonSet:
		selector = obj.Spec.Selector
	case *appsv1.Deployment:
		selector = obj.Spec.Selector
	case *appsv1.StatefulSet:
		selector = obj.Spec.Selector
	case *appsv1.ReplicaSet:
		selector = obj.Spec.Selector
	case *batchv1.Job:
		selector = obj.Spec.Selector
	case *corev1.ReplicationController:
		selector = &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}
	default:
		return "", false
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		parsed = labels.Everything()
	}
	return parsed.String(), true
}

// coveringSelector returns one label selector that matches all that any of the
// given ones does, and little else. It is empty if they restrict no label in common.
func coveringSelector(selectors []string) string {
	if len(selectors) == 1 {
		return selectors[0]
	}
	var common map[string][]string
	for i, selector := range selectors {
		allowed := allowedValues(selector)
		if i == 0 {
			common = allowed
			continue
		}
		for label := range common {
			if common[label] = append(common[label], allowed[label]...); allowed[label] == nil {
				delete(common, label)
			}
		}
	}
	covering := labels.NewSelector()
	for _, label := range slices.Sorted(maps.Keys(common)) {
		requirement, err := labels.NewRequirement(label, selection.In, slices.Compact(slices.Sorted(slices.Values(common[label]))))
		if err != nil {
			continue
		}
		if narrower := covering.Add(*requirement); fitsInURL(narrower.String()) {
			covering = narrower
		}
	}
	return covering.String()
}

// allowedValues returns the values of each label that a selector restricts to a few.
func allowedValues(selector string) map[string][]string {
	allowed := map[string][]string{}
	requirements, _ := labels.ParseToRequirements(selector)
	for _, r := range requirements {
		if op := r.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			allowed[r.Key()] = r.ValuesUnsorted()
		}
	}
	return allowed
}
