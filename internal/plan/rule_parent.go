package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// planParent decides what the set's parent lists, and who owns it.
func planParent(d *Draft) {
	if !d.hasSet() {
		return
	}
	for _, s := range d.subjects {
		s.IsOptional = s.isForeign() || s.policy.Update.RunsToSuccess() || s.hook != nil || s.HasRunBefore()
		s.Standing = s.standing()
	}
	r := &Release{Pruning: d.pruning(), IsDeleted: d.DeleteSet, Unread: set.NewScope(), Owners: parentOwners(d)}
	r.Installed, r.Successes, r.HasOpenRun, r.AbandonedMoves = d.installed, d.unseen, hasOpenRun(d), abandonedMoves(d)
	r.PrunesNamespace = d.has(func(s *subject) bool { return s.Verb == Prune && s.ID == d.Set.NamespaceID() })
	if r.IsEnding = r.IsDeleted || r.PrunesNamespace; !r.IsDeleted {
		r.Unread = d.facts.Set.Unread()
	}
	if d.isPart {
		r.IsPart, r.Owners = true, parentOwnersOfPart(d)
		if r.List == nil {
			r.List = d.facts.Set.Members()
		}
	}
	d.plan.Release = r
}

// isParentCurrent reports whether the run can leave the parent alone. One that lacks a list, or does
// not say whether the set is installed, gets that only from a run that writes anyway.
func isParentCurrent(d *Draft) bool {
	found := d.facts.Set
	wanted := Plan{Objects: d.objects(), Release: d.plan.Release}.Parent(found.Notes, nil)
	if found.List == nil {
		wanted.List = nil
	}
	if found.Installed == "" {
		wanted.Installed = ""
	}
	return len(d.unseen) == 0 && d.plan.Release.Hooks == nil && wanted.IsStoredIn(found.Object, found.State)
}

// parentOwners returns the owner references of the set's own bookkeeping. That is the controller
// of every member, if they have one outside the batch, so that the set goes when its members do.
// The reference does not name it as a controller, since a write to the parent is no event for it.
func parentOwners(d *Draft) []tree.Object {
	members := d.where((*subject).isKnownMember)
	if len(members) == 0 || len(d.facts.Set.Unreadable) > 0 { // The run knows too little to change them.
		return d.facts.Set.Owners
	}
	controller := commonController(d, members)
	if controller == nil {
		return nil
	}
	// The garbage collector deletes an object at once whose owner is in another namespace.
	kind := d.facts.Kinds[tree.GVK(controller)].Kind
	if isClusterScoped := kind.Resource != "" && !kind.Namespaced; !isClusterScoped && !isAnyBesideParent(d, members) {
		return nil
	}
	return []tree.Object{tree.Without(tree.Without(controller, "controller"), "blockOwnerDeletion")}
}

// parentOwnersOfPart keeps the owners that the whole set has given its parent, unless the part has a member that would outlive them.
func parentOwnersOfPart(d *Draft) []tree.Object {
	found, wanted := d.facts.Set.Owners, parentOwners(d)
	isNew := func(s *subject) bool { return s.isKnownMember() && !s.isMember }
	switch {
	case len(d.rest) == 0 && !d.facts.Set.Exists():
		return wanted
	case d.has(isNew) && !slices.EqualFunc(found, wanted, func(a, b tree.Object) bool { return a["uid"] == b["uid"] }):
		return nil
	}
	return found
}

// askForControllerKind asks whether the members' controller is cluster-scoped, where that decides
// whether it may own the parent. An Owner without a namespace does not prove it, and a reference does not say.
func askForControllerKind(d *Draft) Question {
	if !d.hasSet() {
		return nil
	}
	members := d.where((*subject).isKnownMember)
	if controller := commonController(d, members); controller != nil && !isAnyBesideParent(d, members) {
		return AskKinds{tree.GVK(controller)}
	}
	return nil
}

// isKnownMember leaves out a member that is kept, since that has no owner whatever the rest have.
func (s *subject) isKnownMember() bool {
	return s.remains() && !s.isForeign() && s.whyNeverDeleted() == ""
}

func isAnyBesideParent(d *Draft, members []*subject) bool {
	return slices.ContainsFunc(members, func(s *subject) bool { return s.ID.Namespace == d.Set.Namespace })
}

// commonController returns the reference to the controller of all these members, if it is outside the batch, or nil.
func commonController(d *Draft, members []*subject) tree.Object {
	if len(members) == 0 {
		return nil
	}
	controller := controllerOf(d, members[0])
	hasAnother := func(s *subject) bool { return controllerOf(d, s)["uid"] != controller["uid"] }
	isController := func(s *subject) bool {
		return s.ID.GroupKind() == tree.GVK(controller).GroupKind() && s.ID.Name == controller["name"]
	}
	if controller == nil || slices.ContainsFunc(members, hasAnother) || d.has(isController) {
		return nil
	}
	return controller
}

// controllerOf returns the reference to the controller that a run has declared for a member, or nil. One that has adopted it does not count.
func controllerOf(d *Draft, s *subject) tree.Object {
	if !s.isApply() {
		if !merge.DeclaresController(s.Live, d.manager()) {
			return nil
		}
		return tree.Controller(s.Live)
	}
	for _, owner := range d.Declaring.Owners {
		if owner.Controller && (owner.Namespace == "" || owner.Namespace == s.ID.Namespace) {
			return goal.Owner(owner).Reference()
		}
	}
	return tree.Controller(s.Intent)
}
