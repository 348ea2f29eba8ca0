package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/daemon"
)

// PodCauses says why the given pods are not ready, with equal causes grouped
// and the gravest first. It is the judgement that [Compute] makes of a
// workload's pods. Pods that are ready or have succeeded add nothing.
//
// Each call indexes related anew, so ask about many pods in one call, and tell
// them apart by [Cause.Pods].
func PodCauses(pods []*corev1.Pod, related Related, now time.Time) []Cause {
	s := &scene{Related: related, now: now}
	return group(s.podsFindings(pods))
}

func (s *scene) pod(pod *corev1.Pod) Report {
	since := podCondition(pod, corev1.PodReady).LastTransitionTime.Time
	findings := s.podFindings(pod)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Report{Status: Active, Message: "completed", Since: since}
	case !isFailed(pod) && kubeletIsBehind(pod):
		return explain("", progress("NotObserved", "the kubelet has not seen the latest change"))
	case len(findings) == 0:
		return Report{Status: Active, Message: "running and ready", Since: since}
	case pod.Status.Phase == corev1.PodFailed:
		for i := range findings {
			findings[i].status, findings[i].class = Error, ClassFailed // nothing replaces a pod itself
		}
	}
	return explain("", findings...)
}

// kubeletIsBehind reports whether a pod's status describes an earlier spec, such
// as the image before. Older kubelets report no generation at all. Before a pod
// has a node the scheduler reports one, and only when it has something new to say.
func kubeletIsBehind(pod *corev1.Pod) bool {
	observed := pod.Status.ObservedGeneration
	return pod.Spec.NodeName != "" && observed > 0 && observed < pod.Generation
}

func (s *scene) podsFindings(pods []*corev1.Pod) []finding {
	var findings []finding
	for _, pod := range pods {
		findings = append(findings, s.podFindings(pod)...)
	}
	return findings
}

// podFindings says why a pod is not ready. It is empty only for a pod that is
// ready or has succeeded.
func (s *scene) podFindings(pod *corev1.Pod) []finding {
	findings := s.diagnose(pod)
	for i := range findings {
		f := &findings[i]
		*f = s.unlessArrived(*f)
		f.pod, f.node = pod.Name, daemon.NodeOf(pod)
		f.since = cmp.Or(f.since, podCondition(pod, corev1.PodReady).LastTransitionTime.Time, pod.CreationTimestamp.Time)
	}
	return findings
}

func (s *scene) diagnose(pod *corev1.Pod) []finding {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return nil
	case pod.Status.Phase == corev1.PodFailed:
		return s.failedPod(pod)
	case isReady(pod) && !isDeleted(pod):
		return s.containerFindings(pod)
	}
	// What a node said before it went down is out of date.
	if since, down := s.nodeDown(daemon.NodeOf(pod)); down {
		return []finding{nodeNotReady(since)}
	}
	if isDeleted(pod) {
		return []finding{progress("Terminating", join(", ", "the pod is shutting down", heldBy(pod.Finalizers)))}
	}
	if pod.Spec.NodeName == "" && !isAdmitted(pod) {
		return s.unscheduled(pod)
	}
	if findings := s.containerFindings(pod); len(findings) > 0 {
		return findings
	}
	return []finding{s.notStarted(pod)}
}

func nodeNotReady(since time.Time) finding {
	return finding{status: Blocked, class: ClassCapacity, reason: "NodeNotReady", what: "the node is not ready", since: since}
}

func (s *scene) failedPod(pod *corev1.Pod) []finding {
	if pod.Status.Reason != "" {
		return []finding{stoppedPod(pod)}
	}
	if c := podCondition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return []finding{verdict{Blocked, ClassCapacity}.of(c.Reason, "", c.Message)}
	}
	if exits := filter(s.containerFindings(pod), func(f finding) bool { return f.status != Waiting }); len(exits) > 0 {
		return exits
	}
	return []finding{verdict{status: Error}.of("PodFailed", "the pod failed", pod.Status.Message)}
}

func stoppedPod(pod *corev1.Pod) finding {
	v := podVerdict(pod.Status.Reason)
	if overLimit(pod.Status.Message) {
		v = verdict{Error, ClassCrash}
	}
	return v.of(pod.Status.Reason, "", pod.Status.Message)
}

func (s *scene) unscheduled(pod *corev1.Pod) []finding {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		names := make([]string, len(gates))
		for i, gate := range gates {
			names[i] = gate.Name
		}
		return []finding{verdict{status: Blocked}.of(corev1.PodReasonSchedulingGated, "held by scheduling gates "+some(names), "")}
	}
	claims := s.podClaimFindings(pod)
	if slices.ContainsFunc(claims, func(f finding) bool { return f.status != Waiting }) {
		return claims
	}
	f, judged := s.schedulerFinding(pod)
	if len(claims) > 0 && (!judged || f.status == Waiting) {
		return claims
	}
	return []finding{f}
}

