package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

// Run plans a run: the applies in stages, the wait, the deletes in reverse stages, and the set's commit.
func Run(objects []Object, o Options) Graph { return newPlanner(objects, o).plan() }

type planner struct {
	Options
	objects []Object
	roles   []Role
	applied map[kube.ID]int

	graph Graph
	// writes holds the node that writes each object, and ends the node after which that write has taken effect.
	writes, ends map[int]int
	// served holds the node after which a kind that the run defines is served.
	served map[schema.GroupKind]int
}

func newPlanner(objects []Object, o Options) *planner {
	return &planner{
		Options: o, objects: objects, roles: Roles(objects), applied: applied(objects),
		writes: make(map[int]int, len(objects)), ends: make(map[int]int, len(objects)), served: map[schema.GroupKind]int{},
	}
}

func (p *planner) plan() Graph {
	all := indexesOf(p.objects)
	early := where(all, p.comesBeforeTheWait)
	deletes := where(all, func(i int) bool { return p.objects[i].Verb != Keep && !p.comesBeforeTheWait(i) })
	outlastsSet := func(i int) bool { return p.objects[i].Verb == Prune && p.isSetNamespace(p.objects[i].ID) }

	end := p.graph.add(Join, nil)
	if p.InOrder {
		end = p.inOrder(early, end)
	} else {
		end = p.inStages(early, end)
		p.separateOwners(early)
	}
	end = p.await(AwaitActive, where(early, func(i int) bool { return p.objects[i].Verb == Apply }), end)
	end = p.deletesInStages(slices.DeleteFunc(slices.Clone(deletes), outlastsSet), end)
	end = p.await(AwaitGone, where(all, func(i int) bool { return p.isDeleted(i) && !outlastsSet(i) }), end)
	if p.SetNamespace == "" {
		p.graph.add(Join, nil, end)
		return p.graph
	}
	end = p.graph.add(Commit, nil, end)
	for _, i := range where(deletes, outlastsSet) {
		p.await(AwaitGone, []int{i}, p.write(i, end))
	}
	return p.graph
}

// comesBeforeTheWait is true for an apply, for the delete of a replacement, and for all that is queued in order.
func (p *planner) comesBeforeTheWait(i int) bool {
	_, isApplied := p.applied[p.objects[i].ID]
	return isApplied || p.InOrder && p.objects[i].Verb == Delete
}

func (p *planner) isDeleted(i int) bool {
	return p.objects[i].Verb == Delete || p.objects[i].Verb == Prune
}

// await adds one of the waits that the Wait option asks for, and returns the node to go on from.
func (p *planner) await(action Action, objects []int, after int) int {
	objects = where(objects, func(i int) bool { return p.roles[i].Last })
	if !p.Wait || len(objects) == 0 {
		return after
	}
	return p.graph.add(action, objects, after)
}

// write adds the write of an object, with what must hold before it has taken effect, and returns the last of these nodes.
func (p *planner) write(i int, after ...int) int {
	o := p.objects[i]
	if previous := p.roles[i].Previous; previous >= 0 {
		after = append(after, p.ends[previous])
	}
	end := p.graph.add(Write, []int{i}, after...)
	p.writes[i] = end
	switch {
	case o.Intent == nil: // a resource that shows nothing answers for itself
	case o.Verb != Apply && p.roles[i].Replaces:
		end = p.graph.add(AwaitVacant, []int{i}, end)
	case o.Verb == Apply && o.ID.Is(kube.CRDKind):
		end = p.graph.add(AwaitServed, []int{i}, end)
		p.served[kube.Defines(o.Intent)] = end
	}
	p.ends[i] = end
	return end
}

func (p *planner) inOrder(objects []int, end int) int {
	for _, i := range objects {
		end = p.write(i, end)
	}
	return end
}

