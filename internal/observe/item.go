package observe

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/builtin"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// Item is one state of an object. It is shared: change neither form.
type Item struct {
	Tree tree.Object
	// Object returns what [Decode] makes of the tree, which it does on first use.
	Object func() status.Object
}

func newItem(obj tree.Object) *Item {
	return &Item{Tree: obj, Object: sync.OnceValue(func() status.Object { return Decode(obj) })}
}

// isSameAs reports whether obj is this state. The fake's objects have no version to tell by.
func (i *Item) isSameAs(obj tree.Object) bool {
	return i != nil && tree.Version(i.Tree) == tree.Version(obj) && tree.Equal(i.Tree, obj)
}

// Decode gives an object its Go type, if it is of a built-in kind and fits that
// type. A type that an embedder has registered in client-go's scheme is not used.
func Decode(obj tree.Object) status.Object {
	raw := &unstructured.Unstructured{Object: withoutManagedFields(obj)}
	typed, err := builtin.Scheme().New(raw.GroupVersionKind())
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, typed) != nil {
		return raw
	}
	if obj, ok := typed.(status.Object); ok {
		return obj
	}
	return raw
}

// withoutManagedFields leaves those of a revision, which say when it was rolled back to.
func withoutManagedFields(obj tree.Object) tree.Object {
	if obj["kind"] == "ControllerRevision" {
		return obj
	}
	return tree.Without(obj, "metadata", "managedFields")
}

// objectsOf returns those of the items that have the Go type T.
func objectsOf[T status.Object](items []*Item) []T {
	objects := make([]T, 0, len(items))
	for _, item := range items {
		if obj, ok := item.Object().(T); ok {
			objects = append(objects, obj)
		}
	}
	return objects
}
