package plan

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// findSetOfTeardown finds the set that a teardown without one is about: the one that most of its objects belong to.
// The members of any other are kept, since a file may still name what has moved.
func findSetOfTeardown(d *Draft) {
	if !d.Teardown || d.hasSet() {
		return
	}
	named := d.where(func(s *subject) bool { return d.isJudged(s) && s.Live != nil && !policy.IsShared(s.Live) })
	named = withoutMoved(named)
	sizes, rivals := map[set.Set]int{}, sets.New[string]()
	for _, s := range named {
		if rival := d.Set.Rival(s.Live); rival != "" {
			sizes[set.Of(s.Live)]++
			rivals.Insert(printable.Escape(rival))
		}
	}
	for candidate, size := range sizes {
		if 2*size > len(named) {
			d.ownSet = candidate
		}
	}
	if d.ownSet.Name != "" {
		d.plan.Emptied = d.ownSet
	}
	if d.ownSet.ID == "" && len(sizes) > 1 {
		d.halt(nil, errkind.NotValid("the objects belong to the sets %s, and to none of them for the most part; delete each set by its name", errkind.SomeOf(sets.List(rivals))))
	}
}

// withoutMoved leaves out the objects that have been taken from the set of another of them. The files are then of that earlier set.
func withoutMoved(named []*subject) []*subject {
	ids := sets.New[string]()
	for _, s := range named {
		ids.Insert(set.Of(s.Live).ID)
	}
	ids.Delete("")
	return where(named, func(s *subject) bool { return !ids.Has(tree.Annotation(s.Live, stored.TakenFromAnnotation)) })
}

// ErrNotEmptied is the problem of a run with OnlyIfEmptied whose set stays.
var ErrNotEmptied = errors.New("the set has other members")

func checkEmptied(d *Draft) {
	isLeft := func(s *subject) bool { return s.isMember && !tree.Terminating(s.Live) && !s.policy.Keep }
	if d.OnlyIfEmptied && (!d.facts.Set.Exists() || len(d.facts.Set.Unreadable) > 0 || d.has(isLeft)) {
		d.halt(nil, ErrNotEmptied)
	}
}
