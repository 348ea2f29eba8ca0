package run

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// ScaledObject is the kind of KEDA's autoscaler.
func ScaledObject() schema.GroupKind { return schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"} }

// Scales reports whether obj, which is in ref's namespace, is an autoscaler that targets ref.
func Scales(obj tree.Object, ref meta.Ref) bool {
	target := tree.Map(obj, "spec", "scaleTargetRef")
	if target["name"] != ref.Name {
		return false
	}
	switch kind := tree.String(target, "kind"); tree.GVK(obj).GroupKind() {
	case schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}:
		return kind == ref.Kind.Kind
	case ScaledObject():
		return cmp.Or(kind, "Deployment") == ref.Kind.Kind
	}
	return false
}
