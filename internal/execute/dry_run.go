package execute

import (
	"context"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Preview is what a dry run has found that the write of an object would do.
type Preview struct {
	// Action is empty for an object that is not written, and Skipped for a foreign resource that has no dry run.
	Action resources.Action
	// Attempts are what an apply would send. They hold the values of Secrets.
	Attempts []goal.Attempt
	// IsUnknown is true if the object's live state cannot be read before the run has changed its CRD.
	IsUnknown bool
	// IsChecked is true if the item's Change holds the server's answer.
	IsChecked   bool
	MakesWayFor meta.ID
}

// Previews returns what a dry run has found for each object.
func (e *Execution) Previews() []Preview {
	previews := make([]Preview, len(e.items))
	for i, it := range e.items {
		previews[i] = it.preview
		previews[i].MakesWayFor = it.madeWayFor
	}
	return previews
}

// PassOver makes a dry run leave out what a real run of the same plan has written ahead.
func (e *Execution) PassOver(started *Execution) {
	for i, it := range started.items {
		if it.wasCalled() {
			e.items[i].written, e.items[i].Action = &written{}, resources.Unchanged
		}
	}
}

// HoldTo makes each write fail that would do more than a dry run of the same plan has shown.
func (e *Execution) HoldTo(previews []Preview) {
	for i, it := range e.items {
		it.approved = &previews[i]
	}
}

// dryWriter handles the writes of a dry run. It asks the server, unless the answer depends on writes that a dry run does not make.
type dryWriter struct {
	writer writer
	lifts  func() plan.Lifts

	mu      sync.Mutex
	created map[string]bool  // the names of the objects that the run would create
	written map[meta.ID]bool // the objects that it would write in any way
	deleted map[meta.ID]bool // the objects that it would delete, also to make them again
}

func newDryWriter(e *Execution) *dryWriter {
	lifts := sync.OnceValue(func() plan.Lifts { return plan.NewLifts(e.plan) })
	return &dryWriter{writer: writer{e}, lifts: lifts, created: map[string]bool{}, written: map[meta.ID]bool{}, deleted: map[meta.ID]bool{}}
}

func (d *dryWriter) write(ctx context.Context, it *item) error {
	if it.wasCalled() { // It has made way, or was written ahead.
		return nil
	}
	if it.planned.IsHidden {
		d.writer.run.Reporter.update(it, func() { it.Message, it.Change.Unchecked = it.planned.Reason, true })
		it.preview.Action = Skipped
		return nil
	}
	if !it.value.CanDryRun && !it.planned.HasRunBefore() {
		d.writer.run.Reporter.update(it, func() { it.Message = "it does not support a dry run" })
		it.preview = d.previewByDeclaration(it)
		d.note(it)
		return nil
	}
	err := d.writer.record(ctx, it, func(ctx context.Context, it *item) (resources.Change, error) {
		return d.writer.send(ctx, it, d.apply, d.write)
	})
	if it.preview.Action = it.Action; it.wasCalled() && len(it.preview.Attempts) == 0 {
		it.preview.Attempts, it.preview.IsChecked = it.written.attempts, true
	}
	d.note(it)
	return err
}

func (d *dryWriter) note(it *item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written[it.planned.ID] = d.written[it.planned.ID] || it.preview.Action != "" && Item{Action: it.preview.Action}.IsChanged()
	switch it.preview.Action {
	case resources.Created:
		d.created[it.planned.ID.Name] = true
	case resources.Deleted, resources.Recreated:
		d.deleted[it.planned.ID] = true
	}
}

// previewByDeclaration is for a resource that must not be called. A real run is held to it all the same.
func (d *dryWriter) previewByDeclaration(it *item) Preview {
	o := it.planned
	switch {
	case it.isForeign():
		return Preview{Action: Skipped}
	case o.IsDelete() && (o.Live != nil || !o.WasRead && !o.IsUnserved):
		return Preview{Action: resources.Deleted}
	case o.IsDelete():
		return Preview{Action: resources.Unchanged}
	}
	change, attempt, err := d.predict(it, d.liveBefore(it))
	if err != nil {
		return Preview{Action: Skipped}
	}
	return Preview{Action: change.Action, Attempts: attemptsOf(attempt, d.liveBefore(it))}
}

// liveBefore returns the object as the run would find it when its turn comes.
func (d *dryWriter) liveBefore(it *item) tree.Object {
	if d.isGoneByThen(it) {
		return nil
	}
	return it.planned.Live
}

// isGoneByThen reports whether the run would have deleted an object before its apply, by itself or along with what holds it.
func (d *dryWriter) isGoneByThen(it *item) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return it.planned.Replaces || slices.ContainsFunc(it.planned.Holders(), func(holder meta.ID) bool { return d.deleted[holder] })
}

