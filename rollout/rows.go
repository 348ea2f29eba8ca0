package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/status"
)

const hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey

// snapshot makes the rows. It sends no request and does not change what was read.
func (r reading) snapshot(now time.Time) *Snapshot {
	s := &Snapshot{ID: r.id, DaemonSet: r.ds, at: now, raw: r.raw, revisions: ownedBy(r.ds, r.revisions), nodesErr: r.nodesErr}
	if current := currentRevision(r.ds, s.revisions); current != nil {
		s.Revision = new(newRevision(current, true))
	}
	if r.nodesErr != nil {
		s.Warnings = append(s.Warnings, "nodes may not be listed, so their state and those without a pod are not known")
	}
	if text := canary.Text(r.raw); text != "" {
		if state, err := canary.Decode(text); err == nil {
			s.Canary = new(canaryOf(r.id, state))
		} else {
			s.Warnings = append(s.Warnings, err.Error())
		}
	}
	s.Nodes = r.rows(s.podsByNode(ownedBy(r.ds, r.pods), r.nodes), s.Canary)
	return s
}

// ownedBy goes by the controller's UID, since selectors overlap and names come back.
func ownedBy[T metav1.Object](ds *appsv1.DaemonSet, objects []T) []T {
	return filter(objects, func(obj T) bool {
		ref := metav1.GetControllerOfNoCopy(obj)
		return ref != nil && ref.UID == ds.UID && ref.Name == ds.Name // the fake gives no UIDs
	})
}

func (r reading) rows(pods map[string][]Pod, trial *Canary) []Node {
	// A node that goes down after a canary has deleted its pod must not drop out of sight.
	chosen := func(name string) bool { return trial != nil && slices.Contains(trial.Nodes, name) }
	rows := make([]Node, 0, len(pods))
	place := placementOf(&r.ds.Spec.Template.Spec)
	for _, node := range r.nodes {
		row := Node{Name: node.Name, State: NodeNotReady, Cordoned: node.Spec.Unschedulable, Pods: pods[node.Name], Object: node}
		delete(pods, node.Name)
		if nodeCondition(node, corev1.NodeReady) == corev1.ConditionTrue {
			row.State = NodeReady
		}
		hadPod := len(row.Pods) > 0 || row.State == NodeNotReady && chosen(node.Name)
		if row.Eligible = place.admits(node, hadPod); row.Eligible || len(row.Pods) > 0 {
			rows = append(rows, row)
		}
	}
	for name, rest := range pods {
		row := Node{Name: name, State: NodeGone, Pods: rest}
		if r.nodesErr != nil {
			row.State, row.Eligible = NodeUnread, true
		}
		rows = append(rows, row)
	}
	for _, row := range rows {
		row.orderPods()
	}
	slices.SortFunc(rows, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return rows
}

// orderPods puts the pod that counts first, and doubts what the pods reported before their node went down.
func (n Node) orderPods() {
	ended := func(p Pod) bool { return p.Object.Status.Phase == corev1.PodFailed }
	slices.SortFunc(n.Pods, func(a, b Pod) int {
		return cmp.Or(falseFirst(a.Terminating, b.Terminating), falseFirst(ended(a), ended(b)), falseFirst(!a.Current, !b.Current),
			a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	for i := range n.Pods {
		if p := &n.Pods[i]; p.Ready && (n.State == NodeNotReady || n.State == NodeGone) {
			p.Ready, p.Available, p.Reason, p.Message = false, false, reasonNodeNotReady, "the node is not ready"
		}
	}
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

func (s *Snapshot) podsByNode(owned []*corev1.Pod, nodes []*corev1.Node) map[string][]Pod {
	numbers := make(map[string]int64, len(s.revisions))
	for _, r := range s.revisions {
		numbers[r.Labels[hashLabel]] = r.Revision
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
	byNode := make(map[string][]Pod, len(owned))
	for _, obj := range owned {
		pod, node := s.newPod(obj, gravest[obj.Name]), status.NodeOf(obj)
		pod.Revision = numbers[obj.Labels[hashLabel]]
		byNode[node] = append(byNode[node], pod)
	}
	return byNode
}

func (s *Snapshot) isCurrent(pod *corev1.Pod) bool {
	var hash string
	if s.Revision != nil {
		hash = s.Revision.Hash
	}
	return daemon.IsCurrent(s.DaemonSet, hash, pod)
}

func (s *Snapshot) newPod(obj *corev1.Pod, cause *status.Cause) Pod {
	ready := podCondition(obj, corev1.PodReady)
	p := Pod{Name: obj.Name, Current: s.isCurrent(obj), Terminating: obj.DeletionTimestamp != nil, Object: obj}
	p.Ready = ready.Status == corev1.ConditionTrue && !p.Terminating
	minReady := time.Duration(s.DaemonSet.Spec.MinReadySeconds) * time.Second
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
