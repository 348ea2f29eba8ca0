package resources_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

func ExampleWaitActive() {
	live := oneNodeDaemonSet("agent", 0)
	client := fake.NewClientset(live, waitingPod("agent-x", live, "CrashLoopBackOff"))

	_, err := resources.WaitActive(context.Background(), client,
		[]resources.Resource{resources.NewDaemonSet("agent", "ns", nil)},
		resources.Timeout(10*time.Minute),
		resources.Grace{Class: status.ClassCrash, Duration: 0},
		resources.OnProgress(func(p resources.Progress) { fmt.Println(p.ID, "is in state", p.Report.Status) }),
	)
	fmt.Println(errors.Is(err, resources.ErrStuck))
	fmt.Println(err)
	// Output:
	// DaemonSet ns/agent is in state error
	// true
	// DaemonSet ns/agent: error: 0 of 1 pod available; CrashLoopBackOff on node-1: container agent keeps exiting
}

func ExampleWaitGone() {
	ctx, client := context.Background(), fake.NewClientset(oneNodeDaemonSet("agent", 1))

	agent := resources.NewDaemonSet("agent", "ns", nil)
	if _, err := agent.Delete(ctx, client, resources.Foreground); err != nil {
		log.Fatal(err)
	}
	reports, err := resources.WaitGone(ctx, client, []resources.Resource{agent})
	fmt.Println(reports[0].Message, err)
	// Output: gone <nil>
}

func ExampleComputeStatuses() {
	client := fake.NewClientset(oneNodeDaemonSet("agent", 1))

	all := []resources.Resource{resources.NewDaemonSet("agent", "ns", nil), resources.NewDaemonSet("other", "ns", nil)}
	for _, result := range resources.ComputeStatuses(context.Background(), client, all, time.Now()) {
		if result.Err != nil {
			fmt.Println(result.Err)
		} else {
			fmt.Println(result.Report.Status, result.Report.Message)
		}
	}
	// Output:
	// active 1 of 1 pod available
	// DaemonSet ns/other: daemonsets.apps "other" not found
}

func ExampleFollowEvents() {
	live := oneNodeDaemonSet("agent", 0)
	client := fake.NewClientset(live, waitingPod("agent-x", live, "ErrImagePull"), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "agent-x.1", Namespace: "ns"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "ns", Name: "agent-x", UID: "agent-x"},
		Type:           corev1.EventTypeWarning, Message: "Error: ErrImagePull",
	})

	agent := resources.NewDaemonSet("agent", "ns", nil)
	for event, err := range resources.FollowEvents(context.Background(), client, agent, resources.OwnedPods(true)) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Type == corev1.EventTypeWarning {
			fmt.Println(event.InvolvedObject.Name, event.Message)
			break
		}
	}
	// Output: agent-x Error: ErrImagePull
}
