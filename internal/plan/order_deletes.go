package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
)

// deleteInSteps adds the deletes in the reverse of the order in which the objects would be applied.
func (p *planner) deleteInSteps(objects []int, end int) int {
	index := make(map[meta.ID]int, len(objects))
	for _, i := range slices.Backward(objects) {
		index[p.objects[i].ID] = i
	}
	t := newTurns(p.objects, index, nil)
	// Storage and what contains other objects outlast every step, unless they have one of their own.
	outlastsSteps := func(i int) bool {
		first := p.objects[index[p.objects[i].ID]]
		return t.step != nil && !first.HasStep && len(first.After) == 0 && deleteStageOf(first) <= limits
	}
	levels := t.levels(where(objects, func(i int) bool { return index[p.objects[i].ID] == i }))
	var groups [][]int
	for _, step := range group(slices.DeleteFunc(slices.Clone(objects), outlastsSteps), t.stepOf) {
		groups = append(groups, group(step, func(i int) int { return levels[index[p.objects[i].ID]] })...)
	}
	left := len(objects)
	for n, members := range slices.Backward(groups) {
		end, left = p.deleteInStages(members, index, end, left), left-len(members)
		if n > 0 {
			end = p.await(AwaitGone, where(members, p.isAwaitedGone), end)
		}
	}
	return p.deleteInStages(where(objects, outlastsSteps), index, end, left)
}

// levels returns for each object the length of the longest chain of After that leads to it within its step.
func (t turns) levels(among []int) map[int]int {
	if t.step == nil {
		return nil
	}
	levels := map[int]int{}
	order, _ := t.sorted(among)
	for _, i := range order {
		for _, target := range t.after[i] {
			levels[i] = max(levels[i], levels[target]+1)
		}
		for _, needed := range t.needs[i] {
			levels[i] = max(levels[i], levels[needed])
		}
	}
	return levels
}

// awaitPods adds the waits for pods that come before the deletes: for those that use a pruned object, and those whose workload has gone already.
func (p *planner) awaitPods(all []int, end int) int {
	if len(p.Departed) > 0 {
		end = p.graph.add(AwaitStopped, nil, end)
	}
	end = p.await(AwaitStopped, where(all, func(i int) bool { return p.stopsPods(i) && p.comesBeforeTheWait(i) }), end)
	return p.await(AwaitUnused, where(all, func(i int) bool { return p.objects[i].IsInUse }), end)
}

func (p *planner) stopsPods(i int) bool { return p.objects[i].StopsPods }

func (p *planner) isAwaitedGone(i int) bool {
	o := p.objects[i]
	return o.IsDelete() && p.roles[i].Last && !o.NoWait
}

// deleteInStages adds deletes in the reverse order of the stages. left counts them and all deletes that follow.
func (p *planner) deleteInStages(objects []int, first map[meta.ID]int, start, left int) int {
	var byStage [stageCount][]int
	for _, i := range objects {
		s := deleteStageOf(p.objects[first[p.objects[i].ID]])
		byStage[s] = append(byStage[s], i)
	}
	for s, members := range slices.Backward(byStage[:]) {
		var ends []int
		for _, i := range members {
			ends = append(ends, p.write(i, start))
		}
		start, left = p.graph.join(start, ends), left-len(members)
		if stage(s) == workloads { // Their pods may need all that comes next for as long as they run.
			start = p.await(AwaitStopped, where(members, p.stopsPods), start)
		}
		if stage(s) == custom && len(members) > 0 && left > 0 { // what serves their finalizers may be next
			start = p.graph.add(AwaitFinalizers, members, start)
		}
	}
	return start
}
