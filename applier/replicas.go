package applier

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// warnOfDeclaredReplicas names each workload whose declared replicas undo the work of an autoscaler.
// It knows those in the batch, and those that have scaled the object, so it sends no request.
func (b *batch) warnOfDeclaredReplicas() {
	autoscalers := map[[2]string][]tree.Object{} // by the namespace and name of their target
	for _, t := range where(b.tasks, (*task).isApply) {
		if name := tree.String(t.intent(), "spec", "scaleTargetRef", "name"); name != "" {
			target := [2]string{t.key().Namespace, name}
			autoscalers[target] = append(autoscalers[target], t.intent())
		}
	}
	for _, t := range where(b.tasks, (*task).declaresReplicas) {
		targetsIt := func(autoscaler tree.Object) bool { return run.Scales(autoscaler, t.object.Ref()) }
		if wasAutoscaled(t.object.Live) || slices.ContainsFunc(autoscalers[[2]string{t.key().Namespace, t.key().Name}], targetsIt) {
			t.warnings = append(t.warnings, fmt.Sprintf("an autoscaler targets it, and each apply sets spec.replicas back; "+
				"drop that field, or add the annotation %signore: spec.replicas", policy.Prefix))
		}
	}
}

func (t *task) declaresReplicas() bool {
	isDeclaration := t.isApply() && !t.object.Observation && t.update != policy.Never
	return isDeclaration && tree.At(t.policy.WithoutIgnored(t.intent()), "spec", "replicas") != nil
}

// wasAutoscaled reports whether the controller of HorizontalPodAutoscalers has set an object's replicas.
func wasAutoscaled(live tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(live, "metadata", "managedFields"), func(entry tree.Object) bool {
		return entry["subresource"] == "scale" && (entry["manager"] == "kube-controller-manager" || entry["manager"] == "keda")
	})
}
