package meta

import (
	"iter"
	"maps"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// Typed is a kind that kubernetes.Interface has a client for.
type Typed struct {
	Kind
	GoType              reflect.Type
	GroupGetter, Getter string // such as AppsV1 and DaemonSets
}

type builtinTable struct {
	byVersion map[schema.GroupVersionKind]Typed
	newest    map[schema.GroupKind]Kind
}

// builtins is read off kubernetes.Interface, so a built-in kind costs no discovery request.
var builtins = sync.OnceValue(func() builtinTable {
	table := builtinTable{map[schema.GroupVersionKind]Typed{}, map[schema.GroupKind]Kind{}}
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			kind, ok := describeGetter(getter)
			if !ok {
				continue
			}
			kind.GroupGetter = group.Name
			table.byVersion[kind.GroupVersionKind] = kind
			known, ok := table.newest[kind.GroupKind()]
			if !ok || version.CompareKubeAwareVersionStrings(kind.Version, known.Version) > 0 {
				table.newest[kind.GroupKind()] = kind.Kind
			}
		}
	}
	return table
})

func describeGetter(getter reflect.Method) (Typed, bool) {
	if getter.Type.NumOut() != 1 || getter.Name == "RESTClient" {
		return Typed{}, false
	}
	get, ok := getter.Type.Out(0).MethodByName("Get")
	if !ok || get.Type.Out(0).Kind() != reflect.Pointer {
		return Typed{}, false
	}
	goType := get.Type.Out(0).Elem()
	obj, _ := reflect.New(goType).Interface().(runtime.Object)
	kinds, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		return Typed{}, false
	}
	kind := Kind{GroupVersionKind: kinds[0], Resource: strings.ToLower(getter.Name), Namespaced: getter.Type.NumIn() == 1}
	return Typed{Kind: kind, GoType: goType, Getter: getter.Name}, true
}

// Builtin describes a kind of k8s.io/api, a CRD or an APIService, without asking the server.
// An empty version means the newest one.
func Builtin(gvk schema.GroupVersionKind) (Kind, bool) {
	for _, kind := range [...]Kind{CRDs(), apiServices()} {
		if gvk.GroupKind() == kind.GroupKind() && (gvk.Version == "" || gvk.Version == kind.Version) {
			return kind, true
		}
	}
	if gvk.Version == "" {
		kind, ok := builtins().newest[gvk.GroupKind()]
		return kind, ok
	}
	kind, ok := builtins().byVersion[gvk]
	return kind.Kind, ok
}

// TypedKind describes a kind of k8s.io/api in one version.
func TypedKind(gvk schema.GroupVersionKind) (Typed, bool) {
	kind, ok := builtins().byVersion[gvk]
	return kind, ok
}

// TypedKinds yields each kind of k8s.io/api in its newest version.
func TypedKinds() iter.Seq[Kind] { return maps.Values(builtins().newest) }

// MustBuiltin is Builtin for a kind named in the code, in its newest version.
func MustBuiltin(group, kind string) Kind {
	found, ok := Builtin(schema.GroupVersionKind{Group: group, Kind: kind})
	if !ok {
		panic("no built-in kind " + kind + "." + group)
	}
	return found
}

// CRDs returns the kind CustomResourceDefinition.
func CRDs() Kind {
	gvk := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	return Kind{GroupVersionKind: gvk, Resource: "customresourcedefinitions"}
}

func apiServices() Kind {
	gvk := schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
	return Kind{GroupVersionKind: gvk, Resource: "apiservices"}
}

// BuiltinNamed returns the built-in kind of a name that is written in full, such as "Deployment.apps".
func BuiltinNamed(name string) (Kind, bool) {
	return Builtin(schema.ParseGroupKind(name).WithVersion("v1"))
}
