package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// parentOwners returns the owner references of the set's own bookkeeping. That is the controller
// of every member, if they have one outside the batch, so that the set goes when its members do.
// The reference does not name it as a controller, since a write to the parent is no event for it.
func (s *setRun) parentOwners() []tree.Object {
	members := s.inspectedMembers()
	if len(members) == 0 || len(s.unreadable) > 0 { // The run knows too little to change them.
		return s.found.owners
	}
	controller := s.b.commonController(members)
	// The garbage collector deletes an object at once whose owner is in another namespace.
	if controller == nil || !s.hasClusterScopedController && !s.isAnyBesideParent(members) {
		return nil
	}
	return []tree.Object{tree.Without(tree.Without(controller, "controller"), "blockOwnerDeletion")}
}

func (s *setRun) inspectedMembers() []*task {
	return where(s.b.tasks, func(t *task) bool { return t.remains() && t.isInspected() })
}

func (s *setRun) isAnyBesideParent(members []*task) bool {
	return slices.ContainsFunc(members, func(t *task) bool { return t.key().Namespace == s.Namespace })
}

// findControllerScope asks the server whether the members' controller is cluster-scoped, where that decides
// whether it may own the parent. An Owner without a namespace does not prove it, and a reference does not say.
func (s *setRun) findControllerScope(ctx context.Context) error {
	s.hasClusterScopedController = false
	members := s.inspectedMembers()
	controller := s.b.commonController(members)
	if controller == nil || s.isAnyBesideParent(members) {
		return nil
	}
	kind, err := s.b.api.Resolve(ctx, tree.GVK(controller))
	if err != nil && !errors.Is(err, jujuerrors.NotSupported) {
		return fmt.Errorf("set %s: looking up the kind of its controller: %w", s, err)
	}
	s.hasClusterScopedController = err == nil && !kind.Namespaced
	return nil
}

// commonController returns the reference to the controller of all these members, if it is outside the batch, or nil.
func (b *batch) commonController(members []*task) tree.Object {
	if len(members) == 0 {
		return nil
	}
	controller := b.controllerOf(members[0])
	hasAnother := func(t *task) bool { return b.controllerOf(t)["uid"] != controller["uid"] }
	if controller == nil || slices.ContainsFunc(members, hasAnother) || b.isInBatch(controller) {
		return nil
	}
	return controller
}

// controllerOf returns the reference to the controller that a run has declared for a member, or nil. One that has adopted it does not count.
func (b *batch) controllerOf(t *task) tree.Object {
	if !t.isApply() {
		if !merge.DeclaresController(t.object.Live, cmp.Or(b.FieldManager, write.DefaultManager)) {
			return nil
		}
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
