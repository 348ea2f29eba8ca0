package applier

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// guardData refuses the deletes that would destroy data, unless the caller has
// asked for them by name or allows that. For the others it notes what an undo cannot bring back.
func (b *batch) guardData(ctx context.Context) error {
	var problems []error
	owners := &guard.Owners{}
	for _, t := range where(b.tasks, (*task).deletesSomething) {
		doing, g := b.guardedAs(t), guard.Guard{API: b.api, Owners: owners}
		if doing != "" {
			g.Warn = func(warning string) { t.warnings = append(t.warnings, warning) }
		} else if !b.mayHaveToUndo(t) {
			continue
		}
		var err error
		if doing != "" && b.DeleteSet {
			t.lost, err = g.TakesAlong(ctx, t.object.Live, b.set.isOwn)
		} else {
			t.lost, err = g.HoldsData(ctx, t.object.Live)
		}
		if err != nil {
			return errors.Join(append(problems, t.named(err))...)
		}
		if t.lost != "" && doing != "" {
			problems = append(problems, t.refuse("", fmt.Errorf("%w: %s it would destroy %s", resources.ErrHoldsData, doing, t.lost)))
		}
	}
	return errors.Join(problems...)
}

func (t *task) deletesSomething() bool {
	return (t.object.Verb == plan.Delete || t.object.Verb == plan.Prune) && t.object.Live != nil && !tree.Terminating(t.object.Live)
}

// guardedAs says what a delete is doing if it must not destroy data, and is "" if it may.
func (b *batch) guardedAs(t *task) string {
	switch {
	case b.AllowDataLoss:
		return ""
	case t.synced || t.verb == plan.Prune:
		return "pruning"
	case b.applied[t.key()] != nil:
		return "replacing"
	}
	return ""
}

// mayHaveToUndo reports whether a delete may take dependants along and then be undone.
// The write engine itself reports what a deleted object held.
func (b *batch) mayHaveToUndo(t *task) bool {
	return len(b.tasks) > 1 && !b.DryRun && b.Propagation != resources.Orphan && !guard.IsHolder(t.object.Live)
}
