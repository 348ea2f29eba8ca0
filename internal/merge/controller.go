package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// declaredOwners returns the owner references of live that a field manager's record declares, each with the names declared in it.
func declaredOwners(live tree.Object, recordKey string) (references []tree.Object, declared []record.Fields) {
	fields, _ := record.Decode(tree.Annotation(live, recordKey)) // A record that cannot be read declares nothing.
	metadata, _ := fields.Lookup("metadata")
	entries, _ := metadata.Lookup("ownerReferences")
	key := schema.For(tree.GVK(live)).Field("metadata").Field("ownerReferences").Key
	for _, reference := range tree.Maps(live, "metadata", "ownerReferences") {
		if names, ok := entries.Lookup(keyOf(key, reference)); ok {
			references, declared = append(references, reference), append(declared, names)
		}
	}
	return references, declared
}

// DeclaredOwners returns the owner references of live that a field manager declared, and that nobody else added.
func DeclaredOwners(live tree.Object, manager string) []tree.Object {
	references, _ := declaredOwners(live, record.Key(manager))
	return references
}

// DeclaresController reports whether live's controller was declared by a field manager, as opposed to having adopted
// the object. If that manager has never applied the object, the one that has stands in for it.
func DeclaresController(live tree.Object, manager string) bool {
	hasOwnRecord := tree.Annotation(live, record.Key(manager)) != ""
	for key := range tree.Map(live, "metadata", "annotations") {
		if !record.IsKey(key) || hasOwnRecord && key != record.Key(manager) {
			continue
		}
		references, declared := declaredOwners(live, key)
		if i := slices.IndexFunc(references, func(reference tree.Object) bool { return reference["controller"] == true }); i >= 0 {
			if _, isDeclared := declared[i].Lookup("controller"); isDeclared {
				return true
			}
		}
	}
	return false
}
