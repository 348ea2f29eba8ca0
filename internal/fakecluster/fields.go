package fakecluster

import (
	"cmp"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/applyconfigurations"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/tree"
)

// unnamedManager owns the fields of a write that names no field manager.
const unnamedManager = "test"

var builtinSchemas = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(goTypes()) })

// fieldManager returns the API server's own keeper of managedFields. It takes a custom resource's lists as atomic.
func (r request) fieldManager() *managedfields.FieldManager {
	schemas := managedfields.NewDeducedTypeConverter()
	if r.kind.typed {
		schemas = builtinSchemas()
	}
	manager, err := managedfields.NewDefaultFieldManager(schemas, sameFields{}, unstructuredscheme.NewUnstructuredDefaulter(),
		unstructuredscheme.NewUnstructuredCreator(), r.kind.GroupVersionKind, r.kind.GroupVersion(), r.subresource, nil)
	utilruntime.Must(err) // It fails only without a type converter.
	return manager
}

// trackFields returns obj with the managedFields that follow from writing it over live, which may be nil.
func (r request) trackFields(live, obj tree.Object) tree.Object {
	tracked := r.fieldManager().UpdateNoErrors(r.copyOf(live), r.copyOf(obj), cmp.Or(r.manager, unnamedManager))
	return tracked.(*unstructured.Unstructured).Object
}

// apply is a server-side apply.
func (r request) apply(action k8stesting.PatchActionImpl) (tree.Object, error) {
	var sent tree.Object
	if err := yaml.Unmarshal(action.Patch, &sent); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	live, err := r.get(action.Name)
	if live != nil {
		err = r.checkPreconditions(live, tree.UID(sent), tree.Version(sent))
	} else if !r.onStatus() {
		err = nil // The apply creates it.
	}
	if err != nil {
		return nil, err
	}
	force := action.PatchOptions.Force != nil && *action.PatchOptions.Force
	applied, err := r.fieldManager().Apply(r.copyOf(live), r.copyOf(tree.With(sent, action.Name, "metadata", "name")), r.manager, force)
	if err != nil {
		return nil, err
	}
	obj, err := r.kind.encode(applied)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	obj = copyField(r.writable(live, obj), obj, "metadata", "managedFields")
	if live == nil {
		return r.insert(obj)
	}
	return r.replace(live, obj), nil
}

func (r request) copyOf(obj tree.Object) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: tree.Copy(r.kind.stamp(obj))}
}

// sameFields converts between versions by leaving the object as it is.
type sameFields struct{ runtime.ObjectConvertor }

func (sameFields) ConvertToVersion(obj runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return obj, nil
}
