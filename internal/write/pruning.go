package write

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// mayBePruned reports whether the server may find an unknown field in a custom resource. It refuses a POST that has
// one, but checks an apply against a looser form of the CRD's schema, and then drops the field without a word.
func mayBePruned(obj, crd tree.Object) bool {
	versions := tree.Maps(crd, "spec", "versions")
	at := slices.IndexFunc(versions, func(version tree.Object) bool { return version["name"] == tree.GVK(obj).Version })
	if at < 0 {
		return true
	}
	// An apply is as strict as a POST about the object's own metadata.
	content := tree.Without(tree.Without(tree.Without(obj, "apiVersion"), "kind"), "metadata")
	return hasUnknownField(tree.Map(versions[at], "schema", "openAPIV3Schema"), content, false)
}

// hasUnknownField follows the server's pruning, in which a missing schema knows no field. isOpen is true within
// a list that preserves unknown fields. The metadata of an embedded resource counts as unknown, since no schema describes it.
func hasUnknownField(schema tree.Object, value any, isOpen bool) bool {
	isOpen = isOpen || schema["x-kubernetes-preserve-unknown-fields"] == true
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(entry any) bool { return hasUnknownField(tree.Map(schema, "items"), entry, isOpen) })
	case tree.Object:
		if schema["x-kubernetes-embedded-resource"] == true && value["metadata"] != nil {
			return true
		}
		for name, member := range value {
			memberSchema := tree.Map(schema, "properties", name)
			isDescribed := memberSchema != nil || schema["additionalProperties"] != nil
			if memberSchema == nil {
				memberSchema = tree.Map(schema, "additionalProperties")
			}
			if !isDescribed && !isOpen || isDescribed && hasUnknownField(memberSchema, member, false) {
				return true
			}
		}
	}
	return false
}
