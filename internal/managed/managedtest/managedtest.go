// Package managedtest writes objects through the API server's own field manager, so that tests
// without a cluster get real managedFields. It fills in no defaults.
package managedtest

import (
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/tree"
)

var builtinTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// Apply is a server-side apply of config onto live, which is nil for a create. It fails the test on a conflict.
func Apply(t *testing.T, live, config tree.Object, manager string) tree.Object {
	t.Helper()
	return write(t, live, config, func(m *managedfields.FieldManager, live, config runtime.Object) (runtime.Object, error) {
		return m.Apply(live, config, manager, false)
	})
}

// Update replaces live, which is nil for a create, with target.
func Update(t *testing.T, live, target tree.Object, manager string) tree.Object {
	t.Helper()
	return write(t, live, target, func(m *managedfields.FieldManager, live, target runtime.Object) (runtime.Object, error) {
		return m.Update(live, target, manager)
	})
}

func write(t *testing.T, live, sent tree.Object, do func(m *managedfields.FieldManager, live, sent runtime.Object) (runtime.Object, error)) tree.Object {
	t.Helper()
	if live == nil {
		live = tree.Object{"apiVersion": sent["apiVersion"], "kind": sent["kind"]}
	}
	types := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(tree.GVK(sent)) {
		types = builtinTypes()
	}
	manager := managedfieldstest.NewFakeFieldManager(types, tree.GVK(sent))
	result, err := do(manager, &unstructured.Unstructured{Object: tree.Copy(live)}, &unstructured.Unstructured{Object: tree.Copy(sent)})
	if err != nil {
		t.Fatal(err)
	}
	return tree.Copy(result.(*unstructured.Unstructured).Object)
}
