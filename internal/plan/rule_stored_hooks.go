package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file has a set remember its hooks. It then notices a change to one, and its delete needs no files.

// StoredHooks is what a run stores of its hooks once it has succeeded.
type StoredHooks struct {
	Head openrun.Head
	// Declared has a delete for each object that a hook may have made, and that no later run of the set makes again.
	Declared openrun.Declared
	// AreOwed is as in [set.Hooks].
	AreOwed bool
}

// mostFormerHooks bounds the names that are kept of hooks which are no longer declared. Some charts give one a new name each time.
const mostFormerHooks = 100

// isStoredWhole is false for a hook that only an install or a test runs. Those often have a random value or name.
func (s *subject) isStoredWhole() bool {
	return s.isDeclaredHook() && s.hook.RunsIn(policy.Upgrade, policy.Rollback, policy.Uninstall)
}

func declaresAllHooks(d *Draft) bool { return d.hasSet() && !d.DeleteSet && !d.isPart }

// sealOfHooks covers the hooks that are no members. That a member has become a hook is no change.
func sealOfHooks(d *Draft) openrun.Declared {
	var declarations []openrun.Declaration
	for _, s := range d.where(func(s *subject) bool { return s.isStoredWhole() && !s.isMember }) {
		declarations = append(declarations, d.forJournal(s.declared))
	}
	declared, _ := openrun.Declare(openrun.Identity{}, declarations, d.Namespace) // The run's journal reports what cannot be encoded.
	return declared
}

func askForSealOfHooks(d *Draft) Question {
	stored := d.facts.Set.Hooks
	if !declaresAllHooks(d) || stored.Parcel == nil || d.open.isLooking {
		return nil
	}
	if now := sealOfHooks(d); now.Seal == "" || now.Digest != stored.Digest {
		return nil
	}
	return AskSeals{*stored.Parcel}
}

// findChangedHooks goes by the live object of a hook where the set has not stored its declaration.
func findChangedHooks(d *Draft) {
	stored := d.facts.Set.Hooks
	if !declaresAllHooks(d) || stored.Digest == "" && !d.has((*subject).isDeclaredHook) {
		return
	}
	now, saysNothing := sealOfHooks(d), stored.Digest == "" && d.facts.Set.Installed == ""
	switch {
	case stored.Digest == "":
		d.hooks.haveChanged = !saysNothing && len(now.Lines) > 0
	case stored.Parcel != nil && d.facts.Seals[stored.Parcel.Name] != "":
		d.hooks.haveChanged = d.facts.Seals[stored.Parcel.Name] != now.Seal
	default:
		d.hooks.haveChanged = stored.Digest != now.Digest
	}
	d.plan.ChangesHooks = d.hooks.haveChanged
	differs := func(s *subject) bool {
		return s.isDeclaredHook() && s.hook.RunsIn(operation(d)) && (s.isMember || saysNothing) && differsFromLive(d, s)
	}
	d.hooks.haveChanged = d.hooks.haveChanged || stored.AreOwed && d.Replay == nil && d.HelmHooks || d.has(differs)
}

// refusePartWithOtherHooks keeps the delete of a set from running an outdated hook. A part does not know which others to store beside its own.
func refusePartWithOtherHooks(d *Draft) {
	isForDelete := func(s *subject) bool { return s.isDeclaredHook() && s.hook.RunsIn(policy.Uninstall) }
	if d.isPart && d.has(isForDelete) && sealOfHooks(d).Digest != d.facts.Set.Hooks.Digest {
		d.refuse(d.where(isForDelete)[0], errkind.NotValid("the set has stored other hooks for its delete, and only a run of the whole set changes those"))
	}
}

