package meta

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/tree"
)

// Defines returns the kind that a CRD defines.
func Defines(crd tree.Object) schema.GroupKind {
	return schema.GroupKind{Group: tree.String(crd, "spec", "group"), Kind: tree.String(crd, "spec", "names", "kind")}
}

// ServedKinds returns the kind that a CRD defines, in each version that it serves.
func ServedKinds(crd tree.Object) []Kind {
	var kinds []Kind
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if version["served"] == true {
			kinds = append(kinds, DefinedKind(crd, tree.String(version, "name")))
		}
	}
	return kinds
}

// DefinedKind returns the kind that a CRD defines, in one version.
func DefinedKind(crd tree.Object, version string) Kind {
	return Kind{
		GroupVersionKind: Defines(crd).WithVersion(version),
		Resource:         tree.String(crd, "spec", "names", "plural"),
		Namespaced:       tree.String(crd, "spec", "scope") == "Namespaced",
	}
}

// IsEstablished reports whether the server has begun to store the objects of a CRD.
func IsEstablished(crd tree.Object) bool {
	return tree.Condition(crd, "Established")["status"] == "True"
}

// ReplicasPath returns the field that the scale subresource of one version of a CRD writes, such as .spec.replicas.
// It is empty if that version has no scale subresource.
func ReplicasPath(crd tree.Object, version string) string {
	for _, defined := range tree.Maps(crd, "spec", "versions") {
		if defined["name"] == version {
			return tree.String(defined, "subresources", "scale", "specReplicasPath")
		}
	}
	return ""
}
