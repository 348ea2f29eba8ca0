package execute

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// expected returns what the run's writes so far ask of each object. Of two writes to one object, the later counts.
func (w waiter) expected() map[meta.ID]run.Expected {
	e, all := w.run, map[meta.ID]run.Expected{}
	minimums := map[meta.ID]int64{}
	e.Reporter.locked(func() {
		for _, it := range e.items {
			o, stored := it.planned, it.stored()
			if stored == nil || o.IsDelete() {
				continue
			}
			all[o.ID] = run.Expected{Before: it.beforeRun(), Written: stored, Manager: e.plan.Shape.Manager, Update: o.Update}
			if target, isAutoscaler := meta.ScaledByHPA(stored); isAutoscaler && e.API.Real() { // The fake has no autoscaling.
				minimums[target] = max(minimums[target], minReplicas(stored))
			}
		}
	})
	for target, minimum := range minimums {
		expected := all[target]
		expected.MinReplicas = minimum
		all[target] = expected
	}
	return all
}

// scaledOutside returns the workloads outside the run that lack pods for a minimum that one of its autoscalers has raised.
// It leaves out one that is absent or may not be read, since an autoscaler does not need its target.
func (w waiter) scaledOutside(ctx context.Context, items []*item) (outside []*item, err error) {
	for _, autoscaler := range where(items, w.mayHaveRaisedMinimum) {
		id, _ := meta.ScaledByHPA(autoscaler.stored())
		kind, isBuiltin := meta.BuiltinNamed(id.GroupKind().String())
		if !isBuiltin || slices.ContainsFunc(w.run.items, func(it *item) bool { return it.planned.ID == id }) {
			continue
		}
		live, err := w.run.API.Find(ctx, kind.Ref(id.Namespace, id.Name))
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, autoscaler.named(err)
		}
		if live != nil && tree.Int(live, "status", "availableReplicas") < minReplicas(autoscaler.stored()) {
			it := &item{planned: &plan.Object{ID: id}, Item: Item{ID: resources.ID(id), Action: Waiting}}
			it.value.Resource = declare.Identity(live)
			outside = append(outside, it)
		}
	}
	return outside, nil
}

// beforeRun returns the object as the first attempt of the run has found it, or nil.
func (it *item) beforeRun() tree.Object {
	if it.planned.BeforeOpenRun != nil {
		return it.planned.BeforeOpenRun
	}
	return treeOf(it.Change.Before)
}

// mayHaveRaisedMinimum is true for each autoscaler of a run that continues with no journal, since an earlier attempt may have written it.
func (w waiter) mayHaveRaisedMinimum(it *item) bool {
	_, isAutoscaler := meta.ScaledByHPA(it.stored())
	isUnknown := w.run.continues() && w.run.opening().Run.IsUnrecorded
	return isAutoscaler && w.run.API.Real() && (isUnknown || minReplicas(it.stored()) > minReplicas(it.beforeRun()))
}

// minReplicas is at least one, since an autoscaler scales nothing up from zero for its minimum.
func minReplicas(autoscaler tree.Object) int64 {
	return max(tree.Int(autoscaler, "spec", "minReplicas"), 1)
}
