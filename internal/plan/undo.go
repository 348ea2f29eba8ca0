package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Outcome is what a run has done to one object of its plan. The zero value is that it has not written it.
type Outcome struct {
	// IsWritten is true if a write has landed, or may have.
	IsWritten bool
	// MayBeReverted is true if an earlier undo may have taken back a write, and been killed.
	MayBeReverted bool
	// Stored is the object after an apply, or nil.
	Stored tree.Object
	// Deleted is the object as it was when the run deleted it, or nil.
	Deleted tree.Object
	// MadeWayFor is, for a delete that came ahead of its turn, the applied object that could not be written before it.
	MadeWayFor meta.ID
	// StaysAdvanced is true once an undo has left its write, since it is forward-only.
	StaysAdvanced bool
	// StaysAMember is true for a prune that was judged again, and kept.
	StaysAMember bool
}

// Undo plans the undo of a run from the outcome of each of its objects. It is the run's own graph backwards, with four exceptions:
//
//   - The run's webhooks and policies go first, since they may refuse everything else.
//     Those that it deleted come back last.
//   - The settings of pods come next, and the pods that have started on the run's settings are replaced.
//   - An owner comes back before its dependants, which need its new UID.
//   - The set's Namespace, which was made before the set's parent and Lease, goes after them.
func (p Plan) Undo(outcomes []Outcome) Graph {
	objects, o := p.Objects, p.Ordering
	u := &undoPlanner{objects: objects, roles: rolesOf(objects), outcomes: outcomes, reverts: map[int]int{}}
	u.written = where(indexesOf(objects), func(i int) bool { return outcomes[i].IsWritten })
	var first, last, afterSet []int
	settings := u.usedSettings()
	for _, i := range u.written {
		switch obj := objects[i]; {
		case obj.ID.Group == meta.AdmissionGroup && !obj.IsDelete() && u.isNewestWrite(i):
			first = append(first, i)
		case obj.ID.Group == meta.AdmissionGroup && obj.IsDelete() && u.roles[i].Previous < 0:
			last = append(last, i)
		case o.isSetNamespace(obj.ID) && obj.Verb == Apply && obj.Live == nil && u.roles[i].Previous < 0:
			afterSet = append(afterSet, i)
		case !slices.Contains(settings, i):
			u.reverts[i] = 0
		}
	}
	start := u.restoreSettings(settings, u.undoAdmission(first))
	u.reverse(p.asItRan(outcomes), u.sideBySide(FindStalePods, p.Restarted(outcomes, false), start))
	u.ownersFirst()
	end := u.graph.add(RetryRefused, u.retriable(slices.Concat(first, settings)), indexesOf(u.graph)...)
	endangered := u.endangered()
	for _, generation := range group(endangered, ownerDepths(objects, endangered)) {
		end = u.sideBySide(Rescue, generation, end)
	}
	end = u.sideBySide(UndoSideEffects, u.bystandersOfAChangedKind(), end)
	end = u.sideBySide(KeepRestart, p.Restarted(outcomes, true), end)
	end = u.sideBySide(ReplaceStalePods, p.Restarted(outcomes, false), end)
	end = u.sideBySide(Revert, last, end)
	if o.SetNamespace != "" {
		u.sideBySide(Revert, afterSet, u.graph.add(Abandon, nil, end))
	}
	return u.graph
}

type undoPlanner struct {
	objects  []Object
	roles    []role
	outcomes []Outcome
	written  []int

	graph Graph
	// reverts holds the node of each object that is undone in the reverse order of the run.
	reverts map[int]int
}

// isNewestWrite reports whether the run has not written the same object again later.
func (u *undoPlanner) isNewestWrite(i int) bool {
	for _, later := range u.written {
		if later > i && u.objects[later].ID == u.objects[i].ID {
			return false
		}
	}
	return true
}

func (u *undoPlanner) sideBySide(t Type, objects []int, start int) int {
	var ends []int
	for _, i := range objects {
		ends = append(ends, u.graph.add(t, []int{i}, start))
	}
	return u.graph.join(start, ends)
}

func (u *undoPlanner) undoAdmission(objects []int) int {
	end := u.sideBySide(UndoAdmission, objects, u.graph.add(Join, nil))
	if len(objects) == 0 {
		return end
	}
	mutating := where(objects, func(i int) bool { return strings.HasPrefix(u.objects[i].ID.Kind, "Mutating") })
	return u.graph.add(AwaitAdmission, mutating, end)
}

