package goal

import (
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Intended is what an open run was to do to one object, by its journal. Only the live object can show how much of that has been done.
type Intended struct {
	Manager string
	// Before is nil if the object was absent. IsUnknown is true if it may have existed, and its state is not in the journal.
	Before    tree.Object
	IsUnknown bool
	// Writes is true for an apply or an edit, and Target is what that makes of Before in place. It is nil if that cannot be told.
	Writes bool
	Target tree.Object
	// IsWrapped is true if more may have been written than Target shows.
	IsWrapped bool
	// MayDelete is true for a delete, and for an apply that may recreate. Orphans is true if the dependants then stay.
	MayDelete, Orphans bool
	// HeldNothing is as [Directive.HoldsNothing].
	HeldNothing bool
	// IsOfNewKind is true if its kind was not served before the run.
	IsOfNewKind bool

	Set set.Set
	// Joins is true if the apply gives it the marks of the set.
	Joins bool
	// Outlives is true if it was to stay when an owner goes, and DoomedOwners holds the UIDs of those that may have.
	Outlives     bool
	DoomedOwners []string
}
