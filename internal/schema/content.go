package schema

import (
	"strings"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// LastApplied is the annotation in which kubectl keeps a copy of the manifest.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Writable returns obj less its status and the metadata that only the server
// and its controllers write. The result shares structure with obj.
func Writable(obj tree.Object) tree.Object {
	out, metadata := tree.Draft{Object: obj}, tree.Draft{Object: tree.Map(obj, "metadata")}
	out.Remove("status")
	for _, name := range [...]string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink",
	} {
		metadata.Remove(name)
	}
	if metadata.Changed {
		out.Set("metadata", metadata.Object)
	}
	for _, key := range [...]string{"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"} {
		out.Object = tree.Without(out.Object, "metadata", "annotations", key)
	}
	return out.Object
}

// Content is Writable less the bookkeeping of davit and kubectl, which an
// exported manifest carries along and nobody declares.
func Content(obj tree.Object) tree.Object {
	out := Writable(obj)
	for key := range tree.Map(obj, "metadata", "annotations") {
		if key == LastApplied || key == stored.CanaryAnnotation || key == stored.MemberAnnotation || record.IsKey(key) || strings.HasPrefix(key, stored.TookOverPrefix) {
			out = tree.Without(out, "metadata", "annotations", key)
		}
	}
	return tree.Without(out, "metadata", "labels", stored.PartOfLabel)
}
