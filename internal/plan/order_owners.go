package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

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
	hasOwner := func(i int) bool {
		return len(meta.OwnerUIDs(p.objects[i].Live))+len(meta.OwnerUIDs(p.objects[i].Intent)) > 0
	}
	if len(p.Owners) == 0 && !slices.ContainsFunc(objects, hasOwner) {
		return nil
	}
	byID, byUID := map[meta.ID][]int{}, map[string]meta.ID{}
	for _, i := range objects {
		if o := p.objects[i]; o.Live != nil {
			byUID[tree.UID(o.Live)] = o.ID
		}
		byID[p.objects[i].ID] = append(byID[p.objects[i].ID], i)
	}
	var pairs [][2]int
	for _, i := range objects {
		o, owners := p.objects[i], slices.Clone(p.Owners)
		for _, uid := range slices.Concat(meta.OwnerUIDs(o.Live), meta.OwnerUIDs(o.Intent)) {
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
