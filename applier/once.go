package applier

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// This file runs Jobs and Pods to success: once for each declaration, on every run, or as hooks.

// specDigest tells one declaration of a Job from another. A label or an annotation
// of the Job itself is no reason to run a migration again. Sets store it, so it never changes.
func specDigest(intent tree.Object) string {
	spec, _ := json.Marshal(intent["spec"]) // a checked intent can be encoded, and its keys come out sorted
	sum := sha256.Sum256(spec)
	return hex.EncodeToString(sum[:])
}

func (t *task) runsOnce() bool { return t.isApply() && t.policy.Update == policy.Once }

// decideOnce works out for each Job that runs once whether it is left alone, goes on, or is started anew.
func (b *batch) decideOnce(ctx context.Context) {
	for _, t := range where(b.tasks, (*task).runsOnce) {
		t.update = ""
		t.isOpen = b.set != nil && b.set.hasSucceeded(t.key(), specDigest(t.intent()))
		switch live := t.object.Live; {
		case live == nil:
		case t.isOpen && tree.Terminating(live):
			t.setLive(nil)
		case t.isOpen && !b.hasSameSpec(ctx, t):
			t.update = policy.Never // it is that of another declaration, as after a rollback
		case !t.isOpen && (tree.Terminating(live) || meta.HasFailed(live) || !b.hasSameSpec(ctx, t)):
			t.update = policy.Always
		}
	}
}

// hasSameSpec reports whether a task's live object runs the spec that it declares.
// Only the server can tell where admission has changed that spec.
func (b *batch) hasSameSpec(ctx context.Context, t *task) bool {
	plain := *t
	plain.resource = resources.New(&unstructured.Unstructured{Object: t.intent()}) // a wrapper may not know dry runs
	keepsSpec := func(change resources.Change, err error) bool {
		return err == nil && change.Action != resources.Recreated && change.After != nil &&
			tree.Equal(change.After.Object["spec"], change.Before.Object["spec"])
	}
	if keepsSpec(b.applyOffline(ctx, &plain, t.object.Live)) {
		return true
	}
	scope := b.scope()
	scope.DryRun = true
	return !t.isOpen && keepsSpec(b.apply(run.With(ctx, scope), &plain, new(t.liveOption(t.object.Live)), resources.DryRun(true)))
}

// hasRunBefore is true for a Job that has succeeded with its declaration and has gone since. Creating it would run it again.
func (t *task) hasRunBefore() bool { return t.runsOnce() && t.isOpen && t.object.Live == nil }

func (b *batch) noteRanBefore(t *task) {
	b.update(t, func() { t.Action, t.Message = resources.Unchanged, "it has run to success before" })
}

var errRanBefore = errors.New("it has run to success before, and has gone since it was read")

// refusingCreates returns an amendment for a Job that has succeeded. Its time to live may remove it at any moment.
func refusingCreates(amend amendment) amendment {
	return func(ref meta.Ref, live, target tree.Object) (tree.Object, error) {
		if live == nil {
			return nil, errRanBefore
		}
		return amend(ref, live, target)
	}
}

type amendment = func(ref meta.Ref, live, target tree.Object) (tree.Object, error)

// hasExpiredSinceRead reports whether a task's write has failed only because its Job, which has succeeded, is gone or going.
func (b *batch) hasExpiredSinceRead(ctx context.Context, t *task) bool {
	if !t.runsOnce() || !t.isOpen {
		return false
	}
	live, err := b.api.Find(ctx, t.object.Ref())
	return err == nil && (live == nil || tree.Terminating(live))
}

// awaitSuccess waits until a Job or a Pod has succeeded. A Pod is active long before that.
func (b *batch) awaitSuccess(ctx context.Context, t *task) error {
	wasKnown := len(b.notYetOpen([]*task{t})) == 0
	err := b.awaitUntil(ctx, []*task{t}, func(t *task) (bool, error) {
		live, err := b.api.Find(ctx, t.object.Ref())
		return meta.HasSucceeded(live) || live == nil && t.key().Is(meta.JobKind), err // its time to live may be zero
	})
	if err == nil && !wasKnown {
		b.rememberSuccess(ctx, t)
	}
	return err
}

// rememberSuccess stores at once that a Job has succeeded, so that neither a kill nor an undo makes it run again.
func (b *batch) rememberSuccess(ctx context.Context, t *task) {
	if !t.runsOnce() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), b.UndoTimeout)
	defer cancel()
	if err := b.set.rememberSuccess(ctx, t.key(), specDigest(t.intent())); err != nil {
		b.warn(fmt.Errorf("%s has succeeded, and may run again unless the set can store that: %w", t.ID, err))
	}
}

// isCutShort is true for a Job that runs once, has been written, and whose wait another failure has ended.
func (t *task) isCutShort() bool {
	return t.runsOnce() && !t.isOpen && t.Change.After != nil && t.Err == nil
}

// rememberLateSuccesses looks at the Jobs that were cut short, before an undo deletes them.
func (b *batch) rememberLateSuccesses(ctx context.Context) {
	for _, t := range where(b.tasks, (*task).isCutShort) {
		live, _ := b.api.Find(ctx, t.object.Ref())
		b.rememberIfSucceeded(ctx, t, live)
	}
}

// rememberSuccessDuringUndo looks at such a Job once more, as it was when its undo wrote it.
func (b *batch) rememberSuccessDuringUndo(ctx context.Context, t *task) {
	if !t.isCutShort() {
		return
	}
	for _, e := range b.journal.Of(t.key()) {
		b.rememberIfSucceeded(ctx, t, e.Before)
	}
}

func (b *batch) rememberIfSucceeded(ctx context.Context, t *task, job tree.Object) {
	if meta.HasSucceeded(job) && tree.UID(job) == string(t.Change.After.GetUID()) {
		b.rememberSuccess(ctx, t)
	}
}
