package write

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// Request is what a value asks of Apply: a declaration, or the edits made to an observation.
type Request struct {
	// Intent is a declaration or, for an observation, the value as it is now.
	Intent tree.Object
	// Base is an observation before its edits. It is nil for a declaration.
	Base tree.Object
	// Read is what the caller has read, when this write must not overwrite later ones.
	Read tree.Object
	Precondition
}

// ApplyOptions is what Apply takes. Its zero value is the default.
type ApplyOptions struct {
	Options
	// Goal shapes what is stored. Its Manager is that of Options.
	Goal goal.Options
	// Recreate allows deleting and creating an object that cannot be changed in place.
	Recreate bool
	// Propagation is that of Recreate's delete. Without it that is background.
	Propagation   metav1.DeletionPropagation
	AllowDataLoss bool
}

// following returns the options with what the policy update adds to them.
func (o ApplyOptions) following(update policy.Update) ApplyOptions {
	switch update {
	case policy.Always:
		o.Propagation = metav1.DeletePropagationBackground
	case policy.RecreateOrphan:
		o.Recreate, o.Propagation = true, metav1.DeletePropagationOrphan
	case policy.Recreate:
		o.Recreate = true
	}
	return o
}

// Apply merges a request with the live object and its record, and writes the difference.
func Apply(ctx context.Context, api *kube.API, ref meta.Ref, request Request, o ApplyOptions) (Result, error) {
	if isKnownToBeUnchanged(ctx, request, o) {
		return Result{Live: o.Live}, nil
	}
	o.Goal.Manager = o.Manager
	g, err := goal.New(ref.ID(), request.Intent, request.Base, o.Goal)
	if err != nil {
		return Result{}, err
	}
	w, err := start(ctx, api, ref, o.Options)
	if err != nil {
		return Result{}, err
	}
	w.warnings = g.Warnings
	a := &applying{
		writer: w, goal: g.Declaring(w.withLivingOwners(g.Intent)), options: o.following(g.Policy.Update),
		read: request.Read, precondition: request.Precondition,
	}
	err = a.apply(ctx)
	result := w.result(err)
	result.Declared, result.Successor, result.TakenOver = a.goal.Intent, a.successor, a.takenOver
	return result, err
}

// isKnownToBeUnchanged reports whether the run's prediction holds. It does not once the run has deleted something, which may be an owner.
func isKnownToBeUnchanged(ctx context.Context, request Request, o ApplyOptions) bool {
	d, isPlain := o.Goal.Directive, request.Base == nil && request.Read == nil && request.Precondition == Precondition{}
	return isPlain && !d.NotesAttempts && d.Unchanged.Holds(request.Intent, o.Live) && !run.From(ctx).Journal.HasDeletedOthers(d.ID)
}

// applying is one Apply under way.
type applying struct {
	*writer
	goal         goal.Goal
	options      ApplyOptions
	read         tree.Object
	precondition Precondition

	takenOver   []string
	predecessor tree.Object // the object that Recreate deletes, once that is decided
	successor   tree.Object // as in Result
}

func (a *applying) apply(ctx context.Context) error {
	if err := a.deleteStaleToken(ctx); err != nil {
		return err
	}
	if a.goal.Directive.AwaitsVacancy && tree.Terminating(a.live) {
		if err := a.awaitGone(ctx); err != nil {
			return err
		}
	}
	err := a.update(ctx)
	if err != nil {
		return a.withDataAtStake(ctx, err)
	}
	if !a.run.IsTrial { // The write itself gives the warnings.
		a.warnOfIgnored()
		a.warnOfTakenFields()
	}
	if len(a.landed) == 0 {
		return nil
	}
	return a.reattachDependants(ctx)
}

// update creates or patches the object, or recreates it where that is allowed or asked for.
func (a *applying) update(ctx context.Context) error {
	if a.goal.Policy.Update == policy.Always && a.live != nil {
		return a.replace(ctx)
	}
	err := a.explain(ctx, a.converge(ctx, a.read, a.target(ctx)))
	if errors.Is(err, errkind.ErrImmutable) && a.acceptAdmission(ctx) {
		err = a.explain(ctx, a.converge(ctx, a.read, a.target(ctx)))
	}
	if errors.Is(err, errkind.ErrImmutable) && a.options.Recreate {
		a.predecessor = a.live
		return a.recreate(ctx)
	}
	return err
}

func (a *applying) target(ctx context.Context) Target {
	return func(live tree.Object) (tree.Object, error) {
		if err := a.checkLive(live); err != nil {
			return nil, err
		}
		target, err := a.merged(ctx, live)
		for _, warning := range target.Warnings {
			a.warn(warning)
		}
		if err != nil {
			return nil, err
		}
		if len(target.TakenOver) > 0 {
			a.takenOver = target.TakenOver
		}
		if err := a.attempt(goal.Attempt{Live: live, Target: target}); err != nil || !target.Changed {
			return nil, err
		}
		return target.Object, cmp.Or(a.checkOwners(ctx, live, target.Object), a.guardSchema(ctx, live, target.Object))
	}
}

// attempt shows the run what is about to be sent, and fails if that is more than a reviewed plan allows.
func (a *applying) attempt(attempt goal.Attempt) error {
	directive := a.goal.Directive
	if directive.NotesAttempts {
		a.run.Journal.NoteAttempt(directive.ID, attempt)
	}
	if directive.Approved == nil {
		return nil
	}
	return directive.Approved.Check(attempt, slices.ContainsFunc(meta.OwnerUIDs(attempt.Target.Object), a.run.Journal.IsSuccessor))
}

// checkLive refuses an object that is going, or that is not the one the caller means.
func (a *applying) checkLive(live tree.Object) error {
	switch err := goal.CheckLive(live); {
	case err != nil || a.policy == Force:
		return err
	case a.goal.Base != nil && live == nil:
		return a.conflict(deletedSinceRead)
	case len(a.landed) > 0 || a.inDoubt != nil: // this very write may have moved the version
		return a.checkPrecondition(live, Precondition{UID: a.precondition.UID})
	}
	return a.checkPrecondition(live, a.precondition)
}

// merged returns what the goal makes of live, with the reads that only some merges need.
func (a *applying) merged(ctx context.Context, live tree.Object) (_ goal.Target, err error) {
	facts := goal.Facts{Predecessor: a.predecessor}
	if facts.Revisions, err = a.revisionsOf(ctx, live); err != nil {
		return goal.Target{}, err
	}
	return a.goal.Target(live, facts)
}
