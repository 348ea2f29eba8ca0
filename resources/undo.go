package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/juju/clock"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// undoer takes back the writes of one Apply or Delete. It may be called again after a failure.
type undoer struct {
	ref     kube.Ref
	manager string
	clock   clock.Clock
	writes  []write
}

func (u undoer) undo(ctx context.Context, client kubernetes.Interface) error {
	api := kube.For(ctx, client, u.clock)
	for _, step := range slices.Backward(u.writes) {
		// Each goal yields to other writers by itself, so no race is a conflict.
		w, err := newWriter(ctx, api, u.ref, WriteOptions{FieldManager: u.manager, Conflicts: ForceConflicts})
		if err == nil {
			err = w.takeBack(ctx, step)
		}
		if err != nil {
			return named(idOf(u.ref), nil, err)
		}
	}
	return nil
}

func (w *writer) takeBack(ctx context.Context, step write) error {
	err := w.reread(ctx)
	switch {
	case step.after != nil && kube.IsKindAbsent(err):
		return nil
	case err != nil:
		return err
	case step.cutOff && (w.live == nil) == (step.before == nil) && tree.Version(w.live) == tree.Version(step.before):
		return errors.New("it is as it was, but its write got no answer and may still land")
	case step.after == nil:
		return w.restore(ctx, step)
	case step.unanswered:
		var landed bool
		if step, landed = step.in(w.live, w.manager); !landed {
			return nil
		}
	}
	if step.before == nil {
		return w.uncreate(ctx, step)
	}
	return w.revert(ctx, step)
}

func (w *writer) uncreate(ctx context.Context, step write) error {
	if w.live == nil || tree.UID(w.live) != tree.UID(step.after) {
		return nil
	}
	lost, err := guard.TakesAlong(ctx, w.api, w.live, func(tree.Object) bool { return false })
	if err != nil {
		return err
	}
	if lost != "" {
		return fmt.Errorf("%w: spared, since deleting it would destroy %s", ErrHoldsData, lost)
	}
	if err := w.delete(ctx, metav1.DeletePropagationBackground); err != nil {
		return err
	}
	return w.awaitGone(ctx)
}

func (w *writer) revert(ctx context.Context, step write) error {
	err := w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(step.before) {
			return nil, nil // someone else has deleted it, and that stands
		}
		if target := merge.Revert(step.before, step.after, live); !tree.Equal(live, target) {
			return target, nil
		}
		return nil, nil
	})
	if err == nil && len(w.landed) > 0 && w.ref.GroupKind().String() == "StatefulSet.apps" {
		return w.unblockStatefulSet(ctx)
	}
	return err
}

// restore makes a deleted object again.
func (w *writer) restore(ctx context.Context, step write) error {
	old := step.before
	if tree.Terminating(w.live) {
		if err := w.awaitGone(ctx); err != nil {
			return err
		}
	}
	err := w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if live != nil {
			return nil, nil // the delete never landed, or someone else has made a new one
		}
		return w.withRestoredOwners(creatable(old)), nil
	})
	if err != nil || len(w.landed) == 0 {
		return err
	}
	if w.hooks.Restored != nil {
		w.hooks.Restored.Store(tree.UID(old), tree.UID(w.live))
	}
	if lost := guard.Lost(old, step.orphaned); lost != "" {
		return fmt.Errorf("%w: made again, but its deletion may have destroyed %s", ErrHoldsData, lost)
	}
	return nil
}

// withRestoredOwners points obj at the new UIDs of owners that were restored
// before it. Under the old ones the garbage collector would delete it again.
func (w *writer) withRestoredOwners(obj tree.Object) tree.Object {
	if w.hooks.Restored == nil {
		return obj
	}
	obj = tree.Copy(obj)
	for _, owner := range tree.Maps(obj, "metadata", "ownerReferences") {
		if uid, ok := w.hooks.Restored.Load(owner["uid"]); ok {
			owner["uid"] = uid
		}
	}
	return obj
}

// observeTimeout bounds the wait for a controller to see a spec.
const observeTimeout = 10 * time.Second

// unblockStatefulSet deletes the unready pods of an abandoned revision. The
// controller waits for each pod to be ready before it replaces any, so it never would.
func (w *writer) unblockStatefulSet(ctx context.Context) error {
	if tree.Int(w.live, "status", "observedGeneration") == 0 || tree.String(w.live, "spec", "updateStrategy", "type") == "OnDelete" {
		return nil
	}
	observed, err := w.api.Poll(ctx, observeTimeout, func() (bool, error) {
		err := w.reread(ctx)
		return tree.Int(w.live, "status", "observedGeneration") >= tree.Int(w.live, "metadata", "generation"), err
	})
	if err != nil || !observed || w.live == nil {
		return err
	}
	pods := kube.MustBuiltin("", "Pod")
	page, err := w.api.List(ctx, pods, w.ref.Namespace, metav1.ListOptions{LabelSelector: "statefulset.kubernetes.io/pod-name"})
	if err != nil {
		return fmt.Errorf("restored, but a pod may block its rollback: %w", err)
	}
	for _, pod := range page.Items {
		if !blocksRollback(w.live, pod) {
			continue
		}
		remover := writer{api: w.api, ref: pods.Ref(w.ref.Namespace, tree.Name(pod)), policy: ForceConflicts, hooks: w.hooks, live: pod}
		if err := remover.delete(ctx, metav1.DeletePropagationBackground); err != nil && !errors.Is(err, ErrConflict) {
			return fmt.Errorf("restored, but pod %s blocks its rollback: %w", tree.Name(pod), err)
		}
	}
	return nil
}

func blocksRollback(set, pod tree.Object) bool {
	revision := tree.Label(pod, "controller-revision-hash")
	return tree.Controller(pod)["uid"] == tree.UID(set) && tree.Condition(pod, "Ready")["status"] != "True" &&
		revision != tree.String(set, "status", "updateRevision") && revision != tree.String(set, "status", "currentRevision")
}
