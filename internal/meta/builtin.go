package meta

import (
	"iter"
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

//go:generate go run ./genkinds typed_kinds.go

// typedKind is a row of the generated table.
type typedKind struct {
	group, version, kind, resource string
	isNamespaced                   bool
	// getter returns the method, such as AppsV1().DaemonSets, that gives a clientset's client of the kind.
	getter func(clientset reflect.Value) reflect.Value
}

// Typed is a kind that kubernetes.Interface has a client for.
type Typed struct {
	Kind
	GoType reflect.Type
	getter func(clientset reflect.Value) reflect.Value
}

// Client returns the generated client of the kind, such as AppsV1().DaemonSets(namespace).
func (t Typed) Client(clientset kubernetes.Interface, namespace string) reflect.Value {
	var scope []reflect.Value
	if t.Namespaced {
		scope = append(scope, reflect.ValueOf(namespace))
	}
	return t.getter(reflect.ValueOf(clientset)).Call(scope)[0]
}

type builtinTable struct {
	byVersion map[schema.GroupVersionKind]Typed
	newest    map[schema.GroupKind]Kind
}

// builtins saves a built-in kind its discovery request. A kind that only a later client-go has is discovered like a custom one.
var builtins = sync.OnceValue(func() builtinTable {
	table := builtinTable{map[schema.GroupVersionKind]Typed{}, map[schema.GroupKind]Kind{}}
	for _, row := range typedKinds {
		gvk := schema.GroupVersionKind{Group: row.group, Version: row.version, Kind: row.kind}
		goType, isCompiledIn := scheme.Scheme.AllKnownTypes()[gvk]
		if !isCompiledIn {
			continue
		}
		kind := Kind{GroupVersionKind: gvk, Resource: row.resource, Namespaced: row.isNamespaced}
		table.byVersion[gvk] = Typed{Kind: kind, GoType: goType, getter: row.getter}
		known, ok := table.newest[gvk.GroupKind()]
		if !ok || version.CompareKubeAwareVersionStrings(gvk.Version, known.Version) > 0 {
			table.newest[gvk.GroupKind()] = kind
		}
	}
	return table
})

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