const unchecked = "not checked by the server, since it depends on an earlier write of the batch"

func (d *dryWriter) apply(ctx context.Context, it *item) (resources.Change, error) {
	o, live := it.planned, d.liveBefore(it)
	isNew := d.isGoneByThen(it) || o.IsUnserved && (o.WasRead || o.AwaitsKind && o.Served.Resource == "")
	switch {
	case isNew && o.Origin == plan.Wrapped: // The call is bound to fail or to find the old object, but it lets the wrapper edit its value.
		_, _ = d.writer.applyOnce(ctx, it)
		d.writer.run.journal.TakeAttempts(o.ID)
		if edited := it.value.Intent(); edited != nil && !o.Observation {
			it.edited = edited
		}
	case isNew || it.hasMadeWay:
	case o.IsUnserved: // The run adds its version.
		var isKnown bool
		if live, isKnown = d.readInOtherVersion(ctx, it); !isKnown {
			it.preview.IsUnknown = true
			return resources.Change{Action: resources.Configured, Warnings: []string{unchecked}, Unchecked: true}, nil
		}
	default:
		if change, err := d.writer.applyOnce(ctx, it); err == nil || !d.dependsOnDryWrite(ctx, it, err) {
			return change, err
		}
	}
	change, attempt, err := d.predict(it, live)
	if change.Warnings, change.Unchecked = append(change.Warnings, unchecked), true; err == nil {
		it.preview.Attempts = attemptsOf(attempt, live)
	}
	return change, it.named(err)
}

// attemptsOf returns what the write engine would attempt for a predicted apply onto live. A recreate has two: its create, and its delete.
func attemptsOf(predicted goal.Attempt, live tree.Object) []goal.Attempt {
	if live == nil || tree.UID(predicted.Target.Object) == tree.UID(live) && predicted.Live != nil {
		return []goal.Attempt{predicted}
	}
	return []goal.Attempt{{Target: predicted.Target}, {Live: live, Target: predicted.Target}}
}

// predict describes an apply onto live without the server. A resource that has been called has shown what it sends, and any other goes by its declaration.
func (d *dryWriter) predict(it *item, live tree.Object) (_ resources.Change, attempt goal.Attempt, err error) {
	e := d.writer.run
	if sent := e.journal.TakeAttempts(it.planned.ID); len(sent) > 0 {
		attempt = sent[len(sent)-1]
		if !it.planned.RunsAnew() {
			live = sent[0].Live
		}
	} else if it.isForeign() {
		it.preview.IsUnknown = true
		return resources.Change{Action: resources.Created}, attempt, nil
	} else if attempt.Target, err = e.plan.Predict(it.asEdited(), live); err != nil {
		return resources.Change{}, attempt, err
	} else if !it.planned.RunsAnew() {
		attempt.Live = live
	}
	before, after := secret.Mask(live, attempt.Target.Object)
	change := resources.Change{Action: resources.Configured, Before: unstructuredOf(before), After: unstructuredOf(after), Warnings: attempt.Target.Warnings}
	switch {
	case live == nil:
		change.Action = resources.Created
	case attempt.Live == nil || tree.UID(attempt.Target.Object) != tree.UID(live):
		change.Action = resources.Recreated
	case !attempt.Target.Changed:
		change.Action = resources.Unchanged
	}
	return change, attempt, nil
}

// readInOtherVersion reads an object whose own version is not served yet, and gives it that version,
// as the server does unless the CRD has a conversion webhook. live is nil if the object is absent.
func (d *dryWriter) readInOtherVersion(ctx context.Context, it *item) (live tree.Object, isKnown bool) {
	o := it.planned
	if o.Served.Resource == "" || o.AwaitsKind {
		return nil, false
	}
	live, err := d.writer.run.API.Find(ctx, o.Served.Ref(o.ID.Namespace, o.ID.Name))
	if live != nil {
		live = tree.With(live, o.Kind.GroupVersion().String(), "apiVersion")
	}
	return live, err == nil
}

// dependsOnDryWrite reports whether a dry run failed only for want of something that the run creates or changes.
func (d *dryWriter) dependsOnDryWrite(ctx context.Context, it *item, err error) bool {
	e := d.writer.run
	refusal := e.refusalOf(ctx, it, err)
	d.mu.Lock()
	defer d.mu.Unlock()
	isWritten := func(i int) bool { return d.written[e.plan.Objects[i].ID] }
	return d.created[kube.MissingName(err)] || isVerdict(err) && slices.ContainsFunc(d.lifts().Likely(slices.Index(e.items, it), refusal), isWritten)
}
