package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// askForLeftovers looks, when there is no parent, for what has the set's marks all the same.
// A new set costs one list for each collection of the batch.
func askForLeftovers(d *Draft) Question {
	willPlanAgain := !d.DryRun && !d.HoldsLease && d.has((*subject).remains) // It has to create the parent, under the Lease.
	if !d.hasSet() || d.facts.Set.Exists() || willPlanAgain {
		return nil
	}
	var collections AskLeftovers
	seen := map[meta.Ref]bool{}
	for _, s := range d.subjects {
		if collection := s.Kind.Ref(s.ID.Namespace, ""); s.Intent != nil && !s.IsUnserved && !seen[collection] {
			collections, seen[collection] = append(collections, collection), true
		}
	}
	return unlessEmpty(collections)
}

// warnOfLeftovers names the members of an earlier set of this name, whose parent has been deleted, that the queue does not.
func warnOfLeftovers(d *Draft) {
	leftovers := maps.Clone(d.facts.Leftovers)
	for _, s := range d.subjects {
		delete(leftovers, s.ID)
	}
	maps.DeleteFunc(leftovers, func(_ meta.ID, obj tree.Object) bool { return !d.Set.Has(obj) || tree.Terminating(obj) })
	if len(leftovers) == 0 {
		return
	}
	d.warn("set %s has lost its parent, so these objects are labelled and not listed, and are not pruned: %s; "+
		"delete them, or apply them with the set to make them members again", d.Set, namesOf(d, leftovers))
}

func namesOf(d *Draft, leftovers map[meta.ID]tree.Object) string {
	const most = 50
	var names []string
	for _, id := range slices.SortedFunc(maps.Keys(leftovers), meta.ID.Compare)[:min(len(leftovers), most)] {
		names = append(names, id.String())
	}
	if len(leftovers) > most {
		names = append(names, fmt.Sprintf("and %d more with the label %s", len(leftovers)-most, d.Set.Selector()))
	}
	return strings.Join(names, ", ")
}

// askForStrays looks for the members of a set that is to be deleted, and whose parent has gone before them, as with its namespace.
func askForStrays(d *Draft) Question {
	if !d.DeleteSet || d.facts.Set.Exists() || !d.Server.IsReal {
		return nil
	}
	return AskStrays{}
}

// refuseToForgetStrays fails the delete of such a set. Without the list nothing proves that an object is a member, so the run does not delete it.
func refuseToForgetStrays(d *Draft) {
	if !d.DeleteSet {
		return
	}
	judge := Pruning{Set: d.Set, Manager: d.manager()}
	strays := maps.Clone(d.facts.Leftovers)
	maps.DeleteFunc(strays, func(_ meta.ID, obj tree.Object) bool {
		goesAnyway := tree.Terminating(obj) || len(meta.OwnerUIDs(obj)) > 0 || tree.Namespace(obj) == d.Set.Namespace && d.facts.IsNamespaceGoing
		return goesAnyway || judge.WhyKept(obj) != "" || managerOfMember(obj) == ""
	})
	if len(strays) > 0 {
		d.halt(nil, fmt.Errorf("set %s has lost its parent, and these objects still have its marks: %s; delete them by name", d.Set, namesOf(d, strays)))
	}
}
