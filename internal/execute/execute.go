// Package execute carries out a plan, with one handler for each type of operation, and its undo in the same way.
// It names no kind and reads no policy: all that it does to an object is data in the plan.
package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Options is what the operations of a run share.
type Options struct {
	Client kubernetes.Interface
	API    *kube.API
	// Set is nil without one.
	Set      *release.Run
	Reporter *Reporter
	// Sources are the sets that the run takes members from, and whose Leases it holds beside its own.
	Sources []*release.Run

	// Namespace is that of an object which names none.
	Namespace string
	// These go to each call of a resource.
	Applies []resources.ApplyOption
	Deletes []resources.DeleteOption
	Waits   []resources.WaitOption
	// Propagation is that of a recreate, where the plan does not say.
	Propagation resources.Propagation

	Concurrency                 int
	Timeout, UndoTimeout        time.Duration
	DryRun, NoRollback, NoBlock bool
	// MayLackRights is true for a dry run that is only looked at, and so needs no right to write.
	MayLackRights bool
	// KeepsLease is true for an abort that goes on to an earlier open run.
	KeepsLease bool
	// FailsOnConflict keeps a prune from being judged again after a lost race.
	FailsOnConflict bool
	AllowDataLoss   bool
	// Author and Message go into the run's revision.
	Author, Message string
}

// Execution is one plan, and what has come of it so far.
type Execution struct {
	Options
	plan    plan.Plan
	items   []*item
	journal *journal.Journal
	// began is the start of the writes, or of the wait after their undo.
	began time.Time

	// hasWritten is true once the run has changed something. isReadOutdated is true once it has then waited
	// for a step, an after or a hook, whose pods may have changed the objects that come later.
	hasWritten, isReadOutdated atomic.Bool
	// hasWaited is true after any such wait.
	hasWaited atomic.Bool
	// hasMetUnforeseenWrite is true once a plan that was idle has proved not to be.
	hasMetUnforeseenWrite atomic.Bool
	// makingWay is held while an object is deleted ahead of its turn.
	makingWay sync.Mutex
	progress  progress
	trials    trials
	// isTrial is true for the copy of a run that makes its trials.
	isTrial bool
	// filled holds the Secrets as they were read before the latest waits.
	filled sync.Map
	// hasOpened is true once the run has stored what its set needs before the first write, or has taken up an open run to undo it.
	hasOpened bool
	// recalled holds the earlier attempts of the run that have been undone, newest first. whyNotUndone is why that could not be all.
	recalled     []*Execution
	whyNotUndone error
	// oldFailure is the error of a wait that has not ended the run.
	oldFailure error
	// waitsBegan holds the start of each wait by its key, so that the next plan does not count its time anew.
	waitsBegan sync.Map
}

// New returns the execution of a plan for a queue. ctx must be in a run. It sends no request.
func New(ctx context.Context, p plan.Plan, values []declare.Value, o Options) *Execution {
	e := &Execution{Options: o, plan: p, journal: run.From(ctx).Journal, items: make([]*item, len(p.Objects))}
	for i := range p.Objects {
		e.items[i] = newItem(&p.Objects[i], values)
	}
	if opening := e.opening(); opening != nil {
		e.progress.waits = maps.Clone(opening.Run.Waits)
	}
	return e
}

// NewAbort returns an execution that has nothing to do but to be undone, along with the newest open run of its set.
func NewAbort(ctx context.Context, opening *plan.Opening, o Options) *Execution {
	p := plan.Plan{Ordering: plan.Ordering{SetNamespace: o.Set.Store.Namespace}, Release: &plan.Release{Opening: opening}}
	e := New(ctx, p, nil, o)
	e.began, e.hasOpened = e.API.Clock().Now(), true
	o.Set.TakeUp()
	return e
}

// opening returns nil unless the run is, or is to be, the open one of its set.
func (e *Execution) opening() *plan.Opening {
	if e.plan.Release == nil {
		return nil
	}
	return e.plan.Release.Opening
}

func (e *Execution) continues() bool { return e.opening() != nil && e.opening().Continues }

// Plan returns the plan that is being carried out.
func (e *Execution) Plan() plan.Plan { return e.plan }

