package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// writer handles the operations that change an object.
type writer struct{ run *Execution }

// call is one way to write an item.
type call func(context.Context, *item) (resources.Change, error)

// write calls an item's resource, and notes what came of it.
func (w writer) write(ctx context.Context, it *item) error {
	if it.Action == Kept { // A wait has found it in use.
		return nil
	}
	if err := checker(w).checkBefore(ctx, it); err != nil {
		return err
	}
	return w.record(ctx, it, func(ctx context.Context, it *item) (resources.Change, error) {
		keeper := setKeeper(w)
		isRunning, err := keeper.settle(ctx, it)
		if isRunning && it.planned.Verb == plan.Prune && !w.run.plan.Release.IsDeleted {
			w.keepBack(it, "it runs once, and is left to finish", true)
			return resources.Change{}, nil
		}
		if err = cmp.Or(err, keeper.amend(ctx, it), w.checkContents(ctx, it)); err != nil {
			return resources.Change{}, err
		}
		change, err := w.send(ctx, it, w.applyOnce, w.write)
		if keeper.rememberLateSuccess(ctx, it); err == nil && it.planned.MakesNamespace && w.run.hasOpened {
			w.run.Set.StoreIn(ctx, it.planned.ID.Name)
		}
		return change, err
	})
}

// send is the one write path: Apply or Delete on the value that was queued. remove writes an item that is in the way.
func (w writer) send(ctx context.Context, it *item, apply call, remove func(context.Context, *item) error) (resources.Change, error) {
	if err := mayWrite(ctx, it); err != nil {
		return resources.Change{}, err
	}
	switch o := it.planned; {
	case o.Verb == plan.Prune:
		return w.prune(ctx, it)
	case o.Verb == plan.Delete || o.IsSuperseded:
		return w.delete(ctx, it, w.knownLive(it))
	}
	return w.applyMakingWay(ctx, it, apply, remove)
}

// mayWrite asks the run's gate, which a resource that is not davit's own would not do by itself.
func mayWrite(ctx context.Context, it *item) error {
	if r := run.From(ctx); r.Gate != nil && !r.DryRun {
		return r.Gate(ctx, it.planned.Ref())
	}
	return nil
}

// record makes a call, unless an earlier plan has, and keeps its outcome in the item.
func (w writer) record(ctx context.Context, it *item, do call) error {
	switch {
	case it.wasCalled():
		return it.Err
	case it.planned.HasRunBefore():
		w.noteRanBefore(it)
		return nil
	}
	e := w.run
	start, earlier := e.API.Clock().Now(), len(w.entriesOf(it))
	hasReturned := false
	defer func() {
		if !hasReturned { // The resource has given no Undo, but the journal knows what it has written.
			entries := w.entriesOf(it)[earlier:]
			w.keep(it, &written{entries: entries}, changeOf(entries, resources.Configured, e.API.Clock()), it.named(ErrPanicked), start)
		}
	}()
	change, err := do(ctx, it)
	hasReturned = true
	entries := w.entriesOf(it)[earlier:]
	if change.Undo == nil && it.planned.Origin != plan.Own && len(entries) > 0 { // A wrapper has dropped the Change of the resource inside it.
		change = changeOf(entries, resources.Configured, e.API.Clock())
	}
	switch isWritten := change.Undo != nil; {
	case !isWritten && e.HasMetUnforeseenWrite():
		return run.ErrUnforeseenWrite
	case !isWritten && err != nil && w.hasExpiredSinceRead(ctx, it):
		w.noteRanBefore(it)
		return nil
	case err == nil:
		change = w.completed(it, change)
	case it.isForeign():
		err = it.named(err)
	}
	w.keep(it, &written{entries: entries, attempts: e.journal.TakeAttempts(it.planned.ID)}, change, err, start)
	e.Reporter.logWrite(ctx, it, e.DryRun)
	return err
}

// entriesOf returns the writes of an item's object. A foreign resource may not have said that it is in the run's namespace.
func (w writer) entriesOf(it *item) []journal.Entry {
	id := it.planned.ID
	entries := w.run.journal.Of(id)
	if len(entries) == 0 && it.isForeign() && id.Namespace == "" {
		id.Namespace = w.run.Namespace
		entries = w.run.journal.Of(id)
	}
	return slices.DeleteFunc(entries, func(e journal.Entry) bool { return e.IsSideWrite && it.planned.Origin != plan.Own })
}

func (w writer) keep(it *item, left *written, change resources.Change, err error, start time.Time) {
	left.undo, change.Undo, change.Warnings = change.Undo, nil, slices.Concat(it.planned.Warnings, change.Warnings)
	w.run.Reporter.update(it, func() {
		it.written, it.Change, it.Err, it.Elapsed = left, change, err, w.run.API.Clock().Now().Sub(start)
		if err != nil {
			it.Action = Failed
		} else if it.Action != Kept {
			it.Action = change.Action
		}
		if it.IsChanged() {
			w.run.hasWritten.Store(true)
		}
	})
}

