package write

import (
	"context"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps an undo exact for a custom resource whose CRD the run has changed. The server prunes and
// defaults each answer by the present schema, and a write stores the object in that form.

// definitionChanges returns the run's writes of the object's CRD, oldest first, or none if the run has created that CRD.
func (w *writer) definitionChanges() []journal.Entry {
	if w.ref.ID().IsBuiltin() {
		return nil
	}
	if writes := w.run.Journal.Of(w.ref.Containers()[1]); len(writes) > 0 && !writes[0].IsCreate() {
		return writes
	}
	return nil
}

// underEarlierSchema returns what the run's first write of an object has found, with the fields that the run's
// own change of the CRD has hidden from that read. It returns any other object as it is.
func (w *writer) underEarlierSchema(found tree.Object) tree.Object {
	first := w.run.Journal.FirstRead(w.ref.ID())
	if first == nil || tree.UID(first) != tree.UID(found) || tree.GVK(first) != tree.GVK(found) {
		return found
	}
	changes := w.definitionChanges()
	if len(changes) == 0 || len(w.run.Journal.Of(w.ref.ID())) > 0 {
		return found
	}
	if isEditedSince := tree.At(first, "metadata", "generation") != tree.At(found, "metadata", "generation"); isEditedSince {
		return merge.Revert(first, schema.Pruned(first, changes[0].After), found)
	}
	earlier := maps.Clone(first)
	earlier["metadata"] = found["metadata"]
	if status, ok := found["status"]; ok {
		earlier["status"] = status
	}
	return earlier
}

// shedDefaults completes the undo of a patch or a delete, by removing the defaults that the run's schema has put
// into the object. That works only once the CRD is restored. Until then it refuses, so that the run tries again.
func (w *writer) shedDefaults(ctx context.Context, e journal.Entry) error {
	changes := w.definitionChanges()
	if len(changes) == 0 {
		return nil
	}
	oldCRD, written := changes[0].Before, w.storedUnderNewSchema(e)
	// withoutDefaults returns nil if there is nothing to remove.
	withoutDefaults := func(live tree.Object) tree.Object {
		if live == nil || tree.UID(live) != tree.UID(written) {
			return nil
		}
		target := tree.With(merge.Revert(e.Before, written, live), live["metadata"], "metadata")
		if tree.Equal(schema.Pruned(target, oldCRD), schema.Pruned(live, oldCRD)) { // The old schema hides a field that is new.
			return nil
		}
		return target
	}
	hasShed := func() bool { return withoutDefaults(w.live) == nil }
	if isCRDRestored := len(changes) > 1; isCRDRestored {
		_, err := w.api.Poll(ctx, journal.SchemaLag, func() (bool, error) {
			err := w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) { return withoutDefaults(live), nil })
			return hasShed(), err
		})
		if err != nil {
			return err
		}
	}
	if !hasShed() {
		return kube.NotValid("restored, except for the defaults that the run's version of its CRD has added")
	}
	return nil
}

// storedUnderNewSchema returns the answer to a patch or, for a delete, to the create that has undone it. That may be nil.
func (w *writer) storedUnderNewSchema(e journal.Entry) tree.Object {
	if !e.IsDelete() {
		return e.After
	}
	for _, later := range slices.Backward(w.run.Journal.Of(w.ref.ID())) {
		if later.IsCreate() {
			return later.After
		}
	}
	return nil
}
