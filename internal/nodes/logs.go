package nodes

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// serveLogs starts the one server, on loopback, that the API server asks for the logs of every node.
// It honours previous, tailLines and limitBytes. It does not follow a log.
func (s *Simulator) serveLogs() {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.serveLog)
	s.logs = httptest.NewUnstartedServer(routes)
	s.logs.Config.ErrorLog = log.New(io.Discard, "", 0) // A killed API server breaks handshakes.
	s.logs.StartTLS()
}

func (s *Simulator) logPort() int32 {
	return int32(s.logs.Listener.Addr().(*net.TCPAddr).Port)
}

func (s *Simulator) serveLog(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	number := func(name string) *int64 {
		if n, err := strconv.ParseInt(query.Get(name), 10, 64); err == nil {
			return &n
		}
		return nil
	}
	name := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
	if pod := s.findPod(name); pod != nil && s.stateOf(pod.Spec.NodeName) != ready {
		panic(http.ErrAbortHandler) // A node that is down does not answer.
	}
	text, err := s.Log(r.Context(), name, &corev1.PodLogOptions{
		Container: r.PathValue("container"), Previous: query.Get("previous") == "true",
		TailLines: number("tailLines"), LimitBytes: number("limitBytes"),
	})
	switch {
	case apierrors.IsNotFound(err):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, text)
	}
}

// Log returns the log of one of a pod's containers. The default is its first.
func (s *Simulator) Log(ctx context.Context, name types.NamespacedName, options *corev1.PodLogOptions) (string, error) {
	// The simulator's copy may be older than the status that made the client ask.
	pod, err := s.client.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	container := options.Container
	if container == "" && len(pod.Spec.Containers) > 0 {
		container = pod.Spec.Containers[0].Name
	}
	text, err := s.logOf(ctx, pod, container, options.Previous)
	return cutLog(text, options), err
}

// logOf returns what one run of a container printed: a line that numbers the run, and its last words if it failed.
func (s *Simulator) logOf(ctx context.Context, pod *corev1.Pod, name string, previous bool) (string, error) {
	containers := s.newPodSync(pod).containers()
	i := slices.IndexFunc(containers, func(c container) bool { return c.Name == name })
	if i < 0 {
		return "", fmt.Errorf("container %q in pod %q is not available", name, pod.Name)
	}
	c := containers[i]
	state, err := c.stateToRead(pod, previous)
	if err != nil {
		return "", err
	}
	ended, run := state.Terminated, c.status.RestartCount
	if ended != nil && ended.ContainerID != c.status.ContainerID {
		run--
	}
	text := fmt.Sprintf("starting %s, run %d\n", name, run+1)
	if ended == nil || ended.ExitCode == 0 {
		return text, nil
	}
	lastWords, err := s.lastWords(ctx, pod, c, ended)
	return text + lastWords, err
}

// stateToRead picks the run whose log is asked for, by the kubelet's rules. A container that waits
// to restart has the log of its last run, with or without previous.
func (c container) stateToRead(pod *corev1.Pod, previous bool) (corev1.ContainerState, error) {
	current, last := c.status.State, c.status.LastTerminationState
	switch {
	case previous && last.Terminated == nil:
		return last, fmt.Errorf("previous terminated container %q in pod %q not found", c.Name, pod.Name)
	case previous, current.Waiting != nil && last.Terminated != nil:
		return last, nil
	case current.Waiting != nil:
		return current, fmt.Errorf("container %q in pod %q is waiting to start: %s", c.Name, pod.Name, current.Waiting.Reason)
	}
	return current, nil
}

func (s *Simulator) lastWords(ctx context.Context, pod *corev1.Pod, c container, ended *corev1.ContainerStateTerminated) (string, error) {
	chosen := c.variable(LogVariable)
	if chosen == nil {
		return ended.Message, nil
	}
	words := chosen.Value
	if from := chosen.ValueFrom; from != nil && from.SecretKeyRef != nil {
		source, err := s.client.CoreV1().Secrets(pod.Namespace).Get(ctx, from.SecretKeyRef.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		words = string(source.Data[from.SecretKeyRef.Key])
	}
	return strings.TrimSuffix(words, "\n") + "\n", nil
}

// cutLog keeps the last tailLines lines, and then the first limitBytes bytes of those, as the kubelet does.
func cutLog(text string, options *corev1.PodLogOptions) string {
	if tail := options.TailLines; tail != nil && *tail >= 0 {
		lines := slices.Collect(strings.Lines(text))
		text = strings.Join(lines[max(0, len(lines)-int(*tail)):], "")
	}
	if limit := options.LimitBytes; limit != nil && *limit > 0 {
		text = text[:min(int(*limit), len(text))]
	}
	return text
}