func differsFromLive(d *Draft, s *subject) bool {
	if s.Live == nil || s.policy.Update == policy.Never || s.policy.Update == policy.Once {
		return false
	}
	target, err := goal.Predict(s.ID, s.Intent, nil, s.Live, goal.Options{Manager: d.manager(), Directive: goal.Directive{Policy: &policy.Policy{Ignore: s.policy.Ignore}}})
	isContent := func(field string) bool { return !merge.Within(field, "metadata") }
	return err == nil && slices.ContainsFunc(merge.Fields(merge.Effective(merge.Changes(s.Live, target.Object))), isContent)
}

func storesHooks(d *Draft) bool {
	stored := d.facts.Set.Hooks
	if !declaresAllHooks(d) || stored.Digest == "" && !d.has(isEverRun) {
		return false
	}
	return d.hooks.haveChanged || stored.Digest != sealOfHooks(d).Digest
}

func isEverRun(s *subject) bool {
	return s.isStoredWhole() || s.isDeclaredHook() && s.hook.RunsIn(policy.Install)
}

func askForFormerHooks(d *Draft) Question {
	if stored := d.facts.Set.Hooks; d.HoldsLease && stored.Parcel != nil && storesHooks(d) {
		return AskJournals{*stored.Parcel}
	}
	return nil
}

// storeHooks comes after they are scheduled, which ends the membership of those that run.
func storeHooks(d *Draft) {
	r := d.plan.Release
	if r == nil {
		return
	}
	if r.HasHooks = d.has(isEverRun) || d.isPart && d.facts.Set.Hooks.Digest != ""; !storesHooks(d) {
		return
	}
	var declarations []openrun.Declaration
	isKnown := map[meta.ID]bool{}
	for _, s := range d.where(func(s *subject) bool { return isEverRun(s) || s.isApply() }) {
		switch isKnown[d.withoutDefaultNamespace(s.ID)] = true; {
		case s.isStoredWhole() && !s.policy.ForwardOnly:
			declarations = append(declarations, d.forJournal(s.declared))
		case s.isHook():
			declarations = append(declarations, nameOfHook(d.forJournal(s.declared)))
		}
	}
	declared, _ := openrun.Declare(openrun.Identity{}, append(declarations, formerHooks(d, isKnown)...), d.Namespace)
	seal := sealOfHooks(d)
	declared.Digest, declared.Seal = seal.Digest, seal.Seal
	r.Hooks = &StoredHooks{Declared: declared, Head: openrun.Head{Seal: seal.Seal}}
	r.Hooks.AreOwed = d.Replay != nil && d.has(func(s *subject) bool { return s.isStoredWhole() && s.hook.RunsIn(policy.Upgrade) && s.Verb != RunHook })
	r.Hooks.Head.Settings.Declaring.Policies = d.Declaring.Policies
}

// formerHooks returns the names of the stored hooks that the run does not declare, and that may have left their objects.
func formerHooks(d *Draft, isKnown map[meta.ID]bool) (former []openrun.Declaration) {
	stored := d.facts.Set.Hooks.Parcel
	if stored == nil || d.facts.Journals[stored.Name].Journal == nil {
		return nil
	}
	for _, declared := range d.facts.Journals[stored.Name].Journal.Declarations {
		if hook := policy.HookOf(declared.Intent); hook != nil && !hook.DeleteOnSuccess && !isKnown[declared.Object()] {
			former = append(former, nameOfHook(declared))
		}
	}
	return former[:min(len(former), mostFormerHooks)]
}

// nameOfHook reduces a hook to one that only an install would run, and that says no more than which object it is.
func nameOfHook(hook openrun.Declaration) openrun.Declaration {
	metadata := tree.Object{"name": hook.ID.Name, "annotations": tree.Object{policy.HookAnnotation: "pre-" + string(policy.Install)}}
	if hook.ID.Namespace != "" {
		metadata["namespace"] = hook.ID.Namespace
	}
	return openrun.Declaration{Place: hook.Place, IsDelete: true, Intent: openrun.Tree{"apiVersion": hook.Intent["apiVersion"], "kind": hook.ID.Kind, "metadata": metadata}}
}
