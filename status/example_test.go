package status_test

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/status"
)

func ExampleCompute() {
	// These would come from an informer's listers.
	ds := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent", UID: "1", Generation: 1},
		Status:     appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 1},
	}
	events := []*corev1.Event{{
		InvolvedObject: corev1.ObjectReference{Name: "agent", UID: "1"},
		Reason:         "FailedCreate",
		Message:        `Error creating: pods "agent-" is forbidden: serviceaccount "runner" not found`,
	}}

	report := status.Compute(ds, status.Related{Events: events}, time.Now())
	fmt.Println(report.Status, report.Causes[0].Object)
	fmt.Println(report.Message)
	// Output:
	// blocked ServiceAccount/runner
	// 0 of 1 pod available; FailedCreate: cannot create pods: serviceaccount "runner" not found
}

func ExampleJudge() {
	judge := status.Judge{Rules: map[schema.GroupKind]status.Rule{
		{Group: "example.com", Kind: "Backup"}: func(obj *unstructured.Unstructured, _ time.Time) status.Report {
			if phase, _, _ := unstructured.NestedString(obj.Object, "status", "phase"); phase != "Done" {
				return status.Report{Status: status.Waiting, Message: "in phase " + phase}
			}
			return status.Report{Status: status.Active, Message: "done"}
		},
	}}
	backup := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Backup", "status": map[string]any{"phase": "Uploading"},
	}}

	report := judge.Compute(backup, status.Related{}, time.Now())
	fmt.Println(report.Status, report.Message)
	// Output: waiting in phase Uploading
}

func ExamplePodCauses() {
	var pods []*corev1.Pod
	for _, node := range []string{"b", "a"} {
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "agent-" + node},
			Spec:       corev1.PodSpec{NodeName: node},
			Status:     corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfmemory"},
		})
	}
	for _, cause := range status.PodCauses(pods, status.Related{}, time.Now()) {
		fmt.Println(cause.Reason, cause.Class, cause.Nodes)
	}
	// Output: OutOfmemory capacity [a b]
}

// An application is only as well as its worst part.
func ExampleWorst() {
	worst := status.Worst(
		status.Report{Status: status.Active, Message: "3 of 3 pods available"},
		status.Report{Status: status.Blocked, Message: "the Secret db does not exist"},
		status.Report{Status: status.Waiting, Message: "1 of 2 pods available"},
	)
	fmt.Printf("%s: %s\n", worst.Status, worst.Message)
	// Output: blocked: the Secret db does not exist
}
