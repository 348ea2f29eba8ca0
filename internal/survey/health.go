package survey

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/status"
)

// findTroubles reads the pods only of those workloads that are not active by their own status.
func (v *surveyor) findTroubles(ctx context.Context, workloads plan.AskHealth) {
	now := v.API.Clock().Now()
	var suspects []meta.Ref
	for _, live := range workloads {
		if v.facts.Troubles[meta.IDOf(live)] == "" && status.Compute(observe.Decode(live), status.Related{}, now).Status != status.Active {
			suspects = append(suspects, v.facts.Kinds[tree.GVK(live)].Kind.Ref(tree.Namespace(live), tree.Name(live)))
		}
	}
	if len(suspects) == 0 {
		return
	}
	isFailure := func(c status.Cause) bool {
		return c.Class != "" && c.Class != status.ClassHeld && c.Class != status.ClassCapacity
	}
	isUnready := func(c status.Cause) bool {
		return c.Class == status.ClassCapacity || wait.RunsUnready(c)
	}
	for i, seen := range (observe.Observer{API: v.API}).Read(ctx, suspects, now) {
		switch {
		case seen.Report.Status == status.Error || slices.ContainsFunc(seen.Report.Causes, isFailure):
			v.facts.Troubles[suspects[i].ID()] = plan.Failing
		case slices.ContainsFunc(seen.Report.Causes, isUnready):
			v.facts.Troubles[suspects[i].ID()] = plan.Unready
		}
	}
}
