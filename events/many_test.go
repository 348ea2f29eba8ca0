package events_test

import (
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/events"
)

// application has two workloads and a claim, in two namespaces. Only the pods of db are asked for.
func application() (*fake.Clientset, []events.Query) {
	far := event("claim", 2, "PersistentVolumeClaim", "data", "data")
	far.Namespace, far.InvolvedObject.Namespace = "far", "far"
	client := fake.NewClientset(far, ofWeb("web", 3), event("earlier", 1, "Deployment", "web", "earlier"), event("stranger", 1, "Service", "x", "x"),
		&corev1.Pod{ObjectMeta: ownedBy("db-0", "StatefulSet", "db")}, event("pod", 1, "Pod", "db-0", "db-0"),
		&corev1.Pod{ObjectMeta: ownedBy("web-0", "Deployment", "web")}, event("unasked", 1, "Pod", "web-0", "web-0"))
	return client, []events.Query{
		web, {Kind: "StatefulSet", Namespace: "ns", Name: "db", UID: "db", OwnedPods: true},
		{Kind: "PersistentVolumeClaim", Namespace: "far", Name: "data", UID: "data"},
	}
}

func TestListAllReadsEachNamespaceOnceAndSortsAcrossThem(t *testing.T) {
	client, queries := application()
	found, err := events.ListAll(t.Context(), client, queries)
	var names []string
	for _, e := range found {
		names = append(names, e.Name)
	}
	if want := []string{"pod", "claim", "web"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %v, %v; want %v", names, err, want)
	}
	lists := 0
	for _, action := range client.Actions() {
		if action.Matches("list", "events") {
			lists++
		}
	}
	if lists != 2 {
		t.Errorf("events were listed %d times in two namespaces", lists)
	}
}

func TestFollowAllYieldsFromEachNamespaceAndLeavesNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, queries := application()
		var names []string
		for e, err := range events.FollowAll(t.Context(), client, queries) {
			if err != nil {
				t.Fatal(err)
			}
			if names = append(names, e.Name); len(names) == 3 {
				synctest.Wait()
				if _, err := client.CoreV1().Events("ns").Create(t.Context(), ofWeb("later", 9), metav1.CreateOptions{}); err != nil {
					t.Fatal(err)
				}
			} else if len(names) == 4 {
				break
			}
		}
		if slices.Sort(names); !slices.Equal(names, []string{"claim", "later", "pod", "web"}) {
			t.Errorf("got %v", names)
		}
	})
}
