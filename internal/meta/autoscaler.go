package meta

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/tree"
)

// Scales reports whether obj, which is in the same namespace, is an autoscaler that targets the object with an ID.
func Scales(obj tree.Object, id ID) bool {
	target := tree.Map(obj, "spec", "scaleTargetRef")
	if target["name"] != id.Name {
		return false
	}
	switch kind := tree.String(target, "kind"); tree.GVK(obj).GroupKind() {
	case schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}:
		return kind == id.Kind
	case schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}:
		return cmp.Or(kind, "Deployment") == id.Kind
	}
	return false
}

// ScaledByHPA returns the target of obj, if that is a HorizontalPodAutoscaler.
func ScaledByHPA(obj tree.Object) (target ID, isHPA bool) {
	if tree.GVK(obj).GroupKind() != (schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}) {
		return ID{}, false
	}
	reference := tree.Map(obj, "spec", "scaleTargetRef")
	kind := tree.GVK(reference)
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: tree.Namespace(obj), Name: tree.String(reference, "name")}, true
}

// IsScalable reports whether a kind is a built-in one that has the scale subresource.
func IsScalable(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "ReplicationController":
		return true
	}
	return false
}
