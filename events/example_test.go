package events_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/events"
)

func exampleClient() kubernetes.Interface {
	return fake.NewClientset(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "agent.1", Namespace: "prod"},
		InvolvedObject: corev1.ObjectReference{Kind: "DaemonSet", Namespace: "prod", Name: "agent", UID: "1234"},
		Reason:         "FailedCreate",
		Series:         &corev1.EventSeries{Count: 15},
	})
}

func ExampleList() {
	query := events.Query{Kind: "DaemonSet", Namespace: "prod", Name: "agent", UID: "1234"}
	list, err := events.List(context.Background(), exampleClient(), query)
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range list {
		fmt.Println(e.Reason, e.Count)
	}
	// Output: FailedCreate 15
}

func ExampleFollow() {
	query := events.Query{Kind: "DaemonSet", Namespace: "prod", Name: "agent", UID: "1234", OwnedPods: true}
	for e, err := range events.Follow(context.Background(), exampleClient(), query) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Reason == "FailedCreate" {
			fmt.Println("no pods for", e.InvolvedObject.Name)
			break
		}
	}
	// Output: no pods for agent
}

func ExampleListAll() {
	queries := []events.Query{{Kind: "DaemonSet", Namespace: "prod", Name: "agent"}, {Kind: "Service", Namespace: "prod", Name: "agent"}}
	list, err := events.ListAll(context.Background(), exampleClient(), queries)
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range list {
		fmt.Println(e.InvolvedObject.Kind, e.Reason)
	}
	// Output: DaemonSet FailedCreate
}

func ExampleFollowAll() {
	queries := []events.Query{{Kind: "DaemonSet", Namespace: "prod", Name: "agent"}, {Kind: "Service", Namespace: "prod", Name: "agent"}}
	for e, err := range events.FollowAll(context.Background(), exampleClient(), queries) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Reason == "FailedCreate" {
			fmt.Println("no pods for", e.InvolvedObject.Name)
			break
		}
	}
	// Output: no pods for agent
}
