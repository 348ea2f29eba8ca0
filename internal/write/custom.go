package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps an undo exact for a custom resource whose CRD the run has changed. The server prunes and defaults
// each answer by the present schema, and a write stores the object in that form. So the undo has two parts. The write
// itself is reverted like any other. What the schema did can be taken back only later, once the CRD is restored.

// snapshotReads bounds the requests in flight for the snapshots of one CRD.
const snapshotReads = 4

// refreshSnapshots reads the batch's objects of a CRD again, just before the run first changes its schemas. The
// run's own read may be minutes old by then, and afterwards no read shows a field that the new schema drops.
func (w *writer) refreshSnapshots(ctx context.Context, target tree.Object) {
	id := w.ref.ID()
	if !id.Is(meta.CRDKind) || w.live == nil || w.dryRun || len(w.run.Journal.Of(id)) > 0 {
		return
	}
	refs := w.run.Journal.SnapshotRefs(id)
	if len(refs) == 0 || tree.Equal(tree.At(w.live, "spec"), tree.At(target, "spec")) {
		return
	}
	for i, found := range observe.FindBatch(ctx, w.api.Uncached(), refs, snapshotReads) {
		if found.Err == nil { // The write may be what mends their conversion webhook. The earlier read then has to do.
			w.run.Journal.NoteSnapshot(journal.Snapshot{Ref: refs[i], Object: found.Object})
		}
	}
}

// crdWrites returns the run's writes to the object's CRD, the oldest first.
func (w *writer) crdWrites() []journal.Entry { return w.run.Journal.Of(w.ref.Containers()[1]) }

// writtenCRD returns the object's CRD as the run has last written it, or nil.
func (w *writer) writtenCRD() tree.Object {
	if writes := w.crdWrites(); len(writes) > 0 {
		return writes[len(writes)-1].After
	}
	return nil
}

// schemaEffect returns what the run's change of the CRD does to an object that a write has found. It is nil if
// that does nothing, or if an earlier write has brought it about.
func (w *writer) schemaEffect(found tree.Object) *journal.SchemaEffect {
	snapshot := w.run.Journal.Snapshot(w.ref.ID())
	if snapshot.Object == nil || tree.UID(snapshot.Object) != tree.UID(found) {
		return nil
	}
	crd := w.writtenCRD()
	if crd == nil || slices.ContainsFunc(w.run.Journal.Of(w.ref.ID()), func(e journal.Entry) bool { return e.SchemaEffect != nil }) {
		return nil
	}
	stored := snapshot.Object
	wasEdited := tree.Int(found, "metadata", "generation") != tree.Int(snapshot.Object, "metadata", "generation")
	if !wasEdited && snapshot.Ref == w.ref { // The server's own answer also shows what a conversion does.
		stored = tree.With(found, snapshot.Object["metadata"], "metadata")
	}
	effect := &journal.SchemaEffect{
		Snapshot: snapshot, Stored: w.withChangedDefaults(w.asStored(stored, crd), found, crd),
		MayBeStale:  wasEdited && schema.MayDropFields(w.crdWrites()[0].Before, crd),
		IsConverted: snapshot.Ref != w.ref && hasConversionWebhook(crd),
	}
	if effect.MayBeStale {
		effect.Lost = managed.Hidden(snapshot.Object, found).Fields
	}
	if isSameContent(effect.Stored, snapshot.Object) && !effect.IsConverted && !effect.MayBeStale {
		return nil
	}
	return effect
}

// withChangedDefaults gives stored the new default of each field that found shows with it, and that no manager has set.
// Such a field was never stored, so its value in the snapshot was only the old schema's default.
func (w *writer) withChangedDefaults(stored, found, crd tree.Object) tree.Object {
	for _, change := range merge.Changes(stored, found) {
		path := change.Path.FieldNames()
		if path == nil || tree.At(stored, path...) == nil || tree.At(found, path...) == nil {
			continue
		}
		defaulted := w.asStored(tree.With(stored, nil, path...), crd)
		if tree.Equal(tree.At(defaulted, path...), tree.At(found, path...)) && !merge.IsManaged(found, change) {
			stored = defaulted
		}
	}
	return stored
}

