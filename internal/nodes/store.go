package nodes

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// The simulator keeps its own copy of the bound pods. client-go's informers would add a module to the
// go.mod of davit, and so to that of every embedder.

const (
	boundPods    = "spec.nodeName!="
	relistPeriod = 200 * time.Millisecond
)

// followPods watches the pods from a resource version until ctx ends. It lists them again when a watch ends.
func (s *Simulator) followPods(ctx context.Context, resourceVersion string) {
	s.watchPods(ctx, resourceVersion)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if resourceVersion, err := s.listPods(ctx); err == nil {
			s.watchPods(ctx, resourceVersion)
		}
	}, relistPeriod)
}

// listPods replaces the simulator's copy, and returns the resource version to watch from.
func (s *Simulator) listPods(ctx context.Context) (string, error) {
	list, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: boundPods})
	if err != nil {
		return "", err
	}
	listed := map[types.UID]bool{}
	for _, pod := range list.Items {
		listed[pod.UID] = true
	}
	for _, pod := range s.allPods() {
		if !listed[pod.UID] {
			s.forget(pod)
		}
	}
	for i := range list.Items {
		s.remember(&list.Items[i])
	}
	return list.ResourceVersion, nil
}

func (s *Simulator) watchPods(ctx context.Context, resourceVersion string) {
	changes, err := s.client.CoreV1().Pods(metav1.NamespaceAll).Watch(ctx, metav1.ListOptions{FieldSelector: boundPods, ResourceVersion: resourceVersion})
	if err != nil {
		return
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		switch pod, ok := change.Object.(*corev1.Pod); {
		case !ok:
			return
		case change.Type == watch.Deleted:
			s.forget(pod)
		default:
			s.remember(pod)
		}
	}
}

func (s *Simulator) remember(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pods[nameOf(pod)] = pod
	s.queue.Add(nameOf(pod))
}

func (s *Simulator) forget(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pods, nameOf(pod))
	delete(s.byPod, pod.UID)
	delete(s.environments, pod.UID)
	delete(s.retries, pod.UID)
}

// findPod returns the simulator's copy of a pod, or nil.
func (s *Simulator) findPod(name types.NamespacedName) *corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[name]
}

func (s *Simulator) allPods() []*corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.pods))
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
