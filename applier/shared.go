package applier

import (
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// This file has the objects that a set's run applies without making them members.

// honourSharing takes shared objects out of the hands of a prune and of a rollback.
func (b *batch) honourSharing() {
	for _, t := range b.tasks {
		isShared := t.policy.Shared || policy.IsShared(t.object.Live)
		switch {
		case !isShared:
		case t.synced:
			t.object.Verb = plan.Keep
			t.keep("it is shared")
		case t.isApply() && b.replay != nil:
			t.verb, t.object.Verb, t.policy.Shared = plan.Keep, plan.Keep, true
			t.keep("it is shared, so a rollback leaves it as it is")
			delete(b.applied, t.key())
		}
	}
}

// keepSharedCreates takes the shared objects that a run has made out of its undo. Another set may rely on one by now.
func (b *batch) keepSharedCreates() {
	for _, t := range where(b.tasks, func(t *task) bool { return t.policy.Shared && t.Change.Action == resources.Created }) {
		b.update(t, func() {
			t.written, t.Message = nil, "it is shared, so no undo deletes it"
			if t.Action != Failed {
				t.Action = Kept
			}
		})
	}
}

// isOutsideSet is true for an object that a set's run applies without making it a member.
func (t *task) isOutsideSet() bool {
	return t.policy.Shared || t.isImplied || t.object.Verb == plan.RunHook
}

// unmarkOutsider takes the set's marks off an object that was a member, and is now applied as none.
func (s *setRun) unmarkOutsider(_ meta.Ref, live, target tree.Object) (tree.Object, error) {
	if !s.IsLabelled(target) {
		return target, s.checkRival(live)
	}
	target = tree.Without(target, "metadata", "labels", stored.PartOfLabel)
	return tree.Without(target, "metadata", "annotations", stored.MemberAnnotation), nil
}
