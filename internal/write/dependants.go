package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
)

// The garbage collector deletes an object once the UIDs of all its owners are
// gone, and an owner that is made again has a new UID. Racing the collector cannot be won.
// So a run takes its references off the dependants that are to stay before it
// deletes an owner, and puts them back, with the new UID, when the owner returns.

// dependantsAtOnce bounds the dependants of one owner that are written side by side.
const dependantsAtOnce = 16

func ownersOf(obj tree.Object) []tree.Object { return tree.Maps(obj, "metadata", "ownerReferences") }

func hasUID(uid string) func(tree.Object) bool {
	return func(reference tree.Object) bool { return reference["uid"] == uid }
}

// editOwners changes the owner references of w's object, if it exists.
func (w *writer) editOwners(ctx context.Context, edit func(owners []tree.Object) []tree.Object) error {
	if err := w.reread(ctx); err != nil {
		return err
	}
	return w.converge(ctx, nil, unlessEqual(func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.Terminating(live) {
			return nil, nil
		}
		return tree.WithOwners(live, edit(ownersOf(live))), nil
	}))
}

// detachDependants takes the references to live off the objects that the run protects.
func (w *writer) detachDependants(ctx context.Context) error {
	if w.dryRun {
		return nil
	}
	isOwner := hasUID(tree.UID(w.live))
	dependants := w.run.Journal.Dependants(tree.UID(w.live))
	return parallel.EachErr(dependants, dependantsAtOnce, func(_ int, ref meta.Ref) error {
		err := w.other(ref).editOwners(ctx, func(owners []tree.Object) []tree.Object {
			if i := slices.IndexFunc(owners, isOwner); i >= 0 {
				w.run.Journal.Detach(w.ref.ID(), journal.Detached{Dependant: ref, Reference: owners[i]})
			}
			return slices.DeleteFunc(owners, isOwner)
		})
		if err != nil {
			return fmt.Errorf("deleting it would delete %s, which cannot be detached from it: %w", ref, err)
		}
		return nil
	})
}

// reattachDependants makes live the owner of the objects that were detached from an earlier object of its name.
func (w *writer) reattachDependants(ctx context.Context) error {
	if w.dryRun || w.live == nil {
		return nil
	}
	uid, waiting := tree.UID(w.live), w.run.Journal.TakeDetached(w.ref.ID())
	errs := make([]error, len(waiting))
	parallel.Each(waiting, dependantsAtOnce, func(i int, d journal.Detached) {
		err := w.other(d.Dependant).editOwners(ctx, func(owners []tree.Object) []tree.Object {
			if slices.ContainsFunc(owners, hasUID(uid)) {
				return owners
			}
			return append(owners, tree.With(d.Reference, uid, "uid"))
		})
		if err != nil {
			w.run.Journal.Detach(w.ref.ID(), d) // for an undo to try again
			errs[i] = fmt.Errorf("it no longer owns %s: %w", d.Dependant, err)
		}
	})
	return errors.Join(errs...)
}

// withSuccessors points obj at the objects that have replaced its owners. It
// leaves out the owners that the run has deleted and not replaced, and returns those.
func (w *writer) withSuccessors(obj tree.Object) (_ tree.Object, gone []tree.Object) {
	var owners []tree.Object
	changed := false
	for _, owner := range ownersOf(obj) {
		uid := w.run.Journal.Successor(tree.String(owner, "uid"))
		switch same := uid == tree.String(owner, "uid"); {
		case same:
			owners = append(owners, owner)
			continue
		case uid == "":
			gone = append(gone, owner)
		case !slices.ContainsFunc(ownersOf(obj), hasUID(uid)):
			owners = append(owners, tree.With(owner, uid, "uid"))
		}
		changed = true
	}
	if !changed {
		return obj, nil
	}
	return tree.WithOwners(obj, owners), gone
}

// withLivingOwners is withSuccessors for an object that is about to be written. It gets each missing owner back if that returns.
func (w *writer) withLivingOwners(obj tree.Object) tree.Object {
	obj, gone := w.withSuccessors(obj)
	for _, owner := range gone {
		w.run.Journal.DetachFromDeleted(journal.Detached{Dependant: w.ref, Reference: owner})
	}
	return obj
}

// isStaleToken reports whether obj is the token Secret of an account that the run has deleted.
// The token controller deletes such a Secret, and its token names the old UID.
func (w *writer) isStaleToken(obj tree.Object) bool {
	if !meta.IsToken(obj) {
		return false
	}
	uid := tree.Annotation(obj, meta.AccountUIDAnnotation)
	return w.run.Journal.Successor(uid) != uid
}

// deleteStaleToken does at once what the token controller would do after the next write.
func (w *writer) deleteStaleToken(ctx context.Context) error {
	if !w.isStaleToken(w.live) {
		return nil
	}
	return w.remove(ctx, "")
}
