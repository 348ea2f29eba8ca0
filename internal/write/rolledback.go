package write

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

// revisionsOf returns the ReplicaSets or ControllerRevisions of a workload
// that `kubectl rollout undo` may have written. For any other object it sends no request.
func (a *applying) revisionsOf(ctx context.Context, live tree.Object) ([]tree.Object, error) {
	if a.goal.Declaration == nil || a.goal.Policy.Update == policy.Never {
		return nil, nil
	}
	name := a.goal.Declaration.RevisionKind(live)
	if name == "" {
		return nil, nil
	}
	selector := labels.Set{}
	for key, value := range tree.Map(live, "spec", "selector", "matchLabels") {
		selector[key], _ = value.(string)
	}
	kind := meta.MustBuiltin("apps", name)
	page, err := a.api.List(ctx, kind, a.ref.Namespace, metav1.ListOptions{LabelSelector: selector.String()})
	if apierrors.IsForbidden(err) {
		a.warn("it may have been rolled back by kubectl, so fields that are no longer declared may stay, since " + kind.Resource + " cannot be listed")
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("listing its %s: %w", kind.Resource, err)
	}
	return slices.DeleteFunc(slices.Clone(page.Items), func(revision tree.Object) bool { return tree.Controller(revision)["uid"] != tree.UID(live) }), nil
}
