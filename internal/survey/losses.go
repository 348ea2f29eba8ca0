package survey

import (
	"context"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

// readAheadForGuard starts to read what the data guard will ask about a teardown, which saves up to five round
// trips after the read of its objects. It returns how many of the run's concurrent requests that takes.
func (v *surveyor) readAheadForGuard(ctx context.Context, doomed []meta.ID) int {
	requests := v.Concurrency / 8
	if len(doomed) == 0 || requests == 0 {
		return 0
	}
	v.readsAhead.Go(func() { v.owners.ReadAhead(ctx, v.API, doomed, requests) })
	return requests
}

// findLosses stops at the first object that cannot be judged, since that ends the run.
func (v *surveyor) findLosses(ctx context.Context, all plan.AskLosses) {
	for _, doomed := range all {
		var loss plan.Loss
		g := guard.Guard{API: v.API, Owners: &v.owners, Warn: func(warning string) { loss.Warnings = append(loss.Warnings, warning) }}
		if doomed.IsTeardown {
			loss.Data, loss.Err = g.TakesAlong(ctx, doomed.Live, func(obj tree.Object) bool { return v.facts.Set.HasMember(obj) || v.Set.IsBookkeeping(obj) })
		} else {
			loss.Data, loss.Err = g.HoldsData(ctx, doomed.Live)
		}
		if v.facts.Losses[meta.IDOf(doomed.Live)] = loss; loss.Err != nil {
			return
		}
	}
}
