package command_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/resources"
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
