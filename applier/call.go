package applier

import (
	"context"
	"log/slog"
	"slices"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// write calls a task's resource, and notes what came of it.
func (b *batch) write(ctx context.Context, t *task) error {
	switch {
	case t.written != nil: // by the plan before the Lease
		return nil
	case t.hasRunBefore():
		b.noteRanBefore(t)
		return nil
	case b.DryRun && !t.canDryRun():
		b.update(t, func() { t.Message = "it does not support a dry run" })
		return nil
	}
	start, earlier := b.api.Clock().Now(), len(b.journal.Of(t.key()))
	change, err := b.call(ctx, t)
	if err != nil && change.Undo == nil && b.hasExpiredSinceRead(ctx, t) {
		b.noteRanBefore(t)
		return nil
	}
	if !t.isInspected() {
		err = t.named(err)
	}
	if err == nil {
		change = b.completed(t, change)
	}
	w := &written{undo: change.Undo, entries: b.journal.Of(t.key())[earlier:]}
	change.Undo, change.Warnings = nil, slices.Concat(t.warnings, change.Warnings)
	b.update(t, func() {
		t.written, t.Change, t.Err, t.Elapsed = w, change, err, b.api.Clock().Now().Sub(start)
		if err != nil {
			t.Action = Failed
		} else if t.Action != Kept {
			t.Action = change.Action
		}
		if t.changed() {
			b.hasWritten.Store(true)
		}
		if b.DryRun && t.Action == resources.Created {
			b.created[t.key().Name] = true
		}
	})
	b.log(ctx, t)
	return err
}

// completed fills in what a resource has left unsaid about a write that succeeded.
func (b *batch) completed(t *task, change resources.Change) resources.Change {
	switch {
	case change.Action != "":
	case change.Undo != nil:
		change.Action = resources.Configured
	default:
		change.Action = resources.Unchanged
	}
	if b.disowning != nil {
		change.Action = Disowned
	} else if b.set != nil && t.isApply() && !t.isOutsideSet() && !b.DryRun && (change.After == nil || !b.set.Has(change.After.Object)) {
		change.Warnings = append(change.Warnings, "not marked as a member, so set "+b.set.String()+" will never prune it")
	}
	return change
}

// call is the one write path: Apply or Delete on the value that was queued.
func (b *batch) call(ctx context.Context, t *task) (resources.Change, error) {
	if err := mayWrite(ctx, t); err != nil {
		return resources.Change{}, err
	}
	switch t.verb {
	case plan.Prune:
		return b.set.prune(ctx, t)
	case plan.Delete:
		return b.delete(ctx, t, b.knownLive(t))
	}
	return b.applyMakingWay(ctx, t)
}

// applyNow is one try of an apply.
func (b *batch) applyNow(ctx context.Context, t *task) (resources.Change, error) {
	if exists, err := b.leavesForeignAlone(ctx, t); exists || err != nil {
		return resources.Change{}, err
	}
	if b.DryRun {
		return b.dryApply(ctx, t)
	}
	return b.apply(ctx, t, b.knownLive(t))
}

// mayWrite asks the run's gate, which a resource that is not davit's own would not do by itself.
func mayWrite(ctx context.Context, t *task) error {
	if r := run.From(ctx); r.Gate != nil && !r.DryRun {
		return r.Gate(ctx, t.object.Ref())
	}
	return nil
}

// knownLive returns what was read of a task's object, or nil if it was not read or the run may have changed it since.
func (b *batch) knownLive(t *task) *resources.Live {
	// The data guard and decideOnce have judged the object that was read, so those writes keep to it.
	readsAgain := b.isReadOutdated.Load() && t.object.Verb != plan.Delete && !t.runsOnce()
	if !t.wasRead || readsAgain || b.journal.Outdates(t.object.Ref(), t.object.Live) {
		return nil
	}
	return new(t.liveOption(t.object.Live))
}

func (b *batch) apply(ctx context.Context, t *task, live *resources.Live, more ...resources.ApplyOption) (resources.Change, error) {
	if live != nil {
		more = append(more, *live)
	}
	if t.role.Replaces && t.object.Observation {
		more = append(more, resources.ForceConflicts) // the object that it observed is meant to be gone
	}
	ctx, byPolicy := b.withPolicy(b.refusingHiddenPolicy(ctx, t), t)
	return t.resource.Apply(ctx, b.client, slices.Concat(b.applies, b.takeOverOptions(t), byPolicy, more)...)
}

func (b *batch) delete(ctx context.Context, t *task, live *resources.Live, more ...resources.DeleteOption) (resources.Change, error) {
	if live != nil {
		more = append(more, *live)
	}
	return t.resource.Delete(ctx, b.client, slices.Concat(b.deletes, more)...)
}

// applyOffline is a dry run of an apply onto live, which is nil if absent, that sends no write request.
func (b *batch) applyOffline(ctx context.Context, t *task, live tree.Object) (resources.Change, error) {
	scope := b.scope()
	scope.DryRun, scope.Offline, scope.Kind = true, true, t.object.Kind
	return b.apply(run.With(ctx, scope), t, new(t.liveOption(live)), resources.DryRun(true))
}

const unchecked = "not checked by the server, since it depends on an earlier write of the batch"

// dryApply asks the server, unless the answer depends on writes that a dry run does not make.
func (b *batch) dryApply(ctx context.Context, t *task) (resources.Change, error) {
	live := t.object.Live
	switch {
	case t.awaitsKind && kube.IsKindAbsent(t.unserved):
		return resources.Change{Action: resources.Created, After: t.inspection.Intent, Warnings: []string{unchecked}}, nil
	case t.role.Replaces || b.isNewKind(t):
		live = nil
	case t.unserved != nil: // a version that the batch adds
		var known bool
		if live, known = b.readInOtherVersion(ctx, t); !known {
			return resources.Change{Action: resources.Configured, Warnings: []string{unchecked}}, nil
		}
	default:
		if change, err := b.apply(ctx, t, b.knownLive(t)); err == nil || !b.dependsOnDryWrite(t, err) {
			return change, err
		}
	}
	return b.applyUnchecked(ctx, t, live)
}

func (b *batch) applyUnchecked(ctx context.Context, t *task, live tree.Object) (resources.Change, error) {
	change, err := b.applyOffline(ctx, t, live)
	change.Warnings = append(change.Warnings, unchecked)
	return change, err
}

// readInOtherVersion reads an object whose own version is not served yet, and gives it that version,
// as the server does unless the CRD has a conversion webhook. live is nil if the object is absent.
func (b *batch) readInOtherVersion(ctx context.Context, t *task) (live tree.Object, known bool) {
	if !isOtherVersionServed(t.unserved) || t.awaitsKind {
		return nil, false
	}
	served, _ := t.anyVersion()
	live, err := b.api.Find(ctx, served.Ref(t.key().Namespace, t.key().Name))
	if live != nil {
		live = tree.With(live, t.object.Kind.GroupVersion().String(), "apiVersion")
	}
	return live, err == nil
}

// dependsOnDryWrite reports whether a dry run failed only for want of something that the batch creates or changes.
func (b *batch) dependsOnDryWrite(t *task, err error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	crd := b.definitions[t.key().GroupKind()]
	isRedefined := crd != nil && crd.Change.Action == resources.Configured
	return isRedefined && kube.RefuserOf(err) == kube.Schema || b.created[kube.MissingName(err)]
}

func (b *batch) log(ctx context.Context, t *task) {
	if !b.Logger.Enabled(ctx, slog.LevelError) {
		return
	}
	for _, warning := range t.Change.Warnings {
		b.Logger.WarnContext(ctx, warning, "object", t.ID.String())
	}
	switch {
	case t.Err != nil:
		b.Logger.ErrorContext(ctx, "write failed", "object", t.ID.String(), "error", t.Err.Error())
	case t.changed():
		b.Logger.InfoContext(ctx, string(t.Action), "object", t.ID.String(), "dryRun", b.DryRun)
	default:
		b.Logger.DebugContext(ctx, string(t.Action), "object", t.ID.String())
	}
}
