// Package plan decides in which order a run writes and waits, and in which
// order it is undone. It is pure: it is given objects and returns a graph.
//
// A plan is never changed. When a run has read again, it makes a new one.
package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Verb is what a run does to an object.
type Verb int

const (
	// Apply is a queued apply.
	Apply Verb = iota
	// Delete is a queued delete.
	Delete
	// Prune is the delete of a member that has left its set.
	Prune
	// Keep is an object that the run does not write, such as one that has left its set and is not deleted.
	Keep
	// RunHook is an apply that [Options] lists as one of Helm's hooks.
	RunHook
)

// Object is one entry of a run's queue, or an object that has left its set.
// Plans refer to it by its index.
type Object struct {
	// ID has the namespace that the object is given.
	ID   meta.ID
	Verb Verb
	// Kind is zero when the server does not have it, or the resource shows nothing.
	Kind meta.Kind
	// Intent is nil when the resource shows nothing.
	Intent tree.Object
	// Observation says that Intent is what a value holds, and not what it declares.
	Observation bool
	// Live is the object before the run. It is nil when that is absent or was not read.
	Live tree.Object
	Order
}

// Ref addresses the object.
func (o Object) Ref() meta.Ref { return o.Kind.Ref(o.ID.Namespace, o.ID.Name) }

// containers returns the Namespace and the CRD that hold the object, also where its kind is unknown.
func (o Object) containers() [2]meta.ID {
	containers := o.Ref().Containers()
	containers[0].Name = o.ID.Namespace
	return containers
}

func (o Object) isDelete() bool { return o.Verb == Delete || o.Verb == Prune }

// content is what is known of the object: what it will be or, for a delete, what it is.
func (o Object) content() tree.Object {
	if o.Intent == nil || o.isDelete() && o.Live != nil {
		return o.Live
	}
	return o.Intent
}

// Options is what shapes a plan beyond its objects.
type Options struct {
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
}

// isSetNamespace reports whether an object is the Namespace that holds the set's parent.
func (o Options) isSetNamespace(id meta.ID) bool {
	return id.Is(meta.NamespaceKind) && id.Name == o.SetNamespace
}

// Action is what a node does.
type Action int

const (
	// Join does nothing. It lets many nodes wait for many others with few edges.
	Join Action = iota
	// Write applies or deletes its object.
	Write
	// AwaitServed waits until the server serves the kind of its CRD.
	AwaitServed
	// AwaitVacant waits until its object has gone, so that a new one can take the name.
	AwaitVacant
	// AwaitActive waits until its objects are active or held.
	AwaitActive
	// AwaitOpen waits until its objects are active. Others wait for them, so being held is not enough.
	AwaitOpen
	// AwaitOutside is AwaitOpen for an object that the run does not apply.
	AwaitOutside
	// AwaitSuccess waits until its Job or Pod has succeeded.
	AwaitSuccess
	// AwaitKind waits until the server serves the kind of its object.
	AwaitKind
	// CleanUp deletes a hook that has done its work.
	CleanUp
	// AwaitFinalizers waits until those of its objects that had finalizers have gone.
	AwaitFinalizers
	// AwaitGone waits until its objects have gone.
	AwaitGone
	// Commit narrows the set's parent and releases its Lease.
	Commit

	// UndoAdmission is Revert for a webhook or a policy, which may be what keeps the Lease from being renewed.
	UndoAdmission
	// AwaitAdmission waits until the server has noticed that. Its objects are those that mutate.
	AwaitAdmission
	// Revert takes back the write of its object.
	Revert
	// RetryRefused tries once more to revert those of its objects whose undo the server has refused.
	RetryRefused
	// Rescue brings back its object, if that was deleted along with an owner.
	Rescue
	// UndoSideEffects takes back what a new schema did to its object, if the run wrote that only to edit its owners.
	UndoSideEffects
	// Abandon puts the set's parent back and releases its Lease.
	Abandon
)

// IsLongWait reports whether a node may wait for what other nodes write. It must not keep them from starting.
func (a Action) IsLongWait() bool {
	return slices.Contains([]Action{AwaitActive, AwaitOpen, AwaitOutside, AwaitSuccess, AwaitKind, AwaitGone}, a)
}

// Node is one write or one wait.
type Node struct {
	Action Action
	// Objects are indexes into the objects that were planned.
	Objects []int
	// Outside is the object of AwaitOutside.
	Outside meta.ID
	// After are the indexes of the nodes that must have ended before this one starts.
	After []int
}

// Graph has no cycle. Nodes that do not wait for each other may run side by side.
type Graph []Node

// add appends a node and returns its index.
func (g *Graph) add(action Action, objects []int, after ...int) int {
	*g = append(*g, Node{Action: action, Objects: objects, After: after})
	return len(*g) - 1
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

// upTo returns the graph with nothing to do in the nodes that wait for one with an action.
func (g Graph) upTo(action Action) Graph {
	if !g.Has(action) {
		return g
	}
	depths, isCut := g.depths(), make([]bool, len(g))
	for _, node := range slices.SortedFunc(slices.Values(indexesOf(g)), func(a, b int) int { return depths[a] - depths[b] }) {
		if slices.ContainsFunc(g[node].After, func(earlier int) bool { return isCut[earlier] || g[earlier].Action == action }) {
			isCut[node], g[node] = true, Node{After: g[node].After}
		}
	}
	return g
}

// Has reports whether some node has an action.
func (g Graph) Has(action Action) bool {
	return slices.ContainsFunc(g, func(n Node) bool { return n.Action == action })
}

// Role is how one entry of the queue stands to the others for the same object.
type Role struct {
	// Previous is the index of the entry before it, or -1.
	Previous int
	// Last is true when no entry follows.
	Last bool
	// Replaces is true for a delete that an apply follows, and for that apply.
	Replaces bool
}

// Roles returns the role of each object.
func Roles(objects []Object) []Role {
	roles, latest := make([]Role, len(objects)), make(map[meta.ID]int, len(objects))
	for i, o := range objects {
		if roles[i] = (Role{Previous: -1, Last: true}); o.Verb == Keep || o.Verb == RunHook {
			continue
		}
		if previous, ok := latest[o.ID]; ok {
			roles[i].Previous, roles[previous].Last = previous, false
			if objects[previous].Verb != Apply && o.Verb == Apply {
				roles[previous].Replaces, roles[i].Replaces = true, true
			}
		}
		latest[o.ID] = i
	}
	return roles
}

// applied returns the first apply of each object.
func applied(objects []Object) map[meta.ID]int {
	first := make(map[meta.ID]int, len(objects))
	for i, o := range objects {
		if _, seen := first[o.ID]; !seen && o.Verb == Apply {
			first[o.ID] = i
		}
	}
	return first
}

// where returns the indexes that match.
func where(indexes []int, match func(i int) bool) []int {
	var found []int
	for _, i := range indexes {
		if match(i) {
			found = append(found, i)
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
