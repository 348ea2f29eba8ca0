package execute

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Rehearse finds out what a wrapper would send for an object, by a dry run of a copy. Nothing is approved, so that ends before its first request.
func (o Options) Rehearse(ctx context.Context, object plan.Object, value declare.Value) (goal.Target, bool) {
	understudy, isWhole := value.Copy()
	if !isWhole {
		return goal.Target{}, false
	}
	object.Directive.NotesAttempts, object.Directive.Approved = true, &goal.Approval{}
	opts := append(slices.Clone(o.Applies), resources.DryRun(true), resources.Live{ID: resources.ID(object.ID), Object: unstructuredOf(object.Live)})
	for _, manager := range object.TakeOver {
		opts = append(opts, resources.TakeOver(manager))
	}
	_, _ = understudy.Apply(run.With(ctx, run.Run{DryRun: true, Directive: &object.Directive}), o.Client, opts...) // Its attempts say all.
	attempts := run.From(ctx).Journal.TakeAttempts(object.ID)
	if len(attempts) == 0 {
		return goal.Target{}, false
	}
	return attempts[len(attempts)-1].Target, true
}
