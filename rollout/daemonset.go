package rollout

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/status"
)

// daemonSet is the workload whose slots are nodes. waves.go has how its pods are replaced.
type daemonSet struct{ *appsv1.DaemonSet }

func (ds daemonSet) facts() facts {
	return facts{
		object: ds.DaemonSet, template: &ds.Spec.Template, minReadySeconds: ds.Spec.MinReadySeconds,
		desired: int(ds.Status.DesiredNumberScheduled), isObserved: ds.Status.ObservedGeneration >= ds.Generation,
		noun: "node", changed: ReasonSpecChanged,
		trialGrace: 2 * probeInterval, // A pause does no harm, and the nodes are without their pod.
	}
}

func (ds daemonSet) latestRevision(revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision {
	return daemon.CurrentRevision(ds.DaemonSet, revisions)
}

func (daemonSet) hashOf(revision *appsv1.ControllerRevision) string {
	return revision.Labels[hashLabel]
}

func (ds daemonSet) isCurrent(pod *corev1.Pod, hash string) bool {
	return daemon.IsCurrent(ds.DaemonSet, hash, pod)
}

func (daemonSet) slotsIn(cause *status.Cause) *[]string { return &cause.Nodes }

func (ds daemonSet) arrange(s *Snapshot, pods []Pod, nodes []*corev1.Node) {
	byNode := make(map[string][]Pod, len(pods))
	for _, pod := range pods {
		node := daemon.NodeOf(pod.Object)
		byNode[node] = append(byNode[node], pod)
	}
	s.DaemonSet, s.Nodes = ds.DaemonSet, ds.rows(s, byNode, nodes)
	s.slots = make([]slot, len(s.Nodes))
	for i, n := range s.Nodes {
		s.slots[i] = slot{name: n.Name, pods: n.Pods, wanted: n.Eligible, down: n.State == NodeNotReady}
	}
}

func (ds daemonSet) rows(s *Snapshot, pods map[string][]Pod, nodes []*corev1.Node) []Node {
	// A node that goes down after a canary has deleted its pod must not drop out of sight.
	chosen := func(name string) bool { return s.Canary != nil && slices.Contains(s.Canary.Nodes, name) }
	rows := make([]Node, 0, len(pods))
	place := placementOf(&ds.Spec.Template.Spec)
	for _, node := range nodes {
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
		if s.nodesErr != nil {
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

func (daemonSet) checkContained(p preview) error {
	if fields := p.changed(placementFields()); len(fields) > 0 {
		return notContained("%s decides which nodes run a pod, and the controller acts on that on all nodes at once; "+
			"apply the change of placement by itself first", some(fields))
	}
	return nil
}

func (daemonSet) choose(o options, s *Snapshot, state *canary.State) (err error) {
	state.Nodes, err = o.chooseNodes(s)
	return err
}

func (daemonSet) deserted(s *Snapshot, state canary.State) *PausedError {
	if len(s.chosen(state)) > 0 || s.nodesErr != nil {
		return nil
	}
	return &PausedError{Reason: ReasonNodesGone, Message: "none of its nodes is left: " + some(state.Nodes)}
}
