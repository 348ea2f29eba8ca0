package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// setKeeper handles the operations on the set's own bookkeeping. A run that has nothing to write holds no Lease, and leaves that alone.
type setKeeper struct{ run *Execution }

// open also widens the parent again when a later plan of the run has learnt the scope of a kind.
func (k setKeeper) open(ctx context.Context, _ plan.Operation, _ []*item) error {
	e, planned := k.run, k.run.plan.Release
	if !e.Set.Lock.IsHeld() {
		return nil
	}
	var addition *release.Addition
	if r := planned.Revision; r != nil {
		addition = &release.Addition{
			Content: r.Encoded, Author: e.Author, Message: e.Message, FieldManager: r.FieldManager, RollbackTo: r.RollbackTo, Owners: planned.Owners,
		}
	}
	if err := e.Set.Open(ctx, addition); err != nil || planned.IsDeleted {
		return err
	}
	return e.Set.Widen(ctx, e.plan.Parent(e.Set.Notes(), nil))
}

func (k setKeeper) commit(ctx context.Context, _ plan.Operation, _ []*item) error {
	e := k.run
	if !e.Set.Lock.IsHeld() {
		return nil
	}
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	var altered []int
	if e.plan.Release.Revision != nil {
		altered = e.plan.AlteredEntries(func(object int) tree.Object {
			if it := e.items[object]; it.wasCalled() && len(it.written.attempts) > 0 {
				return it.written.attempts[len(it.written.attempts)-1].Target.Object
			}
			return nil
		})
	}
	e.Set.Commit(ctx, e.plan.Parent(e.Set.Notes(), outcomesOf(e.items)), e.plan.Release.Trims, altered)
	return nil
}

// outlasting returns a context for what must be stored even if the run is being cancelled.
func (k setKeeper) outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), k.run.UndoTimeout)
}

// abandon ends the set's part in a failed run.
func (k setKeeper) abandon(ctx context.Context, cause error) {
	e := k.run
	namespace := k.newNamespace()
	// A foreign resource may have quoted a Secret.
	failure := release.Failure{Cause: secret.Scrubber(e.secrets()...)(cause.Error())}
	failure.LeavesNothing = !slices.ContainsFunc(e.items, func(it *item) bool { return it.IsChanged() && it != namespace })
	failure.WasUndone = failure.LeavesNothing && !e.NoRollback
	failure.LosesNamespace = namespace != nil && namespace.wasCalled() && namespace.written.whySpared == nil
	e.Set.Abandon(ctx, failure)
}

// newNamespace returns the item that makes the set's own namespace, which an undo deletes after the parent, or nil.
func (k setKeeper) newNamespace() *item {
	if i := k.run.plan.NewSetNamespace(); i >= 0 {
		return k.run.items[i]
	}
	return nil
}

// noteSparedNamespace finds out whether an undo will have to leave the Namespace that the run has made for its set.
// The data that a Job has migrated may then stay, so the set must go on remembering that Job.
func (k setKeeper) noteSparedNamespace(ctx context.Context) {
	e, it := k.run, k.newNamespace()
	if len(e.Set.Notes().Succeeded) == 0 || it == nil || !it.wasCalled() || it.stored() == nil {
		return
	}
	lost, err := guard.Guard{API: e.API}.TakesAlong(ctx, it.stored(), e.Set.Store.IsBookkeeping)
	if it.written.whySpared = err; lost != "" {
		it.written.whySpared = fmt.Errorf("%w: spared, since deleting it would destroy %s", resources.ErrHoldsData, lost)
	}
}

// rememberSuccess stores at once that a Job has succeeded, so that neither a kill nor an undo makes it run again.
func (k setKeeper) rememberSuccess(ctx context.Context, it *item) {
	if it.planned.SpecDigest == "" {
		return
	}
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	digests := []string{it.planned.SpecDigest}
	if it.planned.Origin == plan.Wrapped { // The next run of the same value shows what the wrapper has made of it.
		digests = append(digests, plan.SpecDigest(it.value.Intent()))
	}
	if err := k.run.Set.RememberSuccess(ctx, it.planned.ID, digests); err != nil {
		k.run.Reporter.Warn(fmt.Errorf("%s has succeeded, and may run again unless the set can store that: %w", it.ID, err))
	}
}

// isCutShort is true for a Job that runs once, has been written, and whose wait another failure has ended.
func (it *item) isCutShort() bool {
	return it.planned.SpecDigest != "" && !it.isOpen && it.stored() != nil && it.Err == nil
}

// rememberIfSucceeded is given a state of a Job that was cut short.
func (k setKeeper) rememberIfSucceeded(ctx context.Context, it *item, job tree.Object) {
	if meta.HasSucceeded(job) && tree.UID(job) == tree.UID(it.stored()) {
		k.rememberSuccess(ctx, it)
	}
}
