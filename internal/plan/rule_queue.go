package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Contradiction is a reason why a queue cannot be planned.
type Contradiction struct {
	// Object is the index of the object at fault.
	Object int
	Text   string
	// First is the index of an earlier declaration of that object, or -1.
	First int
}

// checkQueue refuses what contradicts itself in the queue.
func checkQueue(d *Draft) {
	for _, c := range Check(d.objects(), d.ordering()) {
		p := problem{subject: d.subjects[c.Object], err: errkind.NotValid("%s", c.Text)}
		if c.First >= 0 {
			p.first = d.subjects[c.First]
		}
		isKnown := func(known problem) bool { return known.subject == p.subject && known.err.Error() == c.Text }
		if !slices.ContainsFunc(d.problems, isKnown) { // The hooks bring a second check.
			d.problems = append(d.problems, p)
		}
	}
}

// Check lists what contradicts itself in a queue. It needs no live object.
func Check(objects []Object, o Ordering) []Contradiction {
	problems := newTurns(objects, applied(objects), o.PreHooks).check(o.InOrder)
	if o.InOrder {
		return problems
	}
	return slices.Concat(checkRepeats(objects), checkContainers(objects), problems)
}

const deletedAfterApply = "is applied and then deleted in one batch"

func checkRepeats(objects []Object) []Contradiction {
	var problems []Contradiction
	for i, role := range rolesOf(objects) {
		switch {
		case role.Previous < 0 || objects[role.Previous].Verb != Apply:
		case objects[i].Verb != Apply:
			problems = append(problems, Contradiction{i, deletedAfterApply, -1})
		case declareOtherwise(objects[role.Previous], objects[i]):
			problems = append(problems, Contradiction{i, "is declared twice, differently", role.Previous})
		}
	}
	return problems
}

func declareOtherwise(a, b Object) bool {
	if a.Intent == nil || b.Intent == nil || a.Observation || b.Observation {
		return false
	}
	return !tree.Equal(tree.Without(a.Intent, "metadata", "namespace"), tree.Without(b.Intent, "metadata", "namespace"))
}

// checkContainers refuses the delete of a Namespace or CRD that would take an applied object along.
func checkContainers(objects []Object) []Contradiction {
	isApplied, contents := applied(objects), map[meta.ID]meta.ID{}
	for _, o := range objects {
		for _, container := range o.containers() {
			if _, known := contents[container]; !known && o.Verb == Apply {
				contents[container] = o.ID
			}
		}
	}
	var problems []Contradiction
	for i, o := range objects {
		_, replaced := isApplied[o.ID]
		if held, holds := contents[o.ID]; holds && !replaced && o.Verb == Delete {
			problems = append(problems, Contradiction{i, "cannot be deleted, since the batch applies " + held.String(), -1})
		}
	}
	return problems
}
