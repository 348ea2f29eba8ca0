package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Pruning is all that it takes to judge an object that has left its set. A run judges it again after a lost race.
type Pruning struct {
	Set     set.Set
	List    set.List
	Manager string
	// HelmRelease is the one whose place the set takes, and TakeOver names the tools that it takes over from.
	HelmRelease marks.Release
	TakeOver    []string
	// Doomed holds the UIDs of the objects that the run deletes. What one of those controls goes with it.
	Doomed sets.Set[string]
}

// IsMember reports whether an object is in the set, and has not only inherited its label.
func (p Pruning) IsMember(live tree.Object) bool { return p.Set.IsMember(p.List, live) }

// WhyKept says why an object that has left is not the set's to delete, or is "" if it is.
func (p Pruning) WhyKept(live tree.Object) string {
	switch {
	case p.IsMember(live):
	case p.Set.Has(live) && tree.Terminating(live): // The run that pruned it has taken it off the list.
	case isRestOf(p.HelmRelease, live):
		if owner, _ := marks.OwnerOf(live, nil); len(owner.Managers) > 0 && !owner.IsController && !owner.IsAmong(p.TakeOver) {
			return "it also belongs to " + owner.Name
		}
	case p.Set.Has(live):
		return "it is no member: it has the set's marks, and the set does not list it"
	default:
		return "it only inherited the set's label"
	}
	if controller := tree.Controller(live); controller != nil && !merge.DeclaresController(live, p.Manager) && !p.Doomed.Has(tree.String(controller, "uid")) {
		return whyControlled(controller)
	}
	return goal.WhyProtected(p.Set, live)
}

func whyControlled(controller tree.Object) string {
	return fmt.Sprintf("%s %s controls it", controller["kind"], controller["name"])
}

// JudgeAgain says why a prune is not made now that someone has changed its object, or is "". now is nil if that has gone.
func (p Pruning) JudgeAgain(judged, now tree.Object) (whyKept string, isMember bool) {
	switch {
	case now == nil:
		return "", false
	case tree.UID(now) != tree.UID(judged):
		return "it is a newer object of the same name", p.IsMember(now)
	}
	return p.WhyKept(now), p.IsMember(now)
}

func (d *Draft) pruning() Pruning {
	return Pruning{Set: d.Set, List: d.facts.Set.List, Manager: d.manager(), HelmRelease: d.helm.release, TakeOver: d.TakeOver, Doomed: uidsOf(d.where((*subject).IsDelete))}
}

// prune adds each labelled object that the queue does not name, and the rest of a Helm release.
func prune(d *Draft) {
	if !d.hasSet() || d.Heir != nil {
		return
	}
	left := map[meta.ID]tree.Object{}
	maps.Copy(left, d.facts.Set.Labelled)
	maps.Copy(left, d.helm.rest)
	for _, s := range d.subjects {
		delete(left, s.ID)
	}
	options := d.policyOptions()
	for _, id := range slices.SortedFunc(maps.Keys(left), meta.ID.Compare) {
		s := d.add(Prune, left[id], d.facts.Kinds[tree.GVK(left[id])].Kind)
		s.isMember = d.facts.Set.HasMember(s.Live)
		d.addPolicyOptions(s, options)
	}
}

// uidsOf leaves out what is absent, and what a fake has given no UID.
func uidsOf(subjects []*subject) sets.Set[string] {
	uids := make(sets.Set[string], len(subjects))
	for _, s := range subjects {
		uids.Insert(tree.UID(s.Live))
	}
	return uids.Delete("")
}

// whySpared says why a rollback cannot replay an object, or is "". A foreign resource may have been stored without its namespace.
func (r *Request) whySpared(id meta.ID) string {
	if r.Replay == nil {
		return ""
	}
	return cmp.Or(r.Replay.Spared[id], r.Replay.Spared[r.withoutDefaultNamespace(id)])
}

// reportSpared lists what a rollback cannot replay, where the run has not come across it.
func reportSpared(d *Draft) {
	if d.Replay == nil || len(d.Replay.Spared) == 0 {
		return
	}
	unreported := maps.Clone(d.Replay.Spared)
	for _, s := range d.subjects {
		delete(unreported, s.ID)
		delete(unreported, d.withoutDefaultNamespace(s.ID))
	}
	for _, e := range d.Replay.Entries {
		if why := unreported[e.ID]; why != "" {
			s := newSubject(Declaration{ID: e.ID}, NotQueued)
			s.keep(why)
			d.subjects = append(d.subjects, s)
		}
	}
}
