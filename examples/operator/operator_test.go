package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

// await polls until describe returns want. If want ends in a colon, the text need only start with it.
func await(t *testing.T, want string, describe func() string) {
	t.Helper()
	var got string
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		got = describe()
		return got == want || strings.HasSuffix(want, ":") && strings.HasPrefix(got, want), nil
	})
	if err != nil {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func startOperator(t *testing.T, cluster *davittest.Cluster) {
	t.Helper()
	ctrl.SetLogger(logr.Discard())
	must(t, installDefinition(t.Context(), cluster.Client(), newScheme()))
	ended := make(chan error)
	go func() { ended <- run(t.Context(), cluster.Config(), 500*time.Millisecond) }()
	t.Cleanup(func() { must(t, <-ended) })
}

func TestTheOperatorOnAControlPlane(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a control plane")
	}
	ctx, cluster := t.Context(), davittest.Start(t, davittest.Nodes(1), davittest.Backoff(time.Second))
	client, namespace := cluster.Client(), cluster.Namespace(t)
	startOperator(t, cluster)
	name := metav1.ObjectMeta{Namespace: namespace, Name: "blog"}
	declare := func(spec WebsiteSpec) {
		_, err := resources.NewWithScheme(newScheme(), &Website{ObjectMeta: name, Spec: spec}).Apply(ctx, client)
		must(t, err)
	}
	site := resources.NewWithScheme(newScheme(), &Website{ObjectMeta: name})
	ready := func() string {
		must(t, site.Get(ctx, client))
		if c := meta.FindStatusCondition(site.Value.Status.Conditions, readyCondition); c != nil {
			return fmt.Sprintf("%s at %d: %s", c.Status, c.ObservedGeneration, c.Message)
		}
		return "no condition"
	}
	objects := func() string { return inventory(t, client, namespace) }

	declare(WebsiteSpec{Image: "server:v1", Exposed: true})
	await(t, "True at 1:", ready)
	await(t, exposed, objects)

	cluster.FailImage("server:v2", davittest.ImageMissing)
	declare(WebsiteSpec{Image: "server:v2"})
	await(t, "true", func() string {
		return fmt.Sprint(strings.HasPrefix(ready(), "False at 2:") && strings.Contains(ready(), "server:v2"))
	})
	cluster.HealImage("server:v2")
	await(t, "True at 2:", ready)
	await(t, hidden, objects)

	deployment := resources.New(&appsv1.Deployment{ObjectMeta: name})
	must(t, deployment.Get(ctx, client))
	if !metav1.IsControlledBy(deployment.Value, site.Value) {
		t.Errorf("its owners are %v", deployment.Value.OwnerReferences)
	}
	must(t, client.AppsV1().Deployments(namespace).Delete(ctx, "blog", metav1.DeleteOptions{}))
	await(t, hidden, objects)

	_, err := site.Delete(ctx, client)
	must(t, err)
	await(t, "", objects)
}
