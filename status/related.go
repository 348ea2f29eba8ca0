package status

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// Related is what was read around an object. Every field is optional: with
// less, the judgement rests on the object's own counters and names fewer
// causes. The slices may be in any order and may hold other objects, such as
// all that a namespace has, but no nil.
type Related struct {
	// Pods holds a workload's pods, or those that use a claim being deleted.
	Pods []*corev1.Pod
	// ReplicaSets holds a Deployment's ReplicaSets, which lead to its pods.
	ReplicaSets []*appsv1.ReplicaSet
	// Revisions holds a DaemonSet's ControllerRevisions.
	Revisions []*appsv1.ControllerRevision
	// Claims holds the claims of pods that have not started.
	Claims []*corev1.PersistentVolumeClaim
	// StorageClasses holds the classes of claims that are not bound.
	StorageClasses []*storagev1.StorageClass
	// Events holds the events of the object and of all the above.
	Events []*corev1.Event
	// Nodes holds the nodes that the pods are on.
	Nodes []*corev1.Node
	// Definition is a custom resource's CustomResourceDefinition.
	Definition *unstructured.Unstructured
	// Arrived holds the [Cause.Object] of missing objects that have been found
	// to exist after all. Such a cause is over, though no event says so yet.
	Arrived []string
	// Unread says what could not be read, and why, such as "pods (forbidden)".
	// The report's message repeats it.
	Unread []string
}

// scene is one judgement's view of Related. It builds each index on first use.
type scene struct {
	Related
	now               time.Time
	skipNotReadyNodes bool
	basicRules        bool
	// withoutOperators switches the table of operators off, to measure the common rules alone.
	withoutOperators bool

	// oldPods holds the pods of earlier revisions, once a workload has been judged.
	oldPods []*corev1.Pod

	events   map[subject][]*corev1.Event
	claims   map[types.NamespacedName]*corev1.PersistentVolumeClaim
	notReady map[string]time.Time
}

// subject identifies what an event is about. The name keeps apart objects
// that have no UID, as on a fake clientset.
type subject struct {
	uid             types.UID
	namespace, name string
}

// eventsOf returns obj's events, oldest first.
func (s *scene) eventsOf(obj metav1.Object) []*corev1.Event {
	if s.events == nil {
		s.events = make(map[subject][]*corev1.Event)
		for _, e := range s.Events {
			key := subject{e.InvolvedObject.UID, e.InvolvedObject.Namespace, e.InvolvedObject.Name}
			s.events[key] = append(s.events[key], e)
		}
		for _, events := range s.events {
			slices.SortFunc(events, func(a, b *corev1.Event) int {
				return cmp.Or(lastSeen(a).Compare(lastSeen(b)), cmp.Compare(a.Name, b.Name))
			})
		}
	}
	return s.events[subject{obj.GetUID(), obj.GetNamespace(), obj.GetName()}]
}

// lastEvent returns obj's newest event that matches, or nil.
func (s *scene) lastEvent(obj metav1.Object, match func(*corev1.Event) bool) *corev1.Event {
	for _, e := range slices.Backward(s.eventsOf(obj)) {
		if match(e) {
			return e
		}
	}
	return nil
}

func withReason(reasons ...string) func(*corev1.Event) bool {
	return func(e *corev1.Event) bool { return slices.Contains(reasons, e.Reason) }
}

func isWarning(e *corev1.Event) bool { return e.Type == corev1.EventTypeWarning }

// lastSeen returns when an event last happened, to the second like the times
// that it is compared with. Which field says so depends on the event's writer.
func lastSeen(e *corev1.Event) time.Time {
	seen := later(e.LastTimestamp.Time, firstSeen(e))
	if e.Series != nil {
		seen = later(seen, e.Series.LastObservedTime.Time)
	}
	return seen.Truncate(time.Second)
}

func firstSeen(e *corev1.Event) time.Time {
	return cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.LastTimestamp.Time, e.CreationTimestamp.Time)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (s *scene) claimNamed(namespace, name string) *corev1.PersistentVolumeClaim {
	if s.claims == nil {
		s.claims = make(map[types.NamespacedName]*corev1.PersistentVolumeClaim, len(s.Claims))
		for _, c := range s.Claims {
			s.claims[types.NamespacedName{Namespace: c.Namespace, Name: c.Name}] = c
		}
	}
	return s.claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// nodeDown reports whether a node is known not to be ready, and since when.
func (s *scene) nodeDown(name string) (time.Time, bool) {
	if s.notReady == nil {
		s.notReady = make(map[string]time.Time)
		for _, node := range s.Nodes {
			for _, c := range node.Status.Conditions {
				if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
					s.notReady[node.Name] = c.LastTransitionTime.Time
				}
			}
		}
	}
	since, down := s.notReady[name]
	return since, down
}

// controlledBy returns the objects whose controller is owner. Selectors
// overlap and names come back, so only the UID tells.
func controlledBy[T metav1.Object](owner metav1.Object, objects []T) []T {
	return filter(objects, func(obj T) bool {
		ref := metav1.GetControllerOfNoCopy(obj)
		return ref != nil && ref.UID == owner.GetUID() && ref.Name == owner.GetName() &&
			obj.GetNamespace() == owner.GetNamespace()
	})
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func count[T any](items []T, match func(T) bool) int32 {
	var n int32
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
