package status

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/internal/hold"
)

// replicas is the state of a workload that keeps pods running, in the terms
// that all such kinds share.
type replicas struct {
	desired, existing, updated, available int32
	// uncounted is the number of pods that the counters leave out.
	uncounted int32
	// complete is true if the controller's counters say that all is done.
	complete bool
	// current and old are the workload's pods, by revision.
	current, old []*corev1.Pod
	// minReady is how long a pod must be ready to count as available.
	minReady int32
}

func (r replicas) String() string {
	if r.updated >= min(r.desired, r.existing) {
		return fmt.Sprintf("%d of %s available", r.available, plural(r.desired, "pod"))
	}
	return fmt.Sprintf("%d of %s updated, %d available", r.updated, plural(r.desired, "pod"), r.available)
}

// unobserved reports on a spec that its controller has not acted on, if obj
// has one. Until it has, the counters describe the spec before.
func (s *scene) unobserved(obj metav1.Object, observed int64) (Report, bool) {
	if observed > 0 && observed >= obj.GetGeneration() {
		return Report{}, false
	}
	if observed > 0 {
		return explain("", progress("NotObserved", "the controller has not seen the latest change")), true
	}
	// Some controllers write no status until they have created a pod.
	if refused := s.refusedPods(obj, controlledBy(obj, s.Pods), time.Time{}); len(refused) > 0 {
		return explain("", refused...), true
	}
	f := progress("NotObserved", "the controller has not seen it yet")
	f.since = obj.GetCreationTimestamp().Time
	return explain("", f), true
}

// judgeReplicas reports on a workload. The findings are those of its own kind.
func (s *scene) judgeReplicas(r replicas, findings ...finding) Report {
	s.oldPods = r.old
	if r.complete {
		return s.confirm(r)
	}
	findings = slices.Concat(s.unlessOldPodsFail(r, findings), s.podsFindings(filter(r.current, isLive)), s.podsFindings(unreplaced(r)))
	if len(findings) == 0 {
		findings = s.lull(r)
	}
	return explain(r.String(), findings...)
}

// unlessOldPodsFail takes back a hold while a pod that it leaves in place is unwell, and says what is wrong
// with that pod. No rollout is going to replace it. A pod on a node that is down is not at fault.
func (s *scene) unlessOldPodsFail(r replicas, findings []finding) []finding {
	held := slices.IndexFunc(findings, func(f finding) bool { return f.class == ClassHeld })
	if held < 0 {
		return findings
	}
	unwell := filter(r.old, func(pod *corev1.Pod) bool {
		_, isNodeDown := s.nodeDown(daemon.NodeOf(pod))
		return isLive(pod) && !isNodeDown && (!isReady(pod) || len(s.containerFindings(pod)) > 0)
	})
	if len(unwell) > 0 {
		findings[held].class = ""
		findings = append(findings, progress(hold.ReasonOutdatedPodUnwell, "an outdated pod is unwell, and no rollout will replace it"))
	}
	return append(findings, s.podsFindings(unwell)...)
}

// confirm checks counters that say all is well against the pods, which the
// counters trail. Only a pod's failure overrules them, not its absence.
func (s *scene) confirm(r replicas) Report {
	var since time.Time
	var failures []finding
	var healthy int32
	for _, pod := range filter(slices.Concat(r.current, r.old), isLive) {
		failing := filter(s.containerFindings(pod), func(f finding) bool { return f.class != "" })
		if len(failing) > 0 {
			failures = append(failures, s.podFindings(pod)...)
		} else if isReady(pod) {
			healthy++
			since = later(since, podCondition(pod, corev1.PodReady).LastTransitionTime.Time)
		}
	}
	if len(failures) > 0 && healthy < r.desired {
		r.available = healthy
		return explain(r.String(), failures...)
	}
	if r.desired == 0 {
		return Report{Status: Active, Message: "scaled to zero"}
	}
	return Report{Status: Active, Message: r.String(), Since: since}
}

// unreplaced returns the failed pods whose failure is not over. A controller
// keeps such pods for days; they matter until a newer one gets onto a node.
func unreplaced(r replicas) []*corev1.Pod {
	var newest time.Time
	var admitted int32
	for _, pod := range r.current {
		if isLive(pod) && (isAdmitted(pod) || isReady(pod)) {
			newest = later(newest, pod.CreationTimestamp.Time)
			admitted++
		}
	}
	if admitted >= r.desired {
		return nil
	}
	return filter(r.current, func(pod *corev1.Pod) bool {
		return isFailed(pod) && !pod.CreationTimestamp.Time.Before(newest)
	})
}

