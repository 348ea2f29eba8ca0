package events

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// member identifies a pod or one of its owners.
type member struct {
	kind, namespace, name string
	uid                   types.UID
}

// family knows which objects descend from the one in a query.
type family struct {
	client kubernetes.Interface
	root   Query
	owned  map[member]bool
}

func readFamily(ctx context.Context, client kubernetes.Interface, root Query) (*family, error) {
	pods, _, err := paged(metav1.ListOptions{LabelSelector: root.PodSelector}, func(opts metav1.ListOptions) ([]corev1.Pod, metav1.ListMeta, error) {
		page, err := client.CoreV1().Pods(root.Namespace).List(ctx, opts)
		if err != nil {
			return nil, metav1.ListMeta{}, fmt.Errorf("finding its pods: %w", err)
		}
		return page.Items, page.ListMeta, nil
	})
	if err != nil {
		return nil, err
	}
	f := &family{client: client, root: root, owned: make(map[member]bool, len(pods))}
	for i := range pods {
		pod := &pods[i]
		if f.owned[member{"Pod", pod.Namespace, pod.Name, pod.UID}], err = f.descends(ctx, pod); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// knows reports whether ref is a pod that has been found to be owned.
func (f *family) knows(ref corev1.ObjectReference) bool {
	return ref.Kind == "Pod" && f.owned[member{ref.Kind, ref.Namespace, ref.Name, ref.UID}]
}

// hasPod is like knows, but looks up a pod that is new.
func (f *family) hasPod(ctx context.Context, ref corev1.ObjectReference) (bool, error) {
	if ref.Kind != "Pod" {
		return false, nil
	}
	return f.has(ctx, member{ref.Kind, ref.Namespace, ref.Name, ref.UID})
}

func (f *family) has(ctx context.Context, m member) (bool, error) {
	if owned, known := f.owned[m]; known {
		return owned, nil
	}
	f.owned[m] = false // also ends a cycle of owners
	obj, err := f.get(ctx, m)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("finding its pods: %w", err)
	}
	if err != nil || obj == nil || obj.GetUID() != m.uid {
		return false, nil
	}
	f.owned[m], err = f.descends(ctx, obj)
	return f.owned[m], err
}

func (f *family) descends(ctx context.Context, obj metav1.Object) (bool, error) {
	for _, owner := range obj.GetOwnerReferences() {
		if owner.Kind == f.root.Kind && owner.Name == f.root.Name && (f.root.UID == "" || owner.UID == f.root.UID) {
			return true, nil
		}
		if !mayOwn(f.root.Kind, owner.Kind) {
			continue
		}
		if owned, err := f.has(ctx, member{owner.Kind, obj.GetNamespace(), owner.Name, owner.UID}); owned || err != nil {
			return owned, err
		}
	}
	return false, nil
}

// mayOwn saves looking up owners that a built-in workload never has below it.
func mayOwn(root, kind string) bool {
	switch root {
	case "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job":
		return false
	case "Deployment":
		return kind == "ReplicaSet"
	case "CronJob":
		return kind == "Job"
	}
	return true
}

// get reads a pod or a built-in workload. Any other kind is nil.
func (f *family) get(ctx context.Context, m member) (metav1.Object, error) {
	var opts metav1.GetOptions
	switch m.kind {
	case "Pod":
		return f.client.CoreV1().Pods(m.namespace).Get(ctx, m.name, opts)
	case "ReplicaSet":
		return f.client.AppsV1().ReplicaSets(m.namespace).Get(ctx, m.name, opts)
	case "Deployment":
		return f.client.AppsV1().Deployments(m.namespace).Get(ctx, m.name, opts)
	case "StatefulSet":
		return f.client.AppsV1().StatefulSets(m.namespace).Get(ctx, m.name, opts)
	case "DaemonSet":
		return f.client.AppsV1().DaemonSets(m.namespace).Get(ctx, m.name, opts)
	case "Job":
		return f.client.BatchV1().Jobs(m.namespace).Get(ctx, m.name, opts)
	case "CronJob":
		return f.client.BatchV1().CronJobs(m.namespace).Get(ctx, m.name, opts)
	}
	return nil, nil
}
