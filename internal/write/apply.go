package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/schema"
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
	// Recreate allows deleting and creating an object that cannot be changed in place.
	Recreate bool
	// Replace deletes and creates an object that exists, whether it differs or not.
	Replace bool
	// CreateOnly leaves an object that exists as it is, but for what Amend does.
	CreateOnly bool
	// Propagation is that of Recreate's delete. Without it that is background.
	Propagation   metav1.DeletionPropagation
	AllowDataLoss bool
	Sharing
	// KeepIgnored returns target with the fields that are left to others as from has them. from is the
	// live object or the one that Recreate deletes, and nil for any other create. The field may be nil.
	KeepIgnored func(from, target tree.Object) tree.Object
	// Amend has the last word on what is stored, outside the intent and the record. live is
	// nil for a create. It must not change its arguments, and returns target to change nothing.
	Amend func(live, target tree.Object) (tree.Object, error)
}

// Apply merges a request with the live object and its record, and writes the difference.
func Apply(ctx context.Context, api *kube.API, ref meta.Ref, request Request, o ApplyOptions) (Result, error) {
	if err := o.Adopt.Check(); err != nil {
		return Result{}, err
	}
	w, err := start(ctx, api, ref, o.Options)
	if err != nil {
		return Result{}, err
	}
	a := &applying{writer: w, Request: request, options: o}
	if a.Intent = w.withLivingOwners(a.Intent); a.Base == nil {
		a.declaration = merge.Declare(a.Intent, w.manager)
	}
	err = a.apply(ctx)
	result := w.result(err)
	result.Declared, result.TakenOver = a.Intent, a.takenOver
	return result, err
}

// applying is one Apply under way.
type applying struct {
	*writer
	Request
	options     ApplyOptions
	declaration *merge.Declaration // nil for an observation
	takenOver   []string
	predecessor tree.Object // the object that Recreate deletes, once that is decided
}

func (a *applying) apply(ctx context.Context) error {
	if err := a.deleteStaleToken(ctx); err != nil {
		return err
	}
	err := a.update(ctx)
	if err != nil {
		return a.withDataAtStake(ctx, err)
	}
	a.warnOfIgnored()
	a.warnOfTakenFields()
	if len(a.landed) == 0 {
		return nil
	}
	return a.reattachDependants(ctx)
}

// update creates or patches the object, or recreates it where that is allowed or asked for.
func (a *applying) update(ctx context.Context) error {
	if a.options.Replace && a.live != nil {
		return a.replace(ctx)
	}
	err := a.explain(ctx, a.converge(ctx, a.Read, a.goal(ctx)))
	if errors.Is(err, errkind.ErrImmutable) && a.acceptAdmission(ctx) {
		err = a.explain(ctx, a.converge(ctx, a.Read, a.goal(ctx)))
	}
	if errors.Is(err, errkind.ErrImmutable) && a.options.Recreate {
		a.predecessor = a.live
		return a.recreate(ctx)
	}
	return err
}

func (a *applying) goal(ctx context.Context) Goal {
	return func(live tree.Object) (tree.Object, error) {
		if err := a.checkLive(live); err != nil {
			return nil, err
		}
		merged, changed, err := a.merged(ctx, live)
		target := merged
		if err == nil {
			target = a.withOthersFields(live, merged)
		}
		if err == nil && a.options.Amend != nil {
			target, err = a.options.Amend(live, target)
		}
		if amended := !tree.Identical(merged, target); amended {
			changed = !tree.Equal(live, target)
		}
		if err != nil || !changed {
			return nil, err
		}
		return target, a.checkOwners(ctx, live, target)
	}
}

// checkLive refuses an object that is going, or that is not the one the caller means.
func (a *applying) checkLive(live tree.Object) error {
	switch {
	case tree.Terminating(live):
		return fmt.Errorf("is being deleted%s; apply it again when it is gone", heldBy(live))
	case a.policy == Force:
		return nil
	case a.Base != nil && live == nil:
		return a.conflict(deletedSinceRead)
	case len(a.landed) > 0 || a.inDoubt != nil: // this very write may have moved the version
		return a.checkPrecondition(live, Precondition{UID: a.UID})
	}
	return a.checkPrecondition(live, a.Precondition)
}

func (a *applying) merged(ctx context.Context, live tree.Object) (target tree.Object, changed bool, err error) {
	switch {
	case a.declaration == nil && live == nil:
		return schema.Creatable(a.Intent), true, nil
	case a.declaration == nil:
		target := merge.Replay(a.Base, a.Intent, live)
		return target, !tree.Equal(live, target), nil
	case live == nil:
		return a.declaration.Fresh(), true, nil
	}
	if err := a.checkAdoption(live); err != nil || a.options.CreateOnly {
		return live, false, err
	}
	var lookup error
	options := a.mergeOptions()
	if options.Revisions, err = a.revisionsOf(ctx, live); err != nil {
		return nil, false, err
	}
	options.Autoscaled = sync.OnceValue(func() (found bool) {
		found, lookup = a.autoscaled(ctx)
		return found
	})
	result, err := a.declaration.Merge(live, options)
	if fixed, ok := errors.AsType[*merge.FixedError](err); ok {
		return nil, false, &errkind.ImmutableError{ID: a.ref.ID(), Fields: fixed.Fields, Detail: "the server would keep the old value"}
	} else if err != nil {
		return nil, false, errkind.NotValid("%w", err)
	}
	if len(result.TakenOver) > 0 {
		a.takenOver = result.TakenOver
	}
	for _, field := range result.Grown {
		a.warn(field + " stays larger than declared, since another writer has raised it and it cannot shrink")
	}
	a.warnOfLeftovers(live, result.Target, options)
	return result.Target, result.Changed, lookup
}

// autoscaled reports whether an autoscaler in the batch or the cluster targets the object.
func (a *applying) autoscaled(ctx context.Context) (bool, error) {
	if a.run.Autoscaled != nil && a.run.Autoscaled(a.ref) {
		return true, nil
	}
	found, err := a.isScaledBy(ctx, meta.MustBuiltin("autoscaling", "HorizontalPodAutoscaler"))
	if apierrors.IsForbidden(err) {
		a.warn("spec.replicas is kept, since autoscalers cannot be listed")
		return true, nil
	}
	if found || err != nil {
		return found, err
	}
	// KEDA keeps a HorizontalPodAutoscaler for each of its own, except while that is new or paused.
	kind, err := a.api.Resolve(ctx, run.ScaledObject().WithVersion(""))
	if err == nil {
		found, err = a.isScaledBy(ctx, kind)
	}
	if kube.IsKindAbsent(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	return found, err
}

func (a *applying) isScaledBy(ctx context.Context, kind meta.Kind) (bool, error) {
	page, err := a.api.List(ctx, kind, a.ref.Namespace, metav1.ListOptions{})
	return slices.ContainsFunc(page.Items, func(autoscaler tree.Object) bool { return run.Scales(autoscaler, a.ref) }), err
}