// completed fills in what a resource has left unsaid about a write that succeeded.
func (w writer) completed(it *item, change resources.Change) resources.Change {
	switch {
	case change.Action != "":
	case change.Undo != nil:
		change.Action = resources.Configured
	default:
		change.Action = resources.Unchanged
	}
	d := it.planned.Directive
	if isMember := d.Membership == goal.Join && d.Set.Has(treeOf(change.After)); it.planned.ShouldBeMember && !isMember && !w.run.DryRun {
		warning := "not marked as a member, so set " + d.Set.String() + " will never prune it"
		if it.isForeign() {
			warning += "; a wrapper needs the method Unwrap for that"
		}
		change.Warnings = append(change.Warnings, warning)
	}
	return change
}

// changeOf describes writes that no resource has, and gives them an undo.
func changeOf(entries []journal.Entry, action resources.Action, clk clock.Clock) resources.Change {
	if len(entries) == 0 {
		return resources.Change{}
	}
	before, after := secret.Mask(entries[0].Before, entries[len(entries)-1].After)
	return resources.Change{
		Action: action, Before: unstructuredOf(before), After: unstructuredOf(after),
		Undo: func(ctx context.Context, client kubernetes.Interface) (err error) {
			entries, err = write.Undo(ctx, run.API(ctx, client, clk), entries)
			return err
		},
	}
}

// knownLive returns what was read of an item's object, or nil if it was not read or the run may have changed it since.
func (w writer) knownLive(it *item) *resources.Live {
	o := it.planned
	readsAgain := w.run.isReadOutdated.Load() && !o.KeepsToLive
	if !o.WasRead || readsAgain || w.run.journal.Outdates(o.Ref(), o.Live) {
		return nil
	}
	return new(it.liveOption(o.Live))
}

// directed returns the context for a call of an item's resource.
func (w writer) directed(ctx context.Context, it *item) context.Context {
	e, r, directive := w.run, run.From(ctx), it.planned.Directive
	directive.NotesAttempts = (directive.NotesAttempts || e.DryRun) && !e.isTrial
	if directive.RestartMark = w.restartMark(it); directive.RestartMark != "" {
		directive.Unchanged = nil
	}
	directive.MayBeOutdated = e.hasWaited.Load()
	if it.approved != nil && !it.approved.IsUnknown {
		directive.Approved = &goal.Approval{Attempts: it.approved.Attempts}
	}
	r.Directive, r.Gate = &directive, nil // which With puts back
	if e.plan.ForeseesNoWrite() && !e.DryRun {
		r.Gate = func(ctx context.Context, ref meta.Ref) error {
			e.hasMetUnforeseenWrite.Store(true)
			return run.RefuseWrites(ctx, ref)
		}
	}
	return run.With(ctx, r)
}

// applyOnce is one try of an apply.
func (w writer) applyOnce(ctx context.Context, it *item) (resources.Change, error) {
	o := it.planned
	if o.OnlyIfAbsent {
		err := it.value.Resource.Clone().Get(ctx, w.run.Client, optionsOfType[resources.GetOption](w.run.Applies)...)
		if !errors.Is(err, jujuerrors.NotFound) && !apierrors.IsNotFound(err) {
			return resources.Change{}, err
		}
	}
	opts := slices.Clone(w.run.Applies)
	for _, manager := range o.TakeOver {
		opts = append(opts, resources.TakeOver(manager))
	}
	if o.MayRecreate && o.Update != "" {
		opts = append(opts, resources.Recreate(true))
	}
	if o.OrphansPods {
		opts = append(opts, resources.Orphan)
	} else if o.MayRecreate && w.run.Propagation != "" {
		opts = append(opts, w.run.Propagation)
	}
	if live := w.knownLive(it); live != nil {
		opts = append(opts, *live)
	}
	if o.Replaces && o.Observation {
		opts = append(opts, resources.ForceConflicts) // The object that it observed is meant to be gone.
	}
	return it.value.Resource.Apply(w.directed(ctx, it), w.run.Client, opts...)
}

// optionsOfType returns those of some options that another call takes too.
func optionsOfType[Wanted, Option any](opts []Option) []Wanted {
	var found []Wanted
	for _, opt := range opts {
		if wanted, ok := any(opt).(Wanted); ok {
			found = append(found, wanted)
		}
	}
	return found
}

func (w writer) noteRanBefore(it *item) {
	w.run.Reporter.update(it, func() { it.Action, it.Message = resources.Unchanged, "it has run to success before" })
}

// hasExpiredSinceRead reports whether a write has failed only because its Job, which has succeeded, is gone or going.
func (w writer) hasExpiredSinceRead(ctx context.Context, it *item) bool {
	if !it.planned.HasSucceeded {
		return false
	}
	live, err := w.run.API.Find(ctx, it.planned.Ref())
	return err == nil && (live == nil || tree.Terminating(live))
}
