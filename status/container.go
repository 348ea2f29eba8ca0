package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// settleTime is how long a container that keeps exiting must outlast its
// previous run for the failure to be over. Without a readiness probe it is
// ready during each short run.
const settleTime = 10 * time.Second

// container is one container of a pod, with its spec and state side by side.
type container struct {
	corev1.ContainerStatus
	spec *corev1.Container
	pod  *corev1.Pod
	init bool
}

func (c container) sidecar() bool {
	return c.init && c.spec.RestartPolicy != nil && *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// mustKeepRunning reports whether even a clean exit is a failure.
func (c container) mustKeepRunning() bool {
	if c.init {
		return c.sidecar()
	}
	if c.spec.RestartPolicy != nil {
		return *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
	}
	return cmp.Or(c.pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
}

func (c container) String() string {
	switch {
	case c.sidecar():
		return "sidecar " + c.Name
	case c.init:
		return "init container " + c.Name
	}
	return "container " + c.Name
}

// event matches the container's events that have one of the prefixes.
func (c container) event(prefixes ...string) func(*corev1.Event) bool {
	return func(e *corev1.Event) bool {
		return strings.HasSuffix(e.InvolvedObject.FieldPath, "{"+c.Name+"}") &&
			slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(e.Message, p) })
	}
}

func (s *scene) containerFindings(pod *corev1.Pod) []finding {
	var findings []finding
	add := func(statuses []corev1.ContainerStatus, specs []corev1.Container, init bool) {
		for _, state := range statuses {
			c := container{ContainerStatus: state, spec: &corev1.Container{Image: state.Image}, pod: pod, init: init}
			if i := slices.IndexFunc(specs, func(spec corev1.Container) bool { return spec.Name == state.Name }); i >= 0 {
				c.spec = &specs[i]
			}
			if f, ok := s.containerFinding(c); ok {
				f.container = c.Name
				findings = append(findings, f)
			}
		}
	}
	add(pod.Status.InitContainerStatuses, pod.Spec.InitContainers, true)
	add(pod.Status.ContainerStatuses, pod.Spec.Containers, false)
	return findings
}

func (s *scene) containerFinding(c container) (finding, bool) {
	switch state := c.State; {
	case state.Waiting != nil:
		return s.waitingContainer(c, state.Waiting)
	case state.Running != nil:
		return s.runningContainer(c, state.Running.StartedAt.Time)
	case state.Terminated == nil, c.sidecar() && !isLive(c.pod): // a sidecar is killed when its pod ends
		return finding{}, false
	case state.Terminated.ExitCode != 0 || c.mustKeepRunning():
		return s.exit(c, state.Terminated, state.Terminated.Reason), true
	}
	return finding{}, false
}

func (s *scene) waitingContainer(c container, state *corev1.ContainerStateWaiting) (finding, bool) {
	v := waitingVerdict(state.Reason, state.Message)
	switch last := c.LastTerminationState.Terminated; {
	case state.Reason == "", state.Reason == "ContainerCreating", state.Reason == "PodInitializing":
		return finding{}, false
	case v.class == ClassImage, state.Reason == "InvalidImageName":
		return s.failedPull(c, state, v), true
	case state.Reason == "CrashLoopBackOff" && last != nil:
		return s.exit(c, last, state.Reason), true
	case state.Reason == "CrashLoopBackOff":
		return v.of(state.Reason, c.String()+" keeps exiting", ""), true
	}
	detail := runtimeNoise.ReplaceAllString(state.Message, "")
	return v.of(state.Reason, c.String()+" cannot start", detail).orMissing(), true
}

func (s *scene) failedPull(c container, state *corev1.ContainerStateWaiting, v verdict) finding {
	f := v.of(state.Reason, fmt.Sprintf("%s cannot pull image %s", c, c.spec.Image), pullPreamble.ReplaceAllString(state.Message, ""))
	if failure := s.lastEvent(c.pod, c.event("Failed to pull image")); failure != nil {
		// Older kubelets leave the error out of the back-off's message.
		f.detail = cmp.Or(f.detail, pullPreamble.ReplaceAllString(failure.Message, ""))
		if s.pullRetried(c) {
			f.status, f.what = Waiting, fmt.Sprintf("%s is pulling image %s again after a failure", c, c.spec.Image)
		}
	}
	if e := s.lastEvent(c.pod, withReason("FailedToRetrieveImagePullSecret")); e != nil {
		secrets, _, _ := strings.Cut(e.Message, ";")
		f.detail = join("; ", f.detail, secrets)
	}
	return f
}

