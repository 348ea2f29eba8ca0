package survey

import (
	"context"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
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
func (v *surveyor) findLosses(ctx context.Context, q plan.AskLosses) {
	for _, doomed := range q.Doomed {
		var loss plan.Loss
		g := guard.Guard{API: v.API, Owners: &v.owners, Listed: v.listed, Warn: func(warning string) { loss.Warnings = append(loss.Warnings, warning) }}
		if doomed.IsGuarded {
			g.IsExpendable, g.IsTeardown = q.Going.Has, q.Going.IsTeardown
		}
		loss.Data, loss.Err = g.HoldsData(ctx, doomed.Live)
		if loss.Data != "" && loss.Err == nil && !guard.IsHolder(doomed.Live) {
			loss.WhyKept = g.FirstReason(ctx, doomed.Live, q.Going.WhyNotAlong)
		}
		if v.facts.Losses[meta.IDOf(doomed.Live)] = loss; loss.Err != nil {
			return
		}
	}
}

func (v *surveyor) readContents(ctx context.Context, containers plan.AskContents) {
	listed := make([]map[meta.Ref][]tree.Object, len(containers))
	parallel.Each(containers, v.Concurrency, func(i int, container tree.Object) {
		listed[i] = guard.Guard{API: v.API}.ListContents(ctx, container)
	})
	for i, container := range containers {
		id := meta.IDOf(container)
		for _, collection := range slices.SortedFunc(maps.Keys(listed[i]), func(a, b meta.Ref) int { return a.ID().Compare(b.ID()) }) {
			v.noteKind(collection.Kind)
			v.listed[collection], v.facts.Contents[id] = listed[i][collection], append(v.facts.Contents[id], listed[i][collection]...)
		}
	}
}
