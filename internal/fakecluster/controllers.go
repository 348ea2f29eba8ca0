package fakecluster

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/tree"
)

// The controllers write straight to the store, under the cluster's lock. Nothing
// can come between their reads and their writes, so none of those can fail.

// runControllers reacts to each write, those of the controllers included, until none is left.
func (c *Cluster) runControllers() {
	for ; c.handled < len(c.history); c.handled++ {
		written := c.history[c.handled]
		if written.event == watch.Deleted {
			c.collectGarbage(written.resource, written.after)
		}
		c.reconcile(written.resource, nameOf(written.after))
		if owner := tree.Controller(written.after); owner != nil {
			if k, known := c.kindNamed(tree.GVK(owner)); known {
				c.reconcile(k.resource(), types.NamespacedName{Namespace: tree.Namespace(written.after), Name: tree.String(owner, "name")})
			}
		}
		c.wakeDependants(written)
	}
	c.inside.ClearActions()
}

// wakeDependants reconciles what may have been waiting for the object that was written.
func (c *Cluster) wakeDependants(written change) {
	switch written.resource {
	case secrets, configMaps:
		for _, pod := range c.list(pods, tree.Namespace(written.after)) {
			if tree.String(pod, "status", "phase") == string(corev1.PodPending) {
				c.reconcile(pods, nameOf(pod))
			}
		}
	case nodeResource:
		for _, ds := range c.list(daemonSets, "") {
			c.reconcile(daemonSets, nameOf(ds))
		}
	}
}

func (c *Cluster) reconcile(resource schema.GroupResource, name types.NamespacedName) {
	obj := c.objects[resource][name]
	if obj == nil || tree.Terminating(obj) {
		return
	}
	if status := c.control(resource, obj); status != nil && !tree.Equal(status, obj["status"]) {
		c.store(watch.Modified, resource, tree.With(obj, status, "status"))
	}
}

// control does the work of an object's controller, and returns the object's status. It returns nil for no change.
func (c *Cluster) control(resource schema.GroupResource, obj tree.Object) tree.Object {
	switch resource.String() {
	case "pods":
		return controlTyped(obj, c.runPod)
	case "replicasets.apps":
		return controlTyped(obj, c.runReplicaSet)
	case "deployments.apps":
		return controlTyped(obj, c.runDeployment)
	case "statefulsets.apps":
		return controlTyped(obj, c.runStatefulSet)
	case "daemonsets.apps":
		return controlTyped(obj, c.runDaemonSet)
	case "jobs.batch":
		return controlTyped(obj, c.runJob)
	case "namespaces":
		return tree.Object{"phase": string(corev1.NamespaceActive)}
	case "persistentvolumeclaims":
		return controlTyped(obj, bindClaim)
	case definitions.String():
		return tree.Object{"acceptedNames": tree.Map(obj, "spec", "names"), "conditions": []any{
			tree.Object{"type": "NamesAccepted", "status": "True"}, tree.Object{"type": "Established", "status": "True"},
		}}
	}
	return nil
}

// controlTyped runs a controller that sets the status of a Go value.
func controlTyped[T any](obj tree.Object, run func(*T)) tree.Object {
	typed := typedAs[T](obj)
	run(typed)
	return tree.Map(treeOf(typed), "status")
}

func typedAs[T any](obj tree.Object) *T {
	typed := new(T)
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj, typed))
	return typed
}

func treeOf[T any](typed *T) tree.Object {
	obj, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	utilruntime.Must(err)
	return obj
}

// bindClaim binds a claim that has no phase yet, as a cluster with a default storage class does.
func bindClaim(claim *corev1.PersistentVolumeClaim) {
	if claim.Status.Phase == "" {
		claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
	}
}

// runPod does what the pod's kubelet would do, up to the state in which the pod stays.
func (c *Cluster) runPod(pod *corev1.Pod) {
	wasRunning := pod.Status.Phase == corev1.PodRunning
	events, err := c.kubelet.Settle(context.Background(), pod)
	utilruntime.Must(err)
	if !wasRunning && pod.Status.Phase == corev1.PodRunning {
		pod.Status.PodIP = c.nextAddress()
		pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	}
	for _, event := range events {
		event.ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "." + strconv.Itoa(len(c.history))}
		c.createIfAbsent(event)
	}
}

// createIfAbsent stores a controller's object. One of the same name that the test made stays.
func (c *Cluster) createIfAbsent(obj runtime.Object) {
	_ = c.add(obj) // It can fail for no other reason.
}
