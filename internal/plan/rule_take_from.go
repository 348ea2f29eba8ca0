package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// takeFromSources lets the run apply the members of the sets that it names, in the place of whoever declared them.
// A rollback leaves an object alone that has moved to another set since its revision.
func takeFromSources(d *Draft) {
	if !d.hasSet() {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return !s.IsLeftAlone() && d.applied[s.ID] != nil && d.Set.Rival(s.Live) != "" }) {
		at := slices.IndexFunc(d.Sources, func(source set.Source) bool { return source.Has(s.Live) })
		switch {
		case at >= 0 && s.isOutsideSet():
			d.refuse(s, errkind.NotValid("it is declared as shared, and only its own set can let it go"))
		case at >= 0:
			s.Directive.TakesFrom = set.Of(s.Live).ID
			if manager := formerManager(d.Sources[at], s.Live); manager != "" && manager != d.manager() {
				s.TakeOver = append(slices.Clip(s.TakeOver), manager)
			}
		case d.Replay != nil:
			s.keep(goal.WhyProtected(d.Set, s.Live))
			s.isProtected = true
			delete(d.applied, s.ID)
		}
	}
}

func formerManager(source set.Source, live tree.Object) string {
	if source.HasForeign(live) {
		return marks.Kubectl
	}
	return managerOfMember(live)
}
