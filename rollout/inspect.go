package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// Inspect reads a DaemonSet node by node or a StatefulSet unit by unit, in at most four
// requests however large the cluster is. An absent one is NotFound. Without permission to
// list nodes it shows those that have a DaemonSet's pod, and says so in [Snapshot.Warnings].
func Inspect(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) (*Snapshot, error) {
	c, id, err := callOn(ctx, client, id, opts)
	if err != nil {
		return nil, err
	}
	return c.snapshot(ctx, id)
}

// Snapshot is a DaemonSet or a StatefulSet at one moment.
type Snapshot struct {
	ID resources.ID
	// One of DaemonSet and StatefulSet is nil.
	DaemonSet   *appsv1.DaemonSet
	StatefulSet *appsv1.StatefulSet
	// Revision is the current one. It is nil until the controller has seen the latest spec.
	Revision *Revision
	// Nodes has each node that has a DaemonSet's pod or should have one, in the order of their names.
	Nodes []Node
	// Units has each ordinal of a StatefulSet that has a pod or should have one, the lowest first.
	Units []Unit
	// Canary is nil when none is in progress.
	Canary *Canary
	// Warnings say what the snapshot lacks.
	Warnings []string

	at        time.Time
	raw       tree.Object
	workload  workload
	facts     facts
	slots     []slot                       // They share their pods with Nodes or Units.
	revisions []*appsv1.ControllerRevision // its own
	causes    []status.Cause               // of the current pods
	nodesErr  error
}

// NodeState says whether a node's kubelet is at work. Later releases may add values.
type NodeState string

// The states of a node.
const (
	NodeReady    NodeState = "Ready"
	NodeNotReady NodeState = "NotReady"
	NodeGone     NodeState = "Gone"   // deleted, though a pod still names it
	NodeUnread   NodeState = "Unread" // nodes may not be listed
)

// Node is one node's part in a DaemonSet.
type Node struct {
	Name     string    `json:"name"`
	State    NodeState `json:"state"`
	Cordoned bool      `json:"cordoned"`
	// Eligible is true if the node should run a pod, by the template's selector,
	// affinity and tolerations. A node that has a pod stays eligible while it is down.
	Eligible bool `json:"eligible"`
	// Pods has more than one during a surge or a replacement. The one that will stay comes first.
	Pods []Pod `json:"pods,omitempty"`
	// Object is nil for a node that is gone or unread.
	Object *corev1.Node `json:"-"`
}

// Unit is one ordinal of a StatefulSet.
type Unit struct {
	// Name is that of its pod, such as "db-2".
	Name    string `json:"name"`
	Ordinal int    `json:"ordinal"`
	// Wanted is false for a unit that is being scaled away.
	Wanted bool `json:"wanted"`
	// Pod is nil while it has none. A hook is always given one.
	Pod *Pod `json:"pod,omitempty"`
}

// Pod is a pod that the workload controls.
type Pod struct {
	Name string `json:"name"`
	// Revision is the number of its revision, or 0 if that is no longer kept.
	Revision int64 `json:"revision"`
	Current  bool  `json:"current"`
	// Ready is false on a node that is down, whatever the pod last reported.
	Ready bool `json:"ready"`
	// Available means ready for minReadySeconds, and not between two crashes.
	Available   bool `json:"available"`
	Terminating bool `json:"terminating"`
	// Restarts is the sum over its containers.
	Restarts int32 `json:"restarts"`
	// Reason and Message give the gravest cause of a pod that is not ready.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Containers has those that are not ready, init containers first.
	Containers []Container `json:"containers,omitempty"`
	Object     *corev1.Pod `json:"-"`
}

// Container is the state of a container that is not ready.
type Container struct {
	Name string `json:"name"`
	// State is "waiting", "running" or "terminated".
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// ExitCode is that of the latest run that ended, if one has.
	ExitCode *int32 `json:"exitCode,omitempty"`
	Restarts int32  `json:"restarts"`
}

// Pod returns the pod that will stay on the node, or nil if it has none.
func (n Node) Pod() *Pod {
	if len(n.Pods) == 0 {
		return nil
	}
	return &n.Pods[0]
}

// Pods returns the pods that the workload controls, by node or ordinal. Pods of another
// owner are left out although its selector may match them.
func (s *Snapshot) Pods() []Pod {
	pods := make([]Pod, 0, len(s.slots))
	for _, sl := range s.slots {
		pods = append(pods, sl.pods...)
	}
	return pods
}

// Node returns a node's row, and whether it has one.
func (s *Snapshot) Node(name string) (Node, bool) {
	i, found := slices.BinarySearchFunc(s.Nodes, name, func(n Node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return Node{}, false
	}
	return s.Nodes[i], true
}

// PodOn returns the pod that is on a node or waits to be scheduled there, or
// nil. Of two, it is the one that will stay; [Snapshot.Node] has both.
func (s *Snapshot) PodOn(node string) *Pod {
	n, _ := s.Node(node)
	return n.Pod()
}

// Unschedulable returns the nodes for whose pod the scheduler finds no room.
// The pod's Message has the scheduler's reason.
func (s *Snapshot) Unschedulable() []Node {
	return s.where(func(n Node) bool { return n.Pod() != nil && unschedulable(n.Pod().Object) })
}

// Missing returns the eligible nodes that have no pod, or only one that is going.
func (s *Snapshot) Missing() []Node {
	return s.where(func(n Node) bool { return n.Eligible && (n.Pod() == nil || n.Pod().Terminating) })
}

// NotReady returns the nodes that are NotReady.
func (s *Snapshot) NotReady() []Node {
	return s.where(func(n Node) bool { return n.State == NodeNotReady })
}

// Cordoned returns the nodes that are cordoned. A DaemonSet runs on them as on any other.
func (s *Snapshot) Cordoned() []Node { return s.where(func(n Node) bool { return n.Cordoned }) }

func (s *Snapshot) where(match func(Node) bool) []Node { return filter(s.Nodes, match) }

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
