package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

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

// asOperator is the environment variable that makes the test's own binary the operator.
const asOperator = "RUN_AS_OPERATOR"

func TestMain(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// startOperator starts a process, and returns a function that ends it with a signal.
func startOperator(t *testing.T, cluster *davittest.Cluster) (stop func(os.Signal)) {
	t.Helper()
	program, err := os.Executable()
	must(t, err)
	operator := exec.CommandContext(t.Context(), program, "-kubeconfig", cluster.Kubeconfig(), "-period", "500ms")
	operator.Env = append(os.Environ(), asOperator+"=1")
	must(t, operator.Start())
	wait := sync.OnceFunc(func() { _ = operator.Wait() }) // Its exit code is that of a signal.
	t.Cleanup(wait)
	return func(signal os.Signal) {
		must(t, operator.Process.Signal(signal))
		wait()
	}
}

func TestTheOperatorOnAControlPlane(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a control plane")
	}
	ctx, cluster := t.Context(), davittest.Start(t, davittest.Nodes(1), davittest.Backoff(time.Second))
	client, namespace := cluster.Client(), cluster.Namespace(t)
	must(t, installDefinition(ctx, client, newScheme()))
	stop := startOperator(t, cluster)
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

	says := func(words ...string) func() string {
		return func() string {
			text := ready()
			return fmt.Sprint(!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }))
		}
	}

	t.Log("the operator is killed in the middle of a bad release, and the next one undoes that")
	cluster.FailImage("server:bad", davittest.ImageMissing)
	declare(WebsiteSpec{Image: "server:bad"})
	await(t, "true", says("False at 2:", "server:bad"))
	stop(os.Kill)
	stop = startOperator(t, cluster)
	await(t, "true", says("False at 2:", "server:bad", "not tried again"))
	await(t, exposed, objects)

	t.Log("it is shut down in the middle of a good release, and the next one finishes that")
	cluster.FailImage("server:v2", davittest.Hold)
	declare(WebsiteSpec{Image: "server:v2"})
	await(t, "true", says("False at 3:", "ContainerCreating"))
	stop(syscall.SIGTERM)
	if now := objects(); !strings.Contains(now, "Pod/server:v2") || !strings.Contains(now, "Service/blog") {
		t.Errorf("got %q, want a release that is neither undone nor finished", now)
	}
	cluster.HealImage("server:v2")
	startOperator(t, cluster)
	await(t, "True at 3:", ready)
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
