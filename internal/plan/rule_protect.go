package plan

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file has the one rule for what may be deleted. It holds for a prune, Sync, a teardown, a rollback and a take-over.
// A recreate, a hook's policy and an undo go by the same marks, through [goal.WhyProtected].

// isJudged is true for a delete that does not name its object alone.
func (r *Request) isJudged(s *subject) bool {
	return s.Verb == Prune || s.Verb == Delete && (s.declared.IsSynced || r.Teardown && !s.IsReplaced)
}

// protect keeps each object that is not the run's to delete.
func protect(d *Draft) {
	judge := d.pruning()
	for _, s := range d.where(func(s *subject) bool { return s.IsDelete() && (s.Live != nil || !s.WasRead) }) {
		if why := whyKept(d, judge, s); why != "" {
			s.isProtected = s.Verb == Delete || s.isMember || isRestOf(d.helm.release, s.Live)
			s.keep(why)
		}
	}
}

func whyKept(d *Draft, judge Pruning, s *subject) string {
	switch {
	case !d.isJudged(s) && d.hasSet() && !s.IsReplaced && d.Set.Rival(s.Live) != "":
		return goal.WhyProtected(d.Set, s.Live)
	case !d.isJudged(s):
		return ""
	case s.ID.IsPermanent():
		return reasonPermanent
	case s.Verb == Prune && s.isMember && d.whySpared(s.ID) != "":
		return d.whySpared(s.ID)
	case s.Verb == Prune && s.isMember && d.Replay != nil && s.isForwardOnly():
		return reasonForwardOnly
	case s.Verb == Prune && s.isMember && d.Replay != nil && (policy.HookOf(s.Live) != nil || slices.Contains(d.Replay.Options.Hooks, revision.ObjectID(s.ID))):
		return "it is Helm's hook"
	case s.Verb == Prune:
		return cmp.Or(judge.WhyKept(s.Live), s.whyDeclaredKept())
	}
	return cmp.Or(goal.WhyProtected(d.ownSet, s.Live), s.whyDeclaredKept())
}

const reasonPermanent = "the API server never deletes it"

// whyDeclaredKept says how the declaration or a Policy option protects an object, or is "".
func (s *subject) whyDeclaredKept() string {
	switch {
	case s.policy.Shared:
		return goal.ReasonShared
	case s.policy.Keep:
		return cmp.Or(marks.WhyKept(s.Intent), "its Policy keeps it")
	}
	return ""
}

// whyNeverDeleted is for an object that the run applies, and might delete on the way.
func (s *subject) whyNeverDeleted() string {
	if s.policy.Keep {
		return s.whyDeclaredKept()
	}
	return marks.WhyKept(s.Live)
}

// whyNotRecreated says why the run must not delete an object that it applies in order to make it anew, or is "".
func (s *subject) whyNotRecreated() string {
	return cmp.Or(s.whyNeverDeleted(), goal.WhyNotRecreated(s.policy, s.Live))
}

// refuseToRecreateKept refuses a Job or a Pod that is kept and has to run again, since that takes a new object.
func refuseToRecreateKept(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return s.RunsAnew() && !s.IsLeftAlone() && !s.IsDelete() && !s.rerunsHook() }) {
		if why := s.whyNotRecreated(); why != "" && s.Live != nil && !tree.Terminating(s.Live) {
			d.refuse(s, errkind.NotValid("it would have to be recreated to run again, and %s; only a delete that names it removes it", why))
		}
	}
}

// refuseToReplaceShared refuses a delete that an apply follows, if others share the object. They would lose what they have added to it.
func refuseToReplaceShared(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return s.IsReplaced && s.deletesSomething() && d.applied[s.ID] != nil }) {
		if why := goal.WhyNotRecreated(d.applied[s.ID].policy, s.Live); why == goal.ReasonShared {
			d.refuse(s, errkind.NotValid("it would be deleted and made again, and %s; only a delete that names it alone removes it", why))
		}
	}
}

// dropAliases finds the deletes of an object that the run knows under another name too. OpenShift serves Namespaces
// and RBAC in a second API group, with the same UIDs. Of two prunes, the one of the built-in kind stands for both.
func dropAliases(d *Draft) {
	if !d.has((*subject).IsDelete) {
		return
	}
	rank := func(s *subject) int {
		return slices.Index([]bool{!s.IsDelete(), s.Verb == Delete, s.ID.IsBuiltin(), true}, true)
	}
	first, isDropped := map[string]*subject{}, map[*subject]bool{}
	for _, s := range slices.SortedStableFunc(slices.Values(d.subjects), func(a, b *subject) int { return rank(a) - rank(b) }) {
		uid := tree.UID(s.Live)
		switch original := first[uid]; {
		case uid == "":
		case original == nil:
			first[uid] = s
		case s.Verb == Prune:
			isDropped[s] = true
		case s.Verb == Delete && !original.IsDelete() && original.ID != s.ID:
			s.keep("it is " + original.ID.String() + " under another name")
		}
	}
	d.subjects = d.where(func(s *subject) bool { return !isDropped[s] })
}

// releaseKept frees what is kept of whatever would still take it along, or keep its set from going: the
// owners that the options name, and the set itself if that is deleted or can never delete it.
func releaseKept(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return s.Verb == Keep && s.isMember && s.Reason != reasonNotQueued }) {
		disowning := goal.Disowning{Set: d.Set, Manager: cmp.Or(managerOfMember(s.Live), d.manager()), IsKept: true}
		if s.whyNeverDeleted() != "" || s.leavesWithAdopted() {
			disowning.Owners = d.owners()
		}
		disowning.StaysAMember = !d.DeleteSet && s.Reason != reasonPermanent && !s.leavesWithAdopted()
		if target, _ := disowning.Target(s.Live); !tree.Identical(target, s.Live) {
			s.Verb, s.Disowning = Disown, &disowning
		}
	}
}
