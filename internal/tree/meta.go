package tree

import "k8s.io/apimachinery/pkg/runtime/schema"

// GVK returns the group, version and kind that a Kubernetes object states.
func GVK(o Object) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(String(o, "apiVersion"), String(o, "kind"))
}

// Name returns metadata.name.
func Name(o Object) string { return String(o, "metadata", "name") }

// Namespace returns metadata.namespace.
func Namespace(o Object) string { return String(o, "metadata", "namespace") }

// UID returns metadata.uid.
func UID(o Object) string { return String(o, "metadata", "uid") }

// Version returns metadata.resourceVersion.
func Version(o Object) string { return String(o, "metadata", "resourceVersion") }

// Label returns one label, or "".
func Label(o Object, key string) string { return String(o, "metadata", "labels", key) }

// Annotation returns one annotation, or "".
func Annotation(o Object, key string) string { return String(o, "metadata", "annotations", key) }

// Terminating reports whether the object is being deleted.
func Terminating(o Object) bool { return At(o, "metadata", "deletionTimestamp") != nil }

// Controller returns the owner reference that is marked as the controller, or nil.
func Controller(o Object) Object {
	for _, owner := range Maps(o, "metadata", "ownerReferences") {
		if owner["controller"] == true {
			return owner
		}
	}
	return nil
}

// Condition returns the status condition of a type, or nil.
func Condition(o Object, conditionType string) Object {
	for _, c := range Maps(o, "status", "conditions") {
		if c["type"] == conditionType {
			return c
		}
	}
	return nil
}

// WithOwners returns o with these owner references in place of its own.
func WithOwners(o Object, owners []Object) Object {
	if len(owners) == 0 {
		return Without(o, "metadata", "ownerReferences")
	}
	list := make([]any, len(owners))
	for i, owner := range owners {
		list[i] = owner
	}
	return With(o, list, "metadata", "ownerReferences")
}
