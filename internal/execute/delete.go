package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

func (w writer) delete(ctx context.Context, it *item, live *resources.Live, more ...resources.DeleteOption) (resources.Change, error) {
	if live != nil {
		more = append(more, *live)
	}
	change, err := it.value.Resource.Delete(w.directed(ctx, it), w.run.Client, slices.Concat(w.run.Deletes, more)...)
	if kept, isKept := errors.AsType[*errkind.KeptError](err); isKept && it.planned.Verb != plan.RunHook {
		w.keepBack(it, kept.Why, w.run.plan.Release != nil && w.run.plan.Release.IsMember(it.planned.Live))
		return resources.Change{}, nil
	}
	return change, err
}

// keepBack notes that a planned delete is not made after all.
func (w writer) keepBack(it *item, why string, isMember bool) {
	w.run.Reporter.update(it, func() { it.Action, it.Message, it.staysAMember = Kept, why, isMember })
}

// checkContents looks again into a Namespace or a CRD, just before its delete.
func (w writer) checkContents(ctx context.Context, it *item) error {
	e, going := w.run, w.run.plan.Going
	if !it.planned.MayGainContents || e.DryRun {
		return nil
	}
	going.UIDs = going.UIDs.Clone()
	e.Reporter.locked(func() {
		for _, kept := range where(e.items, func(it *item) bool { return it.Action == Kept }) {
			going.UIDs.Delete(tree.UID(kept.planned.Live))
		}
	})
	g := guard.Guard{API: e.API.Uncached(), IsExpendable: going.Has, IsTeardown: going.IsTeardown}
	if e.AllowDataLoss {
		if why := g.FirstReason(ctx, it.planned.Live, going.WhyNotAlong); why != "" {
			return it.named(fmt.Errorf("%w: by now %s", errkind.ErrHoldsData, why))
		}
		return nil
	}
	lost, err := g.ContainsData(ctx, it.planned.Live)
	if lost != "" {
		err = fmt.Errorf("%w: deleting it would by now destroy %s", errkind.ErrHoldsData, lost)
	}
	return it.named(err)
}

// prune deletes a member that left, as it was when it was judged. If someone
// has changed it since, it is judged again.
func (w writer) prune(ctx context.Context, it *item) (resources.Change, error) {
	const tries = 5
	live := it.planned.Live
	for try := 1; ; try++ {
		change, err := w.delete(ctx, it, new(it.liveOption(live)), resources.FailOnConflict)
		if !errors.Is(err, resources.ErrConflict) || change.Undo != nil || try == tries || w.run.FailsOnConflict {
			return change, err
		}
		if live, err = w.run.API.Find(ctx, it.planned.Ref()); err != nil {
			return resources.Change{}, it.named(err)
		}
		if why, isMember := w.run.plan.Release.JudgeAgain(it.planned.Live, live); why != "" {
			w.keepBack(it, why, isMember)
			return resources.Change{}, nil
		}
	}
}

// cleanUp deletes a hook as its delete policy asks, and waits until it has gone. That is not undone.
func (w writer) cleanUp(ctx context.Context, it *item) error {
	e := w.run
	if !it.wasCalled() || it.written.isCleanedUp || it.stored() == nil {
		return nil
	}
	it.written.isCleanedUp = true
	if !e.AllowDataLoss {
		lost, err := guard.Guard{API: e.API}.HoldsData(ctx, it.stored())
		if err != nil {
			return it.named(err)
		}
		if lost != "" {
			e.Reporter.Warn(fmt.Errorf("%s: kept against its delete policy, since deleting it would destroy %s", it.ID, lost))
			return nil
		}
	}
	ctx = run.With(ctx, e.scope())
	_, err := w.delete(ctx, it, nil, w.cleanUpPropagation(ctx, it))
	if kept, isKept := errors.AsType[*errkind.KeptError](err); isKept {
		e.Reporter.update(it, func() { it.Message += ", kept since " + kept.Why })
		return nil
	} else if err != nil {
		return err
	}
	e.Reporter.update(it, func() { it.Message += ", deleted by its policy" })
	_, err = resources.WaitGone(ctx, e.Client, []resources.Resource{it.value.Resource}, waiter(w).options(nil)...)
	return err
}

// cleanUpPropagation makes the delete of a hook that was cut short last until its pods have stopped.
func (w writer) cleanUpPropagation(ctx context.Context, it *item) resources.Propagation {
	if it.planned.MustSucceed && !it.isOpen {
		if live, err := w.run.API.Find(ctx, it.planned.Ref()); err != nil || meta.IsAtWork(live) {
			return resources.Foreground
		}
	}
	return resources.Background
}
