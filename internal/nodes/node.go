package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

const hostIP = "127.0.0.1"

type nodeState int

const (
	foreign nodeState = iota // not simulated here: its pods are left alone
	ready
	notReady
	removed
)

type node struct {
	state        nodeState
	architecture string
}

// Add adds a ready node with 32 CPUs, 128 GiB and room for 1,000 pods. labels, such as
// corev1.LabelTopologyZone or corev1.LabelArchStable, go on top of those of a linux/amd64 kubelet.
func (s *Simulator) Add(ctx context.Context, name string, labels map[string]string) error {
	object := NewNode(name, labels)
	object.Status.DaemonEndpoints.KubeletEndpoint.Port = s.logPort()
	if _, err := s.client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("adding node %s: %w", name, err)
	}
	s.change(func() { s.nodes[name] = node{state: ready, architecture: object.Status.NodeInfo.Architecture} })
	// Admission taints a new node as not ready, and the controller that would lift that is off.
	return s.setTaints(ctx, name, nil)
}

// Remove deletes a node. Its pods go at once, where the pod garbage collector would take a minute.
func (s *Simulator) Remove(ctx context.Context, name string) error {
	if err := s.checkSimulated(name); err != nil {
		return err
	}
	if err := s.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("removing node %s: %w", name, err)
	}
	s.setState(name, removed)
	return nil
}

// SetReady with false silences a node's kubelet and does what the node lifecycle controller then does:
// the node turns Unknown and is tainted unreachable, and its pods turn not ready. No pod starts there and
// no deletion is confirmed until SetReady with true. The pods follow shortly after the call returns.
//
// A DaemonSet that does not tolerate the NoSchedule taint counts its pod there as misscheduled, not as desired.
func (s *Simulator) SetReady(ctx context.Context, name string, isReady bool) error {
	if err := s.checkSimulated(name); err != nil {
		return err
	}
	state, reason, taints := ready, "NodeReady", []corev1.Taint(nil)
	if !isReady {
		state, reason, taints = notReady, "NodeNotReady", unreachableTaints()
	}
	err := s.updateNode(ctx, name, s.client.CoreV1().Nodes().UpdateStatus, func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{readyCondition(isReady)}
	})
	if err != nil {
		return err
	}
	s.setState(name, state)
	s.recordForNode(name, reason)
	return s.setTaints(ctx, name, taints)
}

func (s *Simulator) stateOf(name string) nodeState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[name].state
}

func (s *Simulator) setState(name string, state nodeState) {
	s.change(func() { s.nodes[name] = node{state: state, architecture: s.nodes[name].architecture} })
}

func (s *Simulator) checkSimulated(name string) error {
	if state := s.stateOf(name); state == foreign || state == removed {
		return fmt.Errorf("node %s is not simulated", name)
	}
	return nil
}

// setTaints replaces the taints that tell of the node's readiness, and keeps the others.
func (s *Simulator) setTaints(ctx context.Context, name string, taints []corev1.Taint) error {
	return s.updateNode(ctx, name, s.client.CoreV1().Nodes().Update, func(n *corev1.Node) {
		n.Spec.Taints = append(slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
		}), taints...)
	})
}

type nodeWriter func(context.Context, *corev1.Node, metav1.UpdateOptions) (*corev1.Node, error)

func (s *Simulator) updateNode(ctx context.Context, name string, write nodeWriter, edit func(*corev1.Node)) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(object)
		_, err = write(ctx, object, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("updating node %s: %w", name, err)
	}
	return nil
}

// NewNode returns a ready node as [Simulator.Add] adds it.
func NewNode(name string, extra map[string]string) *corev1.Node {
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	maps.Copy(labels, extra)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions:  []corev1.NodeCondition{readyCondition(true)},
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hostIP}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: labels[corev1.LabelOSStable],
				Architecture:    labels[corev1.LabelArchStable],
			},
		},
	}
}

func readyCondition(isReady bool) corev1.NodeCondition {
	now := metav1.Now()
	c := corev1.NodeCondition{Type: corev1.NodeReady, LastHeartbeatTime: now, LastTransitionTime: now}
	if isReady {
		c.Status, c.Reason, c.Message = corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status"
	} else {
		c.Status, c.Reason, c.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
	}
	return c
}

func unreachableTaints() []corev1.Taint {
	now := metav1.Now()
	return []corev1.Taint{
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: &now},
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute, TimeAdded: &now},
	}
}
