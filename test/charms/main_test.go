// Package charms_test proves on a real control plane what a program with many small hooks relies on: restarts for settings, parts of a set, and forward-only.
package charms_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second}) }

const (
	app         = applier.Set("app")
	waits       = applier.Wait(true)
	noPrune     = applier.NoPrune(true)
	history     = applier.History(10)
	forwardOnly = "forward-only: 'true'"
	crashes     = nodes.BehaviourVariable + ": crash"
)

var (
	atOnce    = applier.WithWaitOption(resources.Steady(0))
	impatient = applier.WithWaitOption(resources.Grace{Class: status.ClassCrash, Duration: time.Second})
)

func begin(t *testing.T) *Story {
	t.Parallel()
	return New(t)
}

func annotated(document, annotation string) string {
	return WithMetadata(document, "annotations: {davit-k8s.github.io/"+annotation+"}")
}

func settings(data string) string { return ConfigMap("settings", data) }

func password(value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {PASSWORD: " + value + "}}"
}

// workload returns one with two pods, which read the settings and the password if there is one.
func workload(kind string) string {
	spec := "replicas: 2"
	if kind == "DaemonSet" {
		spec = ""
	}
	return Workload(kind, "web", spec, Container("envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: password, optional: true}}]"))
}

var web = workload("Deployment")

func release(s *Story, documents string, opts ...applier.Option) applier.Result {
	return s.Apply(documents, append(opts, app, waits, atOnce)...)
}

func fails(t *testing.T, s *Story, documents string, opts ...applier.Option) (applier.Result, error) {
	t.Helper()
	result, err := s.Try(documents, append([]applier.Option{app, waits, atOnce, impatient}, opts...)...)
	if err == nil {
		t.Fatal("the run has succeeded")
	}
	return result, err
}

func rollBack(t *testing.T, s *Story, to int) applier.Result {
	t.Helper()
	result, err := applier.Rollback(t.Context(), s.Davit, "app", to, applier.Namespace(s.Namespace), waits, atOnce)
	Must(t, err)
	return result
}

func pods(t *testing.T, s *Story) []corev1.Pod {
	t.Helper()
	list, err := s.Client.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func podUIDs(t *testing.T, s *Story) (uids []string) {
	t.Helper()
	for _, pod := range pods(t, s) {
		uids = append(uids, string(pod.UID))
	}
	return uids
}

// runsOn waits until there are two pods, and each has started with a value for a variable.
func runsOn(t *testing.T, s *Story, variable, value string) {
	t.Helper()
	harness.Eventually(t, "every pod has "+variable+"="+value, func() error {
		var got []string
		for _, pod := range pods(t, s) {
			got = append(got, s.Nodes.Environment(&pod, "app")[variable])
		}
		if !slices.Equal(got, []string{value, value}) {
			return fmt.Errorf("the pods have %q", got)
		}
		return nil
	})
}

func writesDeployment(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "deployments" }

// kill runs a release in a process that dies just before the first request that matches.
func kill(t *testing.T, s *Story, match func(proxy.Request) bool, documents string, opts ...applier.Option) {
	t.Helper()
	if !s.KillAt(match, func(ctx context.Context, victim *Story) {
		queue := applier.New(append(opts, applier.Namespace(s.Namespace), app, waits, atOnce)...)
		queue.Apply(victim.Read(documents)...)
		_, _ = queue.Run(ctx, victim.Davit)
	}) {
		t.Fatal("the run has ended before it could be killed")
	}
}

func davit(t *testing.T, s *Story, code int, manifests, args string, words ...string) {
	t.Helper()
	result := harness.Command{Kubeconfig: s.Via.Kubeconfig, Args: append(strings.Fields(args), "-f", "-"), Stdin: "---\n" + s.Expand(manifests)}.Run(t)
	if result.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, result)
	}
	Mentions(t, errors.New(result.Stdout+result.Stderr), words...)
}
