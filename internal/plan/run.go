package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
)

// Run plans a run: the applies in steps and stages, the wait, the deletes in
// reverse, and the set's commit. The objects must have passed [Check].
//
// What depends on a kind that is still to be installed cannot be planned, since not
// even its scope is known. The graph then ends with the waits for such kinds, and the run needs another.
func Run(objects []Object, o Options) Graph { return newPlanner(objects, o).plan().upTo(AwaitKind) }

type planner struct {
	Options
	objects   []Object
	roles     []Role
	applied   map[meta.ID]int
	turns     turns
	makingWay map[meta.ID][]int // the deletes that come just before an apply

	graph  Graph
	writes map[int]int // the node that writes each object
	// Each of these holds the node after which something is true of an object, or of a kind.
	latest, opened map[meta.ID]int // its latest write has taken effect; it is active
	served         map[schema.GroupKind]int

	stepStart int   // the node after which the step that is being planned begins
	successes []int // the waits for that step's Jobs
}

func newPlanner(objects []Object, o Options) *planner {
	p := &planner{
		Options: o, objects: objects, roles: Roles(objects), applied: applied(objects), makingWay: map[meta.ID][]int{},
		writes: make(map[int]int, len(objects)), latest: make(map[meta.ID]int, len(objects)),
		opened: map[meta.ID]int{}, served: map[schema.GroupKind]int{},
	}
	p.turns = newTurns(objects, p.applied, o.PreHooks)
	for i, obj := range objects {
		if obj.MakesWayFor != (meta.ID{}) {
			p.makingWay[obj.MakesWayFor] = append(p.makingWay[obj.MakesWayFor], i)
		}
	}
	return p
}

func (p *planner) plan() Graph {
	all := indexesOf(p.objects)
	early := where(all, p.comesBeforeTheWait)
	outlastsSet := func(i int) bool { return p.objects[i].Verb == Prune && p.isSetNamespace(p.objects[i].ID) }
	steps, end := p.stepsOf(early), p.graph.add(Join, nil)
	if len(steps) > 0 && p.isBeforeHooks(steps[0][0]) {
		steps, end = steps[1:], p.applyInSteps(steps[:1], end)
	}
	end = p.runHooks(p.PreHooks, end)
	end = p.applyInSteps(steps, end)
	if !p.InOrder {
		p.separateOwners(early)
	}
	end = p.await(AwaitActive, where(early, p.isAwaited), end)
	end = p.deleteInSteps(where(all, func(i int) bool { return p.comesAfterTheWait(i) && !outlastsSet(i) }), end)
	end = p.await(AwaitGone, where(all, func(i int) bool { return p.isAwaitedGone(i) && !outlastsSet(i) }), end)
	end = p.runHooks(p.PostHooks, end)
	if p.SetNamespace == "" {
		p.graph.add(Join, nil, end)
		return p.graph
	}
	end = p.graph.add(Commit, nil, end)
	for _, i := range where(all, outlastsSet) {
		p.await(AwaitGone, []int{i}, p.write(i, end))
	}
	return p.graph
}

// stepsOf splits the writes that come before the wait into steps. A delete that is queued
// in order has no step. It follows the hooks, and all that is queued before it.
func (p *planner) stepsOf(early []int) [][]int {
	if !p.InOrder {
		return group(early, p.turns.stepOf)
	}
	latest := 0 // the step of a delete, which at the head of the queue is the first after the hooks
	if afterHooks := slices.DeleteFunc(slices.Collect(maps.Values(p.turns.step)), func(step int) bool { return step == beforeHooks }); len(afterHooks) > 0 {
		latest = slices.Min(afterHooks)
	}
	steps := make(map[int]int, len(early))
	for _, i := range early {
		steps[i] = latest
		if _, isApplied := p.applied[p.objects[i].ID]; isApplied {
			steps[i] = p.turns.stepOf(i)
		}
		latest = max(latest, steps[i])
	}
	return group(early, func(i int) int { return steps[i] })
}

func (p *planner) isBeforeHooks(i int) bool {
	_, isApplied := p.applied[p.objects[i].ID]
	return isApplied && p.turns.stepOf(i) == beforeHooks
}

func (p *planner) isWritten(i int) bool {
	o := p.objects[i]
	return o.Verb != Keep && o.Verb != RunHook && o.MakesWayFor == meta.ID{}
}

// comesBeforeTheWait is true for an apply, for the delete of a replacement, and for all that is queued in order.
func (p *planner) comesBeforeTheWait(i int) bool {
	_, isApplied := p.applied[p.objects[i].ID]
	return p.isWritten(i) && (isApplied || p.InOrder && p.objects[i].Verb == Delete)
}

func (p *planner) comesAfterTheWait(i int) bool { return p.isWritten(i) && !p.comesBeforeTheWait(i) }

// await adds one of the waits that the Wait option asks for, and returns the node to go on from.
func (p *planner) await(action Action, objects []int, after int) int {
	if !p.Wait || len(objects) == 0 {
		return after
	}
	return p.graph.add(action, objects, after)
}

// write adds the write of an object, with what must hold before it has taken effect, and returns the last of these nodes.
func (p *planner) write(i int, after ...int) int {
	o := p.objects[i]
	if previous, wasWritten := p.latest[o.ID]; wasWritten {
		after = append(after, previous)
	}
	end := p.graph.add(Write, []int{i}, after...)
	p.writes[i] = end
	switch {
	case o.Intent == nil: // a resource that shows nothing answers for itself
	case o.isDelete() && p.roles[i].Replaces:
		end = p.graph.add(AwaitVacant, []int{i}, end)
	case !o.isDelete() && o.ID.Is(meta.CRDKind):
		end = p.graph.add(AwaitServed, []int{i}, end)
		p.served[meta.Defines(o.Intent)] = end
	}
	p.latest[o.ID] = end
	return end
}

// join returns a node that comes after start and after all of ends.
func (p *planner) join(start int, ends []int) int {
	if len(ends) == 0 {
		return start
	}
	return p.graph.add(Join, nil, append(slices.Clone(ends), start)...)
}
