package fakecluster

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/internal/tree"
)

// DefaultNodes is the number of nodes in a cluster that was given none.
const DefaultNodes = 3

// seed stores the first objects: CRDs before all others, and nodes if there are none.
func (c *Cluster) seed(objects []runtime.Object) error {
	if slices.Contains(objects, nil) {
		return fmt.Errorf("object %d is nil", slices.Index(objects, nil)+1)
	}
	var crds, others []runtime.Object
	for _, obj := range objects {
		if kindOf(obj) == meta.CRDs().GroupVersionKind {
			crds = append(crds, obj)
		} else {
			others = append(others, obj)
		}
	}
	if !slices.ContainsFunc(others, func(obj runtime.Object) bool { return kindOf(obj) == corev1.SchemeGroupVersion.WithKind("Node") }) {
		for i := range DefaultNodes {
			others = append(others, nodes.NewNode(nodes.Name(i+1), nil))
		}
	}
	for _, obj := range slices.Concat(crds, others) {
		if err := c.add(obj); err != nil {
			return err
		}
	}
	return nil
}

// add stores an object as it is given, with its status, UID and generation if it has them.
func (c *Cluster) add(given runtime.Object) error {
	gvk := kindOf(given)
	k, served := c.kindNamed(gvk)
	switch {
	case gvk.Empty():
		return fmt.Errorf("a %T needs its apiVersion and kind", given)
	case !served:
		return fmt.Errorf("kind %s in %s needs its CRD among the objects", gvk.Kind, gvk.GroupVersion())
	}
	obj, err := k.encode(given)
	if err != nil {
		return fmt.Errorf("a %s: %w", gvk.Kind, err)
	}
	ref := k.Ref(cmp.Or(tree.Namespace(obj), metav1.NamespaceDefault), tree.Name(obj))
	created, err := request{cluster: c, kind: k, namespace: ref.Namespace}.prepareNew(obj)
	if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	for _, field := range []string{"uid", "generation", "creationTimestamp"} {
		if value := tree.At(obj, "metadata", field); value != nil {
			created = tree.With(created, value, "metadata", field)
		}
	}
	c.store(watch.Added, k.resource(), created)
	return nil
}

func kindOf(obj runtime.Object) schema.GroupVersionKind {
	if kinds, _, err := goTypes().ObjectKinds(obj); err == nil {
		return kinds[0]
	}
	return obj.GetObjectKind().GroupVersionKind()
}