// handler carries out one operation, on the items of its objects.
type handler func(ctx context.Context, op plan.Operation, items []*item) error

// handlers has no entry for an operation with nothing to do.
type handlers map[plan.Type]handler

// onItem is the handler for a function of an operation's one object.
func onItem(do func(context.Context, *item) error) handler {
	return func(ctx context.Context, _ plan.Operation, items []*item) error { return do(ctx, items[0]) }
}

func (e *Execution) runHandlers() handlers {
	writer, waiter, keeper := writer{e}, waiter{e}, setKeeper{e}
	table := handlers{
		plan.Trial:           checker{e}.checkFirst,
		plan.Open:            keeper.open,
		plan.AwaitUnused:     waiter.awaitUnused,
		plan.AwaitStopped:    waiter.awaitStopped,
		plan.Write:           onItem(writer.write),
		plan.Edit:            onItem(writer.edit),
		plan.MarkRestart:     onItem(writer.restart),
		plan.AwaitRestarted:  waiter.awaitActive,
		plan.AwaitMended:     waiter.awaitMended,
		plan.CleanUp:         onItem(writer.cleanUp),
		plan.AwaitServed:     onItem(waiter.awaitServed),
		plan.AwaitVacant:     onItem(waiter.awaitVacant),
		plan.AwaitActive:     waiter.awaitActive,
		plan.AwaitOpen:       waiter.awaitOpen,
		plan.AwaitOutside:    waiter.awaitOutside,
		plan.AwaitSuccess:    waiter.awaitSuccess,
		plan.AwaitKind:       waiter.awaitKind,
		plan.AwaitFinalizers: waiter.awaitFinalizers,
		plan.AwaitGone:       waiter.awaitGone,
		plan.CheckTemplates:  waiter.checkTemplates,
		plan.Remember:        onItem(keeper.remember),
		plan.LetGo:           keeper.letGo,
		plan.Commit:          keeper.commit,
	}
	for t, handle := range table {
		switch {
		case e.NoBlock && t.IsWait():
			table[t] = waiter.looking(handle)
		case t.IsLongWait():
			table[t] = waiter.announcing(handle)
		}
	}
	return table
}

func (e *Execution) dryRunHandlers() handlers {
	dry := newDryWriter(e)
	return handlers{plan.Write: onItem(dry.write), plan.Edit: onItem(writer{e}.edit), plan.MarkRestart: onItem(writer{e}.restart)}
}

// Run carries out the plan. Where that ends at a kind which is still to be installed, it goes on with the next.
func (e *Execution) Run(ctx context.Context) error {
	e.prepare()
	if e.DryRun {
		return e.walkUntilFailure(ctx, e.plan.Operations, e.dryRunHandlers())
	}
	err := e.walkAll(ctx)
	if isLook := e.continues() && e.plan.IsIdle; isLook && ctx.Err() == nil && !e.hasFoundNothingNew(err) {
		return setKeeper{e}.refuseWithoutLease(true)
	}
	return err
}

func (e *Execution) walkAll(ctx context.Context) error {
	e.announceWaits()
	for {
		isLast := !e.plan.Operations.Has(plan.AwaitKind)
		if err := e.walkUntilFailure(ctx, e.plan.Operations.UpTo(plan.AwaitKind), e.runHandlers()); err != nil || isLast {
			return err
		}
		e.takeInstalledKinds()
	}
}

// RunAhead writes one object before the rest, as the set's Namespace is before the Lease.
func (e *Execution) RunAhead(ctx context.Context, object int) error {
	return e.walkUntilFailure(ctx, plan.Graph{{Type: plan.Write, Objects: []int{object}}}, e.runHandlers())
}

// TakeOverFrom carries on with what an earlier plan of the run has written ahead. It is false if this plan lacks such an object.
func (e *Execution) TakeOverFrom(earlier *Execution) bool {
	for _, written := range where(earlier.items, (*item).wasCalled) {
		at := slices.IndexFunc(e.items, func(it *item) bool { return it.planned.Key() == written.planned.Key() })
		if at < 0 {
			return false
		}
		e.items[at].Item, e.items[at].written = written.Item, written.written
		e.hasWritten.Store(true)
	}
	return true
}

