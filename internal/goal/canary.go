package goal

import (
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/canary"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Canary lets an Apply change a workload that has a canary, or start one.
type Canary struct {
	// Previewed is the workload that the canary was planned for. Any other is [ErrMovedOn]. It may be nil.
	Previewed tree.Object
	// State is stored in the same write. It may be nil.
	State *canary.State
	// HistoryLimit is the revisionHistoryLimit that the canary needs, or 0.
	HistoryLimit int64
}

// ErrMovedOn means that a canary or its workload has changed since it was read.
const ErrMovedOn = jujuerrors.ConstError("the canary's state has changed")

// IsAsPreviewed reports whether live is what a preview was made from, its status aside.
func IsAsPreviewed(previewed, live tree.Object) bool {
	return previewed != nil && live != nil && tree.UID(live) == tree.UID(previewed) && len(merge.Changes(previewed, live)) == 0 &&
		tree.Equal(tree.At(previewed, "metadata", "annotations"), tree.At(live, "metadata", "annotations"))
}

func (c Canary) amend(live, target tree.Object) (tree.Object, error) {
	switch {
	case c.State != nil && canary.Text(live) == c.State.Encode(): // The answer to this very write was lost.
		return live, nil
	case c.Previewed != nil && !IsAsPreviewed(c.Previewed, live):
		return nil, ErrMovedOn
	case c.State == nil:
		return target, nil
	case c.HistoryLimit > 0:
		target = tree.With(target, c.HistoryLimit, "spec", "revisionHistoryLimit")
	}
	return c.State.Store(target), nil
}

// heldFields must not change during a canary: the template, and what only a recreate could change, which would lose the state.
var heldFields = []string{"spec.template", "spec.selector", "spec.serviceName", "spec.podManagementPolicy", "spec.volumeClaimTemplates"}

// containCanary keeps an Apply from turning a canary that is in progress into a full rollout.
func containCanary(id meta.ID, live, target tree.Object) (tree.Object, error) {
	if canary.Text(live) == "" {
		return target, nil
	}
	for _, field := range merge.Fields(merge.Effective(merge.Changes(live, target))) {
		if slices.ContainsFunc(heldFields, func(held string) bool { return merge.Within(field, held) }) {
			return nil, &errkind.ConflictError{ID: id, Reason: "a canary is in progress and this would change " + field + "; promote or abort it first"}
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

// withDeferredStrategy notes in a canary's state the update strategy that an Apply declares or drops meanwhile, so
// that the promotion sets it. merged is target before the canary has pinned its own.
func (g Goal) withDeferredStrategy(merged, target tree.Object) tree.Object {
	if canary.Text(target) == "" || g.Directive.Canary != nil || g.Declaration == nil || g.Policy.Update == policy.Never {
		return target
	}
	declared := tree.Map(g.Intent, "spec", "updateStrategy")
	if declared == nil && tree.String(merged, "spec", "updateStrategy", "type") == "" {
		declared = tree.Object{"type": "RollingUpdate"}
	}
	state, err := canary.Decode(canary.Text(target))
	if err != nil || isPartOf(declared, state.New.Strategy) {
		return target
	}
	state.New.Strategy = declared
	return tree.With(target, state.Encode(), "metadata", "annotations", stored.CanaryAnnotation)
}

// isPartOf compares values as text, since a stored state has its numbers as floats.
func isPartOf(part, whole tree.Object) bool {
	for name, value := range part {
		isThere := value == nil || fmt.Sprint(value) == fmt.Sprint(whole[name])
		if inner := tree.Map(part, name); inner != nil {
			isThere = isPartOf(inner, tree.Map(whole, name))
		}
		if !isThere {
			return false
		}
	}
	return true
}
