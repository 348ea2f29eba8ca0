package write

import (
	"cmp"
	"context"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// DeleteOptions is what Delete takes. Its zero value is the default.
type DeleteOptions struct {
	Options
	Precondition
	// Read is what the caller has read, when this delete must not overwrite later writes.
	Read tree.Object
	// Propagation is background without it.
	Propagation metav1.DeletionPropagation
}

// Delete asks the server to delete an object, and does not wait until it is gone.
// It never deletes a newer object of the same name. An absent object is success.
func Delete(ctx context.Context, api *kube.API, ref meta.Ref, o DeleteOptions) (Result, error) {
	w, err := start(ctx, api, ref, o.Options)
	if err != nil {
		return Result{}, err
	}
	if w.judged = w.run.DirectiveFor(ref.ID()); w.live != nil {
		err = cmp.Or(w.checkProtection(), w.checkDelete(o))
	}
	if err == nil {
		err = w.delete(ctx, o.Propagation)
	}
	return w.result(err), err
}

func (w *writer) checkDelete(o DeleteOptions) error {
	if w.policy == Force {
		o.Version = ""
	}
	o.UID = cmp.Or(o.UID, tree.UID(o.Read))
	if err := w.checkPrecondition(w.live, o.Precondition); err != nil || o.Read == nil {
		return err
	}
	return w.checkConflicts(o.Read, nil)
}

// checkProtection spares an object that has been marked, or has moved to another set, since its run judged it.
func (w *writer) checkProtection() error {
	if why := goal.WhyProtected(w.judged.Set, w.live); w.judged.IsGuarded && why != "" && !tree.Terminating(w.live) {
		return &errkind.KeptError{Why: why}
	}
	return nil
}

// delete deletes live, once the objects that must outlive it no longer depend on it.
func (w *writer) delete(ctx context.Context, propagation metav1.DeletionPropagation) error {
	if w.live == nil || tree.Terminating(w.live) {
		return nil
	}
	err := w.detachDependants(ctx)
	if err == nil {
		err = w.deleteLive(ctx, cmp.Or(propagation, metav1.DeletePropagationBackground))
	}
	if err != nil && w.inDoubt == nil { // it stays, so no undo will give it its dependants back
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.CancelGrace)
		defer cancel()
		if err := w.reattachDependants(tidy); err != nil {
			w.warn(err.Error())
		}
	}
	return err
}

// deleteLive deletes live, and no other object of its name. It holds to the resource
// version too, so that undo restores the very object that was deleted.
func (w *writer) deleteLive(ctx context.Context, propagation metav1.DeletionPropagation) error {
	backoff, exact := w.api.Backoff(), true
	for w.live != nil && !tree.Terminating(w.live) {
		read := w.live
		raced, err := w.sendDelete(ctx, propagation, exact)
		if err == nil {
			return nil
		}
		if err := w.prepareRetry(ctx, backoff, raced, err); err != nil {
			return err
		}
		replaced := w.live != nil && tree.UID(w.live) != tree.UID(read)
		switch {
		case w.inDoubt != nil && (w.live == nil || replaced || tree.Terminating(w.live)):
			w.record(journal.Entry{Before: w.inDoubt.Before, Orphaned: w.inDoubt.Orphaned, HeldNothing: w.inDoubt.HeldNothing})
			return nil
		case replaced:
			return w.conflict(replacedSinceRead)
		case w.live != nil:
			if err := cmp.Or(w.checkConflicts(read, nil), w.checkProtection()); err != nil {
				return err
			}
			exact = exact && !raced // what the policy lets pass would only starve the delete
		}
	}
	return nil
}

func (w *writer) sendDelete(ctx context.Context, propagation metav1.DeletionPropagation, exact bool) (raced bool, err error) {
	if err := w.mayWrite(ctx); err != nil {
		return false, err
	}
	opts := metav1.DeleteOptions{PropagationPolicy: &propagation, Preconditions: &metav1.Preconditions{}}
	if uid := types.UID(tree.UID(w.live)); uid != "" {
		opts.Preconditions.UID = &uid
	}
	if version := tree.Version(w.live); exact && version != "" {
		opts.Preconditions.ResourceVersion = &version
	}
	if w.dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	entry := journal.Entry{Before: w.live, Orphaned: propagation == metav1.DeletePropagationOrphan, HeldNothing: w.judged.HoldsNothing}
	var answer kube.Answer
	err = w.api.Uninterrupted(ctx, func(ctx context.Context) (err error) {
		answer, err = w.api.Delete(ctx, w.ref, opts)
		return err
	})
	if err != nil && !w.goesOnUnchecked(ctx, "delete", err) {
		w.doubt(entry, err)
		return kube.IsRace(err) || kube.IsGone(err, w.ref), sanitized(err, w.live)
	}
	w.warnOf(answer)
	w.record(entry)
	w.live = answer.Object
	return false, nil
}

// remove deletes live and waits until it has gone.
func (w *writer) remove(ctx context.Context, propagation metav1.DeletionPropagation) error {
	if propagation == metav1.DeletePropagationOrphan {
		if err := w.retainClaims(ctx); err != nil {
			return err
		}
	}
	if err := w.delete(ctx, propagation); err != nil {
		return err
	}
	return w.awaitGone(ctx)
}

// goneTimeout bounds the wait for finalizers where a delete is one step of something else.
const goneTimeout = time.Minute

// awaitGone waits until the terminating live object has gone.
func (w *writer) awaitGone(ctx context.Context) error {
	if w.dryRun {
		w.live = nil
	}
	gone, err := w.awaitGoneWithin(ctx, goneTimeout)
	if gone {
		return nil
	}
	return fmt.Errorf("is still being deleted%s: %w", meta.HeldBy(w.live), cmp.Or[error](err, jujuerrors.Timeout))
}

func (w *writer) awaitGoneWithin(ctx context.Context, limit time.Duration) (bool, error) {
	if w.live == nil {
		return true, nil
	}
	uid := tree.UID(w.live)
	return w.api.Poll(ctx, limit, func() (bool, error) {
		err := w.reread(ctx)
		if kube.IsKindAbsent(err) {
			w.live, err = nil, nil
		}
		return w.live == nil || tree.UID(w.live) != uid, err
	})
}
