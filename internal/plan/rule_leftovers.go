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
	const most = 50
	leftovers := maps.Clone(d.facts.Leftovers)
	for _, s := range d.subjects {
		delete(leftovers, s.ID)
	}
	maps.DeleteFunc(leftovers, func(_ meta.ID, obj tree.Object) bool { return !d.Set.Has(obj) || tree.Terminating(obj) })
	if len(leftovers) == 0 {
		return
	}
	var names []string
	for _, id := range slices.SortedFunc(maps.Keys(leftovers), meta.ID.Compare)[:min(len(leftovers), most)] {
		names = append(names, id.String())
	}
	if len(leftovers) > most {
		names = append(names, fmt.Sprintf("and %d more with the label %s", len(leftovers)-most, d.Set.Selector()))
	}
	d.warn("set %s has lost its parent, so these objects are labelled and not listed, and are not pruned: %s; "+
		"delete them, or apply them with the set to make them members again", d.Set, strings.Join(names, ", "))
}
