package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// keepHolders keeps each judged delete that would take a remaining object along: its Namespace, its CRD, its owner or its account.
// What such a holder controls then stays too.
func keepHolders(d *Draft) {
	byID, byUID, controlled := map[meta.ID]*subject{}, map[string]*subject{}, map[string][]*subject{}
	for _, s := range d.where(d.isJudged) {
		byID[s.ID], byUID[tree.UID(s.Live)] = s, s
		if controller := tree.String(tree.Controller(s.Live), "uid"); controller != "" && s.Verb == Prune && !merge.DeclaresController(s.Live, d.manager()) {
			controlled[controller] = append(controlled[controller], s)
		}
	}
	if len(byID) == 0 {
		return
	}
	staying := d.where((*subject).outlivesRun)
	keep := func(holder, held *subject, why string) {
		if holder != nil && holder.IsDelete() {
			holder.keep(why)
			holder.isProtected, holder.Holds, staying = true, held.Holds+1, append(staying, holder)
		}
	}
	lastOfItsOwn := len(staying) - 1
	for next := 0; next < len(staying); next++ {
		s := staying[next]
		why := "deleting it would delete " + s.ID.String()
		for _, uid := range ownersAfterApply(d, s, byUID) {
			keep(byUID[uid], s, why)
		}
		for _, holder := range s.Holders() {
			keep(byID[holder], s, why)
		}
		for _, dependant := range controlled[tree.UID(s.Live)] {
			keep(dependant, s, whyControlled(tree.Controller(dependant.Live)))
		}
		if next == lastOfItsOwn && d.hasSet() && !d.DeleteSet {
			keep(byID[d.Set.NamespaceID()], s, "it holds the set's parent")
		}
	}
}

// ownersAfterApply returns the UIDs of the owners that an object has after the run. One that a
// declaration has dropped takes nothing along, but a wrapper may declare it again.
func ownersAfterApply(d *Draft, s *subject, prunes map[string]*subject) []string {
	uids := meta.OwnerUIDs(s.Live)
	if s.isApply() && s.Origin == Own && slices.ContainsFunc(uids, func(uid string) bool { return prunes[uid] != nil }) {
		if p := d.predict(s); p.err == nil {
			uids = meta.OwnerUIDs(p.Object)
		}
	}
	return slices.Concat(uids, meta.OwnerUIDs(s.Intent))
}
