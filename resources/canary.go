package resources

import (
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// containCanary keeps an Apply from turning a canary that is in progress into a full rollout.
func containCanary(ref meta.Ref, live, target tree.Object) (tree.Object, error) {
	if tree.Annotation(live, stored.CanaryAnnotation) == "" {
		return target, nil
	}
	for _, field := range merge.Fields(merge.Effective(merge.Changes(live, target))) {
		if merge.Within(field, "spec.template") {
			return nil, &errkind.ConflictError{ID: ref.ID(), Reason: "a canary is in progress and this would change " + field + "; promote or abort it first"}
		}
	}
	// The history holds the revision that an abort returns to.
	for _, field := range []string{"updateStrategy", "revisionHistoryLimit"} {
		if pinned := tree.At(live, "spec", field); pinned != nil {
			target = tree.With(target, pinned, "spec", field)
		}
	}
	return target, nil
}