// asItRan returns the plan's graph with each delete that has made way moved to just before the apply that needed it.
func (p Plan) asItRan(outcomes []Outcome) Graph {
	g, firstApply := slices.Clone(p.Operations), applied(p.Objects)
	writeOf := func(i int) int {
		return slices.IndexFunc(g, func(op Operation) bool { return op.Type == Write && op.Objects[0] == i })
	}
	for i, outcome := range outcomes {
		if successor, isApplied := firstApply[outcome.MadeWayFor]; isApplied {
			planned, later := writeOf(i), writeOf(successor)
			g[planned].Type, g[planned].Objects = Join, nil
			earlier := g.add(Write, []int{i}, g[later].After...)
			g[later].After = []int{earlier}
		}
	}
	return g
}

// reverse adds a node for each of forward's, with every edge turned round.
// One that has nothing to undo only passes the order on.
func (u *undoPlanner) reverse(forward Graph, start int) {
	base := len(u.graph)
	mirror := func(node int) int { return base + len(forward) - 1 - node }
	for _, node := range slices.Backward(forward) {
		added := u.graph.add(Join, nil, start)
		if !node.Type.Writes() {
			continue
		}
		if _, reverted := u.reverts[node.Objects[0]]; reverted {
			u.graph[added].Type, u.graph[added].Objects, u.reverts[node.Objects[0]] = Revert, node.Objects, added
		}
	}
	for later, node := range forward {
		for _, earlier := range node.After {
			u.graph[mirror(earlier)].After = append(u.graph[mirror(earlier)].After, mirror(later))
		}
	}
}

// deleted returns the object as it was when one of its entries deleted it, or nil.
func (u *undoPlanner) deleted(i int) tree.Object { return u.outcomes[i].Deleted }

// ownersFirst makes each deleted object wait for its deleted owners. Where the
// reverse order has an owner come later, the dependant leaves its place and follows it.
func (u *undoPlanner) ownersFirst() {
	restores := map[string]int{} // by UID
	for i := range u.reverts {
		if obj := u.deleted(i); obj != nil {
			restores[tree.UID(obj)] = i
		}
	}
	depths := u.graph.depths()
	hasMoved := func(i int) bool { return u.reverts[i] >= len(depths) }
	const visiting, placed = 1, 2
	state := map[int]int{}
	var place func(i int)
	place = func(i int) {
		state[i] = visiting
		for _, uid := range meta.OwnerUIDs(u.deleted(i)) {
			owner, restored := restores[uid]
			if restored && state[owner] == 0 {
				place(owner)
			}
			if !restored || state[owner] == visiting { // owners may form a cycle
				continue
			}
			if !hasMoved(i) && (hasMoved(owner) || depths[u.reverts[owner]] > depths[u.reverts[i]]) && !u.move(i) {
				continue
			}
			u.graph.order(u.reverts[owner], u.reverts[i])
		}
		state[i] = placed
	}
	for _, i := range slices.Sorted(maps.Values(restores)) {
		if state[i] == 0 {
			place(i)
		}
	}
}

// move gives an object's undo a node that nothing waits for, unless something cannot do without it.
// The write engine then makes it without its owner, and adds that later.
func (u *undoPlanner) move(i int) bool {
	if stageOf(u.objects[i]) == foundations || u.roles[i].Previous >= 0 {
		return false
	}
	place := u.reverts[i]
	u.graph[place].Type, u.graph[place].Objects = Join, nil
	u.reverts[i] = u.graph.add(Revert, []int{i}, place)
	return true
}

// retriable returns the objects whose undo can be tried again later, because no earlier write of theirs is undone in between.
func (u *undoPlanner) retriable(early []int) []int {
	objects := slices.AppendSeq(slices.Clone(early), maps.Keys(u.reverts))
	slices.Sort(objects)
	return where(objects, func(i int) bool { return u.roles[i].Previous < 0 && u.objects[i].Kind.Resource != "" })
}

// endangered returns the objects that a controller may have deleted along with one that the run deleted.
func (u *undoPlanner) endangered() []int {
	if !slices.ContainsFunc(u.written, func(i int) bool { return u.objects[i].IsDelete() || u.deleted(i) != nil }) {
		return nil
	}
	return where(indexesOf(u.objects), func(i int) bool {
		o := u.objects[i]
		return !o.IsLeftAlone() && o.Verb != RunHook && len(meta.OwnerUIDs(o.Live)) > 0 && !tree.Terminating(o.Live)
	})
}

// bystandersOfAChangedKind returns the custom resources whose CRD the run has written, and that have an owner or have not had their turn.
func (u *undoPlanner) bystandersOfAChangedKind() []int {
	isWrittenCRD := map[meta.ID]bool{}
	for _, i := range u.written {
		isWrittenCRD[u.objects[i].ID] = u.objects[i].ID.Is(meta.CRDKind)
	}
	return where(indexesOf(u.objects), func(i int) bool {
		o := u.objects[i]
		isBystander := len(meta.OwnerUIDs(o.Live)) > 0 || o.Live != nil && !u.outcomes[i].IsWritten
		return isBystander && u.roles[i].Previous < 0 && isWrittenCRD[o.Ref().Containers()[1]]
	})
}
