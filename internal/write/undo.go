package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Undo takes back the writes of one call, newest first, and keeps what others
// have written since. After a failure it returns the entries that are left, for another try.
func Undo(ctx context.Context, api *kube.API, entries []journal.Entry) (left []journal.Entry, err error) {
	ctx = run.Begin(ctx, api.Server())
	for i, e := range slices.Backward(entries) {
		e.Orphaned = e.Orphaned || i > 0 && entries[i-1].Orphaned
		if !e.IsReverted {
			if err := undoWrite(ctx, api, e); err != nil {
				return entries[:i+1], err
			}
		}
		if err := undoSchemaEffect(ctx, api, e); err != nil {
			e.IsReverted = true
			return append(slices.Clone(entries[:i]), e), err
		}
	}
	return nil, nil
}

func undoWrite(ctx context.Context, api *kube.API, e journal.Entry) error {
	// Each goal yields to other writers by itself, so no race is a conflict.
	w, err := start(ctx, api, e.Ref, Options{Manager: e.Manager, Conflicts: Force})
	if err == nil {
		if w.live != nil && tree.Equal(w.live, e.After) { // The journal keeps what the undo starts from, and one copy of that is enough.
			w.live = e.After
		}
		err = w.undo(ctx, w.withinPresentSchema(e))
		w.note(w.warnings...)
	} else if kube.IsKindAbsent(err) && !e.IsDelete() { // it has gone with its CRD
		err = api.ConfirmAbsent(ctx, e.Ref.GroupKind())
	}
	return err
}

// note tells the run something about an undo that is no error.
func (w *writer) note(texts ...string) { w.run.Notes.Add(texts...) }

func (w *writer) undo(ctx context.Context, e journal.Entry) error {
	isAsBefore := (w.live == nil) == (e.Before == nil) && tree.Version(w.live) == tree.Version(e.Before)
	switch {
	case e.GrowsClaims:
		return w.reportGrownClaims(ctx, e.Before)
	case e.CutOff && isAsBefore:
		return errors.New("it is as it was, but its write got no answer and may still land")
	case e.IsDelete():
		return w.withOwnership(ctx, e, w.restore(ctx, e))
	case e.Unanswered && mayBeOwnCreate(e, w.live) && (e.Token != "" || e.ByApply):
		return errors.New("spared, since its create got no answer and someone else may have made it")
	case e.Unanswered:
		var landed bool
		if e, landed = asLanded(e, w.live); !landed {
			return nil
		}
	}
	if why := w.whyAnothers(e); why != "" {
		return &errkind.KeptError{Why: why}
	}
	if e.IsCreate() {
		return w.uncreate(ctx, e)
	}
	return w.withOwnership(ctx, e, w.revert(ctx, e))
}

// whyAnothers says who has taken the object on since a write, or is "". All that it holds is then theirs.
func (w *writer) whyAnothers(e journal.Entry) string {
	if !w.isSameObject(w.live, e.After) {
		return ""
	}
	isKnown := func(obj tree.Object) bool {
		return tree.Label(obj, stored.PartOfLabel) == tree.Label(w.live, stored.PartOfLabel)
	}
	if rival := (set.Set{}).Rival(w.live); rival != "" && !isKnown(e.After) && !isKnown(e.Before) {
		return "it has joined set " + printable.Escape(rival)
	}
	now, isOwned := marks.OwnerOf(w.live, nil)
	if then, _ := marks.OwnerOf(e.After, nil); e.IsCreate() && isOwned && !now.IsController && now.Name != then.Name {
		return "it now belongs to " + now.Name
	}
	return ""
}

// isSameObject reports whether live is obj, or what the run has made in its place.
func (w *writer) isSameObject(live, obj tree.Object) bool {
	return live != nil && (tree.UID(live) == tree.UID(obj) || tree.UID(live) == w.run.Journal.Successor(tree.UID(obj)))
}

// uncreate deletes an object that the run has made, unless data would go with it.
func (w *writer) uncreate(ctx context.Context, e journal.Entry) error {
	if !w.isSameObject(w.live, e.After) {
		return nil
	}
	if why := w.whyKept(); why != "" {
		return cmp.Or[error](w.leaveSet(ctx), &errkind.KeptError{Why: why})
	}
	if e.Orphaned && !guard.IsHolder(w.live) { // it has adopted the dependants of the object that it replaced
		return w.removeAdopter(ctx)
	}
	g := w.guard()
	g.IsTeardown, g.IsExpendable = true, parcel.IsPart
	lost, err := g.HoldsData(ctx, w.live)
	if err != nil {
		return err
	}
	if lost != "" {
		return fmt.Errorf("%w: spared, since deleting it would destroy %s", errkind.ErrHoldsData, lost)
	}
	if meta.IsAtWork(w.live) { // It is not undone while its pods go on working.
		return w.remove(ctx, metav1.DeletePropagationForeground)
	}
	return w.remove(ctx, "")
}

// whyKept says why an undo leaves a new object, or is "". One that has replaced another gives way to that, if that can come back.
func (w *writer) whyKept() string {
	comesBack := func(e journal.Entry) bool { return e.IsDelete() && !hasFinished(e.Before) }
	if tree.Terminating(w.live) || slices.ContainsFunc(w.run.Journal.Of(w.ref.ID()), comesBack) {
		return ""
	}
	return goal.WhyProtected(set.Of(w.live), w.live)
}

// leaveSet takes the marks of its set off an object, since the undo takes it off the set's list.
func (w *writer) leaveSet(ctx context.Context) error {
	own := set.Of(w.live)
	return w.converge(ctx, nil, unlessEqual(func(live tree.Object) (tree.Object, error) { return own.Unmark(live), nil }))
}

// removeAdopter deletes a new object and leaves the dependants that it has adopted. The garbage collector orphans only
// those that it knows of, and deletes any other. So the controller must be done adopting, and the collector must have noticed.
func (w *writer) removeAdopter(ctx context.Context) error {
	if w.api.Real() {
		if w.ref.Group == "apps" {
			if _, err := w.pollObserved(ctx); err != nil {
				return err
			}
		}
		if err := w.api.Sleep(ctx, collectorLag); err != nil {
			return err
		}
	}
	return w.remove(ctx, metav1.DeletePropagationOrphan)
}
