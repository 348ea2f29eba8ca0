package applier

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// parentOwners returns the owner references of the set's own bookkeeping. That is the controller
// of every member, if they have one outside the batch, so that the set goes when its members do.
// The reference does not name it as a controller, since a write to the parent is no event for it.
func (s *setRun) parentOwners() []tree.Object {
	members := where(s.b.tasks, func(t *task) bool { return t.remains() && t.isInspected() })
	if len(members) == 0 || len(s.unreadable) > 0 { // The run knows too little to change them.
		return s.found.owners
	}
	controller := s.b.controllerOf(members[0])
	hasAnother := func(t *task) bool { return s.b.controllerOf(t)["uid"] != controller["uid"] }
	if controller == nil || slices.ContainsFunc(members, hasAnother) || s.b.isInBatch(controller) || !s.mayOwnParent(controller, members) {
		return nil
	}
	return []tree.Object{tree.Without(tree.Without(controller, "controller"), "blockOwnerDeletion")}
}

// controllerOf returns the reference to the controller that a member has after the run, or nil.
func (b *batch) controllerOf(t *task) tree.Object {
	if !t.isApply() {
		return tree.Controller(t.object.Live)
	}
	for _, owner := range b.Owners {
		if owner.Controller && (owner.Namespace == "" || owner.Namespace == t.key().Namespace) {
			return tree.Object{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)}
		}
	}
	return tree.Controller(t.intent())
}

func (b *batch) isInBatch(reference tree.Object) bool {
	return slices.ContainsFunc(b.tasks, func(t *task) bool {
		return t.key().GroupKind() == tree.GVK(reference).GroupKind() && t.key().Name == reference["name"]
	})
}

// mayOwnParent reports whether the members' controller is sure to be in the set's namespace, or in none.
// The garbage collector deletes an object at once whose owner is in another.
func (s *setRun) mayOwnParent(controller tree.Object, members []*task) bool {
	isClusterScoped := func(owner Owner) bool { return owner.Namespace == "" && string(owner.UID) == controller["uid"] }
	return slices.ContainsFunc(s.b.Owners, isClusterScoped) ||
		slices.ContainsFunc(members, func(t *task) bool { return t.key().Namespace == s.Namespace || t.key().Namespace == "" })
}

// withOwners returns an object of the set's bookkeeping with these owners in place of its own.
func withOwners(obj tree.Object, owners []tree.Object) tree.Object {
	obj = tree.Without(obj, "metadata", "ownerReferences")
	for _, owner := range owners {
		obj = tree.With(obj, append(tree.List(obj, "metadata", "ownerReferences"), owner), "metadata", "ownerReferences")
	}
	return obj
}
