package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Collected returns the objects that a run was to delete and did not, and that the garbage
// collector may have taken in its place, along with an owner. An undo counts them as deleted until it has rescued them.
func (p Plan) Collected(outcomes []Outcome) []int {
	objects := p.Objects
	dependants := map[string][]int{} // by the owner's UID
	var gone []string
	for i, o := range objects {
		if outcomes[i].Deleted != nil {
			gone = append(gone, tree.UID(o.Live))
		} else if o.IsDelete() && !tree.Terminating(o.Live) {
			for _, uid := range meta.OwnerUIDs(o.Live) {
				dependants[uid] = append(dependants[uid], i)
			}
		}
	}
	var collected []int
	for ; len(gone) > 0; gone = gone[1:] {
		for _, i := range dependants[gone[0]] {
			collected, gone = append(collected, i), append(gone, tree.UID(objects[i].Live))
		}
		delete(dependants, gone[0])
	}
	slices.Sort(collected)
	return slices.Compact(collected)
}

// ownerDepths returns a function that gives the length of the longest chain of owners above an object, among some.
func ownerDepths(objects []Object, among []int) func(i int) int {
	byUID, depths := make(map[string]int, len(among)), make(map[int]int, len(among))
	for _, i := range among {
		byUID[tree.UID(objects[i].Live)] = i
	}
	var depthOf func(i int) int
	depthOf = func(i int) int {
		if _, known := depths[i]; !known {
			depths[i] = 0 // which also ends a cycle of owners
			for _, uid := range meta.OwnerUIDs(objects[i].Live) {
				if owner, isAmong := byUID[uid]; isAmong {
					depths[i] = max(depths[i], depthOf(owner)+1)
				}
			}
		}
		return depths[i]
	}
	return depthOf
}
