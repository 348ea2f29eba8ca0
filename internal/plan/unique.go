package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Blocks reports whether the refusal of an apply comes from something unique that a departing
// object holds: admission names that object, or it is a Service with the very port or address.
func Blocks(departing, refused Object, refusal error) bool {
	switch kube.RefuserOf(refusal) {
	case kube.Admission:
		return stageOf(departing) != foundations && stageOf(departing) != admission && kube.NamesRival(refusal, departing.ID, refused.ID)
	case kube.Allocator:
		wanted := allocations(refused.ID, refused.Intent)
		return slices.ContainsFunc(allocations(departing.ID, departing.Live), func(held string) bool { return slices.Contains(wanted, held) })
	}
	return false
}

// allocations returns the node ports and addresses of a Service, which no other can have.
func allocations(id meta.ID, service tree.Object) []string {
	if !id.Is("Service") {
		return nil
	}
	values := append(slices.Clone(tree.List(service, "spec", "clusterIPs")), tree.At(service, "spec", "clusterIP"), tree.At(service, "spec", "healthCheckNodePort"))
	for _, port := range tree.Maps(service, "spec", "ports") {
		values = append(values, port["nodePort"])
	}
	var found []string
	for _, value := range values {
		if !tree.IsZero(value) && value != "None" {
			found = append(found, fmt.Sprint(value))
		}
	}
	return found
}
