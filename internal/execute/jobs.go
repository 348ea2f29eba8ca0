package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// This file stores what must not be done twice, before anything can make it be forgotten.

// remember stores that a hook or a Job has passed, and only then lets its time to live run.
func (k setKeeper) remember(ctx context.Context, it *item) error {
	e, o := k.run, it.planned
	if e.Set == nil {
		return nil
	}
	if !o.HasSucceeded {
		if !e.hasOpened {
			return k.refuseWithoutLease(e.continues() || o.SpecDigest != "")
		}
		ctx, cancel := k.outlasting(ctx)
		defer cancel()
		if err := e.Set.Update(ctx, successesOf(it), func(run *set.Run) { notePassed(run, it) }); err != nil {
			e.Reporter.Warn(fmt.Errorf("%s has succeeded, and may run again unless the set can store that: %w", it.ID, err))
			return nil
		}
	}
	return k.giveTimeToLive(ctx, it)
}

func successesOf(it *item) []set.Success {
	o := it.planned
	if o.SpecDigest == "" {
		return nil
	}
	successes := []set.Success{{ID: o.ID, Digest: o.SpecDigest}}
	if o.Origin == plan.Wrapped { // The next run of the same value shows what the wrapper has made of it.
		successes = append(successes, set.Success{ID: o.ID, Digest: plan.SpecDigest(it.value.Intent())})
	}
	return successes
}

// notePassed makes the object outdated too, so that the second run of a hook makes a new one.
func notePassed(run *set.Run, it *item) {
	if it.planned.SpecDigest == "" && !slices.Contains(run.Passed, it.planned.ProgressKey) {
		run.Passed = append(slices.Clone(run.Passed), it.planned.ProgressKey)
		run.Outdated = append(slices.Clone(run.Outdated), tree.UID(it.stored()))
	}
}

func (k setKeeper) giveTimeToLive(ctx context.Context, it *item) error {
	e, job := k.run, it.stored()
	if it.planned.TimeToLive == nil || job == nil || goal.TimeToLive(job) != nil {
		return nil
	}
	if !e.hasOpened {
		return k.refuseWithoutLease(true)
	}
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	withTimeToLive := func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(job) {
			return nil, nil
		}
		return goal.WithTimeToLive(live, it.planned.TimeToLive), nil
	}
	if _, err := write.Edit(run.With(ctx, e.scope()), e.API, it.planned.Ref(), withTimeToLive, write.Options{Manager: e.plan.Shape.Manager, Conflicts: write.Force}); err != nil {
		e.Reporter.Warn(fmt.Errorf("%s: it stays without its time to live: %w", it.ID, err))
	}
	return nil
}

// mayEndUnseen is true for a Job that runs once, and whose end the run has not seen.
func (it *item) mayEndUnseen() bool {
	return it.planned.MayEndUnseen || it.planned.SpecDigest != "" && !it.isOpen && it.wasCalled()
}

// settle stores the success of such a Job before it is deleted. It reports whether the Job is running instead.
func (k setKeeper) settle(ctx context.Context, it *item) (isRunning bool, err error) {
	if !it.mayEndUnseen() || !k.run.hasOpened {
		return false, nil
	}
	live, isRunning, err := write.SettleJob(ctx, k.run.API, it.planned.Ref())
	if err != nil {
		return false, it.named(err)
	}
	return isRunning, k.rememberIfSucceeded(ctx, it, live)
}

// rememberLateSuccess covers a Job that has succeeded between settle and its delete, which has then read it again.
func (k setKeeper) rememberLateSuccess(ctx context.Context, it *item) {
	if !it.mayEndUnseen() || !k.run.hasOpened {
		return
	}
	for _, entry := range k.run.journal.Of(it.planned.ID) {
		k.run.Reporter.Warn(k.rememberIfSucceeded(ctx, it, entry.Before))
	}
}

func (k setKeeper) rememberIfSucceeded(ctx context.Context, it *item, job tree.Object) error {
	digest := goal.OnceDigest(job)
	if digest == "" || !meta.HasSucceeded(job) {
		return nil
	}
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	if err := k.run.Set.Update(ctx, []set.Success{{ID: it.planned.ID, Digest: digest}}, nil); err != nil {
		return fmt.Errorf("%s has succeeded, and may run again unless the set can store that: %w", it.ID, err)
	}
	return nil
}

// JobAtWork names a Job that the run was waiting for and that has not ended, or is "". An undo would cut it off halfway.
func (e *Execution) JobAtWork(ctx context.Context) string {
	ctx, cancel := setKeeper{e}.outlasting(ctx)
	defer cancel()
	for _, object := range e.plan.AwaitedJobs() {
		if it := e.items[object]; it.wasCalled() && !it.isOpen && (it.mayHaveWritten() || e.continues()) {
			live, err := e.API.Find(ctx, it.planned.Ref())
			if err != nil || live != nil && !meta.HasSucceeded(live) && !meta.HasFailed(live) {
				return it.ID.String()
			}
		}
	}
	return ""
}