func hasConversionWebhook(crd tree.Object) bool {
	return tree.String(crd, "spec", "conversion", "strategy") == "Webhook"
}

// asStored returns an object as a CRD has it after a write in w's version. Without a conversion
// webhook, the versions of an object differ in name alone, so the schemas of all that it passes through apply.
func (w *writer) asStored(obj, crd tree.Object) tree.Object {
	if hasConversionWebhook(crd) {
		return schema.AsStored(obj, crd)
	}
	own := obj["apiVersion"]
	for _, version := range tree.Maps(crd, "spec", "versions") {
		if name := tree.String(version, "name"); name == w.ref.Version || version["storage"] == true {
			obj = schema.AsStored(tree.With(obj, w.ref.Group+"/"+name, "apiVersion"), crd)
		}
	}
	return tree.With(obj, own, "apiVersion")
}

func isSameContent(a, b tree.Object) bool { return tree.Equal(schema.Writable(a), schema.Writable(b)) }

// withinPresentSchema leaves out of an entry the fields that the server would refuse to take back now.
func (w *writer) withinPresentSchema(e journal.Entry) journal.Entry {
	if e.SchemaEffect != nil {
		e.Before = schema.Pruned(e.Before, w.writtenCRD())
	}
	return e
}

// revertedUnderPresentSchema is merge.Revert for an object whose CRD may have been restored since the write. That hides some of what was
// written, which mustWrite then reports: a hidden field stays stored, and shows again at the next upgrade, unless a write drops it.
func (w *writer) revertedUnderPresentSchema(before, after, live tree.Object) (target tree.Object, mustWrite bool) {
	target = merge.Revert(before, after, live)
	crd := w.writtenCRD()
	if crd == nil {
		return target, false
	}
	if shown := w.asStored(after, crd); !isSameContent(shown, after) {
		return merge.Revert(w.asStored(before, crd), shown, target), true
	}
	return target, false
}

// UndoSideEffects takes back what a new schema did to a custom resource when the run wrote it only to edit its owners, or when
// someone else wrote it before its turn. Call it once the CRD is restored. It reports whether there was such a write.
func UndoSideEffects(ctx context.Context, api *kube.API, id meta.ID, manager string) (bool, error) {
	writes := run.From(ctx).Journal.Of(id)
	for _, e := range writes {
		if e.IsSideWrite && e.SchemaEffect != nil {
			return true, undoSchemaEffect(ctx, api, e)
		}
	}
	if len(writes) > 0 {
		return false, nil
	}
	return restoreDroppedValues(ctx, api, run.From(ctx).Journal.Snapshot(id), manager)
}

// restoreDroppedValues is for an object that the run has not come to write. The guard has let its values
// go since the run was to remove them, and a write by anyone under the run's schema has done so.
func restoreDroppedValues(ctx context.Context, api *kube.API, snapshot journal.Snapshot, manager string) (bool, error) {
	w, err := start(ctx, api, snapshot.Ref, Options{Manager: manager, WasRead: true})
	if err != nil || snapshot.Object == nil {
		return false, err
	}
	effect := w.effectOfSchema(snapshot.Object)
	if effect == nil || isSameContent(schema.Pruned(snapshot.Object, w.crdWrites()[0].After), snapshot.Object) {
		return false, nil
	}
	if w.reread(ctx) == nil && tree.Version(w.live) == tree.Version(snapshot.Object) {
		return false, nil
	}
	return true, undoSchemaEffect(ctx, api, journal.Entry{Ref: snapshot.Ref, Manager: manager, SchemaEffect: effect})
}

