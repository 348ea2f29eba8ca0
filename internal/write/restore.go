package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// restore makes a deleted object again.
func (w *writer) restore(ctx context.Context, e journal.Entry) error {
	old := e.Before
	if tree.Terminating(w.live) {
		if err := w.awaitGone(ctx); err != nil {
			return err
		}
	}
	if w.live == nil && hasFinished(old) {
		return w.leaveFinished()
	}
	fresh, ownerless, err := w.restorable(ctx, old)
	if err != nil {
		return err
	}
	err = w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if live != nil {
			return nil, nil // the delete never landed, or someone else has made a new one
		}
		return fresh, nil
	})
	if err != nil {
		return err
	}
	w.run.Journal.Replace(w.ref.ID(), tree.UID(old), tree.UID(w.live))
	if err := w.reattachDependants(ctx); err != nil || len(w.landed) == 0 {
		return err
	}
	if lost := guard.Lost(old, e.Orphaned); lost != "" && !e.HeldNothing {
		return fmt.Errorf("%w: made again, but its deletion may have destroyed %s", errkind.ErrHoldsData, lost)
	}
	return ownerless
}

// hasFinished reports whether obj is work that runs once and has ended. A new
// object has no status, so its controller would run it again.
func hasFinished(obj tree.Object) bool {
	if meta.IDOf(obj).IsBuiltin() {
		return meta.HasSucceeded(obj) || meta.HasFailed(obj)
	}
	return slices.ContainsFunc([]string{"completionTime", "completionTimestamp", "finishedAt"}, func(field string) bool {
		return tree.String(obj, "status", field) != ""
	})
}

// leaveFinished says why finished work stays deleted. For a custom resource that is a guess, so it is an error.
func (w *writer) leaveFinished() error {
	if !w.ref.ID().IsBuiltin() {
		return errors.New("not made again, since its status says that it had finished and it might run a second time")
	}
	w.note("it had finished, so it is not made again, which would run it a second time")
	return nil
}

// restorable returns a deleted object in a form that no controller deletes again.
// ownerless is what to report once it is back, if that has cost it its owners.
func (w *writer) restorable(ctx context.Context, old tree.Object) (fresh tree.Object, ownerless, err error) {
	fresh = w.withLivingOwners(schema.Creatable(old))
	if w.isStaleToken(old) {
		account := w.run.Journal.Successor(tree.Annotation(old, meta.AccountUIDAnnotation))
		if account == "" {
			return nil, nil, errors.New("not made again, since its ServiceAccount is gone")
		}
		// The old token is void. The token controller fills in a new one.
		fresh = tree.With(tree.Without(fresh, "data", "token"), account, "metadata", "annotations", meta.AccountUIDAnnotation)
	}
	collected, err := w.isCollected(ctx, fresh, ownerDepth)
	if collected {
		owner := ownersOf(fresh)[0]
		return tree.WithOwners(fresh, nil), fmt.Errorf("made again without its owner %s %s, which is gone", owner["kind"], owner["name"]), nil
	}
	return fresh, nil, err
}

// ownerDepth bounds the owners of owners that are followed, since they may form a cycle.
const ownerDepth = 4

// isCollected reports whether the garbage collector deletes obj in the wake of the run's
// deletes, because each of its owners is gone or is being collected itself.
func (w *writer) isCollected(ctx context.Context, obj tree.Object, depth int) (bool, error) {
	owners := ownersOf(obj)
	if len(owners) == 0 || depth == 0 || !w.run.Journal.HasDeletedOthers(w.ref.ID()) {
		return false, nil
	}
	for _, reference := range owners {
		owner, known, err := w.api.Owner(ctx, reference, tree.Namespace(obj))
		if !known || err != nil {
			return false, err
		}
		if owner == nil || tree.Terminating(owner) {
			continue
		}
		if collected, err := w.isCollected(ctx, owner, depth-1); !collected {
			return false, err
		}
	}
	return true, nil
}

// collectorLag is how long the garbage collector may still act on an owner reference that it has read.
const collectorLag = 2 * time.Second

// Rescue brings back an object that a controller has deleted, or is about to,
// because the run deleted its owner. old is the object as it was before the
// run. Call it once the owners are back. It reports whether it had to write.
func Rescue(ctx context.Context, api *kube.API, ref meta.Ref, old tree.Object, manager string) (bool, error) {
	w, err := start(ctx, api, ref, Options{Manager: manager, Conflicts: Force, WasRead: true})
	if err != nil {
		return false, err
	}
	err = w.rescue(ctx, old)
	if err == nil && w.run.Journal.Successor(tree.UID(old)) == "" {
		err = w.noteSurvival(ctx, old)
	}
	return len(w.result(err).Entries) > 0, err
}

func (w *writer) rescue(ctx context.Context, old tree.Object) error {
	if endangered, err := w.isEndangered(ctx, old); !endangered {
		return err
	}
	if err := w.reread(ctx); err != nil {
		return err
	}
	if err := w.deleteStaleToken(ctx); err != nil {
		return err
	}
	if w.live != nil && !tree.Terminating(w.live) {
		if taken, err := w.saveFromCollector(ctx); !taken {
			return err
		}
	}
	return w.restore(ctx, journal.Entry{Before: old})
}

// noteSurvival gives an object that was taken for collected, and is there after all, its dependants back.
func (w *writer) noteSurvival(ctx context.Context, old tree.Object) error {
	if err := w.reread(ctx); err != nil || w.live == nil {
		return err
	}
	w.run.Journal.Replace(w.ref.ID(), tree.UID(old), tree.UID(w.live))
	return w.reattachDependants(ctx)
}

// isEndangered reports whether the run has deleted one of obj's owners, directly or through the garbage collector.
func (w *writer) isEndangered(ctx context.Context, obj tree.Object) (bool, error) {
	if slices.ContainsFunc(meta.OwnerUIDs(obj), func(uid string) bool { return w.run.Journal.Successor(uid) != uid }) {
		return true, nil
	}
	return w.isCollected(ctx, obj, ownerDepth)
}

// saveFromCollector mends the owner references of live, and reports whether the collector has taken it all the same.
func (w *writer) saveFromCollector(ctx context.Context) (taken bool, err error) {
	if endangered, err := w.isEndangered(ctx, w.live); !endangered {
		return false, err
	}
	fresh, ownerless, err := w.restorable(ctx, w.live)
	if err == nil {
		err = w.editOwners(ctx, func([]tree.Object) []tree.Object { return ownersOf(fresh) })
	}
	if err == nil {
		taken, err = w.awaitGoneWithin(ctx, collectorLag)
	}
	if err != nil {
		return false, err
	}
	return taken || tree.Terminating(w.live), ownerless
}
