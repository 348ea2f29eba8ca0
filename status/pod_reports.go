package status

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/daemon"
)

// PodReport is the judgement of one pod of a workload. See [Judge.PodReports].
type PodReport struct {
	Name string `json:"name"`
	// UID tells the pod from an earlier one of the same name.
	UID types.UID `json:"uid,omitempty"`
	// Node is where the pod runs or, for a DaemonSet's, is meant to. It is empty
	// for any other pod that is not scheduled.
	Node string `json:"node,omitempty"`
	// Ordinal is the pod's place in a StatefulSet, or its completion index in an
	// indexed Job. It is nil for any other pod.
	Ordinal *int `json:"ordinal,omitempty"`
	// Outdated is true if the pod is known to be of an earlier revision. That is
	// not known until the controller has observed the workload's latest spec.
	Outdated bool `json:"outdated,omitempty"`
	// Addresses holds the pod's IP addresses, the primary one first. It is empty until the pod has one.
	Addresses []string `json:"addresses,omitempty"`
	// Claims names the PersistentVolumeClaims of the pod's volumes, in the order of those volumes.
	Claims []string `json:"claims,omitempty"`
	Report
}

// podReports judges the pods that a built-in workload owns. Call it after judging
// the workload, which finds the outdated ones.
func (s *scene) podReports(workload Object) []PodReport {
	kind := kindOf(workload).GroupKind()
	pods := controlledBy(workload, s.Pods)
	for _, set := range controlledBy(workload, s.ReplicaSets) {
		pods = append(pods, controlledBy(set, s.Pods)...)
	}
	outdated := make(map[*corev1.Pod]bool, len(s.oldPods))
	for _, pod := range s.oldPods {
		outdated[pod] = true
	}
	var reports []PodReport
	for _, pod := range pods {
		report := Judge{}.judge(pod, s)
		report.Message, report.Since = oneLine(report.Message), cmp.Or(report.Since, s.now)
		reports = append(reports, PodReport{
			Name: pod.Name, UID: pod.UID, Node: daemon.NodeOf(pod), Ordinal: ordinalOf(pod, kind), Outdated: outdated[pod],
			Addresses: addressesOf(pod), Claims: claimsOf(pod), Report: report,
		})
	}
	slices.SortFunc(reports, func(a, b PodReport) int {
		if a.Ordinal != nil && b.Ordinal != nil {
			return cmp.Or(cmp.Compare(*a.Ordinal, *b.Ordinal), cmp.Compare(a.Name, b.Name))
		}
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	return reports
}

// arePodsUnread reports whether the workload's pods, or the ReplicaSets that lead to them, could not be read.
func (s *scene) arePodsUnread() bool {
	return slices.ContainsFunc(s.Unread, func(unread string) bool {
		resource, _, _ := strings.Cut(unread, " ")
		return resource == "pods" || resource == "replicasets"
	})
}

func addressesOf(pod *corev1.Pod) []string {
	var addresses []string
	for _, address := range pod.Status.PodIPs {
		addresses = append(addresses, address.IP)
	}
	if len(addresses) == 0 && pod.Status.PodIP != "" {
		return []string{pod.Status.PodIP}
	}
	return addresses
}

func ordinalOf(pod *corev1.Pod, workload schema.GroupKind) *int {
	var text string
	switch workload.String() {
	case "StatefulSet.apps":
		text = pod.Name[strings.LastIndex(pod.Name, "-")+1:]
	case "Job.batch":
		text = pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	}
	if ordinal, err := strconv.Atoi(text); err == nil {
		return &ordinal
	}
	return nil
}
