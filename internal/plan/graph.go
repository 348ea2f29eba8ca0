package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
)

// Type is what an operation does.
type Type string

const (
	// Join does nothing. It lets many operations wait for many others with few edges.
	Join Type = "join"
	// Trial sends the writes of its objects as dry runs.
	Trial Type = "trial"
	// Open stores the run's revision and its journal, and makes the set's parent cover the old members and the new.
	Open Type = "open"
	// Write applies or deletes its object.
	Write Type = "write"
	// Edit makes a change to its object that no resource declares.
	Edit Type = "edit"
	// MarkRestart gives the template of its workload a new mark.
	MarkRestart Type = "mark-restart"
	// AwaitRestarted is AwaitActive for the workloads that are restarted after the deletes.
	AwaitRestarted Type = "await-restarted"
	// AwaitMended is AwaitActive for the workloads that were failing before the run. Those that it has left alone do not undo it.
	AwaitMended Type = "await-mended"
	// AwaitServed waits until the server serves the kind of its CRD.
	AwaitServed Type = "await-served"
	// AwaitVacant waits until its object has gone, so that a new one can take the name.
	AwaitVacant Type = "await-vacant"
	// AwaitActive waits until its objects are active or held.
	AwaitActive Type = "await-active"
	// AwaitOpen waits until its objects are active. Others wait for them, so being held is not enough.
	AwaitOpen Type = "await-open"
	// AwaitOutside is AwaitOpen for an object that the run does not apply.
	AwaitOutside Type = "await-outside"
	// AwaitSuccess waits until its Job or Pod has succeeded.
	AwaitSuccess Type = "await-success"
	// AwaitKind waits until the server serves the kind of its object.
	AwaitKind Type = "await-kind"
	// CheckTemplates fails if one of its workloads has the pod template again that the run has replaced.
	CheckTemplates Type = "check-templates"
	// Remember stores that a hook has passed which is not waited for.
	Remember Type = "remember"
	// CleanUp deletes a hook that has done its work.
	CleanUp Type = "clean-up"
	// AwaitUnused waits until no pod uses its objects. It keeps those whose pods do not go.
	AwaitUnused Type = "await-unused"
	// AwaitStopped waits until the pods of its objects have stopped or, if it has none, those of [Ordering.Departed].
	AwaitStopped Type = "await-stopped"
	// AwaitFinalizers waits until those of its objects that had finalizers have gone.
	AwaitFinalizers Type = "await-finalizers"
	// AwaitGone waits until its objects have gone.
	AwaitGone Type = "await-gone"
	// Commit narrows the set's parent, closes its open runs and releases its Lease.
	Commit Type = "commit"
	// LetGo only releases the Lease, which the delete of the set's own Namespace would take away.
	LetGo Type = "let-go"

	// UndoAdmission is Revert for a webhook or a policy, which may be what keeps the Lease from being renewed.
	UndoAdmission Type = "undo-admission"
	// AwaitAdmission waits until the server has noticed that. Its objects are those that mutate.
	AwaitAdmission Type = "await-admission"
	// Revert takes back the write of its object.
	Revert Type = "revert"
	// RetryRefused tries once more to revert those of its objects whose undo the server has refused.
	RetryRefused Type = "retry-refused"
	// Rescue brings back its object, if that was deleted along with an owner.
	Rescue Type = "rescue"
	// UndoSideEffects takes back what a new schema did to its object when its owners were edited, or someone else wrote it.
	UndoSideEffects Type = "undo-side-effects"
	// FindStalePods notes the pods of its workload that have started on settings which have just been restored.
	FindStalePods Type = "find-stale-pods"
	// ReplaceStalePods deletes those of them that their controller would leave.
	ReplaceStalePods Type = "replace-stale-pods"
	// KeepRestart makes sure that its workload is restarted for settings which stay changed.
	KeepRestart Type = "keep-restart"
	// Abandon puts the set's parent back and releases its Lease.
	Abandon Type = "abandon"
)

