package applier

import (
	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Sync queues an apply of desired and a delete of what is only in current.
// That is a prune, so deleting an object that holds data needs [AllowDataLoss].
//
// What a.Delete is given is a [resources.Wrapper] that marks each value as a prune. The mark holds through
// any decorator of an Applier, and through Clone. A mock can match such values with mocks.HasIDs.
func Sync(a Applier, current, desired []resources.Resource) {
	wanted := make(map[resources.ID]bool, len(desired))
	for _, r := range desired {
		if !run.IsNil(r) {
			wanted[r.ID()] = true
		}
	}
	var gone []resources.Resource
	for _, r := range current {
		if run.IsNil(r) || !wanted[r.ID()] { // The run refuses a nil.
			gone = append(gone, declare.Prune(r))
		}
	}
	if len(desired) > 0 {
		a.Apply(desired...)
	}
	if len(gone) > 0 {
		a.Delete(gone...)
	}
}