// lull explains a rollout in which no current pod has anything to report.
func (s *scene) lull(r replicas) []finding {
	findings := s.podsFindings(filter(slices.Concat(r.old, r.current), func(pod *corev1.Pod) bool {
		_, down := s.nodeDown(daemon.NodeOf(pod))
		return isDeleted(pod) && !isFailed(pod) || down && isLive(pod) && !isReady(pod)
	}))
	if r.minReady > 0 && count(r.current, isReady) > 0 && r.available < count(slices.Concat(r.current, r.old), isReady) {
		findings = append(findings, progress("MinReadySeconds", fmt.Sprintf("a pod must be ready for %ds to be available", r.minReady)))
	}
	if old := count(r.old, isLive); old > 0 && len(findings) == 0 {
		findings = append(findings, progress("Updating", plural(old, "old pod")+" still to be replaced"))
	}
	return findings
}

// refusedPods reports the last refusal to create one of owner's pods, unless
// it came before the given time or a pod has been created since. Ask only when
// pods are lacking: nothing retracts the event.
func (s *scene) refusedPods(owner metav1.Object, pods []*corev1.Pod, notBefore time.Time) []finding {
	e := s.lastEvent(owner, withReason("FailedCreate", "FailedPlacement"))
	if e == nil {
		return nil
	}
	for _, pod := range pods {
		notBefore = later(notBefore, pod.CreationTimestamp.Time)
	}
	if lastSeen(e).Before(notBefore) {
		return nil
	}
	if named := statefulSetPod.FindStringSubmatch(e.Message); named != nil &&
		slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == named[1] }) {
		return nil
	}
	f := s.unlessArrived(refusal(e.Message))
	f.since = firstSeen(e)
	return []finding{f}
}

// unlessMoving takes the class off a lack of quota while the workload's own
// pods start or stop, since the next step of a rollout frees some.
func (r replicas) unlessMoving(findings []finding) []finding {
	starting := func(pod *corev1.Pod) bool { return isLive(pod) && !isReady(pod) }
	moving := slices.ContainsFunc(r.old, isDeleted) || slices.ContainsFunc(r.current, isDeleted) ||
		len(r.old) > 0 && slices.ContainsFunc(r.current, starting)
	for i := range findings {
		if moving && findings[i].class == ClassQuota {
			findings[i].class = ""
		}
	}
	return findings
}

// atRest reports whether the pods that the controller has updated are all up,
// no other is on its way out, and the counters have caught up with that.
func (s *scene) atRest(r replicas) bool {
	if len(r.current)+len(r.old) == 0 {
		return r.available >= r.desired
	}
	up := count(r.current, func(pod *corev1.Pod) bool { return s.isAvailable(pod, r) })
	counted := r.available >= min(r.desired, up+count(r.old, isReady)-r.uncounted)
	return counted && up >= r.updated && up == int32(len(r.current)) && count(r.old, isLive) == int32(len(r.old))
}

func (s *scene) isAvailable(pod *corev1.Pod, r replicas) bool {
	if !isLive(pod) || !isReady(pod) || len(s.containerFindings(pod)) > 0 {
		return false
	}
	readyFor := s.now.Sub(podCondition(pod, corev1.PodReady).LastTransitionTime.Time)
	return r.minReady == 0 || r.available >= r.desired || readyFor >= time.Duration(r.minReady)*time.Second
}

// outdated is the finding for pods that the strategy does not replace. It is
// held only once nothing else is left to wait for.
func outdated(reason, what string, held bool) finding {
	f := progress(reason, what)
	if held {
		f.class = ClassHeld
	}
	return f
}

func onDelete(r replicas, held bool) finding {
	return outdated("OnDelete", "the strategy leaves "+plural(r.desired-r.updated, "outdated pod")+" in place until deleted", held)
}

func split(pods []*corev1.Pod, isCurrent func(*corev1.Pod) bool) (current, old []*corev1.Pod) {
	for _, pod := range pods {
		if isCurrent(pod) {
			current = append(current, pod)
		} else {
			old = append(old, pod)
		}
	}
	return current, old
}

// orOne applies the server's default for a number of replicas.
func orOne(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}
