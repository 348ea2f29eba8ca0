package davittest_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

func ExampleNewFake() {
	ctx, client := context.Background(), davittest.NewFake()
	agent, labels := resources.NewDaemonSet("agent", "shop", nil), map[string]string{"app": "agent"}
	agent.Spec.Selector, agent.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	agent.Spec.Template.Spec.Containers = []corev1.Container{{Name: "agent", Image: "agent:v1"}}
	if _, err := agent.Apply(ctx, client); err != nil {
		log.Fatal(err)
	}

	report, err := agent.ComputeStatus(ctx, client, time.Now())
	fmt.Println(report.Status, err)
	client.FailImage("agent:v1", davittest.Crash)
	report, err = agent.ComputeStatus(ctx, client, time.Now())
	fmt.Println(report.Status, err)
	// Output:
	// active <nil>
	// error <nil>
}

// This needs a test, so it is only compiled.
func ExampleStart() {
	var t *testing.T // the test's own

	cluster := davittest.Start(t, davittest.Nodes(5))
	settings := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: cluster.Namespace(t)}})
	if _, err := settings.Apply(t.Context(), cluster.Client()); err != nil {
		t.Fatal(err)
	}
}

// This is the body of a TestMain, so it is only compiled.
func ExampleBoot() {
	var m *testing.M // that of TestMain

	shared, err := davittest.Boot(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := shared.Stop(); err != nil {
		log.Fatal(err)
	}
}
