package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
)

// resolveAfterHooks decides each after that names one of Helm's hooks, once those are scheduled. A hook is written
// outside the steps, may be deleted once it has run, and runs on some operations only. Waiting
// for it as for any other object would last for ever, or end on what an earlier run has left.
func resolveAfterHooks(d *Draft) {
	if d.Replay != nil { // A revision does not hold those that only an install runs.
		for _, id := range d.Replay.Options.Hooks {
			d.hooks.passed = append(d.hooks.passed, meta.ID(id))
		}
	}
	hooks := map[meta.ID]*subject{}
	for _, s := range d.where(func(s *subject) bool { return s.isHook() && !s.IsRepeat }) {
		hooks[s.ID] = s
	}
	for _, s := range d.where(func(s *subject) bool { return s.isApply() && len(s.After) > 0 }) {
		for _, id := range s.After {
			hook := hooks[id]
			if hook == nil || d.applied[id] != nil {
				continue
			}
			if why := whyNeverFirst(d, hook); why != "" {
				d.refuse(s, errkind.NotValid("it comes after %s, which is Helm's hook and %s", id, why))
			} else if !hook.hook.IsOnlyForOtherOperations() && runsToSuccess(id) && !slices.Contains(d.hooks.passed, id) {
				d.hooks.passed = append(d.hooks.passed, id) // It succeeds before the first step, or does not run this time.
			}
		}
		s.After = slices.DeleteFunc(s.After, func(id meta.ID) bool { return slices.Contains(d.hooks.passed, id) })
	}
}

// whyNeverFirst says why a hook cannot be active before the objects of the release are written, or is "".
func whyNeverFirst(d *Draft, s *subject) string {
	isAmong := func(scheduled []Hook) bool {
		return slices.ContainsFunc(scheduled, func(hook Hook) bool { return d.subjects[hook.Object].ID == s.ID })
	}
	mayRunFirst := s.hook.RunsOn("pre-"+string(policy.Install)) || s.hook.RunsOn("pre-"+string(policy.Upgrade))
	switch {
	case s.hook.IsOnlyForOtherOperations() && s.Live != nil:
		return ""
	case s.hook.IsOnlyForOtherOperations():
		return "is run by no install or upgrade"
	case !mayRunFirst || isAmong(d.hooks.post) && !isAmong(d.hooks.pre):
		return "runs after the release"
	case s.hook.DeleteOnSuccess && !runsToSuccess(s.ID):
		return "is deleted by its policy before the release"
	}
	return ""
}
