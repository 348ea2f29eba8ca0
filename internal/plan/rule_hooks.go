package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// hookRun is which of Helm's hooks a run has.
type hookRun struct {
	isUninstall bool
	// haveChanged is true if they are not those that the set has stored.
	haveChanged bool
	pre, post   []Hook
	// passed holds the hooks that an after names, and that nothing has to wait for.
	passed []meta.ID
}

// setHooksAside skips the hooks that are no ordinary objects. Those whose event comes are put back by scheduleHooks.
func setHooksAside(d *Draft) {
	d.hooks.isUninstall = d.DeleteSet || d.HelmHooks && d.Replay == nil && !d.has((*subject).isApply)
	for _, s := range d.subjects {
		hook := policy.HookOf(s.Intent)
		if hook == nil || s.Observation || s.precedesHooks() {
			continue
		}
		if s.isApply() && (d.hasSet() || d.HelmHooks || hook.IsOnlyForOtherOperations()) || d.hooks.isUninstall && !s.declared.IsSynced {
			s.hook, s.Verb = hook, Skip
		}
	}
	if d.HelmHooks && !d.hooks.isUninstall && !d.hasSet() {
		d.halt(nil, errkind.NotValid("Helm's hooks need a set, which tells an install from an upgrade"))
	}
	d.HelmHooks = d.HelmHooks || d.hasSet() && !d.SkipsHooks
}

func (s *subject) isHook() bool { return s.hook != nil }

// isDeclaredHook is false for one that is queued to be deleted, and for the second run of one.
func (s *subject) isDeclaredHook() bool { return s.isHook() && s.declared.Verb == Apply && !s.IsRepeat }

// precedesHooks is true for a shared CRD, as a chart has them in its folder crds.
func (s *subject) precedesHooks() bool { return s.ID.Is(meta.CRDKind) && s.policy.Shared }

// explainSkippedHooks says why each hook is not applied, unless it is scheduled later. One that the set has already stays a member.
// The delete of a set lists only the hooks that it runs, and what the others have left.
func explainSkippedHooks(d *Draft) {
	d.subjects = d.where(func(s *subject) bool {
		hasNoPart := s.isHook() && d.DeleteSet && s.Live == nil && !s.hook.RunsIn(policy.Uninstall)
		isOrdinaryMember := s.isHook() && d.DeleteSet && s.isMember && policy.HookOf(s.Live) == nil
		return !hasNoPart && !isOrdinaryMember
	})
	for _, s := range d.where((*subject).isHook) {
		switch s.Reason = "it is Helm's hook for " + strings.Join(s.hook.Events, " and "); {
		case d.DeleteSet && s.Live != nil:
			s.keep("a hook has made it, and it stays as under Helm")
		case s.isMember:
			s.Verb = Keep
		}
	}
}

// askForNoOps asks the server about the objects that seem to change, if hooks depend on that and no field of theirs has come or gone.
// Admission may have edited them, and would do so again.
func askForNoOps(d *Draft) Question {
	var trials AskNoOps
	for _, s := range doubtfulChanges(d) {
		trials = append(trials, TrialApply{Ref: s.Ref(), Intent: s.Intent, Live: s.Live, Options: d.goalOptions(s)})
	}
	return unlessEmpty(trials)
}

// doubtfulChanges returns none if any change is certain.
func doubtfulChanges(d *Draft) []*subject {
	wouldRun := func(s *subject) bool { return s.isHook() && s.hook.RunsIn(operation(d)) }
	if !d.HelmHooks || !d.has(wouldRun) || !d.Server.IsReal || d.RestsOnCache || d.ExpectsChanges || hasOpenRun(d) {
		return nil
	}
	changed, key := where(changedSubjects(d), func(s *subject) bool { return !d.isUnchanged(s) }), record.Key(d.manager())
	isCertain := func(s *subject) bool {
		isPatch := s.isApply() && s.Origin == Own && s.isDeclaration() && s.Live != nil && !s.RunsAnew() && !s.runsOnce()
		return !isPatch || d.predict(s).err != nil || tree.Annotation(d.predict(s).Object, key) != tree.Annotation(s.Live, key)
	}
	if slices.ContainsFunc(changed, isCertain) {
		return nil
	}
	return changed
}

