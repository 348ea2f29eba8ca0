package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// Overruled returns the changes since a write that go against it: to a field that its intent declares, or to one
// that it has removed. before is what the write found, and is nil for a create. What others only add is not among them.
func Overruled(intent, before, written, live tree.Object) []Change {
	differing := Fields(slices.DeleteFunc(Changes(intent, live), func(c Change) bool { return c.from == nil }))
	var removed []string
	if before != nil {
		removed = Fields(slices.DeleteFunc(Changes(before, written), func(c Change) bool { return c.to != nil }))
	}
	return slices.DeleteFunc(Changes(written, live), func(c Change) bool {
		return !Overlaps(c.Path.String(), differing) && !Overlaps(c.Path.String(), removed)
	})
}

// TemplateChanges returns the changes to the pod template between two versions of a workload.
func TemplateChanges(from, to tree.Object) []Change {
	return slices.DeleteFunc(Changes(from, to), func(c Change) bool { return !Within(c.Path.String(), "spec.template") })
}