// prepare tells the journal what the write engine has to know beyond each object.
func (e *Execution) prepare() {
	if e.began = e.API.Clock().Now(); e.continues() {
		e.began = e.opening().Run.Began
	} else if e.NoBlock && e.opening() == nil { // It has changed nothing, so it has mended nothing.
		e.began = time.Time{}
	}
	for _, successor := range e.plan.Successors {
		e.journal.Replace(successor.ID, successor.UID, successor.Now)
	}
	for _, it := range slices.Backward(e.items) { // Only the first entry of an object has been read.
		o := it.planned
		if o.OutlivesRun {
			e.journal.Protect(o.Ref(), o.Live)
		}
		// An undo needs a custom resource as it was before the run applied its CRD. A later read shows it as the new schema has it.
		if kind := cmp.Or(o.Served, o.Kind); o.Definition != (meta.ID{}) && kind.Resource != "" && !e.DryRun {
			e.journal.NoteSnapshot(journal.Snapshot{Ref: kind.Ref(o.ID.Namespace, o.ID.Name), Object: o.Live})
		}
	}
}

func (e *Execution) announceWaits() {
	for _, it := range where(e.items, func(it *item) bool { return it.planned.Awaits != "" }) {
		waiting := it.Item
		waiting.Action, waiting.Message = Waiting, it.ID.String()+" waits for "+it.planned.Awaits
		e.Reporter.Tell(waiting)
	}
}

// takeInstalledKinds goes on to the plan in which the kinds that have been installed are known. No write may be under way.
func (e *Execution) takeInstalledKinds() {
	var installed []meta.Kind
	for _, it := range where(e.items, func(it *item) bool { return it.installed.Resource != "" }) {
		installed = append(installed, it.installed)
	}
	e.plan = e.plan.WithKinds(installed)
	for i, it := range e.items {
		if it.planned = &e.plan.Objects[i]; !it.isForeign() {
			it.ID = resources.ID(it.planned.ID)
		}
	}
}

// scope returns what the run tells the write engine through the context.
func (e *Execution) scope() run.Run {
	r := run.Run{DryRun: e.DryRun, MayLackRights: e.MayLackRights}
	if e.Set != nil {
		r.Gate = e.gate
	}
	return r
}

func (e *Execution) gate(ctx context.Context, ref meta.Ref) error {
	for _, source := range e.Sources {
		if err := source.Lock.Gate(ctx, ref); err != nil {
			return err
		}
	}
	return e.Set.Lock.Gate(ctx, ref)
}

// HasOpened reports whether the run has stored what its set needs before the first write.
func (e *Execution) HasOpened() bool { return e.hasOpened }

// CanStayOpen reports whether the set's parent is sure to name the run as open.
func (e *Execution) CanStayOpen() bool {
	return e.Set != nil && e.Set.IsOpen() && (e.hasOpened || e.continues())
}

// HasMetUnforeseenWrite reports whether the run has failed only because it was predicted to write nothing, and has to.
func (e *Execution) HasMetUnforeseenWrite() bool { return e.hasMetUnforeseenWrite.Load() }

// OldFailure returns the failure of the workloads that were failing before the run, and that it has left alone. It may be nil.
func (e *Execution) OldFailure() error { return e.oldFailure }

// Items returns what has happened to each object.
func (e *Execution) Items() []Item {
	items := make([]Item, len(e.items))
	for i, it := range e.items {
		items[i] = it.Item
	}
	if len(e.recalled) == 0 {
		return items
	}
	return e.withRecalled(items)
}

// Refuse marks an object as the reason why the run does not start.
func (e *Execution) Refuse(object int, err error) {
	it := e.items[object]
	it.Action, it.Err = Failed, errors.Join(it.Err, err)
}

// WarnOfDetached names the objects that have lost an owner to one of the run's deletes.
func (e *Execution) WarnOfDetached() {
	for _, it := range where(e.items, func(it *item) bool { return it.Action == resources.Deleted && !it.planned.IsReplaced }) {
		for _, d := range e.journal.TakeDetached(it.planned.ID) {
			e.Reporter.Warn(fmt.Errorf("%s: no longer owned by %s, which is deleted and would have taken it along", d.Dependant, it.ID))
		}
	}
}
