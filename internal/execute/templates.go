package execute

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
)

// hasNewTemplate reports whether the run has replaced the pod template of an item's workload, in this call or an earlier one.
func (it *item) hasNewTemplate() bool {
	if it.planned.HasNewTemplate || !it.planned.ID.RollsOut() {
		return it.planned.HasNewTemplate
	}
	before, stored := it.beforeRun(), it.stored()
	return len(before) > 0 && stored != nil && !plan.HaveSameTemplate(before, stored)
}

// checkTemplates fails the run if someone has put back a template that it has replaced.
func (w waiter) checkTemplates(ctx context.Context, _ plan.Operation, items []*item) error {
	items = where(items, (*item).hasNewTemplate)
	refs := make([]meta.Ref, len(items))
	for i, it := range items {
		refs[i] = it.planned.Ref()
	}
	for i, found := range observe.FindBatch(ctx, w.run.API.Uncached(), refs, w.run.Concurrency) {
		if it := items[i]; found.Err != nil {
			return it.named(found.Err)
		} else if plan.HaveSameTemplate(found.Object, it.beforeRun()) {
			const reason = "another writer has put back its earlier pod template during the run, so its pods are not those that were declared"
			return w.failOn(ctx, it, it.named(&errkind.ConflictError{ID: it.planned.ID, Fields: []string{"spec.template"}, Reason: reason}))
		}
	}
	return nil
}

// noteTemplates lets the next call of a run tell a template that was put back from one that has yet to be written.
func noteTemplates(run *set.Run, items []*item) {
	keys := slices.Clone(run.Templates)
	for _, it := range where(items, (*item).hasNewTemplate) {
		keys = append(keys, set.KeyOf(it.planned.ID, ""))
	}
	run.Templates = slices.Compact(slices.Sorted(slices.Values(keys)))
}
