package nodes_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/test/harness"
)

// awaitReadyPods waits until the namespace has total pods, of which ready are ready.
func (w world) awaitReadyPods(ready, total int) []corev1.Pod {
	w.t.Helper()
	var pods []corev1.Pod
	harness.Eventually(w.t, fmt.Sprintf("%d of %d pods are ready", ready, total), func() error {
		list, err := w.Client.CoreV1().Pods(w.Namespace).List(w.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods = list.Items
		got := len(slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return holds(summary(&p), isReady) != nil }))
		if got != ready || len(pods) != total {
			return fmt.Errorf("%d of %d are", got, len(pods))
		}
		return nil
	})
	return pods
}

func podOn(pods []corev1.Pod, node string) *corev1.Pod {
	return &pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName == node })]
}

func TestNodesJoinFailAndLeave(t *testing.T) {
	t.Parallel()
	w, ctx := world{harness.Private(t, harness.Options{Nodes: 1}), t}, t.Context()
	w.createDaemonSet("agent")
	w.awaitReadyPods(1, 1)

	w.must(w.Nodes.Add(ctx, "edge", map[string]string{corev1.LabelArchStable: "arm64", corev1.LabelTopologyZone: "b"}))
	pods := w.awaitReadyPods(2, 2)
	first, edge := podOn(pods, nodes.Name(1)), podOn(pods, "edge")
	if id := edge.Status.ContainerStatuses[0].ImageID; id == first.Status.ContainerStatuses[0].ImageID {
		t.Errorf("both architectures run %s", id)
	}

	w.must(w.Nodes.SetReady(ctx, "edge", false))
	w.awaitPod(edge, "[Ready=False()]", "[ContainersReady=True()]", "agent:running")
	node, err := w.Client.CoreV1().Nodes().Get(ctx, "edge", metav1.GetOptions{})
	w.must(err)
	w.must(holds(node.String(), "NodeStatusUnknown", corev1.TaintNodeUnreachable, corev1.LabelTopologyZone+":b"))

	for _, pod := range []*corev1.Pod{edge, first} {
		w.must(w.Client.CoreV1().Pods(w.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	}
	w.awaitGone(first)
	w.awaitReadyPods(1, 2)
	w.awaitPod(edge, "agent:running")

	w.must(w.Nodes.SetReady(ctx, "edge", true))
	w.awaitGone(edge)
	w.awaitReadyPods(2, 2)

	w.must(w.Nodes.Remove(ctx, "edge"))
	w.awaitReadyPods(1, 1)
	if err := w.Nodes.SetReady(ctx, "edge", true); err == nil {
		t.Error("a removed node was made ready")
	}
}

func TestHundredsOfPodsOnTwentyNodes(t *testing.T) {
	t.Parallel()
	w := world{harness.Private(t, harness.Options{Nodes: 20}), t}
	for i := range 15 {
		w.createDaemonSet(fmt.Sprint("agent-", i))
	}
	w.awaitReadyPods(300, 300)

	w.must(w.Client.AppsV1().DaemonSets(w.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	w.awaitReadyPods(0, 0)
}
