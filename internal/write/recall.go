package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// Recall finds out from a live object, which is nil if absent, which writes a run in another process has made of
// those that it intended. It adds them to the journal of the run in ctx and returns them, for [Undo]. It sends no
// request. The error says what no undo of those writes can bring back.
func Recall(ctx context.Context, api *kube.API, ref meta.Ref, in goal.Intended, live tree.Object) ([]journal.Entry, error) {
	w, err := start(ctx, api, ref, Options{Manager: in.Manager, Conflicts: Force, WasRead: true, Live: live})
	if err != nil {
		return nil, err
	}
	if in.Outlives {
		w.run.Journal.Protect(ref, live)
	}
	err = recalling{w, in}.recall()
	return w.landed, err
}

type recalling struct {
	*writer
	goal.Intended
}

var errUnknownBefore = errors.New("the journal does not hold what it was before the run")

func (r recalling) recall() error {
	isGone := r.live == nil || tree.Terminating(r.live)
	if r.mayHaveGrownClaims() {
		r.recordGrowth(r.Before)
	}
	switch {
	case r.IsUnknown && r.live == nil && !r.MayDelete, tree.Terminating(r.Before):
	case r.hasMovedOn():
	case r.IsUnknown:
		return errUnknownBefore
	case r.Before == nil:
		return r.recallCreate()
	case isGone && r.mayHaveRunUnseen():
	case isGone && r.MayDelete:
		r.record(journal.Entry{Before: r.Before, Orphaned: r.Orphans, HeldNothing: r.HeldNothing})
	case isGone: // Someone else has deleted it, and that stands.
	case tree.UID(r.live) == tree.UID(r.Before):
		return r.recallPatch(r.Before)
	default:
		return r.recallSuccessor()
	}
	return nil
}

// mayHaveGrownClaims is true for a StatefulSet that was to be recreated with a larger claim template, or with templates
// that the journal does not show. Its claims grow first, so only they can tell how far the run has got.
func (r recalling) mayHaveGrownClaims() bool {
	mayRecreate := r.Writes && r.MayDelete && r.Orphans && len(templateSizes(r.Before)) > 0
	return mayRecreate && !r.hasMovedOn() && (r.Target == nil || len(largerTemplates(r.Before, r.Target)) > 0)
}

// mayHaveRunUnseen is true for a Job that runs once and had not ended when the run looked. It may have succeeded
// before it was deleted, so no undo makes it again. The set's next run knows whether it still has to run.
func (r recalling) mayHaveRunUnseen() bool {
	return goal.OnceDigest(r.Before) != "" && !hasFinished(r.Before)
}

// hasMovedOn reports whether another set has taken the object since the run looked.
func (r recalling) hasMovedOn() bool {
	rival := r.Set.Rival(r.live)
	return rival != "" && rival != r.Set.Rival(r.Before)
}

func (r recalling) recallCreate() error {
	switch {
	case r.live == nil || !r.Writes:
	case r.isOwnWork():
		r.record(journal.Entry{After: r.live})
	case r.Joins && r.Set.Has(r.live): // Someone else made it after the run had looked, and the run then adopted it.
		return errUnknownBefore
	}
	return nil
}

// isOwnWork reports whether a run of the set has created the live object. An object of a new kind is created without a token.
func (r recalling) isOwnWork() bool {
	wasCreatedByDavit := len(tokensOf(r.live)) > 0 || r.IsOfNewKind || len(managed.Of(r.live)) == 0 || !r.api.Real()
	hasOwnMarks := r.Set.Has(r.live) || !r.Joins && r.Set.Rival(r.live) == ""
	return wasCreatedByDavit && hasOwnMarks && (r.Joins || r.recordOf(r.live) != "")
}

// isAsDisowned reports whether the live object is just what the run's disown was to leave. That bears no mark of davit's, so only its content tells.
func (r recalling) isAsDisowned() bool {
	isUnmarked := func(obj tree.Object) bool { return r.recordOf(obj) == "" && !r.Set.Has(obj) && r.Set.Rival(obj) == "" }
	return r.Target != nil && isUnmarked(r.Target) && isUnmarked(r.live) && isSameContent(r.live, r.Target)
}

func (r recalling) recordOf(obj tree.Object) string {
	return tree.Annotation(obj, record.Key(r.manager))
}

