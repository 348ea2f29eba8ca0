package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// WhyKept says why a set does not delete a member that has left, going by that object alone. It is "" if it does.
// declaredController is true if the member's controller is one that the set's own run gave it.
func WhyKept(member tree.Object, declaredController bool) string {
	switch controller := tree.Controller(member); {
	case controller != nil && !declaredController:
		return fmt.Sprintf("%s %s controls it", controller["kind"], controller["name"])
	case tree.Annotation(member, stored.KeepAnnotation) == "true":
		return "it has the annotation " + stored.KeepAnnotation
	case policy.IsShared(member):
		return "it is shared"
	case tree.Annotation(member, "helm.sh/resource-policy") == "keep":
		return "it has the annotation helm.sh/resource-policy"
	}
	return ""
}

// KeptHolders returns, by index and with the reason, the prunes that would take
// a remaining member along: its Namespace, its CRD, its owner or its account.
// remaining are the indexes of the members that stay.
func KeptHolders(objects []Object, remaining []int, o Options) map[int]string {
	byID, byUID := map[meta.ID]int{}, map[string]int{}
	for i, obj := range objects {
		if obj.Verb == Prune {
			byID[obj.ID], byUID[tree.UID(obj.Live)] = i, i
		}
	}
	kept := map[int]string{}
	if len(byID) == 0 {
		return kept
	}
	queue := slices.Clone(remaining)
	keep := func(i int, isPrune bool, why string) {
		if isPrune && kept[i] == "" {
			kept[i], queue = why, append(queue, i)
		}
	}
	for next := 0; next < len(queue); next++ {
		member := objects[queue[next]]
		why := "deleting it would delete " + member.ID.String()
		for _, uid := range slices.Concat(meta.OwnerUIDs(member.Live), meta.OwnerUIDs(member.Intent)) {
			i, isPrune := byUID[uid]
			keep(i, isPrune, why)
		}
		for _, container := range member.containers() {
			i, isPrune := byID[container]
			keep(i, isPrune, why)
		}
		if next == len(remaining)-1 {
			i, isPrune := byID[meta.ID{Kind: meta.NamespaceKind, Name: o.SetNamespace}]
			keep(i, isPrune, "it holds the set's parent")
		}
	}
	return kept
}
