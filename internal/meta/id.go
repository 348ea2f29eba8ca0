// Package meta identifies objects and kinds, and reads what an object says of itself. It is pure.
package meta

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/tree"
)

// ID identifies an object in any version of its kind. It converts to and from resources.ID.
type ID struct{ Group, Kind, Namespace, Name string }

// The kinds that more than one package treats specially, as [ID.Is] takes them.
const (
	NamespaceKind   = "Namespace"
	CRDKind         = "CustomResourceDefinition.apiextensions.k8s.io"
	ClaimKind       = "PersistentVolumeClaim"
	VolumeKind      = "PersistentVolume"
	StatefulSetKind = "StatefulSet.apps"
	JobKind         = "Job.batch"

	// AdmissionGroup is the group of webhook configurations and admission policies.
	AdmissionGroup = "admissionregistration.k8s.io"
)

// Kind is a kind as one version of the API serves it.
type Kind struct {
	schema.GroupVersionKind
	Resource   string
	Namespaced bool
}

// Ref addresses one object or, without a name, a collection.
type Ref struct {
	Kind
	Namespace, Name string
}

// Ref addresses an object of this kind. It drops the namespace of a cluster-scoped one.
func (k Kind) Ref(namespace, name string) Ref {
	if !k.Namespaced {
		namespace = ""
	}
	return Ref{Kind: k, Namespace: namespace, Name: name}
}

// String gives "Kind namespace/name".
func (r Ref) String() string { return r.ID().String() }

// IDOf identifies an object by what it states.
func IDOf(obj tree.Object) ID {
	gvk := tree.GVK(obj)
	return ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: tree.Namespace(obj), Name: tree.Name(obj)}
}

// ID identifies the object that r addresses.
func (r Ref) ID() ID {
	return ID{Group: r.Group, Kind: r.Kind.Kind, Namespace: r.Namespace, Name: r.Name}
}

// String gives "Kind namespace/name", on one line whatever the name holds.
func (id ID) String() string {
	return printable.Escape(id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/"))
}

// GroupKind returns the object's kind.
func (id ID) GroupKind() schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

// Is reports whether the object is of a kind such as "Secret" or "Job.batch".
func (id ID) Is(kind string) bool {
	name, group, _ := strings.Cut(kind, ".")
	return id.Kind == name && id.Group == group
}

// IsBuiltin reports whether the object's kind comes with Kubernetes.
func (id ID) IsBuiltin() bool {
	_, ok := Builtin(id.GroupKind().WithVersion(""))
	return ok
}

// Compare orders IDs by group, kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Group, other.Group), cmp.Compare(id.Kind, other.Kind),
		cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name))
}

// Containers returns the Namespace and the CRD whose deletion would delete the object.
// A built-in kind has no CRD, so that one is then the name of nothing.
func (r Ref) Containers() [2]ID {
	crds := CRDs()
	return [2]ID{{Kind: NamespaceKind, Name: r.Namespace}, {Group: crds.Group, Kind: crds.Kind, Name: r.Resource + "." + r.Group}}
}
