package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

func (c core) delete(ctx context.Context, client kubernetes.Interface, o DeleteOptions) (Change, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	var change Change
	if err == nil {
		change, err = c.deleteAt(ctx, api, ref, o)
	}
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 {
		ref = c.ref(unserved.Served[0], o.CommonOptions) // any version is the same object
		change, err = c.deleteAt(ctx, api, ref, o)
	} else if ok {
		return Change{Action: Unchanged, Warnings: []string{"the server has no kind " + c.gvk().GroupKind().String()}}, nil
	}
	if err == nil && !o.DryRun && !run.From(ctx).DryRun {
		c.noteDeletion(change)
	}
	return change, c.named(ref, err)
}

func (c core) deleteAt(ctx context.Context, api *kube.API, ref kube.Ref, o DeleteOptions) (Change, error) {
	propagation, err := o.Propagation.policy()
	if err != nil {
		return Change{}, err
	}
	w, err := newWriter(ctx, api, ref, o.WriteOptions)
	if err != nil {
		return Change{}, err
	}
	if err = w.firstRead(ctx, o.Live); err == nil && w.live != nil {
		err = c.checkDelete(w)
	}
	if err == nil {
		err = w.delete(ctx, propagation)
	}
	return w.change(err), err
}

// checkDelete holds a delete to what the caller's Get returned, or the caller set by hand.
func (c core) checkDelete(w *writer) error {
	version, uid := c.preconditions()
	if w.policy == ForceConflicts {
		version = ""
	}
	if c.last == nil || !c.last.read || c.renamed() {
		return w.checkPreconditions(w.live, version, uid)
	}
	if err := w.checkPreconditions(w.live, version, cmp.Or(uid, tree.UID(c.last.answer))); err != nil {
		return err
	}
	return w.checkConflicts(c.last.answer, nil)
}

func (p Propagation) policy() (metav1.DeletionPropagation, error) {
	switch p {
	case Background, "":
		return metav1.DeletePropagationBackground, nil
	case Foreground:
		return metav1.DeletePropagationForeground, nil
	case Orphan:
		return metav1.DeletePropagationOrphan, nil
	}
	return "", notValid("the propagation %q is not background, foreground or orphan", p)
}

// delete deletes live, and no other object of its name. It holds to the resource
// version too, so that undo restores the very object that was deleted.
func (w *writer) delete(ctx context.Context, propagation metav1.DeletionPropagation) error {
	backoff, exact := w.api.Backoff(), true
	for w.live != nil && !tree.Terminating(w.live) {
		read := w.live
		raced, err := w.sendDelete(ctx, propagation, exact)
		if err == nil {
			return nil
		}
		if err := w.recover(ctx, backoff, raced, err); err != nil {
			return err
		}
		replaced := w.live != nil && tree.UID(w.live) != tree.UID(read)
		switch {
		case w.doubt != nil && (w.live == nil || replaced || tree.Terminating(w.live)):
			w.landed, w.doubt = append(w.landed, *w.doubt), nil
			return nil
		case replaced:
			return w.conflict(replacedSinceRead)
		case w.live != nil:
			if err := w.checkConflicts(read, nil); err != nil {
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
	step := write{before: w.live, orphaned: propagation == metav1.DeletePropagationOrphan}
	var answer kube.Answer
	err = w.request(ctx, func(ctx context.Context) (err error) {
		answer, err = w.api.Delete(ctx, w.ref, opts)
		return err
	})
	if err != nil {
		w.suspect(step, err)
		return kube.IsRace(err) || isGone(err, w.ref), sanitized(err, w.live)
	}
	w.warnOf(answer)
	w.landed, w.doubt, w.live = append(w.landed, step), nil, answer.Object
	return false, nil
}

// goneTimeout bounds the wait for finalizers where a delete is one step of something else.
const goneTimeout = time.Minute

// awaitGone waits until the terminating live object has gone.
func (w *writer) awaitGone(ctx context.Context) error {
	if w.dryRun {
		w.live = nil
	}
	uid := tree.UID(w.live)
	isGone := func() bool { return w.live == nil || tree.UID(w.live) != uid }
	if isGone() {
		return nil
	}
	gone, err := w.api.Poll(ctx, goneTimeout, func() (bool, error) {
		err := w.reread(ctx)
		if kube.IsKindAbsent(err) {
			w.live, err = nil, nil
		}
		return isGone(), err
	})
	if gone {
		return nil
	}
	return fmt.Errorf("is still being deleted%s: %w", heldBy(w.live), cmp.Or[error](err, jujuerrors.Timeout))
}
