package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
)

// hookRun is which of Helm's hooks a run has.
type hookRun struct {
	isUninstall bool
	pre, post   []Hook
	// passed holds the hooks that an after names, and that nothing has to wait for.
	passed []meta.ID
}

// setHooksAside skips the hooks that are no ordinary objects. Those whose event comes are put back by scheduleHooks.
func setHooksAside(d *Draft) {
	d.hooks.isUninstall = !d.has((*subject).isApply)
	for _, s := range d.subjects {
		hook := policy.HookOf(s.Intent)
		isDeclared := hook != nil && !s.Observation && (s.isApply() || d.hooks.isUninstall && !s.declared.IsSynced)
		if isDeclared && d.Replay == nil && (d.HelmHooks || s.isApply() && hook.IsOnlyForOtherOperations()) {
			s.hook, s.Verb = hook, Skip
		}
	}
	if d.HelmHooks && !d.hooks.isUninstall && !d.hasSet() {
		d.halt(nil, errkind.NotValid("Helm's hooks need a set, which tells an install from an upgrade"))
	}
}

func (s *subject) isHook() bool { return s.hook != nil }

// explainSkippedHooks says why each hook is not applied, unless it is scheduled later. One that the set has already stays a member.
func explainSkippedHooks(d *Draft) {
	for _, s := range d.where((*subject).isHook) {
		if s.Reason = "it is Helm's hook for " + strings.Join(s.hook.Events, " and "); s.isMember {
			s.Verb = Keep
		}
		if !d.HelmHooks {
			s.Warnings = []string{"not applied, since " + s.Reason + ", which no install or upgrade runs"}
		}
	}
}

// scheduleHooks puts the hooks of the run's two events in the plan, unless the rest of it changes nothing.
func scheduleHooks(d *Draft) {
	if !d.HelmHooks || !d.has((*subject).isHook) {
		return
	}
	if d.plan.SkipsHooks = d.changesNoObject(); d.plan.SkipsHooks {
		return
	}
	hooks := d.where((*subject).isHook)
	slices.SortStableFunc(hooks, func(x, y *subject) int {
		return cmp.Or(cmp.Compare(x.hook.Weight, y.hook.Weight), cmp.Compare(x.ID.Name, y.ID.Name),
			cmp.Compare(policy.HelmRank(x.ID.Kind), policy.HelmRank(y.ID.Kind)), cmp.Compare(x.ID.Kind, y.ID.Kind))
	})
	d.hooks.pre, d.hooks.post = schedule(d, hooks, "pre-"+string(operation(d))), schedule(d, hooks, "post-"+string(operation(d)))
	checkQueue(d)
}

func schedule(d *Draft, hooks []*subject, event string) []Hook {
	var scheduled []Hook
	for _, s := range where(hooks, func(s *subject) bool { return s.hook.RunsOn(event) }) {
		if s.Verb == RunHook { // It runs before the release too.
			again := *s
			again.IsRepeat, again.WasRead, again.firstRun = true, false, s
			s, d.subjects = &again, append(d.subjects, &again)
		}
		s.Verb, s.Reason, s.MustSucceed, s.isMember, s.Update = RunHook, "the hook for "+event, runsToSuccess(s.ID), false, ""
		isKept := s.whyNeverDeleted() != ""
		if s.event = event; s.hook.DeleteBeforeCreation && (!isKept || s.MustSucceed) {
			s.Update = policy.Always
		}
		if s.declared.Err != nil { // A delete needs only the object's identity, but this one is applied.
			d.refuse(s, s.declared.Err)
		}
		scheduled = append(scheduled, Hook{Object: slices.Index(d.subjects, s), CleanUp: s.hook.DeleteOnSuccess && !isKept, CleanUpOnFailure: s.hook.DeleteOnFailure && !isKept})
	}
	return scheduled
}

// runsToSuccess reports whether a hook of this kind has to succeed before the next one starts.
func runsToSuccess(id meta.ID) bool { return id.Is(meta.JobKind) || id.Is("Pod") }

// CleanUpAfter returns the hooks to delete when one has failed, as Helm does: that one if its
// policy says so, and then those of its event that had succeeded.
func (o Ordering) CleanUpAfter(hasFailed func(object int) bool) (objects []int) {
	for _, hooks := range [][]Hook{o.PreHooks, o.PostHooks} {
		failed := slices.IndexFunc(hooks, func(hook Hook) bool { return hasFailed(hook.Object) })
		if failed < 0 {
			continue
		}
		if hooks[failed].CleanUpOnFailure {
			objects = append(objects, hooks[failed].Object)
		}
		for _, hook := range where(hooks[:failed], func(hook Hook) bool { return hook.CleanUp }) {
			objects = append(objects, hook.Object)
		}
	}
	return objects
}
