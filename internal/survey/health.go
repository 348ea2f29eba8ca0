package survey

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// isAnyFailing reads the pods only of those workloads that are not active by their own status.
func (v *surveyor) isAnyFailing(ctx context.Context, workloads plan.AskHealth) bool {
	now := v.API.Clock().Now()
	var suspects []meta.Ref
	for _, live := range workloads {
		if status.Compute(observe.Decode(live), status.Related{}, now).Status != status.Active {
			suspects = append(suspects, v.facts.Kinds[tree.GVK(live)].Kind.Ref(tree.Namespace(live), tree.Name(live)))
		}
	}
	if len(suspects) == 0 {
		return false
	}
	return slices.ContainsFunc(observe.Observer{API: v.API}.Read(ctx, suspects, now), func(seen observe.Observation) bool {
		isFailure := func(c status.Cause) bool {
			return c.Class != "" && c.Class != status.ClassHeld && c.Class != status.ClassCapacity
		}
		return seen.Report.Status == status.Error || slices.ContainsFunc(seen.Report.Causes, isFailure)
	})
}
