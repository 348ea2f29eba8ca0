package wait

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/status"
)

// earlierFailures tells which failures of one target date from before the run
// and have not been tried since. The run may have mended them: a kubelet backs
// off for up to five minutes, and a controller for longer.
type earlierFailures struct {
	runBegan time.Time // zero outside a run, where every failure counts
	// hasCompany is true if the wait has other targets, one of which may be the remedy.
	hasCompany bool
	// doubted is a declared failure that was there at the first read, and may be older than the run.
	doubted *status.Cause

	// before and now hold the attempts of each pod that is older than the run,
	// at the first read and at the last. The empty name is the target itself.
	before, now map[string]attempts
	// recall gives the attempts of a pod at the first read, if an earlier call has made that. It may be nil.
	recall func(pod string) (attempts, bool)
	// own holds the causes without a pod that were there before the run.
	own map[status.Class]status.Cause
	// deadline is when a missed progress deadline began that does not count.
	deadline *time.Time
}

// attempts is the evidence of how often something has been tried.
type attempts struct {
	uid      types.UID
	restarts int32
	exited   bool
	// pullBackOff is true between two pulls. pullFailed is true once one has failed after that.
	pullBackOff, pullFailed bool
	lastPull, lastWarning   time.Time
}

// note takes in the latest observation of the target, and the causes in its report.
func (e *earlierFailures) note(seen observe.Observation, causes []status.Cause, first bool) {
	if e.runBegan.IsZero() || seen.Object != nil && !e.predatesRun(seen.Object) {
		return
	}
	previous := e.now
	e.now = e.attemptsIn(seen)
	for name, a := range e.now {
		a.pullFailed = previous[name].pullFailed || previous[name].pullBackOff && !a.pullBackOff
		e.now[name] = a
	}
	if first {
		e.before, e.own = e.now, map[status.Class]status.Cause{}
	}
	// A workload shows no cause until its controller has seen the run's change.
	for _, cause := range causes {
		_, known := e.own[cause.Class]
		if !known && len(cause.Pods) == 0 && e.beganEarlier(cause) && e.own != nil && (first || runsPods(seen.Object)) {
			e.own[cause.Class], e.before[""] = cause, e.now[""]
		}
	}
}

// doubt looks among the first causes of a target for a failure by the object's own
// test. The run may have mended that without changing the object, by adding a Secret, say.
func (e *earlierFailures) doubt(obj status.Object, causes []status.Cause) {
	if e.runBegan.IsZero() || !e.hasCompany || obj == nil || !e.predatesRun(obj) {
		return
	}
	for _, cause := range causes {
		isDeclared := cause.Class == status.ClassFailed && cause.Status == status.Error && len(cause.Pods) == 0
		if isDeclared && (cause.Since.IsZero() || e.beganEarlier(cause)) {
			e.doubted = &cause
		}
	}
}

// withDoubts makes a stall of the doubted failure for as long as that stays the same, so that its controller can take it back.
func (e *earlierFailures) withDoubts(causes []status.Cause) []status.Cause {
	if e.doubted == nil {
		return causes
	}
	causes = slices.Clone(causes)
	for i, cause := range causes {
		if cause.Class == status.ClassFailed && cause.Message == e.doubted.Message && cause.Since.Equal(e.doubted.Since) {
			causes[i].Class = status.ClassStalled
		}
	}
	return causes
}

// predatesRun allows for the server's times, which are rounded down to a second.
func (e *earlierFailures) predatesRun(obj status.Object) bool {
	return obj.GetCreationTimestamp().Time.Before(e.runBegan.Truncate(time.Second))
}

func (e *earlierFailures) beganEarlier(cause status.Cause) bool {
	return !cause.Since.IsZero() && cause.Since.Before(e.runBegan)
}

