package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{Nodes: 2, Backoff: time.Second})
}

// world is a test's namespace, with shorthands that fail the test.
type world struct {
	*harness.Env
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return world{harness.New(t), t}
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func podSpec(image string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: image}}}
}

func (w world) createPod(spec corev1.PodSpec) *corev1.Pod {
	w.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "app-"}, Spec: spec}
	pod, err := w.Client.CoreV1().Pods(w.Namespace).Create(w.t.Context(), pod, metav1.CreateOptions{})
	w.must(err)
	return pod
}

func (w world) createDaemonSet(name string) {
	w.t.Helper()
	labels := map[string]string{"app": name}
	_, err := w.Client.AppsV1().DaemonSets(w.Namespace).Create(w.t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec("app:v1")},
		},
	}, metav1.CreateOptions{})
	w.must(err)
}

// awaitPod waits until the pod's summary holds all the words.
func (w world) awaitPod(pod *corev1.Pod, words ...string) *corev1.Pod {
	w.t.Helper()
	var live *corev1.Pod
	harness.Eventually(w.t, fmt.Sprintf("the pod shows %q", words), func() (err error) {
		if live, err = w.Client.CoreV1().Pods(pod.Namespace).Get(w.t.Context(), pod.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		return holds(summary(live), words...)
	})
	return live
}

func (w world) awaitGone(pod *corev1.Pod) {
	w.t.Helper()
	harness.Eventually(w.t, "the pod is gone", func() error {
		_, err := w.Client.CoreV1().Pods(pod.Namespace).Get(w.t.Context(), pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("reading it gave the error %w", err)
	})
}

// awaitEvents waits until the pod's events, each as "TYPE REASON FIELD: MESSAGE", hold all the words.
func (w world) awaitEvents(pod *corev1.Pod, words ...string) {
	w.t.Helper()
	harness.Eventually(w.t, "the pod has its events", func() error {
		list, err := w.Client.CoreV1().Events(pod.Namespace).List(w.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, e := range list.Items {
			fmt.Fprintf(&text, "%s %s %s: %s\n", e.Type, e.Reason, e.InvolvedObject.FieldPath, e.Message)
		}
		return holds(text.String(), words...)
	})
}

// summary has the phase, each condition as TYPE=STATUS(REASON) and each container as NAME:STATE.
func summary(pod *corev1.Pod) string {
	text := "phase=" + string(pod.Status.Phase)
	for _, c := range pod.Status.Conditions {
		text += fmt.Sprintf(" [%s=%s(%s)]", c.Type, c.Status, c.Reason)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		text += fmt.Sprintf(" %s:%s restarts=%d last:%s %s", c.Name, state(c.State), c.RestartCount, state(c.LastTerminationState), c.ImageID)
	}
	return text
}

func state(s corev1.ContainerState) string {
	switch {
	case s.Running != nil:
		return "running"
	case s.Waiting != nil:
		return s.Waiting.Reason + "(" + s.Waiting.Message + ")"
	case s.Terminated != nil:
		return fmt.Sprintf("%s(%d)", s.Terminated.Reason, s.Terminated.ExitCode)
	}
	return "none"
}

func holds(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("no %q in %s", word, text)
		}
	}
	return nil
}