// schedulerFinding reports what the scheduler said of a pod, if it has spoken.
func (s *scene) schedulerFinding(pod *corev1.Pod) (finding, bool) {
	c := podCondition(pod, corev1.PodScheduled)
	if c.Status != corev1.ConditionFalse {
		e := s.lastEvent(pod, withReason("FailedScheduling"))
		if e == nil {
			return progress("Pending", "waiting for "+cmp.Or(pod.Spec.SchedulerName, "a scheduler")), false
		}
		c.Reason, c.Message, c.LastTransitionTime.Time = corev1.PodReasonUnschedulable, e.Message, firstSeen(e)
	}
	v := verdict{Blocked, ClassCapacity}
	if c.Reason == corev1.PodReasonSchedulerError || containsAny(c.Message, "unbound immediate", "waiting for ephemeral volume") {
		v = verdict{status: Waiting}
	}
	f := v.of(c.Reason, "", schedulerAside.ReplaceAllString(c.Message, "")).orMissing()
	if e := s.lastEvent(pod, withReason("FailedBinding", "FailedResourceClaimCreation")); e != nil && containsAny(c.Message, "ephemeral", "esource claim", "esourceClaim") {
		f = refusalVerdict(e.Message).of(e.Reason, "", e.Message)
	}
	f.since = c.LastTransitionTime.Time
	return f, true
}

// notStarted explains a scheduled pod of which no container has a complaint.
func (s *scene) notStarted(pod *corev1.Pod) finding {
	ready := podCondition(pod, corev1.PodReady)
	switch {
	case pod.Status.Reason != "":
		return stoppedPod(pod)
	case pod.Status.Phase == corev1.PodUnknown:
		return verdict{status: Unknown}.of("Unknown", "the node does not report on the pod", pod.Status.Message)
	case ready.Reason == "ReadinessGatesNotReady":
		return verdict{status: Waiting}.of(ready.Reason, "", ready.Message)
	case pod.Status.Phase == corev1.PodRunning && allContainersReady(pod):
		// Only the node controller marks a pod unready behind its kubelet's back.
		return nodeNotReady(ready.LastTransitionTime.Time)
	}
	if f, ok := s.setupFailure(pod); ok {
		return f
	}
	if claims := s.podClaimFindings(pod); len(claims) > 0 {
		return claims[0]
	}
	if e := s.lastEvent(pod, withReason("Pulling", "Pulled")); e != nil && e.Reason == "Pulling" {
		return verdict{status: Waiting}.of(e.Reason, "", e.Message)
	}
	if pod.Status.Phase == corev1.PodRunning {
		return verdict{status: Waiting}.of(cmp.Or(ready.Reason, "NotReady"), "the pod is not ready", ready.Message)
	}
	return progress("ContainerCreating", "the pod is starting")
}

// setupFailure finds what keeps a pod's volumes or sandbox from being set up.
// The pod's status says only "ContainerCreating", and events outlive the
// failure, so the furthest stage that was reached last decides.
func (s *scene) setupFailure(pod *corev1.Pod) (finding, bool) {
	var last *corev1.Event
	var reached stage
	var meaning verdict
	for _, e := range s.eventsOf(pod) {
		at, v := setupVerdict(e.Reason, e.Message)
		switch {
		case at == stageNone && isWarning(e) && !harmless(e.Reason) && e.InvolvedObject.FieldPath == "":
			if meaning.status == "" || meaning.status == Waiting {
				last, meaning = e, verdict{status: Waiting}
			}
		case at >= reached && at != stageNone,
			reached == stageContainers && v.status != "" && lastSeen(e).After(lastSeen(last)): // it had to start over
			last, reached, meaning = e, at, v
		}
	}
	sandboxUp := podCondition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue
	if meaning.status == "" || sandboxUp && meaning.status == Blocked && reached < stageSandbox {
		return finding{}, false
	}
	f := meaning.of(last.Reason, "", runtimeNoise.ReplaceAllString(last.Message, "")).orMissing()
	f.since = firstSeen(last)
	return f, true
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func isReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func isDeleted(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func isFailed(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed }

// isLive reports whether a pod has neither ended nor been deleted.
func isLive(pod *corev1.Pod) bool {
	return !isDeleted(pod) && !isFailed(pod) && pod.Status.Phase != corev1.PodSucceeded
}

// isAdmitted reports whether a kubelet has taken the pod on.
func isAdmitted(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) > 0
}

func allContainersReady(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
}

// heldBy names finalizers, if there are any.
func heldBy(finalizers []string) string {
	switch len(finalizers) {
	case 0:
		return ""
	case 1:
		return "held by finalizer " + finalizers[0]
	}
	return fmt.Sprint("held by finalizers ", strings.Join(sortedSet(slices.Clone(finalizers)), ", "))
}
