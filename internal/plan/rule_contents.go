package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file looks into the Namespaces and CRDs that a run deletes.

func (s *subject) deletesContainer() bool { return s.deletesSomething() && s.ID.IsContainer() }

func deletesWorkload(d *Draft) bool {
	return !d.InOrder && d.has(func(s *subject) bool { return s.deletesSomething() && uses.RunsPods(s.ID) })
}

// askForContents asks where the data guard will not look, and where the run may be about to delete an operator.
func askForContents(d *Draft) Question {
	if !d.Server.IsReal || d.open.isLooking {
		return nil
	}
	var containers AskContents
	mayDeleteOperator := deletesWorkload(d)
	for _, s := range d.where((*subject).deletesContainer) {
		if mayDeleteOperator || d.AllowDataLoss && d.isJudged(s) {
			containers = append(containers, s.Live)
		}
	}
	return unlessEmpty(containers)
}

// keepContainersOfOthers holds even where data may be lost: that is no leave to delete what is marked to be kept, or is another set's.
func keepContainersOfOthers(d *Draft) {
	if !d.AllowDataLoss {
		return
	}
	going, hasKept := goingIn(d), false
	for _, s := range d.where(func(s *subject) bool { return s.deletesContainer() && d.isJudged(s) }) {
		for _, obj := range d.facts.Contents[s.ID] {
			if why := going.WhyNotAlong(obj); why != "" {
				s.keep(why)
				s.isProtected, hasKept = true, true
				break
			}
		}
	}
	if hasKept {
		keepHolders(d)
	}
}

// deleteBeforeOperators adds a delete for each custom resource that has a finalizer and is to go with its Namespace or its CRD.
// Those go last, when no operator is left to remove the finalizer.
func deleteBeforeOperators(d *Draft) {
	if len(d.problems) > 0 || !deletesWorkload(d) {
		return
	}
	known, first := uidsOf(d.subjects), Order{}
	for _, s := range d.where(func(s *subject) bool { return s.IsDelete() && s.Step > 0 }) {
		first = Order{Step: max(first.Step, s.Step), HasStep: true}
	}
	for _, container := range d.where((*subject).deletesContainer) {
		for _, obj := range d.facts.Contents[container.ID] {
			kind, hasFinalizer := d.facts.Kinds[tree.GVK(obj)].Kind, len(tree.List(obj, "metadata", "finalizers")) > 0
			if hasFinalizer && !meta.IDOf(obj).IsBuiltin() && kind.Resource != "" && !known.Has(tree.UID(obj)) {
				s := d.add(Delete, obj, kind)
				s.Order, s.Reason = first, "it goes with "+container.ID.String()+", and has to go before its operator"
				known.Insert(tree.UID(obj))
			}
		}
	}
}

// Going is what a run deletes anyway, so that it is no loss if a Namespace or a CRD takes it along.
type Going struct {
	UIDs  sets.Set[string]
	Hooks []meta.ID
	// Set is the one whose bookkeeping may go. IsTeardown is true if all of it does.
	Set        set.Set
	IsTeardown bool
}

// Has reports whether an object is among it.
func (g Going) Has(obj tree.Object) bool {
	id, owners := meta.IDOf(obj), meta.OwnerUIDs(obj)
	isBookkeeping := g.Set.Name != "" && revision.IsBookkeeping(g.Set, id)
	return isBookkeeping || slices.Contains(g.Hooks, id) || g.UIDs.Has(tree.UID(obj)) || len(owners) > 0 && g.UIDs.HasAll(owners...)
}

// WhyNotAlong says why no delete of the run may take an object along, even where data may be lost. It is "" if one may.
func (g Going) WhyNotAlong(obj tree.Object) string {
	why := goal.WhyProtected(g.Set, obj)
	if set.IsParent(obj) && !g.Set.IsParentOf(obj) {
		why = "it is the parent of another set"
	}
	if why == "" || tree.Terminating(obj) || g.UIDs.Has(tree.UID(obj)) {
		return ""
	}
	return fmt.Sprintf("deleting it would delete %s, and %s", meta.IDOf(obj), why)
}

func goingIn(d *Draft) Going {
	going := Going{UIDs: uidsOf(d.where((*subject).IsDelete)), Set: d.ownSet, IsTeardown: d.DeleteSet || d.Teardown}
	for _, s := range d.where(func(s *subject) bool { return s.isHook() && s.whyNeverDeleted() == "" && going.IsTeardown }) {
		going.Hooks = append(going.Hooks, s.ID)
	}
	return going
}
