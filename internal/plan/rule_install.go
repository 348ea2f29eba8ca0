package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// findInstalled decides whether the run is an install or an upgrade. It is an install until one has succeeded.
func findInstalled(d *Draft) {
	found := d.facts.Set
	switch d.installed = found.Installed; {
	case d.installed != "" || !d.hasSet():
	case found.Exists() && hasMemberThatIsNotKept(d), !found.Exists() && (d.has((*subject).showsRunningApplication) || hasRunInstallHook(d)):
		d.installed = set.IsInstalled
	default:
		d.installed = set.IsNotInstalled
	}
	d.plan.IsUpgrade, d.isHalted = d.installed == set.IsInstalled, d.OnlyAsksIfUpgrade
}

// hasRunInstallHook recognises an application with no workload that has been disowned. A deleted one has left only what is kept.
func hasRunInstallHook(d *Draft) bool {
	isLeftByHook := func(s *subject) bool { return s.isHook() && s.hook.RunsIn(policy.Install) && s.Live != nil }
	wouldHaveGone := func(s *subject) bool {
		return s.isApply() && s.Live != nil && !s.isOutsideSet() && !s.ID.IsContainer() && s.whyNeverDeleted() == "" && tree.Controller(s.Live) == nil
	}
	return d.has(isLeftByHook) && d.has(wouldHaveGone)
}

// hasMemberThatIsNotKept stands in for the note of a parent that has none. A set that was deleted has only kept members.
func hasMemberThatIsNotKept(d *Draft) bool {
	judge := d.pruning()
	for _, live := range d.facts.Set.Labelled {
		if judge.IsMember(live) && judge.WhyKept(live) == "" {
			return true
		}
	}
	return false
}

// showsRunningApplication is true for a workload that exists before its set does, and for an object that is taken over from another tool.
func (s *subject) showsRunningApplication() bool {
	if !s.isApply() || s.Live == nil || s.isOutsideSet() || tree.Terminating(s.Live) {
		return false
	}
	isTakenOver := func(e *managed.Entry) bool { return marks.Covers(s.TakeOver, e.Manager) }
	return isWorkload(s.ID) || slices.ContainsFunc(managed.Of(s.Live), isTakenOver)
}

// operation returns what the run is in Helm's terms.
func operation(d *Draft) policy.Operation {
	switch {
	case d.hooks.isUninstall:
		return policy.Uninstall
	case d.Replay != nil:
		return policy.Rollback
	case d.installed == set.IsInstalled:
		return policy.Upgrade
	}
	return policy.Install
}
