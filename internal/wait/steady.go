package wait

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/status"
)

const (
	// DefaultSteady is how long a container with no probe must stay up.
	DefaultSteady = 5 * time.Second
	// steadyAfterExit is the least that one must stay up that has exited.
	steadyAfterExit = 10 * time.Second
	// earlierRun is how long before a wait a run may have begun and still be a
	// failed start. Nobody waits for twice the run of a container that served for days.
	earlierRun = 30 * time.Second

	// ReasonUnsteady is the reason of a container that has yet to stay up.
	ReasonUnsteady = "NotYetSteady"
)

// Steadiness tells, within one wait, which containers have yet to show that they
// stay up. With no probe, a container is ready from the moment that it starts,
// however soon it exits.
//
// A run counts from when the wait first sees it, since a node's clock may be
// off. Only where the wait cannot have seen a run begin is the node believed.
type Steadiness struct {
	period time.Duration
	began  time.Time
	runs   map[containerRun]probation
	// ends holds the times at which runs will have lasted for long enough.
	ends map[time.Time]bool
}

// containerRun is one start of a container.
type containerRun struct {
	pod             types.UID
	name, container string
	restarts        int32
}

// probation is how long a run must last, and until when that is.
type probation struct {
	length time.Duration
	end    time.Time
}

// NewSteadiness starts the count for a wait that begins now. With a period of zero every container is steady.
func NewSteadiness(period time.Duration, now time.Time) *Steadiness {
	return &Steadiness{period: period, began: now, runs: map[containerRun]probation{}, ends: map[time.Time]bool{}}
}

// Causes returns why some of the pods do not count as up yet, with equal causes grouped.
// unwatched is true if their containers may have started unseen, as before a wait's first read.
func (s *Steadiness) Causes(pods []*corev1.Pod, now time.Time, unwatched bool) []status.Cause {
	var causes []status.Cause
	for _, pod := range pods {
		if s.period == 0 || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		for _, c := range unprobedRunning(pod) {
			if p := s.probationOf(pod, c, now, unwatched); now.Before(p.end) {
				causes = addCause(causes, unsteady(c, p.length), pod)
			}
		}
	}
	for i := range causes {
		slices.Sort(causes[i].Pods)
		causes[i].Nodes = slices.Compact(slices.Sorted(slices.Values(causes[i].Nodes)))
	}
	slices.SortFunc(causes, func(a, b status.Cause) int {
		return cmp.Or(cmp.Compare(b.Class, a.Class), cmp.Compare(a.Message, b.Message))
	})
	return causes
}

// unprobedRunning returns the running containers and sidecars whose readiness no probe decides.
func unprobedRunning(pod *corev1.Pod) []corev1.ContainerStatus {
	var found []corev1.ContainerStatus
	add := func(spec *corev1.Container, statuses []corev1.ContainerStatus) {
		i := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == spec.Name })
		if i >= 0 && spec.ReadinessProbe == nil && spec.StartupProbe == nil && statuses[i].State.Running != nil {
			found = append(found, statuses[i])
		}
	}
	for i := range pod.Spec.InitContainers {
		if spec := &pod.Spec.InitContainers[i]; spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(spec, pod.Status.InitContainerStatuses)
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i], pod.Status.ContainerStatuses)
	}
	return found
}

func (s *Steadiness) probationOf(pod *corev1.Pod, c corev1.ContainerStatus, now time.Time, unwatched bool) probation {
	id := containerRun{pod.UID, pod.Name, c.Name, c.RestartCount}
	p, known := s.runs[id]
	if known {
		return p
	}
	upSince := now
	if stated := c.State.Running.StartedAt.Add(time.Second); unwatched && stated.Before(now) { // it is rounded down
		upSince = stated
	}
	p.length = s.period
	if last := c.LastTerminationState.Terminated; last != nil {
		p.length = max(s.period, steadyAfterExit)
		if ran := lengthOf(last); ran <= now.Sub(s.began)+earlierRun {
			p.length = max(p.length, 2*ran)
		}
	}
	if p.end = upSince.Add(p.length); now.Before(p.end) {
		s.ends[p.end] = true
	}
	s.runs[id] = p
	return p
}

func lengthOf(run *corev1.ContainerStateTerminated) time.Duration {
	if run.StartedAt.Unix() <= 0 { // a container that never started has the epoch here
		return 0
	}
	return run.FinishedAt.Sub(run.StartedAt.Time)
}

func unsteady(c corev1.ContainerStatus, length time.Duration) status.Cause {
	cause := status.Cause{Reason: ReasonUnsteady, Status: status.Waiting, Container: c.Name}
	cause.Message = fmt.Sprintf("container %s has no readiness probe, so it must stay up for %s", c.Name, length)
	if last := c.LastTerminationState.Terminated; last != nil {
		// The class keeps the grace of a crash loop running between two crashes.
		cause.Class = status.ClassCrash
		cause.Message = fmt.Sprintf("container %s exited with code %d, and must now stay up for %s", c.Name, last.ExitCode, length)
	}
	return cause
}

func addCause(causes []status.Cause, cause status.Cause, pod *corev1.Pod) []status.Cause {
	i := slices.IndexFunc(causes, func(c status.Cause) bool { return c.Message == cause.Message })
	if i < 0 {
		i, causes = len(causes), append(causes, cause)
	}
	if causes[i].Pods = append(causes[i].Pods, pod.Name); pod.Spec.NodeName != "" {
		causes[i].Nodes = append(causes[i].Nodes, pod.Spec.NodeName)
	}
	return causes
}

// nextBefore returns when the last probation ends, if that is before the tick.
// An earlier end decides little, and thousands of pods have thousands of them.
func (s *Steadiness) nextBefore(tick time.Time) time.Time {
	var last time.Time
	for end := range s.ends {
		if end.After(last) {
			last = end
		}
	}
	if last.IsZero() || last.After(tick) {
		return tick
	}
	return last
}

// pass forgets the probations that have ended by now.
func (s *Steadiness) pass(now time.Time) {
	for end := range s.ends {
		if !end.After(now) {
			delete(s.ends, end)
		}
	}
}