func acceptNoOps(d *Draft) {
	if !d.facts.AreNoOps {
		return
	}
	for _, s := range doubtfulChanges(d) {
		s.prediction, s.isNoOp = &prediction{Target: goal.Target{Object: s.Live}}, true
	}
}

// scheduleHooks puts the hooks of the run's two events in the plan, unless it changes nothing.
func scheduleHooks(d *Draft) {
	if !d.HelmHooks || !d.has((*subject).isHook) {
		return
	}
	if d.plan.SkipsHooks = !d.DeleteSet && !d.hooks.haveChanged && d.changesNoObject(); d.plan.SkipsHooks {
		return
	}
	hooks := d.where(func(s *subject) bool { return s.isHook() && !hasRunOnce(d, s) })
	slices.SortStableFunc(hooks, func(x, y *subject) int {
		return cmp.Or(cmp.Compare(x.hook.Weight, y.hook.Weight), cmp.Compare(x.ID.Name, y.ID.Name),
			cmp.Compare(policy.HelmRank(x.ID.Kind), policy.HelmRank(y.ID.Kind)), cmp.Compare(x.ID.Kind, y.ID.Kind))
	})
	d.hooks.pre, d.hooks.post = schedule(d, hooks, "pre-"+string(operation(d))), schedule(d, hooks, "post-"+string(operation(d)))
	checkQueue(d)
}

// hasRunOnce is true for a hook that runs once, and whose declaration has succeeded.
func hasRunOnce(d *Draft, s *subject) bool {
	if s.policy.Update != policy.Once {
		return false
	}
	if digest := SpecDigest(s.Intent); !hasSucceeded(d, s) && meta.HasSucceeded(s.Live) && goal.OnceDigest(s.Live) == digest {
		d.unseen = append(d.unseen, set.Success{ID: s.ID, Digest: digest})
		d.succeeded = d.succeeded.WithAll(d.unseen)
	}
	return hasSucceeded(d, s)
}

func schedule(d *Draft, hooks []*subject, event string) []Hook {
	var scheduled []Hook
	for _, s := range where(hooks, func(s *subject) bool { return s.hook.RunsOn(event) && (s.Verb != RunHook || s.SpecDigest == "") }) {
		if s.Verb == RunHook { // It runs before the release too.
			again := *s
			again.IsRepeat, again.WasRead, again.firstRun = true, false, s
			s, d.subjects = &again, append(d.subjects, &again)
		}
		s.Verb, s.Reason, s.MustSucceed, s.isMember, s.event = RunHook, "the hook for "+event, runsToSuccess(s.ID), false, event
		isKept := s.whyNeverDeleted() != ""
		switch s.Update = s.policy.Update; {
		case s.Update == policy.Once:
			s.Update, s.SpecDigest = policy.Always, SpecDigest(s.Intent)
		case s.Update == "" && s.hook.DeleteBeforeCreation && (s.whyNotRecreated() == "" || s.MustSucceed):
			s.Update = policy.Always
		}
		if s.declared.Err != nil { // A delete needs only the object's identity, but this one is applied.
			d.refuse(s, s.declared.Err)
		}
		if d.DeleteSet && (isKept || !s.hook.DeleteOnSuccess) {
			s.Reason += ", which stays"
		}
		scheduled = append(scheduled, Hook{Object: slices.Index(d.subjects, s), CleanUp: s.hook.DeleteOnSuccess && !isKept, CleanUpOnFailure: s.hook.DeleteOnFailure && !isKept})
	}
	return scheduled
}

// rerunsHook is true for a hook's Job or Pod whose policy deletes its earlier run. As under Helm, a mark to keep it does not prevent that.
func (s *subject) rerunsHook() bool {
	return s.Verb == RunHook && s.MustSucceed && s.hook.DeleteBeforeCreation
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
