package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
)

// Order is what an object's policy says about its turn. Its zero value says nothing.
type Order struct {
	Step int
	// HasStep is false for an object that moves up to the earliest step that needs it.
	HasStep bool
	// After are the objects that must be active first. They need not be in the run.
	After []meta.ID
	// NoWait leaves the object out of the wait of its step, and of the run.
	NoWait bool
	// WasFailing is true for a workload that was so before the run, and IsUntouched if the run then changes neither it nor what it uses.
	WasFailing, IsUntouched bool
	// LeavesOutdatedPods is true if it changes only the workload, whose declared hold keeps the outdated pods as they are.
	LeavesOutdatedPods bool
	// MustSucceed is true for a Job or a Pod that the run waits for in any case.
	MustSucceed bool
	// PrecedesHooks is true for an object that is written before any of Helm's hooks.
	PrecedesHooks bool
	// AwaitsKind is true when something earlier in the run has yet to install the object's kind.
	AwaitsKind bool
}

// beforeHooks is the step of the Namespaces and CRDs that Helm's hooks are in.
const beforeHooks = math.MinInt

// turns is when each of some objects has its turn. It holds one index for each object, the first.
type turns struct {
	objects []Object
	index   map[meta.ID]int
	// step is nil when no object asks for an order.
	step map[int]int
	// after holds, for an object that waits for others of its own step, those that it names and those that it needs.
	after, needs map[int][]int
}

// newTurns orders the objects that index holds. hooks are written before all of them.
func newTurns(objects []Object, index map[meta.ID]int, hooks []Hook) turns {
	t := turns{objects: objects, index: index}
	among := slices.Sorted(maps.Values(index))
	if len(hooks) == 0 && !slices.ContainsFunc(among, func(i int) bool { return objects[i].HasStep || len(objects[i].After) > 0 }) {
		return t
	}
	t.step, t.after, t.needs = make(map[int]int, len(among)), map[int][]int{}, make(map[int][]int, len(among))
	n := newNeeds(objects, among)
	for _, i := range among {
		if t.step[i], t.needs[i] = objects[i].Step, n.of(i); objects[i].PrecedesHooks && len(hooks) > 0 {
			t.step[i] = beforeHooks
		}
	}
	for _, hook := range hooks {
		for _, container := range objects[hook.Object].containers() {
			if i, isApplied := index[container]; isApplied {
				t.step[i] = beforeHooks
			}
		}
	}
	// Going from the earliest step on, each object moves at most once.
	for _, i := range slices.SortedStableFunc(slices.Values(among), func(a, b int) int { return cmp.Compare(t.step[a], t.step[b]) }) {
		t.moveUpFor(i)
	}
	for _, i := range among {
		isSameStep := func(other int) bool { return t.step[other] == t.step[i] }
		t.after[i], t.needs[i] = where(t.targetsOf(i), isSameStep), where(t.needs[i], isSameStep)
	}
	return t
}

func (t turns) moveUpFor(i int) {
	for _, needed := range t.needs[i] {
		if !t.objects[needed].HasStep && t.step[needed] > t.step[i] {
			t.step[needed] = t.step[i]
			t.moveUpFor(needed)
		}
	}
}

// targetsOf returns those of the objects that an object's After names.
func (t turns) targetsOf(i int) []int {
	var targets []int
	for _, id := range t.objects[i].After {
		if target, ok := t.index[id]; ok {
			targets = append(targets, target)
		}
	}
	return targets
}

// stepOf returns the step of an object, by any of its indexes.
func (t turns) stepOf(i int) int { return t.step[t.index[t.objects[i].ID]] }

// group splits indexes by a key, in the order of the keys. Each group keeps its order.
func group(indexes []int, key func(i int) int) [][]int {
	byKey := map[int][]int{}
	for _, i := range indexes {
		byKey[key(i)] = append(byKey[key(i)], i)
	}
	var groups [][]int
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[k])
	}
	return groups
}

// sorted returns some objects such that each follows those of its step that it waits for,
// and the first cycle among them, if there is one. It leaves out the edge that closes a cycle.
func (t turns) sorted(among []int) (order, cycle []int) {
	const visiting, visited = 1, 2
	state := make(map[int]int, len(among))
	var path []int
	var visit func(i int)
	visit = func(i int) {
		if state[i] == visiting && cycle == nil {
			cycle = append(slices.Clone(path[slices.Index(path, i):]), i)
		}
		if state[i] != 0 {
			return
		}
		state[i], path = visiting, append(path, i)
		for _, earlier := range slices.Concat(t.after[i], t.needs[i]) {
			visit(earlier)
		}
		state[i], path, order = visited, path[:len(path)-1], append(order, i)
	}
	for _, i := range among {
		visit(i)
	}
	return order, cycle
}

// check lists each After that contradicts a step or, when the queue's order holds, that order. It then looks for a cycle.
func (t turns) check(inOrder bool) []Contradiction {
	var problems []Contradiction
	among := slices.Sorted(maps.Keys(t.step))
	for _, i := range among {
		for _, target := range t.targetsOf(i) {
			id, name := t.objects[i].ID, t.objects[target].ID
			switch {
			case t.step[target] > t.step[i]:
				problems = append(problems, Contradiction{i, fmt.Sprintf("cannot be written in any order: %s comes after %s, which is in %s and so comes after %s in %s",
					id, name, describeStep(t.step[target]), id, describeStep(t.step[i])), -1})
			case inOrder && t.step[target] == t.step[i] && target > i:
				problems = append(problems, Contradiction{i, fmt.Sprintf("cannot be written in the order queued: it comes after %s, which is queued later", name), -1})
			}
		}
	}
	if _, cycle := t.sorted(among); cycle != nil {
		problems = append(problems, Contradiction{cycle[0], "is in a cycle: " + t.describeCycle(cycle), -1})
	}
	return problems
}

func describeStep(step int) string {
	if step == beforeHooks {
		return "the step before the hooks"
	}
	return fmt.Sprint("step ", step)
}

func (t turns) describeCycle(cycle []int) string {
	const most = 12
	var text strings.Builder
	text.WriteString(t.objects[cycle[0]].ID.String())
	for n, i := range cycle[1:] {
		relation := " comes after "
		if !slices.Contains(t.after[cycle[n]], i) {
			relation = " needs "
		}
		if n > 0 {
			relation = ", which" + relation
		}
		if n == most {
			return fmt.Sprintf("%s, and so on through %d more", text.String(), len(cycle)-1-most)
		}
		text.WriteString(relation + t.objects[i].ID.String())
	}
	return text.String()
}

// turn is when an applied object is written.
type turn struct {
	// Step is its own, or the one that it has moved up to.
	Step int
	// Previous is the step that must be active first. It is nil in the first.
	Previous *int
}

// turnsOf returns the turn of each applied object by its index. It is nil when no object asks for an order.
func turnsOf(objects []Object) map[int]turn {
	t := newTurns(objects, applied(objects), nil)
	if t.step == nil {
		return nil
	}
	found := map[int]turn{}
	var previous *int
	for _, members := range group(where(indexesOf(objects), func(i int) bool { return objects[i].Verb == Apply }), t.stepOf) {
		step := t.stepOf(members[0])
		for _, i := range members {
			found[i] = turn{step, previous}
		}
		previous = &step
	}
	return found
}
