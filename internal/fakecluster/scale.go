package fakecluster

import (
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
)

// scalePaths says which fields of an object its scale subresource shows. Only a custom resource has a path for its selector.
type scalePaths struct{ spec, status, selector []string }

func builtinScalePaths(kind schema.GroupKind) scalePaths {
	if !meta.IsScalable(kind) {
		return scalePaths{}
	}
	return scalePaths{spec: []string{"spec", "replicas"}, status: []string{"status", "replicas"}}
}

// customScalePaths reads one of the versions in a CRD.
func customScalePaths(version tree.Object) scalePaths {
	path := func(name string) []string {
		if text := tree.String(version, "subresources", "scale", name); text != "" {
			return strings.Split(strings.TrimPrefix(text, "."), ".")
		}
		return nil
	}
	return scalePaths{path("specReplicasPath"), path("statusReplicasPath"), path("labelSelectorPath")}
}

func (p scalePaths) scaleOf(obj tree.Object) *autoscalingv1.Scale {
	whole := &unstructured.Unstructured{Object: obj}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: whole.GetNamespace(), Name: whole.GetName(), UID: whole.GetUID(),
			ResourceVersion: whole.GetResourceVersion(), CreationTimestamp: whole.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: int32(tree.Int(obj, p.spec...))},
		Status: autoscalingv1.ScaleStatus{Replicas: int32(tree.Int(obj, p.status...)), Selector: tree.String(obj, p.selector...)},
	}
	if meta.IDOf(obj).IsBuiltin() {
		scale.Status.Selector, _ = observe.PodSelector(observe.Decode(obj))
		if tree.At(obj, p.spec...) == nil { // The fake has not filled in the default.
			scale.Spec.Replicas = 1
		}
	}
	return scale
}

// answerOnScale answers an action on the scale subresource.
func (r request) answerOnScale(action k8stesting.Action) (runtime.Object, error) {
	var obj tree.Object
	var err error
	switch a := action.(type) {
	case k8stesting.GetActionImpl:
		obj, err = r.get(a.Name)
	case k8stesting.UpdateActionImpl:
		obj, err = r.writtenBy(a.UpdateOptions.FieldManager, a.UpdateOptions.DryRun).updateScale(a.Object)
	case k8stesting.PatchActionImpl:
		obj, err = r.writtenBy(a.PatchOptions.FieldManager, a.PatchOptions.DryRun).patchScale(a)
		if err == nil && r.kind.typed && a.PatchType != types.ApplyPatchType {
			return r.kind.decode(obj) // A typed client's Patch panics on an answer of any other type.
		}
	default:
		err = apierrors.NewMethodNotSupported(r.kind.resource(), action.GetVerb()+" scale")
	}
	if err != nil {
		return nil, err
	}
	return r.kind.scale.scaleOf(obj), nil
}

// updateScale writes a Scale, which may be unstructured, and returns the whole object.
func (r request) updateScale(sent runtime.Object) (tree.Object, error) {
	scale, err := runtime.DefaultUnstructuredConverter.ToUnstructured(sent)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	live, err := r.get(tree.Name(scale))
	if err != nil {
		return nil, err
	}
	if err := r.checkPreconditions(live, tree.UID(scale), tree.Version(scale)); err != nil {
		return nil, err
	}
	replicas := tree.Int(scale, "spec", "replicas")
	if replicas < 0 {
		negative := field.Invalid(field.NewPath("spec", "replicas"), replicas, "must be greater than or equal to 0")
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: autoscalingv1.GroupName, Kind: "Scale"}, tree.Name(live), field.ErrorList{negative})
	}
	return r.replace(live, r.trackFields(live, tree.With(live, replicas, r.kind.scale.spec...))), nil
}

// patchScale takes a server-side apply for a merge patch, so that never conflicts.
func (r request) patchScale(action k8stesting.PatchActionImpl) (tree.Object, error) {
	live, err := r.get(action.Name)
	if err != nil {
		return nil, err
	}
	if action.PatchType == types.ApplyPatchType {
		action.PatchType = types.MergePatchType
	}
	scale, err := patched(r.kind.scale.scaleOf(live), action)
	if err != nil {
		return nil, err
	}
	return r.updateScale(scale)
}

// AsScale returns the untyped answer of a scale subresource as a Scale. That of a patch is the whole workload, for the sake of typed clients.
func AsScale(answer runtime.Object) runtime.Object {
	whole, isUntyped := answer.(*unstructured.Unstructured)
	if !isUntyped || !meta.IsScalable(whole.GroupVersionKind().GroupKind()) {
		return answer
	}
	scale := builtinScalePaths(whole.GroupVersionKind().GroupKind()).scaleOf(whole.Object)
	scale.SetGroupVersionKind(autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
	return &unstructured.Unstructured{Object: treeOf(scale)}
}