// IsLongWait reports whether an operation may wait for what others write. It must not keep them from starting.
func (t Type) IsLongWait() bool {
	return slices.Contains([]Type{AwaitActive, AwaitRestarted, AwaitMended, AwaitOpen, AwaitOutside, AwaitSuccess, AwaitKind, AwaitGone, AwaitUnused, AwaitStopped}, t)
}

// IsWait reports whether an operation of a run only waits.
func (t Type) IsWait() bool {
	return t.IsLongWait() || t == AwaitServed || t == AwaitVacant || t == AwaitFinalizers
}

// IsPassedForGood reports whether a wait that has ended is not judged again in a later call of its run.
func (t Type) IsPassedForGood() bool {
	return t == AwaitOpen || t == AwaitOutside || t == AwaitActive || t == AwaitRestarted
}

// Writes reports whether an operation is the one that changes its object.
func (t Type) Writes() bool { return t == Write || t == Edit || t == MarkRestart }

// Operation is one write or one wait. Its objects hold its reason, and what it expects to find.
type Operation struct {
	Type Type
	// Objects are indexes into the objects of the plan.
	Objects []int `json:",omitempty"`
	// Outside is the object of AwaitOutside.
	Outside meta.ID `json:",omitzero"`
	// After are the indexes of the operations that must have ended before this one starts.
	After []int `json:",omitempty"`
}

// Graph has no cycle. Operations that do not wait for each other may run side by side. Its code calls their indexes nodes.
type Graph []Operation

// add appends a node and returns its index.
func (g *Graph) add(t Type, objects []int, after ...int) int {
	*g = append(*g, Operation{Type: t, Objects: objects, After: after})
	return len(*g) - 1
}

// join returns a node that comes after start and after all of ends.
func (g *Graph) join(start int, ends []int) int {
	if len(ends) == 0 {
		return start
	}
	return g.add(Join, nil, append(slices.Clone(ends), start)...)
}

// order makes one node wait for another.
func (g Graph) order(earlier, later int) {
	g[later].After = append(g[later].After[:len(g[later].After):len(g[later].After)], earlier)
}

// depths returns for each node the length of the longest path that leads to it.
// A node never waits for a deeper one, or for one of its own depth.
func (g Graph) depths() []int {
	depths := make([]int, len(g))
	var depthOf func(node int) int
	depthOf = func(node int) int {
		if depths[node] == 0 {
			depths[node] = 1
			for _, earlier := range g[node].After {
				depths[node] = max(depths[node], depthOf(earlier)+1)
			}
		}
		return depths[node]
	}
	for node := range g {
		depthOf(node)
	}
	return depths
}

// UpTo returns a copy of the graph with nothing to do in the operations that wait for one of a type.
func (g Graph) UpTo(last Type) Graph {
	if !g.Has(last) {
		return g
	}
	g = slices.Clone(g)
	depths, isCut := g.depths(), make([]bool, len(g))
	for _, node := range slices.SortedFunc(slices.Values(indexesOf(g)), func(a, b int) int { return depths[a] - depths[b] }) {
		if slices.ContainsFunc(g[node].After, func(earlier int) bool { return isCut[earlier] || g[earlier].Type == last }) {
			isCut[node], g[node] = true, Operation{Type: Join, After: g[node].After}
		}
	}
	return g
}

// Has reports whether some operation is of a type.
func (g Graph) Has(t Type) bool {
	return slices.ContainsFunc(g, func(op Operation) bool { return op.Type == t })
}

// where returns the items that match.
func where[T any](items []T, match func(T) bool) []T {
	var found []T
	for _, item := range items {
		if match(item) {
			found = append(found, item)
		}
	}
	return found
}

func indexesOf[T any](items []T) []int {
	all := make([]int, len(items))
	for i := range all {
		all[i] = i
	}
	return all
}
