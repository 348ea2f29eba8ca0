package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// keepHolders keeps each prune that would take a remaining object along: its Namespace, its CRD, its owner or its account.
func keepHolders(d *Draft) {
	byID, byUID := map[meta.ID]*subject{}, map[string]*subject{}
	for _, s := range d.where(func(s *subject) bool { return s.Verb == Prune }) {
		byID[s.ID], byUID[tree.UID(s.Live)] = s, s
	}
	if len(byID) == 0 {
		return
	}
	staying := d.where(func(s *subject) bool { return s.outlivesRun() || s.Verb == Keep && isRestOf(d.helm.release, s.Live) })
	keep := func(holder *subject, why string) {
		if holder != nil && holder.Verb == Prune {
			holder.keep(why)
			staying = append(staying, holder)
		}
	}
	lastOfItsOwn := len(staying) - 1
	for next := 0; next < len(staying); next++ {
		s := staying[next]
		why := "deleting it would delete " + s.ID.String()
		for _, uid := range ownersAfterApply(d, s, byUID) {
			keep(byUID[uid], why)
		}
		for _, container := range s.containers() {
			keep(byID[container], why)
		}
		if next == lastOfItsOwn {
			keep(byID[d.Set.NamespaceID()], "it holds the set's parent")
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
