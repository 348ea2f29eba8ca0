package observe

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/status"
)

const (
	// logTime bounds the reading of all the logs of one call. It guards against
	// a node that does not answer, so it is not on the injected clock.
	logTime = 10 * time.Second
	// logBytes bounds what is received of one log.
	logBytes = 256 << 10
	// logLineLength and logLength bound, in bytes, what is kept of one line and of one log.
	logLineLength, logLength = 500, 16 << 10
	// logsRead bounds the logs of one call.
	logsRead = 32
)

// LogReader reads the last lines of containers that have failed. Its methods
// are for one goroutine, and Fill does nothing on a nil reader.
type LogReader struct {
	Client kubernetes.Interface
	Lines  int
	Mask   *Mask
}

// Run is one run of a container that has ended.
type Run struct {
	Namespace, Pod, Container string
	// Number counts the container's runs from zero.
	Number int32
	// Previous is true if the container has left this run behind.
	Previous bool
	// Spec is that of its pod. It may be nil.
	Spec *corev1.PodSpec
}

// FailedRun returns the run whose log would explain a cause, from the first of its pods that has one.
func FailedRun(cause status.Cause, pods []*corev1.Pod) (Run, bool) {
	for _, name := range cause.Pods {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name })
		if i < 0 || cause.Container == "" {
			break
		}
		for _, c := range slices.Concat(pods[i].Status.InitContainerStatuses, pods[i].Status.ContainerStatuses) {
			if c.Name != cause.Container || !isAboutExit(cause, c) {
				continue
			}
			run := Run{pods[i].Namespace, name, c.Name, c.RestartCount, c.State.Terminated == nil, &pods[i].Spec}
			if c.State.Running != nil {
				run.Number--
			}
			return run, true
		}
	}
	return Run{}, false
}

// isAboutExit goes by the container's state too, since the crashes of a Job that still retries have no class.
func isAboutExit(cause status.Cause, c corev1.ContainerStatus) bool {
	isCrash := cause.Class == status.ClassCrash || cause.Reason == "CrashLoopBackOff" || cause.Reason == "Restarting"
	return c.State.Terminated != nil || isCrash && c.LastTerminationState.Terminated != nil
}

// Fill gives each cause of the reports the log of one of its pods, where that can be read.
func (l *LogReader) Fill(ctx context.Context, seen []Observation) {
	if l == nil {
		return
	}
	l.Mask.Learn(seen...)
	var causes []*status.Cause
	var runs []Run
	for i := range seen {
		report := &seen[i].Report
		report.Causes = slices.Clone(report.Causes)
		for n, cause := range report.Causes {
			if run, ok := FailedRun(cause, seen[i].Pods); ok && len(runs) < logsRead {
				causes, runs = append(causes, &report.Causes[n]), append(runs, run)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, logTime)
	defer cancel()
	texts := make([]string, len(runs))
	parallel.Each(runs, concurrency, func(i int, run Run) { texts[i], _ = l.Read(ctx, run) })
	for i, cause := range causes {
		cause.Log = l.Present(texts[i])
	}
}

// Read returns the end of a run's log without the values of its pod's own Secrets. Pass it through [LogReader.Present].
//
// The kubelet knows only the current run and the previous one. The container may have restarted since it was
// seen, and the kubelet may have removed either run. So the other one is read where the first will not do.
func (l *LogReader) Read(ctx context.Context, run Run) (string, error) {
	ctx, cancel := context.WithTimeout(kube.Quiet(ctx), logTime)
	defer cancel()
	text, err := l.readOne(ctx, run)
	if apierrors.IsForbidden(err) || IsUnanswered(err) || text != "" && (run.Previous || !l.hasRestarted(ctx, run)) {
		return text, err
	}
	run.Previous = !run.Previous
	if other, otherErr := l.readOne(ctx, run); other != "" {
		return other, otherErr
	}
	return text, err
}

// hasRestarted reports whether a container is known to have left a run behind. It lists, which is the right that a wait has.
func (l *LogReader) hasRestarted(ctx context.Context, run Run) bool {
	if run.Spec != nil && run.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return false
	}
	pods, err := l.Client.CoreV1().Pods(run.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + run.Pod})
	isLater := func(c corev1.ContainerStatus) bool { return c.Name == run.Container && c.RestartCount > run.Number }
	return err == nil && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Name == run.Pod && slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), isLater)
	})
}

func (l *LogReader) readOne(ctx context.Context, run Run) (string, error) {
	opts := &corev1.PodLogOptions{Container: run.Container, Previous: run.Previous, TailLines: new(int64(l.Lines)), LimitBytes: new(int64(logBytes))}
	stream, err := l.Client.CoreV1().Pods(run.Namespace).GetLogs(run.Pod, opts).MaxRetries(0).Stream(ctx)
	if err != nil {
		return "", kube.Classify(err)
	}
	defer func() { _ = stream.Close() }()
	data, err := io.ReadAll(io.LimitReader(stream, logBytes))
	text := string(data)
	if strings.HasPrefix(text, "unable to retrieve container logs for ") { // the kubelet's words, with status 200
		return "", nil
	}
	if err != nil || len(data) == logBytes {
		// A line that was cut could end in half of a Secret's value, which no mask would match.
		text = text[:strings.LastIndexByte(text, '\n')+1] + "…"
	}
	own := Mask{ReadSecret: SecretsThrough(ctx, l.Client)} // Logs are read side by side, so each has its own.
	own.learnOwn(run.Namespace, run.Spec)
	return own.Text(text), kube.Classify(err)
}

// IsUnanswered reports whether a read of a log ran out of time.
func IsUnanswered(err error) bool { return errors.Is(err, context.DeadlineExceeded) }

// Present makes a log safe to show: masked, free of control characters, and short.
func (l *LogReader) Present(text string) string {
	if text == "" {
		return ""
	}
	lines := strings.Split(strings.TrimRight(l.Mask.Text(text), "\r\n"), "\n")
	first, length := len(lines), 0
	for first > max(len(lines)-l.Lines, 0) && length < logLength {
		first--
		lines[first] = shown(lines[first])
		length += len(lines[first])
	}
	return strings.Join(lines[first:], "\n")
}

// shown cuts a long line, and escapes what a terminal would act on.
func shown(line string) string {
	line = printable.Escape(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	if len(line) > logLineLength {
		return strings.ToValidUTF8(line[:logLineLength], "") + "…"
	}
	return line
}
