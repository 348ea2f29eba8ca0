package plan

import (
	"fmt"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// checkSet refuses a queue that does not suit its set.
func checkSet(d *Draft) {
	switch {
	case !d.hasSet():
		return
	case d.DeleteSet && d.has(func(s *subject) bool { return !s.isHook() || s.isDeclaredHook() }):
		d.halt(nil, errkind.NotValid("set %s: a run that deletes the set needs an empty queue", d.Set))
	case len(d.applied) == 0 && !d.has(isEverRun) && !d.DeleteSet && !d.AllowEmpty && !d.isPart:
		d.halt(nil, errkind.NotValid("set %s: there is nothing to apply, and an empty run would prune every member", d.Set))
	}
	for _, s := range d.subjects {
		if revision.IsBookkeeping(d.Set, s.ID) {
			d.halt(s, errkind.NotValid("is the set's own bookkeeping"))
		}
	}
}

// findMembers notes which of the queued objects are members now.
//
// An apply goes on without the members of a kind that cannot be read, since it may be what mends the CRD,
// and the parent goes on listing them. Deleting the set would forget them for good.
func findMembers(d *Draft) {
	found := d.facts.Set
	for id, live := range found.Labelled {
		if s := d.applyOf(id); s != nil && s.isForeign() && found.HasMember(live) {
			s.ID, s.isMember, d.applied[id] = id, true, s
			s.Live, s.Kind = live, d.facts.Kinds[tree.GVK(live)].Kind
		}
	}
	for _, s := range d.subjects {
		s.isMember = s.isMember || d.hasSet() && found.HasMember(s.Live)
	}
	for _, unreadable := range found.Unreadable {
		if !d.DeleteSet {
			d.warn("set %s may have members that it can neither see nor prune: %s", d.Set, unreadable.Err)
		} else if !unreadable.IsForbidden && !d.AllowDataLoss {
			d.halt(nil, fmt.Errorf("set %s: listing its members of kind %s: %w: %w", d.Set, unreadable.Kind, errkind.ErrHoldsData, unreadable.Err))
		}
	}
	checkDeniedKinds(d)
	if d.DeleteSet && !found.Exists() {
		d.warn("set %s does not exist", d.Set)
	}
}

// checkDeniedKinds lets a dry run go on without the members of a kind that the user may not list, if it reports an object of that kind as
// hidden. Its result could otherwise pass for one in which nothing differs.
func checkDeniedKinds(d *Draft) {
	var kinds []string
	for _, denied := range d.facts.Set.Denied {
		if !d.has(func(s *subject) bool { return s.IsHidden && s.ID.GroupKind() == denied.Kind }) {
			d.halt(nil, denied.Err)
			return
		}
		kinds = append(kinds, denied.Kind.Kind)
	}
	if len(kinds) > 0 {
		d.warn("set %s: no prune is shown of the kinds that the user may not list: %s", d.Set, strings.Join(kinds, ", "))
	}
}

// checkRivals refuses to write an object of another set.
func checkRivals(d *Draft) {
	for _, s := range d.where(func(s *subject) bool { return s.Verb == RunHook || !s.IsLeftAlone() && d.applied[s.ID] != nil }) {
		if err := (goal.Directive{Set: d.Set, TakesFrom: s.Directive.TakesFrom}).CheckRival(s.Live); err != nil {
			d.refuse(s, err)
		}
	}
}

// outlivesRun reports whether an object is applied, is shared, or is kept from a delete.
func (s *subject) outlivesRun() bool {
	return s.isApply() || s.isProtected || s.Verb == Keep && (s.isMember || s.policy.Shared)
}

// isOutsideSet is true for an object that a set's run applies without making it a member.
func (s *subject) isOutsideSet() bool { return s.policy.Shared || s.isImplied || s.Verb == RunHook }

// remains reports whether an object is a member after the run. A foreign resource does not become
// one, since its ID may be of nothing in the cluster. It stays one for as long as it is queued.
func (s *subject) remains() bool {
	if s.Verb == Keep || s.Verb == Disown && s.Disowning.StaysAMember { // No write takes its marks off.
		return s.isMember
	}
	return s.isApply() && !s.isOutsideSet() && (!s.isForeign() || s.isMember)
}

// standing says how the set lists an object after the run.
func (s *subject) standing() set.Standing {
	switch {
	case !s.remains():
		return set.Unlisted
	case s.IsOptional:
		return set.Optional
	}
	return set.StandingOf(s.ID, s.Intent, s.Live)
}