// pullRetried reports whether the second attempt at a pull is under way. The
// container's state shows the first failure until that attempt ends, which for
// a large image takes minutes.
func (s *scene) pullRetried(c container) bool {
	total := func(prefix string) (n int32) {
		for _, e := range filter(s.eventsOf(c.pod), c.event(prefix)) {
			n += max(e.Count, 1)
		}
		return n
	}
	return total("Failed to pull image") == 1 && total("Pulling image") == 2
}

// exit describes the end of a container's run.
func (s *scene) exit(c container, end *corev1.ContainerStateTerminated, reason string) finding {
	what := fmt.Sprintf("%s exited with code %d", c, end.ExitCode)
	switch end.Reason {
	case "OOMKilled":
		what = fmt.Sprintf("%s ran out of memory (OOMKilled, exit code %d", c, end.ExitCode)
		if limit, ok := c.spec.Resources.Limits[corev1.ResourceMemory]; ok {
			what += ", limit " + limit.String()
		}
		what += ")"
	case "Completed":
		what += " but must keep running"
	case "Error", "", reason:
	default:
		what += " (" + end.Reason + ")"
	}
	detail := end.Message
	if e := s.lastEvent(c.pod, c.event("Liveness probe", "Startup probe", "PostStartHook")); e != nil && killedAfter(e, end) {
		detail = join("; ", e.Message, strings.TrimSpace(detail))
	}
	return verdict{Error, ClassCrash}.of(cmp.Or(reason, "Error"), what, detail)
}

// killedAfter reports whether the failed probe or hook in e can have ended a
// run. Repeats of an event are dropped after a while, so an older one counts
// too if the exit code is that of a container which was told to stop.
func killedAfter(e *corev1.Event, end *corev1.ContainerStateTerminated) bool {
	stopped := slices.Contains([]int32{0, 2, 137, 143}, end.ExitCode) && end.Reason != "OOMKilled"
	return (stopped || !lastSeen(e).Before(end.StartedAt.Time)) && !firstSeen(e).After(end.FinishedAt.Time)
}

func (s *scene) runningContainer(c container, started time.Time) (finding, bool) {
	last := c.LastTerminationState.Terminated
	if last != nil && c.RestartCount >= 2 && !s.settled(c, started, last) {
		f := s.exit(c, last, "Restarting")
		if c.Ready && c.spec.ReadinessProbe != nil {
			return finding{}, false
		} else if c.Ready {
			f.status = Waiting
		}
		return f, true
	}
	switch {
	case c.Ready:
		return finding{}, false
	case c.init && !c.sidecar():
		return progress("PodInitializing", c.String()+" is running"), true
	}
	f := progress("ContainersNotReady", c.String()+" is not ready")
	probe := "Readiness probe"
	if c.spec.StartupProbe != nil && (c.Started == nil || !*c.Started) {
		probe, f.detail = "Startup probe", "its startup probe has not passed"
	} else if c.spec.ReadinessProbe != nil {
		f.detail = "its readiness probe has not passed"
	}
	if e := s.lastEvent(c.pod, c.event(probe)); e != nil && !lastSeen(e).Before(started) {
		f.reason, f.detail = e.Reason, e.Message
	}
	return f, true
}

// settled reports whether a restarted container has left its last failure
// behind. A ready one is doubted only briefly, and only after a short run.
func (s *scene) settled(c container, started time.Time, last *corev1.ContainerStateTerminated) bool {
	up := s.now.Sub(started)
	var previous time.Duration
	if last.StartedAt.Unix() > 0 { // a container that never started has the epoch here
		previous = last.FinishedAt.Sub(last.StartedAt.Time)
	}
	// The kubelet, too, forgets a crash loop after a run of ten minutes.
	if previous > 10*time.Minute || last.ExitCode == 0 && !c.mustKeepRunning() {
		return true
	}
	if c.Ready {
		return up >= settleTime || up < -settleTime // the latter: the clocks disagree
	}
	return up >= previous+settleTime
}