// recallSuccessor is for an object that has the name of the one that was there, and another UID.
func (r recalling) recallSuccessor() error {
	isOwn := r.Writes && !r.isRestored() && (r.isOwnWork() || r.isAsDisowned())
	if isOwn && r.MayDelete {
		if !r.mayHaveRunUnseen() {
			r.record(journal.Entry{Before: r.Before, Orphaned: r.Orphans})
		}
		r.record(journal.Entry{After: r.live})
		return nil
	}
	r.run.Journal.Replace(r.ref.ID(), tree.UID(r.Before), tree.UID(r.live))
	if !isOwn {
		return nil
	}
	// The undo of a later run has made it again, as this run had left it.
	return r.recallPatch(tree.With(r.Before, tree.UID(r.live), "metadata", "uid"))
}

// isRestored reports whether live shows none of what the run was to change, as after an undo that has made it again.
func (r recalling) isRestored() bool {
	if r.Target == nil || r.recordOf(r.live) != r.recordOf(r.Before) {
		return false
	}
	intended := merge.Fields(merge.Changes(r.Before, r.Target))
	differing := merge.Fields(merge.Changes(r.Before, r.live))
	return len(intended) > 0 && !slices.ContainsFunc(intended, func(field string) bool { return merge.Overlaps(field, differing) })
}

func (r recalling) recallPatch(before tree.Object) error {
	r.recallDetaching(before)
	if !r.Writes || tree.Version(before) == tree.Version(r.live) && r.api.Real() {
		return nil
	}
	target := r.Target
	if target == nil {
		target = before
	}
	isUnforeseeable := r.IsWrapped || r.Target == nil || r.Orphans
	from, to, hasLanded := merge.Recalled(before, target, r.live, r.manager, isUnforeseeable)
	if !hasLanded {
		r.recallReverted(before, target)
		return nil
	}
	e := journal.Entry{Before: from, After: to, Claims: map[string]string{}}
	if r.ref.ID().Is(meta.StatefulSetKind) {
		for _, claim := range claimsLeaving(before, r.live) {
			e.Claims[claim] = ""
		}
	}
	r.recordWithEffect(e, r.effectOfSchema(before))
	if left := merge.SetBy(r.manager, before, merge.Revert(from, to, r.live), r.live); isUnforeseeable && len(left) > 0 {
		return fmt.Errorf("restored except for %s, which its declaration did not show", errkind.SomeOf(left))
	}
	return nil
}

// recallReverted is for an object that an undo may have reverted before it was killed in turn. What
// a new schema did to a custom resource is taken back only after its CRD, and may be all that is left.
func (r recalling) recallReverted(before, target tree.Object) {
	if tree.Int(before, "metadata", "generation") == tree.Int(r.live, "metadata", "generation") {
		return
	}
	if r.ref.ID().Is(meta.CRDKind) {
		r.run.Journal.Add(journal.Entry{Ref: r.ref, Before: before, After: target, IsReverted: true})
		r.run.Journal.Add(journal.Entry{Ref: r.ref, Before: target, After: r.live, IsReverted: true})
	} else if effect := r.effectOfSchema(before); effect != nil {
		r.recordWithEffect(journal.Entry{Before: r.live, After: r.live, IsReverted: true}, effect)
	}
}

// effectOfSchema returns what the run's version of its CRD does to a custom resource, or nil.
func (w *writer) effectOfSchema(before tree.Object) *journal.SchemaEffect {
	writes := w.crdWrites()
	if len(writes) == 0 || writes[0].IsCreate() || writes[0].IsDelete() {
		return nil
	}
	stored := w.asStored(before, writes[0].After)
	if isSameContent(stored, before) {
		return nil
	}
	return &journal.SchemaEffect{Snapshot: journal.Snapshot{Ref: w.ref, Object: before}, Stored: stored}
}

// recallDetaching notes the references that the run has taken off the object, so that it would outlive their owners.
func (r recalling) recallDetaching(before tree.Object) {
	owners := ownersOf(r.live)
	for _, owner := range ownersOf(before) {
		isNamesake := func(other tree.Object) bool { return other["kind"] == owner["kind"] && other["name"] == owner["name"] }
		if slices.Contains(r.DoomedOwners, tree.String(owner, "uid")) && !slices.ContainsFunc(owners, isNamesake) {
			owners = append(owners, owner)
		}
	}
	if len(owners) > len(ownersOf(r.live)) {
		r.record(journal.Entry{Before: tree.WithOwners(r.live, owners), After: r.live})
	}
}