// undoSchemaEffect gives an object back the fields that the run's schema has dropped, and removes the defaults that
// it has added. That works only once the CRD is restored. Until then it refuses, so that the run tries again.
func undoSchemaEffect(ctx context.Context, api *kube.API, e journal.Entry) error {
	effect := e.SchemaEffect
	if effect == nil {
		return nil
	}
	w, err := start(ctx, api, effect.Ref, Options{Manager: e.Manager, Conflicts: Force, WasRead: true})
	if err != nil {
		return err
	}
	isDone := false
	if crd := w.writtenCRD(); w.canHold(crd, effect.Object) {
		isDone, err = w.api.Poll(ctx, journal.SchemaLag, func() (bool, error) { return w.storeAgain(ctx, effect, crd) })
	}
	switch {
	case err != nil:
		return err
	case !isDone:
		return errkind.NotValid("restored, except for the fields that the run's version of its CRD has dropped or defaulted")
	case effect.IsConverted && w.isSameObject(w.live, effect.Object) && !isSameBody(w.live, effect.Object):
		return fmt.Errorf("restored in version %s, but it is not as it was in version %s", e.Ref.Version, w.ref.Version)
	case len(effect.Lost) > 0 && w.isSameObject(w.live, effect.Object):
		return fmt.Errorf("restored, except for %s, which someone else wrote just before the run's version of its CRD dropped it", errkind.SomeOf(effect.Lost))
	case effect.MayBeStale:
		w.note("someone else has edited it during the run, and the fields that the new schema hid are as they were just before the CRD changed")
	}
	return nil
}

// isSameBody reports whether two objects agree outside their metadata and their status.
func isSameBody(a, b tree.Object) bool {
	return isSameContent(tree.Without(a, "metadata"), tree.Without(b, "metadata"))
}

// canHold reports whether a CRD serves an object's version, and would store the object unchanged.
func (w *writer) canHold(crd, obj tree.Object) bool {
	return slices.Contains(meta.ServedKinds(crd), w.ref.Kind) && isSameContent(w.asStored(obj, crd), obj)
}

// storeAgain is one try at undoing a schema's effect. It reports false while the server still goes by that schema.
func (w *writer) storeAgain(ctx context.Context, effect *journal.SchemaEffect, crd tree.Object) (isDone bool, err error) {
	if err := w.reread(ctx); kube.IsKindAbsent(err) || errors.Is(err, jujuerrors.NotSupported) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if !w.isSameObject(w.live, effect.Object) {
		return true, nil // someone else has deleted it, and that stands
	}
	// The old schema hides the default of a field that it lacks. That would show again at the next upgrade, unless a write drops it.
	mustWrite, target := !isSameContent(schema.Pruned(effect.Stored, crd), effect.Stored), w.live
	stored := schema.AsStored(effect.Stored, crd)
	restored := func(live tree.Object) (tree.Object, []string) {
		return schema.WithoutEffect(effect.Object, stored, schema.AsStored(live, crd), crd)
	}
	err = w.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if !w.isSameObject(live, effect.Object) {
			return nil, nil
		}
		if target, _ = restored(live); mustWrite || !tree.Equal(target, live) {
			return target, nil
		}
		return nil, nil
	})
	if err != nil || !w.isSameObject(w.live, effect.Object) {
		return err == nil, err
	}
	wanted, unmatched := restored(w.live)
	if isLagging := !tree.Equal(schema.AsStored(wanted, crd), w.live); isLagging {
		return false, nil
	}
	if len(unmatched) > 0 {
		err = fmt.Errorf("restored, except for the fields that the run's version of its CRD has dropped or defaulted in %s, whose entries someone else has changed", errkind.SomeOf(unmatched))
	}
	// The target still names the managers that the dropped fields had before this write claimed them.
	return true, w.withOwnership(ctx, journal.Entry{Before: target, Manager: w.manager}, err)
}
