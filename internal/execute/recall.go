package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// This file turns the journal of an open run into the execution that its own process had, so that one undo serves both.

// recall reads the objects of a journal, and finds out which of its changes have been made.
func (e *Execution) recall(ctx context.Context, j *openrun.Journal) (*Execution, error) {
	kinds, err := e.kindsOf(ctx, j)
	if err != nil {
		return nil, err
	}
	p := plan.Recall(e.Set.Store.Set, j, e.opening().Run.Wait, kinds)
	r := &Execution{Options: e.Options, plan: p, journal: e.journal, items: make([]*item, len(p.Objects)), hasOpened: true, began: e.began}
	var refs []meta.Ref
	var read []int
	for i := range p.Objects {
		o := &p.Objects[i]
		r.items[i] = &item{planned: o, Item: Item{ID: resources.ID(o.ID), Action: Skipped}}
		switch {
		case j.Changes[i].Origin == revision.Foreign:
			r.items[i].UndoErr = errors.New("only the process that has called its resource can undo it")
		case o.Kind.Resource != "":
			refs, read = append(refs, o.Ref()), append(read, i)
		case o.Live != nil:
			r.items[i].UndoErr = errors.New("its kind is no longer served in the version that the journal has")
		}
	}
	found, doomed := observe.FindBatch(ctx, e.API.Uncached(), refs, e.Concurrency), doomedOwners(j)
	isDefinition := func(n int) bool { return p.Objects[read[n]].Definition == meta.ID{} }
	// The write of a custom resource is judged by that of its CRD, so those come second.
	for _, isItsTurn := range []func(int) bool{isDefinition, func(n int) bool { return !isDefinition(n) }} {
		parallel.Each(read, runtime.GOMAXPROCS(0), func(n, i int) {
			if isItsTurn(n) {
				in := plan.Intended(e.Set.Store.Set, j, j.Changes[i])
				in.DoomedOwners = slices.DeleteFunc(meta.OwnerUIDs(in.Before), func(uid string) bool { return !doomed[uid] })
				r.recallItem(ctx, r.items[i], in, found[n])
			}
		})
	}
	return r, nil
}

func doomedOwners(j *openrun.Journal) map[string]bool {
	doomed := map[string]bool{}
	for _, c := range j.Changes {
		doomed[tree.UID(c.Before)] = c.MayDelete()
	}
	return doomed
}

// kindsOf returns the kinds of a journal's objects. One whose CRD the run has deleted is as that had it.
func (e *Execution) kindsOf(ctx context.Context, j *openrun.Journal) (map[schema.GroupVersionKind]meta.Kind, error) {
	kinds := map[schema.GroupVersionKind]meta.Kind{}
	for _, c := range j.Changes {
		for _, kind := range plan.KindsDefinedBefore(c) {
			kinds[kind.GroupVersionKind] = kind
		}
	}
	for _, c := range j.Changes {
		if _, isKnown := kinds[plan.KindOf(c)]; isKnown || c.Origin == revision.Foreign {
			continue
		}
		kind, err := e.API.Resolve(ctx, plan.KindOf(c))
		if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 && !c.Existed {
			kind, err = unserved.Served[0], nil // Any version is the same object.
		}
		if err != nil && !kube.IsKindAbsent(err) {
			return nil, err
		}
		kinds[plan.KindOf(c)] = kind
	}
	return kinds, nil
}

func (e *Execution) recallItem(ctx context.Context, it *item, in goal.Intended, found observe.Found) {
	if found.Err != nil && !kube.IsKindAbsent(found.Err) {
		it.UndoErr = fmt.Errorf("it cannot be read: %w", found.Err)
		return
	}
	if it.planned.Definition != (meta.ID{}) {
		e.journal.NoteSnapshot(journal.Snapshot{Ref: it.planned.Ref(), Object: in.Before})
	}
	entries, unrestored := write.Recall(ctx, e.API, it.planned.Ref(), in, found.Object)
	if len(entries) == 0 {
		it.UndoErr, it.mayBeReverted = unrestored, tree.Version(found.Object) != tree.Version(in.Before) && !it.planned.IsForwardOnly
		return
	}
	it.Change = changeOf(entries, actionOf(entries), e.API.Clock())
	undo := it.Change.Undo
	it.Action, it.Change.Undo = it.Change.Action, nil
	it.written = &written{entries: entries, undo: func(ctx context.Context, client kubernetes.Interface) error {
		return errors.Join(undo(ctx, client), unrestored)
	}}
}

func actionOf(entries []journal.Entry) resources.Action {
	switch first, last := entries[0], entries[len(entries)-1]; {
	case last.IsDelete():
		return resources.Deleted
	case slices.ContainsFunc(entries, journal.Entry.IsDelete):
		return resources.Recreated
	case first.IsCreate():
		return resources.Created
	}
	return resources.Configured
}

// withRecalled returns the items of a run together with what the undo of its earlier attempts has done.
func (e *Execution) withRecalled(items []Item) []Item {
	places := make(map[resources.ID]int, len(items))
	for i, item := range items {
		places[item.ID] = i
	}
	for _, recalled := range e.recalled {
		for _, it := range where(recalled.items, func(it *item) bool { return it.Action != Skipped || it.UndoErr != nil || it.Message != "" }) {
			at, isListed := places[it.ID]
			if !isListed {
				places[it.ID], items = len(items), append(items, it.Item)
				continue
			}
			own := &items[at]
			if own.UndoErr, own.Message = errors.Join(own.UndoErr, it.UndoErr), cmp.Or(it.Message, own.Message); own.Action != Failed && it.Action != Skipped {
				own.Action, own.Change = it.Action, it.Change
			}
		}
	}
	return items
}

// giveBack undoes what open runs have done to an object since one of them adopted it.
func (w writer) giveBack(ctx context.Context, it *item) (entries []journal.Entry, err error) {
	e, o := w.run, it.planned
	for _, in := range o.GivesBack {
		live, err := e.API.Find(ctx, o.Ref())
		if err != nil {
			return entries, err
		}
		recalled, unrestored := write.Recall(ctx, e.API, o.Ref(), in, live)
		earlier := len(e.journal.Of(o.ID))
		_, err = write.Undo(ctx, e.API, recalled)
		if entries = append(entries, e.journal.Of(o.ID)[earlier:]...); err != nil {
			return entries, err
		}
		e.Reporter.Warn(it.named(unrestored))
	}
	return entries, nil
}
