package rollout

import (
	"cmp"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/status"
)

const hashLabel = appsv1.ControllerRevisionHashLabelKey

// snapshot makes the rows. It sends no request and does not change what was read.
func (r reading) snapshot(now time.Time) *Snapshot {
	s := &Snapshot{ID: r.id, at: now, raw: r.raw, workload: r.workload, facts: r.workload.facts(), nodesErr: r.nodesErr}
	s.revisions = ownedBy(s.facts.object, r.revisions)
	if current := currentRevision(r.workload, s.revisions); current != nil {
		s.Revision = new(newRevision(r.workload, current, true))
	}
	if r.nodesErr != nil {
		s.Warnings = append(s.Warnings, "nodes may not be listed, so their state and those without a pod are not known")
	}
	if canary.Text(r.raw) != "" {
		if state, err := s.storedState(); err == nil {
			s.Canary = new(canaryOf(r.id, state))
		} else {
			s.Warnings = append(s.Warnings, err.Error())
		}
	}
	r.workload.arrange(s, s.judgePods(ownedBy(s.facts.object, r.pods), r.nodes), r.nodes)
	return s
}

// storedState returns the state of the canary that is in progress.
func (s *Snapshot) storedState() (canary.State, error) {
	state, err := canary.Decode(canary.Text(s.raw))
	if err == nil && state.HasUnits() != (s.ID.Kind == statefulSetKind) {
		return canary.State{}, canary.Damaged(errors.New("it is that of another kind"))
	}
	return state, err
}

// ownedBy goes by the controller's UID, since selectors overlap and names come back.
func ownedBy[T metav1.Object](owner metav1.Object, objects []T) []T {
	return filter(objects, func(obj T) bool {
		ref := metav1.GetControllerOfNoCopy(obj)
		return ref != nil && ref.UID == owner.GetUID() && ref.Name == owner.GetName() // the fake gives no UIDs
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func trueFirst(a, b bool) int { return falseFirst(b, a) }

func (s *Snapshot) judgePods(owned []*corev1.Pod, nodes []*corev1.Node) []Pod {
	numbers := make(map[string]int64, len(s.revisions))
	for _, r := range s.revisions {
		numbers[s.workload.hashOf(r)] = r.Revision
	}
	related := status.Related{Nodes: nodes}
	s.causes = status.PodCauses(filter(owned, s.isCurrent), related, s.at)
	oldCauses := status.PodCauses(filter(owned, func(p *corev1.Pod) bool { return !s.isCurrent(p) }), related, s.at)
	gravest := map[string]*status.Cause{}
	for _, cause := range slices.Backward(slices.Concat(s.causes, oldCauses)) {
		for _, name := range cause.Pods {
			gravest[name] = &cause
		}
	}
	pods := make([]Pod, len(owned))
	for i, obj := range owned {
		pods[i] = s.newPod(obj, gravest[obj.Name])
		pods[i].Revision = numbers[obj.Labels[hashLabel]]
	}
	return pods
}

func (s *Snapshot) isCurrent(pod *corev1.Pod) bool {
	var hash string
	if s.Revision != nil {
		hash = s.Revision.Hash
	}
	return s.workload.isCurrent(pod, hash)
}

func (s *Snapshot) newPod(obj *corev1.Pod, cause *status.Cause) Pod {
	ready := podCondition(obj, corev1.PodReady)
	p := Pod{Name: obj.Name, Current: s.isCurrent(obj), Terminating: obj.DeletionTimestamp != nil, Object: obj}
	p.Ready = ready.Status == corev1.ConditionTrue && !p.Terminating
	minReady := time.Duration(s.facts.minReadySeconds) * time.Second
	p.Available = p.Ready && cause == nil && (minReady == 0 || !s.at.Before(ready.LastTransitionTime.Add(minReady)))
	if cause != nil {
		p.Reason, p.Message = cause.Reason, cause.Message
	}
	for i, c := range containerStatuses(obj) {
		p.Restarts += c.RestartCount
		finished := i < len(obj.Status.InitContainerStatuses) && c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		if !c.Ready && !finished {
			p.Containers = append(p.Containers, newContainer(c))
		}
	}
	return p
}

func newContainer(c corev1.ContainerStatus) Container {
	out := Container{Name: c.Name, State: "waiting", Restarts: c.RestartCount}
	if last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); last != nil {
		out.ExitCode = new(last.ExitCode)
	}
	switch state := c.State; {
	case state.Running != nil:
		out.State = "running"
	case state.Terminated != nil:
		out.State, out.Reason, out.Message = "terminated", state.Terminated.Reason, oneLine(state.Terminated.Message)
	case state.Waiting != nil:
		out.Reason, out.Message = state.Waiting.Reason, oneLine(state.Waiting.Message)
	}
	return out
}

// containerStatuses has those of the init containers first. Do not change it.
func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	if len(pod.Status.InitContainerStatuses) == 0 {
		return pod.Status.ContainerStatuses
	}
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func unschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && podCondition(pod, corev1.PodScheduled).Status == corev1.ConditionFalse
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func nodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return corev1.ConditionUnknown
}
