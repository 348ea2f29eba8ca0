package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Problem is a reason why a queue cannot be planned.
type Problem struct {
	// Object is the index of the object at fault.
	Object int
	Text   string
	// First is the index of an earlier declaration of that object, or -1.
	First int
}

// Check lists what contradicts itself in a queue. It needs no live object.
func Check(objects []Object, o Options) []Problem {
	problems := newTurns(objects, applied(objects), o.PreHooks).check(o.InOrder)
	if o.InOrder {
		return problems
	}
	return slices.Concat(checkRepeats(objects), checkContainers(objects), problems)
}

func checkRepeats(objects []Object) []Problem {
	var problems []Problem
	for i, role := range Roles(objects) {
		switch {
		case role.Previous < 0 || objects[role.Previous].Verb != Apply:
		case objects[i].Verb != Apply:
			problems = append(problems, Problem{i, "is applied and then deleted in one batch", -1})
		case declareOtherwise(objects[role.Previous], objects[i]):
			problems = append(problems, Problem{i, "is declared twice, differently", role.Previous})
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
func checkContainers(objects []Object) []Problem {
	isApplied, contents := applied(objects), map[meta.ID]meta.ID{}
	for _, o := range objects {
		for _, container := range o.containers() {
			if _, known := contents[container]; !known && o.Verb == Apply {
				contents[container] = o.ID
			}
		}
	}
	var problems []Problem
	for i, o := range objects {
		_, replaced := isApplied[o.ID]
		if held, holds := contents[o.ID]; holds && !replaced && o.Verb == Delete {
			problems = append(problems, Problem{i, "cannot be deleted, since the batch applies " + held.String(), -1})
		}
	}
	return problems
}
