package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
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
			source := d.Sources[at]
			s.Directive.TakesFrom, s.isMemberOfSource = set.Of(s.Live).ID, source.Set.Has(s.Live) && source.Set.IsMember(source.List, s.Live)
			if manager := formerManager(source, s.Live); manager != "" && manager != d.manager() {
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

// Move is an object that an open run was to take from another set. That set's own runs take it off their list, so
// whoever gives it back has to list it again.
type Move struct {
	ID   meta.ID
	Kind schema.GroupVersionKind
	From set.Set
}

// MovesIn returns those of a journal.
func MovesIn(j *openrun.Journal) (moves []Move) {
	for _, c := range j.Changes {
		if from := set.Of(c.Before); c.Apply != nil && c.Apply.TakesMember && from.Name != "" {
			moves = append(moves, Move{c.Object(), KindOf(c), from})
		}
	}
	return moves
}

// abandonedMoves returns the moves of the open runs that this one closes without making them its own.
func abandonedMoves(d *Draft) (moves []Move) {
	for _, run := range d.runs().Open {
		for _, address := range run.Journals {
			if j := d.facts.Journals[address.Name].Journal; j != nil {
				moves = append(moves, where(MovesIn(j), func(m Move) bool { return d.applied[m.ID] == nil })...)
			}
		}
	}
	return moves
}
