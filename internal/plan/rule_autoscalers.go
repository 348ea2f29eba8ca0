package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

// noteAutoscalers warns of each workload whose declared replicas undo the work of an autoscaler.
// It knows the autoscalers of the run, and those that have scaled the object.
func noteAutoscalers(d *Draft) {
	autoscalers := map[[2]string][]tree.Object{} // by the namespace and name of their target
	for _, s := range d.where((*subject).isApply) {
		if name := tree.String(s.Intent, "spec", "scaleTargetRef", "name"); name != "" {
			target := [2]string{s.ID.Namespace, name}
			autoscalers[target] = append(autoscalers[target], s.Intent)
		}
	}
	for _, s := range d.where((*subject).isApply) {
		targetsIt := func(autoscaler tree.Object) bool { return meta.Scales(autoscaler, s.ID) }
		isTargeted := slices.ContainsFunc(autoscalers[[2]string{s.ID.Namespace, s.ID.Name}], targetsIt)
		if s.declaresReplicas() && (isTargeted || wasAutoscaled(s.Live)) {
			s.Warnings = append(s.Warnings, "an autoscaler targets it, and each apply sets spec.replicas back; "+
				"drop that field, or add the annotation "+policy.Prefix+"ignore: spec.replicas, as --policy does for a chart")
		}
	}
}

func (s *subject) declaresReplicas() bool {
	return s.isDeclaration() && s.Update != policy.Never && tree.At(s.policy.WithoutIgnored(s.Intent), "spec", "replicas") != nil
}

// wasAutoscaled reports whether the controller of HorizontalPodAutoscalers has set an object's replicas.
func wasAutoscaled(live tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(live, "metadata", "managedFields"), func(entry tree.Object) bool {
		return entry["subresource"] == "scale" && (entry["manager"] == "kube-controller-manager" || entry["manager"] == "keda")
	})
}
