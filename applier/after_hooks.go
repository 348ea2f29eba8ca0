package applier

import (
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
)

// resolveAfterHooks decides each after that names one of Helm's hooks, once those are scheduled. A hook is written
// outside the steps, may be deleted once it has run, and runs on some operations only. Waiting
// for it as for any other object would last for ever, or end on what an earlier run has left.
func (b *batch) resolveAfterHooks() error {
	b.hooks.passed = b.replay.passedHooks()
	hooks := map[meta.ID]*task{}
	for _, t := range where(b.queued, func(t *task) bool { return t.hook != nil }) {
		hooks[t.key()] = t
	}
	if len(hooks)+len(b.hooks.passed) == 0 {
		return nil
	}
	var problems []error
	for _, t := range where(b.tasks, (*task).isApply) {
		for _, id := range t.object.After {
			hook := hooks[id]
			if hook == nil || b.applied[id] != nil {
				continue
			}
			if why := b.whyNeverFirst(hook); why != "" {
				problems = append(problems, t.refuse("", notValid("it comes after %s, which is Helm's hook and %s", id, why)))
			} else if !hook.hook.IsOnlyForOtherOperations() && runsToSuccess(id) && !slices.Contains(b.hooks.passed, id) {
				b.hooks.passed = append(b.hooks.passed, id) // it succeeds before the first step, or does not run this time
			}
		}
		t.object.After = slices.DeleteFunc(t.object.After, func(id meta.ID) bool { return slices.Contains(b.hooks.passed, id) })
	}
	return errors.Join(problems...)
}

// whyNeverFirst says why a hook cannot be active before the objects of the release are written, or is "".
func (b *batch) whyNeverFirst(t *task) string {
	isAmong := func(scheduled []plan.Hook) bool {
		return slices.ContainsFunc(scheduled, func(hook plan.Hook) bool { return b.tasks[hook.Object].key() == t.key() })
	}
	mayRunFirst := t.hook.RunsOn("pre-"+string(policy.Install)) || t.hook.RunsOn("pre-"+string(policy.Upgrade))
	switch {
	case t.hook.IsOnlyForOtherOperations() && t.object.Live != nil:
		return ""
	case t.hook.IsOnlyForOtherOperations():
		return "is run by no install or upgrade"
	case !mayRunFirst || isAmong(b.hooks.post) && !isAmong(b.hooks.pre):
		return "runs after the release"
	case t.hook.DeleteOnSuccess && !runsToSuccess(t.key()):
		return "is deleted by its policy before the release"
	}
	return ""
}

// runsToSuccess reports whether a hook of this kind has to succeed before the next one starts.
func runsToSuccess(id meta.ID) bool { return id.Is(meta.JobKind) || id.Is("Pod") }

// stored returns the passed hooks for a revision, in an order that the queue's does not change.
func (h hookRun) stored() []revision.ObjectID {
	var ids []revision.ObjectID
	for _, id := range slices.SortedFunc(slices.Values(h.passed), meta.ID.Compare) {
		ids = append(ids, revision.ObjectID(id))
	}
	return ids
}

// passedHooks returns the hooks that the revision's objects come after. A rollback runs none. r may be nil.
func (r *replay) passedHooks() []meta.ID {
	if r == nil {
		return nil
	}
	var ids []meta.ID
	for _, id := range r.content.Options.Hooks {
		ids = append(ids, meta.ID(id))
	}
	return ids
}
