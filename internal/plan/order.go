package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
)

// Ordering is what shapes the order of a run beyond its objects.
type Ordering struct {
	// InOrder keeps the order of the queue, one write at a time.
	InOrder bool
	// Wait adds the waits for everything that is applied or deleted.
	Wait bool
	// SetNamespace is the namespace of the set's parent and Lease. It is empty without a set.
	SetNamespace string
	// Owners own every object that is applied.
	Owners []meta.ID
	// PreHooks run before all else, and PostHooks after the deletes, each in this order.
	PreHooks, PostHooks []Hook
	// Departed holds the workloads that an earlier call of the run has deleted.
	Departed []meta.ID
}

// isSetNamespace reports whether an object is the Namespace that holds the set's parent.
func (o Ordering) isSetNamespace(id meta.ID) bool {
	return id.Is(meta.NamespaceKind) && id.Name == o.SetNamespace
}

// Arrange orders a run: the opening of its set, the applies in steps and stages, the wait, the
// deletes in reverse, and the set's commit. The objects must have passed [Check].
func Arrange(objects []Object, o Ordering) Graph {
	p := newPlanner(objects, o)
	p.arrange()
	if !o.InOrder {
		p.separateOwners(where(indexesOf(objects), p.comesBeforeTheWait))
	}
	return p.graph
}

// Ranks returns a number for each written object, by its index. Of two objects, that with the lower
// number is not written later. The numbers follow from the declarations, and not from who owns what.
func Ranks(objects []Object, o Ordering) map[int]int {
	o.Wait = false
	p := newPlanner(objects, o)
	p.arrange()
	depths, ranks := p.graph.depths(), make(map[int]int, len(p.writes))
	for i, node := range p.writes {
		ranks[i] = depths[node]
	}
	return ranks
}

type planner struct {
	Ordering
	objects []Object
	roles   []role
	applied map[meta.ID]int
	turns   turns

	graph  Graph
	writes map[int]int // the node that writes each object
	// Each of these holds the node after which something is true of an object, or of a kind.
	latest, opened map[meta.ID]int // its latest write has taken effect; it is active
	served         map[schema.GroupKind]int

	stepStart int   // the node after which the step that is being planned begins
	successes []int // the waits for that step's Jobs
}

func newPlanner(objects []Object, o Ordering) *planner {
	p := &planner{
		Ordering: o, objects: objects, roles: rolesOf(objects), applied: applied(objects),
		writes: make(map[int]int, len(objects)), latest: make(map[meta.ID]int, len(objects)),
		opened: map[meta.ID]int{}, served: map[schema.GroupKind]int{},
	}
	p.turns = newTurns(objects, p.applied, o.PreHooks)
	return p
}

func (p *planner) arrange() {
	all := indexesOf(p.objects)
	early := where(all, p.comesBeforeTheWait)
	awaited := where(early, p.isAwaited)
	outlastsSet := func(i int) bool { return p.objects[i].Verb == Prune && p.isSetNamespace(p.objects[i].ID) }
	steps, end := p.stepsOf(early), p.graph.add(Join, nil)
	if slices.ContainsFunc(p.objects, func(o Object) bool { return o.NeedsTrial }) {
		end = p.graph.add(Trial, where(all, func(i int) bool { return p.objects[i].IsTriedFirst }), end)
	}
	if p.SetNamespace != "" {
		end = p.graph.add(Open, nil, end)
	}
	end = p.checkTemplates(Object.hasTemplatePutBack, end)
	if len(steps) > 0 && p.isBeforeHooks(steps[0][0]) {
		steps, end = steps[1:], p.applyInSteps(steps[:1], end)
	}
	end = p.runHooks(p.PreHooks, end)
	end = p.applyInSteps(steps, end)
	end = p.edit(Edit, where(all, func(i int) bool { return p.objects[i].Verb == Disown && !p.objects[i].IsReleased() }), end)
	end = p.edit(MarkRestart, p.restarts(false), end)
	end = p.await(AwaitActive, append(where(awaited, func(i int) bool { return !p.objects[i].IsUntouched }), where(p.restarts(false), p.isAwaitedRestart)...), end)
	end = p.awaitPods(all, end)
	end = p.deleteInSteps(where(all, func(i int) bool { return p.comesAfterTheWait(i) && !outlastsSet(i) }), end)
	end = p.await(AwaitGone, where(all, func(i int) bool { return p.isAwaitedGone(i) && !outlastsSet(i) }), end)
	end = p.await(AwaitRestarted, where(p.restarts(true), p.isAwaitedRestart), p.edit(MarkRestart, p.restarts(true), end))
	if len(p.PostHooks) > 0 {
		end = p.checkTemplates(Object.mayReplaceTemplate, p.runHooks(p.PostHooks, end))
	}
	end = p.await(AwaitMended, where(awaited, func(i int) bool { return p.objects[i].WasFailing }), end)
	// What an object is kept for stays a member until last, so that the next run still knows why after a kill.
	for _, released := range group(where(all, func(i int) bool { return p.objects[i].IsReleased() }), func(i int) int { return -p.objects[i].Holds }) {
		end = p.edit(Edit, released, end)
	}
	if p.SetNamespace == "" {
		return
	}
	// The parent is what remembers the set's own Namespace, so it stays until the delete of that has been sent.
	namespace := where(all, outlastsSet)
	for _, i := range namespace {
		end = p.write(i, p.graph.add(LetGo, nil, end))
	}
	p.await(AwaitGone, namespace, p.graph.add(Commit, nil, end))
}

// edit adds the edits of some objects, and returns the node to go on from.
func (p *planner) edit(t Type, objects []int, start int) int {
	var ends []int
	for _, i := range objects {
		p.writes[i] = p.graph.add(t, []int{i}, start)
		if ends = append(ends, p.writes[i]); p.InOrder {
			start = p.writes[i]
		}
	}
	return p.graph.join(start, ends)
}

// restarts returns those that come after the deletes, or else the others.
func (p *planner) restarts(afterDeletes bool) []int {
	return where(indexesOf(p.objects), func(i int) bool {
		return p.objects[i].Verb == Restart && p.objects[i].Restarting.FollowsDeletes == afterDeletes
	})
}

func (p *planner) isAwaitedRestart(i int) bool { return !p.objects[i].NoWait }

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
	return o.Verb == Apply || o.IsDelete()
}

// comesBeforeTheWait is true for an apply, for the delete of a replacement, and for all that is queued in order.
func (p *planner) comesBeforeTheWait(i int) bool {
	_, isApplied := p.applied[p.objects[i].ID]
	return p.isWritten(i) && (isApplied || p.InOrder && p.objects[i].Verb == Delete)
}

func (p *planner) comesAfterTheWait(i int) bool { return p.isWritten(i) && !p.comesBeforeTheWait(i) }

// await adds one of the waits that the Wait option asks for, and returns the node to go on from.
func (p *planner) await(t Type, objects []int, after int) int {
	if !p.Wait || len(objects) == 0 {
		return after
	}
	return p.graph.add(t, objects, after)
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
	case o.IsDelete() && p.roles[i].Replaces:
		end = p.graph.add(AwaitVacant, []int{i}, end)
	case !o.IsDelete() && o.ID.Is(meta.CRDKind):
		end = p.graph.add(AwaitServed, []int{i}, end)
		p.served[meta.Defines(o.Intent)] = end
	}
	p.latest[o.ID] = end
	return end
}