// inStages adds the applies stage by stage. CRDs are slow, so they stand aside: a workload
// waits until they are written, and only what may use a kind waits until that is served.
func (p *planner) inStages(objects []int, start int) int {
	var byStage [stageCount][]int
	for _, i := range objects {
		s := stageOf(p.objects[p.applied[p.objects[i].ID]])
		byStage[s] = append(byStage[s], i)
	}
	var crdsWritten, crdsServed []int
	allServed := start
	for s, members := range byStage {
		switch stage(s) {
		case workloads:
			start = p.join(start, crdsWritten)
		case admission:
			start = p.join(start, crdsServed)
		}
		var ends []int
		for _, i := range members {
			end := p.write(i, append(p.kindsNeededBy(i, allServed), start)...)
			if p.objects[i].ID.Is(kube.CRDKind) {
				crdsWritten, crdsServed = append(crdsWritten, p.writes[i]), append(crdsServed, end)
			} else {
				ends = append(ends, end)
			}
		}
		if stage(s) == foundations {
			allServed = p.join(start, crdsServed)
		}
		start = p.join(start, ends)
	}
	return start
}

// kindsNeededBy returns the nodes after which the kinds that an object's write may use are served.
func (p *planner) kindsNeededBy(i, allServed int) []int {
	if p.objects[i].Intent == nil {
		return []int{allServed}
	}
	if served, defined := p.served[p.objects[i].ID.GroupKind()]; defined {
		return []int{served}
	}
	return nil
}

// join returns a node that comes after start and after all of ends.
func (p *planner) join(start int, ends []int) int {
	if len(ends) == 0 {
		return start
	}
	return p.graph.add(Join, nil, append(slices.Clone(ends), start)...)
}

// separateOwners keeps an owner and its dependant from being written at the same
// time. If the owner has to be recreated, its write also writes the dependant.
func (p *planner) separateOwners(objects []int) {
	pairs := p.ownersAndDependants(objects)
	if len(pairs) == 0 {
		return
	}
	depths := p.graph.depths()
	for _, pair := range pairs {
		first, second := p.writes[pair[0]], p.writes[pair[1]]
		if depths[second] < depths[first] || depths[second] == depths[first] && second < first {
			first, second = second, first
		}
		p.graph.order(first, second)
	}
}

func (p *planner) ownersAndDependants(objects []int) [][2]int {
	byID, byUID := map[kube.ID][]int{}, map[string]kube.ID{}
	for _, i := range objects {
		if o := p.objects[i]; o.Live != nil {
			byUID[tree.UID(o.Live)] = o.ID
		}
		byID[p.objects[i].ID] = append(byID[p.objects[i].ID], i)
	}
	var pairs [][2]int
	for _, i := range objects {
		o, owners := p.objects[i], slices.Clone(p.Owners)
		for _, uid := range slices.Concat(journal.OwnerUIDs(o.Live), journal.OwnerUIDs(o.Intent)) {
			owners = append(owners, byUID[uid])
		}
		for _, id := range owners {
			for _, owner := range where(byID[id], func(int) bool { return id != o.ID }) {
				pairs = append(pairs, [2]int{owner, i})
			}
		}
	}
	return pairs
}

// deletesInStages adds deletes in the reverse order of the stages.
func (p *planner) deletesInStages(objects []int, start int) int {
	var byStage [stageCount][]int
	stages := make(map[kube.ID]stage, len(objects)) // so that the deletes of one object share theirs
	for _, i := range objects {
		s, known := stages[p.objects[i].ID]
		if !known {
			s = deleteStageOf(p.objects[i])
		}
		stages[p.objects[i].ID], byStage[s] = s, append(byStage[s], i)
	}
	left := len(objects)
	for s, members := range slices.Backward(byStage[:]) {
		var ends []int
		for _, i := range members {
			ends = append(ends, p.write(i, start))
		}
		start, left = p.join(start, ends), left-len(members)
		if stage(s) == custom && len(members) > 0 && left > 0 { // what serves their finalizers may be next
			start = p.graph.add(AwaitFinalizers, members, start)
		}
	}
	return start
}
