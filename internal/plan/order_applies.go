package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
)

// applyInSteps adds the applies step by step. Each step is active before the next begins.
func (p *planner) applyInSteps(steps [][]int, end int) int {
	for n, members := range steps {
		if p.InOrder {
			end = p.inOrder(members, end)
		} else {
			end = p.inStages(members, end)
		}
		if awaited := where(members, p.isAwaited); n < len(steps)-1 && len(awaited) > 0 {
			end = p.graph.add(AwaitOpen, awaited, end)
		}
	}
	return end
}

// isAwaited reports whether an apply is part of the wait of its step, and of the run.
func (p *planner) isAwaited(i int) bool {
	o := p.objects[i]
	return o.Verb == Apply && p.roles[i].Last && !o.NoWait && !o.MustSucceed
}

// apply adds an apply, or the delete of a replacement, with all that it has to wait for beyond after.
func (p *planner) apply(i int, after ...int) int {
	o := p.objects[i]
	for _, id := range p.objects[p.firstOf(i)].After {
		after = append(after, p.awaitOpen(id))
	}
	if o.AwaitsKind {
		after = []int{p.graph.add(AwaitKind, []int{i}, after...)}
	}
	end := p.write(i, after...)
	if o.Verb == Apply && o.MustSucceed && !o.NoWait {
		p.opened[o.ID] = p.graph.add(AwaitSuccess, []int{i}, end)
		p.successes = append(p.successes, p.opened[o.ID])
	}
	return end
}

// firstOf returns the first apply of the object that i writes, or i if there is none.
func (p *planner) firstOf(i int) int {
	if first, isApplied := p.applied[p.objects[i].ID]; isApplied {
		return first
	}
	return i
}

// awaitOpen returns the one node after which an object is active. If the run applies it, that has been planned already.
func (p *planner) awaitOpen(id meta.ID) int {
	if node, planned := p.opened[id]; planned {
		return node
	}
	if first, isApplied := p.applied[id]; isApplied {
		p.opened[id] = p.graph.add(AwaitOpen, []int{first}, p.latest[id])
	} else {
		p.opened[id] = p.graph.add(AwaitOutside, nil, p.stepStart)
		p.graph[p.opened[id]].Outside = id
	}
	return p.opened[id]
}

// takeSuccesses returns the waits for the Jobs that have been planned since the last call.
func (p *planner) takeSuccesses() []int {
	successes := p.successes
	p.successes = nil
	return successes
}

func (p *planner) inOrder(objects []int, end int) int {
	for _, i := range objects {
		p.stepStart = end
		end = p.graph.join(p.apply(i, end), p.takeSuccesses())
	}
	return end
}

// inStages adds the applies of one step. An object that comes after others
// stands aside with all that needs it, so that no later stage has to wait for it.
func (p *planner) inStages(objects []int, start int) int {
	p.stepStart = start
	aside, isAside := p.standingAside(objects)
	var byStage [stageCount][]int
	for _, i := range where(objects, func(i int) bool { return !isAside[p.firstOf(i)] }) {
		s := stageOf(p.objects[p.firstOf(i)])
		byStage[s] = append(byStage[s], i)
	}
	s := &stepPlanner{planner: p, allServed: start}
	s.starts[foundations] = start
	for current := foundations; current < admission; current++ {
		s.starts[current+1] = s.addStage(current, byStage[current])
	}
	// Admission stays last, unless an object waits for it.
	var ends []int
	if slices.ContainsFunc(aside, func(i int) bool { return s.waitsForAny(i, byStage[admission]) }) {
		ends = append(ends, s.addStage(admission, byStage[admission]))
		ends = append(ends, s.addAside(aside)...)
	} else {
		ends = s.addAside(aside)
		s.starts[admission] = p.graph.join(s.starts[admission], ends)
		ends = []int{s.addStage(admission, byStage[admission])}
	}
	return p.graph.join(ends[0], append(ends[1:], p.takeSuccesses()...))
}

// standingAside returns the entries of the objects that name others to come
// after, or that need such an object, each after those that it waits for.
func (p *planner) standingAside(objects []int) (aside []int, isAside map[int]bool) {
	if p.turns.step == nil {
		return nil, nil
	}
	isAside, entries := map[int]bool{}, map[int][]int{}
	for _, i := range objects {
		entries[p.firstOf(i)] = append(entries[p.firstOf(i)], i)
	}
	order, _ := p.turns.sorted(where(objects, func(i int) bool { return p.firstOf(i) == i }))
	for _, i := range order {
		if len(p.objects[i].After) > 0 || slices.ContainsFunc(p.turns.needs[i], func(needed int) bool { return isAside[needed] }) {
			isAside[i], aside = true, append(aside, entries[i]...)
		}
	}
	return aside, isAside
}

// stepPlanner plans the stages of one step.
type stepPlanner struct {
	*planner
	starts                  [stageCount]int // the node after which each stage begins
	crdsWritten, crdsServed []int
	allServed               int
}

// addStage adds the writes of one stage, and returns the start of the next. CRDs are slow, so no stage
// waits for them as a whole: a workload waits until they are written, and only what may use a kind waits until that is served.
func (s *stepPlanner) addStage(current stage, members []int) int {
	start := s.starts[current]
	var ends []int
	for _, i := range members {
		end := s.apply(i, append(s.kindsNeededBy(i), start)...)
		if s.objects[i].ID.Is(meta.CRDKind) {
			s.crdsWritten, s.crdsServed = append(s.crdsWritten, s.writes[i]), append(s.crdsServed, end)
		} else {
			ends = append(ends, end)
		}
	}
	switch current + 1 {
	case limits:
		s.allServed = s.graph.join(start, s.crdsServed)
	case workloads:
		ends = append(ends, s.crdsWritten...)
	case admission:
		ends = append(ends, s.allServed)
	}
	return s.graph.join(start, ends)
}

// kindsNeededBy returns the nodes after which the kinds that an object's write may use are served.
func (s *stepPlanner) kindsNeededBy(i int) []int {
	if s.objects[i].Intent == nil {
		return []int{s.allServed}
	}
	if served, defined := s.served[s.objects[i].ID.GroupKind()]; defined {
		return []int{served}
	}
	return nil
}

func (s *stepPlanner) waitsForAny(i int, others []int) bool {
	return slices.ContainsFunc(s.turns.after[i], func(target int) bool { return slices.Contains(others, target) })
}

func (s *stepPlanner) addAside(objects []int) (ends []int) {
	for _, i := range objects {
		after := append(s.kindsNeededBy(i), s.starts[stageOf(s.objects[s.firstOf(i)])])
		for _, needed := range s.turns.needs[s.firstOf(i)] {
			after = append(after, s.latest[s.objects[needed].ID])
		}
		ends = append(ends, s.apply(i, after...))
	}
	return ends
}
