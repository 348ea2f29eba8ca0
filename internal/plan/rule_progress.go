package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file keeps a run that goes on from doing twice what is not idempotent: replacing an object, and running a hook or a Job.

// isOwnWork reports whether the continued run has made a live object, which is otherwise one that it is to make anew.
func isOwnWork(d *Draft, live tree.Object) bool {
	run := d.open.continued
	if run == nil || live == nil || tree.Terminating(live) || slices.Contains(run.Outdated, tree.UID(live)) {
		return false
	}
	return run.State != set.Failed || !meta.HasFailed(live) // The run has reported that failure, and this is another try.
}

// skipDoneReplacements leaves out the delete of an object that the continued run has replaced already.
func skipDoneReplacements(d *Draft) {
	done := d.where(func(s *subject) bool { return s.IsReplaced && isOwnWork(d, s.Live) })
	for _, s := range done {
		apply := d.applied[s.ID]
		s.Verb, s.Reason = Skip, "the open run has replaced it already"
		apply.Live, apply.WasRead, apply.isMember = s.Live, tree.GVK(s.Live) == tree.GVK(apply.Intent), s.isMember
	}
	if len(done) > 0 {
		matchEntries(d)
	}
}

// awaitExpiringJobs makes a run that does not block see each Job with a time to live succeed. It would otherwise start that anew in each call.
func awaitExpiringJobs(d *Draft) {
	for _, s := range d.where((*subject).isDeclaration) {
		expires := s.isApply() && s.ID.Is(meta.JobKind) && goal.TimeToLive(s.Intent) != nil
		s.MustSucceed = s.MustSucceed || d.NoBlock && expires && !s.NoWait
	}
}

// followProgress gives each hook and Job the key under which its run remembers it, and takes up where the continued run has left off.
func followProgress(d *Draft) {
	if !d.hasSet() {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return s.Verb == RunHook || s.isApply() && s.MustSucceed }) {
		if s.ProgressKey, s.prediction = set.KeyOf(s.ID, s.event), nil; d.open.continued != nil {
			takeUp(d, s)
		}
		if s.isOutcomeNeeded() {
			s.TimeToLive = goal.TimeToLive(s.Intent)
		}
	}
	// The object of a hook that has passed may by now be that of its second run.
	for i, hook := range d.hooks.pre {
		s := d.subjects[hook.Object]
		if s.HasSucceeded && s.Live != nil && !slices.Contains(d.open.continued.Outdated, tree.UID(s.Live)) {
			d.hooks.pre[i].CleanUp, s.TimeToLive = false, nil
		}
	}
}

// isOutcomeNeeded is true for a Job that must not expire before its run has stored how it has ended.
func (s *subject) isOutcomeNeeded() bool {
	isRemembered := s.Verb == RunHook || s.runsOnce() || !s.NoWait
	isExpiring := meta.HasSucceeded(s.Live) && goal.TimeToLive(s.Live) != nil && !s.RunsAnew()
	return s.ID.Is(meta.JobKind) && isRemembered && !isExpiring && !s.isOfOtherDeclaration
}

func takeUp(d *Draft, s *subject) {
	hasPassed := func(event string) bool { return slices.Contains(d.open.continued.Passed, set.KeyOf(s.ID, event)) }
	if first := s.firstRun; first != nil {
		if !hasPassed(first.event) {
			return
		}
		s.Live, s.WasRead = first.Live, first.WasRead
		if !hasPassed(s.event) && !isOwnWork(d, s.Live) { // The clean-up of its first run may yet delete what was read.
			s.WasRead = false
		}
	}
	switch {
	case hasPassed(s.event) && s.SpecDigest == "":
		if s.HasSucceeded, s.Update = true, policy.Never; tree.Terminating(s.Live) {
			s.Live = nil
		}
	case s.RunsAnew() && isOwnWork(d, s.Live):
		s.Update = policy.Never
	}
}
