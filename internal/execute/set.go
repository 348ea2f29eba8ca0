package execute

import (
	"context"
	"fmt"
	"maps"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// setKeeper handles the operations on the set's own bookkeeping. A run that has nothing to write holds no Lease, and leaves that alone.
type setKeeper struct{ run *Execution }

// open only widens the parent again when a later plan of the run has learnt the scope of a kind.
func (k setKeeper) open(ctx context.Context, _ plan.Operation, _ []*item) error {
	e, planned := k.run, k.run.plan.Release
	if !e.Set.Lock.IsHeld() {
		if e.continues() {
			e.Set.History.GoOnWith(planned.Opening.Run)
		}
		return nil
	}
	o := release.Opening{Wanted: e.plan.Parent(e.Set.Notes(), nil), Installed: planned.Installed, Successes: planned.Successes}
	if planned.IsDeleted {
		o.Wanted.Owners = e.Set.Owners()
	}
	if e.hasOpened {
		return e.Set.Widen(ctx, o.Wanted)
	}
	if r := planned.Revision; r != nil {
		o.Addition = &release.Addition{
			Content: r.Encoded, Author: e.Author, Message: e.Message, FieldManager: r.FieldManager,
			RollbackTo: r.RollbackTo, PreviousHealth: r.PreviousHealth, Owners: planned.Owners, Adopted: r.Adopted,
		}
	}
	var err error
	if opening := planned.Opening; opening != nil {
		if o.Run, o.Continues = &opening.Run, opening.Continues; !opening.Run.IsUnrecorded && (!o.Continues || len(opening.Changes) > 0) {
			o.Journal, err = k.encode(opening.Head, opening.Declared, e.plan.RankedChanges())
		}
		opening.Declared.Forget()
	}
	if err == nil {
		err = e.Set.Open(ctx, o)
	}
	e.hasOpened = err == nil
	return err
}

func (k setKeeper) encode(head openrun.Head, declared openrun.Declared, changes []openrun.Change) (*release.Journal, error) {
	store := k.run.Set.Store
	shares, err := openrun.Encode(head, declared, changes, store.Namespace)
	if err != nil {
		return nil, fmt.Errorf("set %s cannot keep a journal: %w", store, err)
	}
	return &release.Journal{Seal: head.Seal, Shares: shares}, nil
}

// amend brings the journal up to date with an object that may be recreated next. Someone may have scaled it while the run waited.
func (k setKeeper) amend(ctx context.Context, it *item) error {
	e := k.run
	if !it.planned.PassesFieldsOn || !e.isReadOutdated.Load() || e.Set == nil || !e.Set.IsOpen() {
		return nil
	}
	live, err := e.API.Find(ctx, it.planned.Ref())
	change, isOutdated := e.plan.Amendment(*it.planned, live)
	if err != nil || !isOutdated {
		return it.named(err)
	}
	j, err := k.encode(e.opening().Head, openrun.Declared{}, []openrun.Change{change})
	if err != nil {
		return err
	}
	return e.Set.Amend(ctx, j, func(run *set.Run) {
		key := set.KeyOf(it.planned.ID, "")
		if _, isCarried := run.Replicas[key]; isCarried {
			run.Replicas = maps.Clone(run.Replicas)
			run.Replicas[key] = tree.Int(live, "spec", "replicas")
		}
	})
}

// yieldRoom reports whether the set has given up some of its own Secrets for an object that a quota has refused.
func (k setKeeper) yieldRoom(ctx context.Context, it *item, refusal error) bool {
	e := k.run
	isRefusedByQuota := it.planned.IsSecret && kube.RefuserOf(refusal) == errkind.ByQuota
	return isRefusedByQuota && e.hasOpened && e.Set.YieldRoom(ctx)
}

func (k setKeeper) letGo(ctx context.Context, _ plan.Operation, _ []*item) error {
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	k.run.Set.LetGo(ctx)
	return nil
}

func (k setKeeper) commit(ctx context.Context, _ plan.Operation, _ []*item) error {
	e := k.run
	if !e.hasOpened {
		return k.refuseWithoutLease(e.continues())
	}
	ctx, cancel := k.outlasting(ctx)
	defer cancel()
	if err := k.relist(ctx, e.plan.Release.AbandonedMoves); err != nil {
		return err
	}
	var altered []int
	if e.plan.Release.Revision != nil {
		altered = e.plan.AlteredEntries(func(object int) tree.Object {
			if it := e.items[object]; it.wasCalled() && len(it.written.attempts) > 0 {
				return it.written.attempts[len(it.written.attempts)-1].Target.Object
			}
			return nil
		})
	}
	parent := e.plan.Parent(e.Set.Notes(), outcomesOf(e.items))
	if hooks := e.plan.Release.Hooks; hooks != nil && parent.Installed == set.IsInstalled {
		j, err := k.encode(hooks.Head, hooks.Declared, nil)
		if e.Reporter.Warn(err); err == nil {
			parent.Hooks = e.Set.StoreHooks(ctx, hooks.Declared.Digest, j, parent.Owners)
			parent.Hooks.AreOwed = hooks.AreOwed
		}
	}
	var cause string
	if e.oldFailure != nil {
		cause = e.oldFailure.Error()
	}
	e.Set.Commit(ctx, parent, cause, altered)
	for _, source := range e.Sources {
		e.Reporter.Warn(source.Forget(ctx, parent.List))
	}
	return nil
}

// refuseWithoutLease makes a run that holds no Lease start again, if it has something to store.
func (k setKeeper) refuseWithoutLease(hasToStore bool) error {
	if !hasToStore {
		return nil
	}
	k.run.hasMetUnforeseenWrite.Store(true)
	return run.ErrUnforeseenWrite
}

// outlasting returns a context for what must be stored even if the run is being cancelled.
func (k setKeeper) outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), k.run.UndoTimeout)
}
