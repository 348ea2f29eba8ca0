package command_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func labelled(document, labels string) string { return WithMetadata(document, "labels: {"+labels+"}") }

func TestListReturnsObservationsOfWhatMatches(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	s.Apply(Join(labelled(ConfigMap("b", "k: v"), "of: $NS"), labelled(ConfigMap("a", ""), "of: $NS"), ConfigMap("c", ""),
		WithMetadata(labelled(ConfigMap("d", ""), "of: $NS"), "namespace: "+far)))
	listed, err := resources.List(t.Context(), s.Via.Client, "cm", "of="+s.Namespace, resources.Namespace(s.Namespace))
	Must(t, err)
	Same(t, "listed", fmt.Sprint(listed), s.Expand("[ConfigMap $NS/a ConfigMap $NS/b]"))

	b := listed[1].(*resources.Object[*unstructured.Unstructured])
	b.Value.SetAnnotations(map[string]string{"seen": "yes"})
	_, err = b.Apply(t.Context(), s.Client)
	Must(t, err)
	s.Expect("configmap/b", "{.data.k} {.metadata.annotations.seen}", "v yes")

	listed, err = resources.List(t.Context(), s.Client, "cm", "of="+s.Namespace, resources.AllNamespaces(true))
	Must(t, err)
	Same(t, "in all namespaces", len(listed), 3)
	if _, err := resources.List(t.Context(), s.Client, "cm", "a=b&c"); !jujuerrors.Is(err, jujuerrors.NotValid) {
		t.Errorf("with a malformed selector, got %v", err)
	}
}

func TestEventsOfASet(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Workload("Deployment", "stranger", "", ""))
	davit(t, s, 0, "apply", "--set", "app", "--wait", "-f", file(t, s, ConfigMap("a", ""), Workload("Deployment", "web", "", ""), Workload("DaemonSet", "agent", "", ""),
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"))
	expect := func(want string, flags ...string) {
		harness.Eventually(t, "the events are there", func() error {
			var kinds []string
			for _, i := range items(t, davit(t, s, 0, append([]string{"events", "--set", "app", "-o", "json"}, flags...)...)) {
				if kinds = append(kinds, i.Kind); strings.HasPrefix(i.Name, "stranger") {
					t.Fatalf("got an event of %s", i.Name)
				}
			}
			if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(kinds))), " "); got != want {
				return fmt.Errorf("got events of %s, want %s", got, want)
			}
			return nil
		})
	}
	expect("DaemonSet Deployment")
	expect("DaemonSet Deployment Pod ReplicaSet", "--pods")

	follower := harness.Command{Kubeconfig: s.Kubeconfig, Args: []string{"events", "--set", "app", "--watch"}}.Start(t)
	prints := func(words string) {
		harness.Eventually(t, "it prints "+words, func() error {
			if !strings.Contains(follower.Stdout(), words) {
				return fmt.Errorf("it has printed %q and %q", follower.Stdout(), follower.Stderr())
			}
			return nil
		})
	}
	prints("DaemonSet/agent")
	s.Edit("deployment/web", "spec: {replicas: 0}")
	prints("Scaled down")
	davit(t, s, 1, "events", "--set", "none")
}

func TestStatusOfWhatHasALabel(t *testing.T) {
	t.Parallel()
	s := New(t)
	path := file(t, s, labelled(Workload("Deployment", "web", "replicas: 0", ""), "app: shop"), labelled(ConfigMap("a", ""), "app: shop"),
		labelled(Workload("Deployment", "broken", "", "containers: [{name: app, image: 'app:hold'}]"), "app: other"))
	davit(t, s, 0, "apply", "--set", "app", "-f", path)
	for want, args := range map[string][]string{"web": nil, "a web": {"cm,deploy"}, "web a": {"-f", path}} {
		var names []string
		for _, i := range items(t, davit(t, s, 0, append([]string{"status", "-l", "app=shop", "--wait", "-o", "json"}, args...)...)) {
			names = append(names, i.Name)
		}
		Same(t, fmt.Sprint(args), strings.Join(names, " "), want)
	}
	Same(t, "members that match", len(items(t, davit(t, s, 0, "status", "--set", "app", "-l", "app!=other", "-o", "json"))), 2)
	davit(t, s, 1, "status", "-l", "app")
	if r := davit(t, s, 1, "status", "-l", "app=typo"); !strings.Contains(r.Stderr, "no object matches") {
		t.Error(r)
	}
	for _, args := range [][]string{{"-l", "a&b"}, {"-l", ""}, {"-l", "app", "deploy/web"}, {"-l", "app", "deploy", "--set", "app"}} {
		davit(t, s, 2, append([]string{"status"}, args...)...)
	}
}

func TestStatusOfEachPod(t *testing.T) {
	t.Parallel()
	s := New(t)
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: sum}, spec: {completionMode: Indexed, completions: 2, parallelism: 2, " +
		"template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'app:v1'}]}}}}"
	path := file(t, s, Workload("StatefulSet", "db", "replicas: 2", ""), Workload("DaemonSet", "agent", "", ""), job)
	davit(t, s, 0, "apply", "-f", path, "--wait", "--steady", "0")

	var output struct {
		Items []struct{ Pods []status.PodReport }
	}
	Must(t, json.Unmarshal([]byte(davit(t, s, 0, "status", "-f", path, "--pods", "-o", "json").Stdout), &output))
	var got []string
	for _, i := range output.Items {
		for _, pod := range i.Pods {
			place := pod.Node
			if pod.Ordinal != nil {
				place = fmt.Sprint(*pod.Ordinal)
			}
			got = append(got, place+" "+string(pod.Status))
		}
	}
	Same(t, "pods", got, []string{"0 active", "1 active", "node-1 active", "node-2 active", "node-3 active", "0 active", "1 active"})
	if r := davit(t, s, 0, "status", "sts/db", "--pods", "--wait", "--steady", "0"); !strings.Contains(r.Stdout, "\n  db-1 on node-") {
		t.Error(r)
	}
}
