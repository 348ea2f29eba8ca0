package main

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/status"
)

func expectKinds(t *testing.T, o *orchestrator, want ...string) {
	t.Helper()
	members, err := applier.Members(t.Context(), o.client, app, applier.Namespace(namespace))
	must(t, err)
	var kinds []string
	for _, member := range members {
		kinds = append(kinds, member.ID().Kind)
	}
	if slices.Sort(kinds); !slices.Equal(kinds, want) {
		t.Errorf("the set has %v, want %v", kinds, want)
	}
}

// observeDaemonSet stands in for the controller, which the fake lacks, in a cluster with no nodes.
func observeDaemonSet(t *testing.T, o *orchestrator) {
	t.Helper()
	daemonSets := o.client.AppsV1().DaemonSets(namespace)
	ds, err := daemonSets.Get(t.Context(), app, metav1.GetOptions{})
	must(t, err)
	ds.Generation, ds.Status.ObservedGeneration = 1, 1
	_, err = daemonSets.Update(t.Context(), ds, metav1.UpdateOptions{})
	must(t, err)
}

func TestALifeOnTheFake(t *testing.T) {
	o, ctx := onFake(), t.Context()
	expectStatus(t, o, status.Terminated, "not installed")

	must(t, o.install(ctx, config{Image: "collector:v1", Token: "one", MetricsPort: 9100}))
	expectKinds(t, o, "ConfigMap", "DaemonSet", "Secret", "Service", "ServiceAccount")
	if report, err := o.status(ctx); err != nil || report.Status != status.Waiting {
		t.Errorf("before a controller has seen it: %+v, %v", report, err)
	}
	observeDaemonSet(t, o)
	expectStatus(t, o, status.Active, "all 5 objects are active")

	must(t, o.configChanged(ctx, config{}))
	expectKinds(t, o, "ConfigMap", "DaemonSet", "ServiceAccount")

	must(t, o.remove(ctx))
	expectStatus(t, o, status.Terminated, "not installed")
}

func TestARepeatedHookOnlyReads(t *testing.T) {
	o, c := onFake(), config{Image: "collector:v1", Settings: map[string]string{"LEVEL": "info"}, Token: "one", MetricsPort: 9100}
	must(t, o.install(t.Context(), c))
	client := o.client.(*fake.Clientset)
	client.ClearActions()
	must(t, o.install(t.Context(), c))
	for _, action := range client.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			t.Errorf("unexpected %s of %s", verb, action.GetResource().Resource)
		}
	}
}
