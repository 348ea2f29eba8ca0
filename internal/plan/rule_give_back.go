package plan

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/set"
)

// giveBack keeps a prune from deleting an object that only an open run has made a member. It was someone
// else's before, and becomes theirs again. Without the journal all that can be done is to take davit's marks off it.
func giveBack(d *Draft) {
	if !hasOpenRun(d) {
		return
	}
	changes := changesOf(d, d.runs().Open...)
	for _, s := range d.where((*subject).prunesMember) {
		adoption := slices.IndexFunc(changes[s.ID], func(c recorded) bool { return c.Apply != nil && c.Apply.Adopts })
		isAdopted := func(run set.Run) bool { return slices.Contains(run.Adopted, set.KeyOf(s.ID, "")) }
		if adoption < 0 && !slices.ContainsFunc(d.runs().Open, isAdopted) {
			continue
		}
		s.Verb, s.Reason = Disown, "an open run had adopted it, so it is given back"
		s.Disowning = &goal.Disowning{Set: d.Set, Manager: cmp.Or(managerOfMember(s.Live), d.manager())}
		if adoption < 0 {
			s.Warnings = append(s.Warnings, "it keeps what that run has written to it, since the run has no journal")
			continue
		}
		for _, c := range slices.Backward(changes[s.ID][adoption:]) {
			s.GivesBack = append(s.GivesBack, Intended(d.Set, c.journal, c.Change))
		}
	}
}