func (e *earlierFailures) attemptsIn(seen observe.Observation) map[string]attempts {
	all := map[string]attempts{"": {}}
	for _, pod := range seen.Pods {
		if e.predatesRun(pod) {
			all[pod.Name] = attemptsOf(pod)
		}
	}
	for _, event := range seen.Events {
		name := ""
		if event.InvolvedObject.Kind == "Pod" {
			name = event.InvolvedObject.Name
		}
		a, known := all[name]
		switch at := lastTime(event); {
		case !known:
			continue
		case event.Reason == "Pulling":
			a.lastPull = later(a.lastPull, at)
		case event.Type == corev1.EventTypeWarning && event.Reason != "BackOff":
			a.lastWarning = later(a.lastWarning, at)
		}
		all[name] = a
	}
	return all
}

func attemptsOf(pod *corev1.Pod) attempts {
	a := attempts{uid: pod.UID}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		a.restarts += c.RestartCount
		a.exited = a.exited || c.LastTerminationState.Terminated != nil
		a.pullBackOff = a.pullBackOff || c.State.Waiting != nil && c.State.Waiting.Reason == "ImagePullBackOff"
	}
	return a
}

func lastTime(event *corev1.Event) time.Time {
	at := later(event.LastTimestamp.Time, event.EventTime.Time)
	if event.Series != nil {
		at = later(at, event.Series.LastObservedTime.Time)
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// without returns a cause less the pods that have not been tried since the run
// began, and whether anything is left of it.
func (e *earlierFailures) without(cause status.Cause) (status.Cause, bool) {
	if e.before == nil || cause.Class == "" || holdsWithoutRetry(cause) {
		return cause, true
	}
	if len(cause.Pods) == 0 {
		was, known := e.own[cause.Class]
		return cause, !known || !was.Since.Equal(cause.Since) || was.Message != cause.Message || e.warnedAgain("")
	}
	cause.Pods = slices.DeleteFunc(slices.Clone(cause.Pods), func(pod string) bool { return !e.triedAgain(pod, cause.Class) })
	return cause, len(cause.Pods) > 0
}

// holdsWithoutRetry reports whether a cause is known to be true now: nothing will
// retry it, or it is an object whose absence each judgement checks for itself.
func holdsWithoutRetry(cause status.Cause) bool {
	lacksWholeObject := cause.Class == status.ClassMissing && cause.Object != "" && !strings.Contains(cause.Message, " key")
	return cause.Class == status.ClassFailed || lacksWholeObject
}

func (e *earlierFailures) triedAgain(pod string, class status.Class) bool {
	before, known := e.attemptsBefore(pod)
	switch now := e.now[pod]; {
	case !known || now.uid != before.uid || now.restarts > before.restarts:
		return true
	case class == status.ClassImage:
		return now.pullFailed || now.lastPull.After(before.lastPull)
	case class == status.ClassCrash && now.exited:
		return false
	}
	// The failure of a pod's claim is among the events that are about no pod.
	return e.warnedAgain(pod) || class == status.ClassStorage && e.warnedAgain("")
}

func (e *earlierFailures) attemptsBefore(name string) (_ attempts, isKnown bool) {
	if e.recall != nil && name != "" {
		return e.recall(name)
	}
	before, isKnown := e.before[name]
	return before, isKnown
}

func (e *earlierFailures) warnedAgain(name string) bool {
	before, _ := e.attemptsBefore(name)
	return e.now[name].lastWarning.After(before.lastWarning)
}

// excusesDeadline reports whether a missed progress deadline does not count:
// it passed before the run, or while another cause was excused. A Deployment
// keeps that condition until a pod is ready, so the excuse lasts as long.
func (e *earlierFailures) excusesDeadline(deadline status.Cause, otherExcused bool) bool {
	if otherExcused || !e.runBegan.IsZero() && e.beganEarlier(deadline) {
		e.deadline = &deadline.Since
	}
	return e.deadline != nil && e.deadline.Equal(deadline.Since)
}
