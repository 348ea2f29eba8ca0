package observe

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// source finds objects, in the cluster or in a cache of it.
type source interface {
	find(ctx context.Context, q query) ([]status.Object, error)
}

// query asks for the objects of a collection that have one of the keys, all of one index.
type query struct {
	collection kube.Ref
	keys       []key
	// labels is a selector that every wanted object matches. It may be empty.
	labels string
	// subject is true when the query is for an object that is to be judged.
	subject bool
	// polled is true for a kind that is not worth a watch, or must not be cached whole.
	polled bool
}

// key finds objects by a name. Telling apart objects of one name, by their
// UIDs, is left to the judge.
type key struct {
	index index
	name  string
}

type index int

const (
	byName index = iota
	byController
	bySubject // of an event
	byClaim   // of a pod
)

func named(name string) key { return key{byName, name} }

func keysOf(obj status.Object) []key {
	keys := []key{named(obj.GetName())}
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		keys = append(keys, key{byController, owner.Name})
	}
	switch obj := obj.(type) {
	case *corev1.Event:
		keys = append(keys, key{bySubject, obj.InvolvedObject.Name})
	case *corev1.Pod:
		for _, claim := range claimsOf(obj) {
			keys = append(keys, key{byClaim, claim})
		}
	}
	return keys
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

// table holds the objects of one collection, by key and then by name.
type table map[key]map[string]status.Object

func tableOf(items []tree.Object) table {
	t := make(table, len(items))
	for _, item := range items {
		t.put(Decode(item))
	}
	return t
}

// put adds or replaces an object, and returns the keys whose answers change.
func (t table) put(obj status.Object) []key {
	changed := t.remove(obj.GetName())
	for _, k := range keysOf(obj) {
		if t[k] == nil {
			t[k] = make(map[string]status.Object, 1)
		}
		t[k][obj.GetName()] = obj
		changed = append(changed, k)
	}
	return changed
}

// remove returns the keys whose answers change.
func (t table) remove(name string) []key {
	old := t[named(name)][name]
	if old == nil {
		return nil
	}
	keys := keysOf(old)
	for _, k := range keys {
		if delete(t[k], name); len(t[k]) == 0 {
			delete(t, k)
		}
	}
	return keys
}

func (t table) find(keys []key) []status.Object {
	var found []status.Object
	for _, k := range keys {
		for _, obj := range t[k] {
			found = append(found, obj)
		}
	}
	return found
}

// Decode gives an object its Go type, if it has one and fits it. It takes over item.
func Decode(item tree.Object) status.Object {
	raw := &unstructured.Unstructured{Object: item}
	// A revision's managed fields say when it was rolled back to. Others only take room.
	if raw.GetKind() != "ControllerRevision" {
		raw.SetManagedFields(nil)
	}
	typed, err := scheme.Scheme.New(raw.GroupVersionKind())
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(item, typed) != nil {
		return raw
	}
	if obj, ok := typed.(status.Object); ok {
		return obj
	}
	return raw
}
