package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// guardData refuses the deletes that would destroy data, unless the caller has
// asked for them by name or allows that. For the others it notes what an undo cannot bring back.
func (b *batch) guardData(ctx context.Context, owners *guard.Owners) error {
	var problems []error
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
	for _, t := range where(b.tasks, func(t *task) bool { return t.synced && t.intent() == nil && t.object.Verb == plan.Delete }) {
		problems = append(problems, b.guardByID(ctx, t, owners))
	}
	return errors.Join(problems...)
}

// guardByID guards a delete of Sync's whose resource shows nothing, going by the object that has its ID.
func (b *batch) guardByID(ctx context.Context, t *task, owners *guard.Owners) error {
	live, err := b.findByID(ctx, t.key())
	switch {
	case apierrors.IsForbidden(err) && b.AllowDataLoss:
		return nil
	case err != nil:
		return t.refuse("", fmt.Errorf("reading whether it holds data: %w", err))
	case live == nil || tree.Terminating(live):
		return nil
	case policy.IsShared(live):
		t.object.Verb = plan.Keep
		t.keep("it is shared")
		return nil
	case b.applied[meta.IDOf(live)] != nil:
		t.object.Verb = plan.Keep
		t.keep("the batch applies it")
		return nil
	case b.AllowDataLoss:
		return nil
	}
	g := guard.Guard{API: b.api, Owners: owners, Warn: func(warning string) { t.warnings = append(t.warnings, warning) }}
	lost, err := g.HoldsData(ctx, live)
	if err == nil && lost != "" {
		return t.refuse("", fmt.Errorf("%w: pruning it would destroy %s", resources.ErrHoldsData, lost))
	}
	return t.named(err)
}

// findByID returns nil if the object is absent, and also if the ID is of something that no cluster has.
func (b *batch) findByID(ctx context.Context, id meta.ID) (live tree.Object, err error) {
	if b.client == nil || id.Kind == "" || id.Name == "" || kube.CheckName(id.Namespace, id.Name) != nil {
		return nil, nil
	}
	kind, err := b.api.Resolve(ctx, id.GroupKind().WithVersion(""))
	if err == nil {
		live, err = b.api.Find(ctx, kind.Ref(cmp.Or(id.Namespace, b.Namespace), id.Name))
	}
	if errors.Is(err, jujuerrors.NotSupported) {
		return nil, nil
	}
	return live, err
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
	return b.mayUndoDeletes() && !guard.IsHolder(t.object.Live)
}

// mayUndoDeletes reports whether the run may delete dependants with their owner, and fail after that.
func (b *batch) mayUndoDeletes() bool {
	return len(b.tasks) > 1 && !b.DryRun && b.Propagation != resources.Orphan
}
