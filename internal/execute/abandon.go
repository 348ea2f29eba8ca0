package execute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/resources"
)

// abandon ends the set's part in a failed run. u is the undo that gets to it last.
func (u *undoer) abandon(ctx context.Context) {
	root := u.root
	// A foreign resource may have quoted a Secret.
	failure := release.Failure{Cause: secret.Scrubber(root.secrets()...)(u.cause.Error())}
	if failure.HoldOff = root.holdOffFor(u.cause, failure.Cause); failure.HoldOff != nil {
		failure.Seal = root.opening().Head.Seal
	}
	namespace := u.newNamespace()
	if namespace != nil && !root.NoRollback {
		u.decideOnNamespace(ctx, namespace, failure.HoldOff != nil)
		failure.LosesNamespace = namespace.wasCalled() && namespace.written.whySpared == nil
	}
	failure.LeavesNothing = !root.continues() || root.hasOpened && !root.NoRollback && root.whyNotUndone == nil
	isLeft := func(it *item) bool {
		return it.IsChanged() && it != namespace && !errors.Is(it.UndoErr, errForwardOnly)
	}
	failure.Advanced = set.List{}
	for _, e := range slices.Backward(append([]*Execution{root}, root.recalled...)) {
		failure.LeavesNothing = failure.LeavesNothing && !slices.ContainsFunc(e.items, isLeft)
		maps.Copy(failure.Advanced, e.plan.Advanced(outcomesOf(e.items), root.Set.Store.Set))
		gone, successes := e.plan.FinishedAndGone(outcomesOf(e.items))
		if !root.NoRollback {
			failure.Gone, failure.Successes = append(failure.Gone, gone...), append(failure.Successes, successes...)
		}
	}
	failure.WasUndone = failure.LeavesNothing && !root.NoRollback
	if failure.KeepsLease = root.KeepsLease && failure.WasUndone; root.continues() && failure.WasUndone {
		failure.Opening = &root.opening().Earlier[0].Journal.Head
	}
	root.Set.Abandon(ctx, failure)
}

// failureKinds are those that a run keeps when it returns the same failure again.
var failureKinds = []error{
	resources.ErrStuck, errkind.ErrConflict, errkind.ErrImmutable, errkind.ErrHoldsData, errkind.ErrStale,
	jujuerrors.Timeout, jujuerrors.NotFound, jujuerrors.NotValid, jujuerrors.NotSupported, jujuerrors.Forbidden, jujuerrors.Unauthorized,
}

// holdOffFor returns nil unless the run does not block, and has failed by its own fault.
func (e *Execution) holdOffFor(cause error, text string) *set.Failure {
	if !e.hasOpened || e.opening() == nil || !e.opening().Run.NoBlock || errors.Is(cause, context.Canceled) {
		return nil
	}
	run := e.opening().Run
	failure := &set.Failure{Digest: run.Digest, Cause: text, Count: run.Failures + 1}
	failure.Until = e.API.Clock().Now().UTC().Add(plan.HoldOffAfter(failure.Count))
	for _, kind := range failureKinds {
		if errors.Is(cause, kind) {
			failure.Kinds = append(failure.Kinds, kind.Error())
		}
	}
	return failure
}

// ErrorOf returns the error of a failure that a set remembers.
func ErrorOf(failure set.Failure) error {
	kinds := slices.DeleteFunc(slices.Clone(failureKinds), func(kind error) bool { return !slices.Contains(failure.Kinds, kind.Error()) })
	err := errors.New(failure.Cause)
	if len(kinds) == 0 {
		return err
	}
	return errkind.Reworded(err, errors.Join(kinds...))
}

// newNamespace returns the item that has made the set's own namespace, which an undo deletes after the parent, or nil.
func (u *undoer) newNamespace() *item {
	if i := u.run.plan.NewSetNamespace(); i >= 0 {
		return u.run.items[i]
	}
	return nil
}

// decideOnNamespace finds out whether an undo has to leave the Namespace that the run has made for its set. The data
// that a Job has migrated may then stay, so the set must go on remembering that Job. A failure can be remembered nowhere else.
func (u *undoer) decideOnNamespace(ctx context.Context, it *item, holdsOff bool) {
	e := u.run
	if !it.wasCalled() || it.stored() == nil {
		return
	}
	if holdsOff {
		u.spare(it, "it stays, since the set remembers the failure in it")
		return
	}
	if len(e.Set.Notes().Succeeded) == 0 {
		return
	}
	lost, err := guard.Guard{API: e.API, IsTeardown: true, IsExpendable: e.Set.Store.IsBookkeeping}.HoldsData(ctx, it.stored())
	if it.written.whySpared = err; lost != "" {
		it.written.whySpared = fmt.Errorf("%w: spared, since deleting it would destroy %s", resources.ErrHoldsData, lost)
	}
}
