package nodes_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/nodes"
)

func (w world) readLog(pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	text, err := w.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(w.t.Context())
	return string(text), err
}

func (w world) wantLog(pod *corev1.Pod, options corev1.PodLogOptions, want string) {
	w.t.Helper()
	if got, err := w.readLog(pod, options); got != want || err != nil {
		w.t.Errorf("%s: got %q, %v; want %q", &options, got, err, want)
	}
}

func TestFailedPodHasALogThatCanBeCut(t *testing.T) {
	w := newWorld(t)
	spec := podSpec("app:crash")
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Containers[0].Env = []corev1.EnvVar{{Name: nodes.LogVariable, Value: "migrating\nno such table"}}
	pod := w.awaitPod(w.createPod(spec), "phase=Failed")

	w.wantLog(pod, corev1.PodLogOptions{}, "starting agent, run 1\nmigrating\nno such table\n")
	w.wantLog(pod, corev1.PodLogOptions{TailLines: new(int64(1))}, "no such table\n")
	w.wantLog(pod, corev1.PodLogOptions{TailLines: new(int64(2)), LimitBytes: new(int64(4))}, "migr")
	if _, err := w.readLog(pod, corev1.PodLogOptions{Previous: true}); !apierrors.IsBadRequest(err) {
		t.Errorf("the log of the run before the first: got %v", err)
	}
	if message := pod.Status.ContainerStatuses[0].State.Terminated.Message; message != "" {
		t.Errorf("it left the termination message %q", message)
	}
}

func TestPreviousIsTheLogOfTheRunThatCrashed(t *testing.T) {
	w := newWorld(t)
	pod := w.awaitPod(w.createPod(podSpec("app:crash-once")), "agent:running restarts=1")

	w.wantLog(pod, corev1.PodLogOptions{}, "starting agent, run 2\n")
	w.wantLog(pod, corev1.PodLogOptions{Previous: true}, "starting agent, run 1\n"+nodes.CrashMessage)
}

func TestContainerIsReadyAndThenExitsAfterTheChosenTime(t *testing.T) {
	t.Parallel()
	for _, lifetime := range []time.Duration{0, 2 * time.Second} {
		t.Run(lifetime.String(), func(t *testing.T) {
			w := newWorld(t)
			changes, err := w.Client.CoreV1().Pods(w.Namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
			w.must(err)
			defer changes.Stop()
			spec := podSpec("app:v1")
			spec.Containers[0].Env = []corev1.EnvVar{{Name: nodes.ExitAfterVariable, Value: lifetime.String()}}
			w.createPod(spec)

			var seen []string
			want := []string{"running", "Error(3)", "running", "Error(3)"}
			for change := range changes.ResultChan() {
				statuses := change.Object.(*corev1.Pod).Status.ContainerStatuses
				if len(statuses) == 0 {
					continue
				}
				c := statuses[0]
				if c.Ready != (c.State.Running != nil) {
					t.Errorf("it is %s, and ready is %t", state(c.State), c.Ready)
				}
				if end := c.State.Terminated; end != nil && end.FinishedAt.Sub(end.StartedAt.Time) < lifetime {
					t.Errorf("it ran from %s to %s", end.StartedAt, end.FinishedAt)
				}
				if seen = slices.Compact(append(seen, state(c.State))); len(seen) == len(want) {
					break
				}
			}
			if !slices.Equal(seen, want) {
				t.Errorf("got %q, want %q", seen, want)
			}
		})
	}
}
