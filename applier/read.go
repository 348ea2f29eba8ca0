package applier

import (
	"context"
	"errors"
	"slices"
	"sync"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

// ownersAhead is the data guard's reading, which may have begun ahead of need.
type ownersAhead struct {
	*guard.Owners
	// requests is how many of the run's concurrent requests it takes.
	requests int
	// stop ends the reads that the guard has not needed.
	stop func()
}

// readOwnersAhead starts to read what the data guard will ask about a teardown, which saves up to five round trips after the
// read of its objects. Any other batch may come again and again with nothing left to delete, so its guard reads only on need.
func (b *batch) readOwnersAhead(ctx context.Context) ownersAhead {
	owners, requests := &guard.Owners{}, b.Concurrency/8
	if requests == 0 || !b.deletesOnlyByName() || !b.mayUndoDeletes() || !b.api.Real() {
		return ownersAhead{Owners: owners, stop: func() {}}
	}
	var ids []meta.ID
	for _, t := range where(b.tasks, func(t *task) bool { return t.intent() != nil && t.unserved == nil }) {
		ids = append(ids, t.key())
	}
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() { owners.ReadAhead(ctx, b.api, ids, requests) })
	return ownersAhead{Owners: owners, requests: requests, stop: func() {
		cancel()
		reading.Wait()
	}}
}

// deletesOnlyByName reports whether the batch holds nothing but deletes that the caller has asked for by name.
func (b *batch) deletesOnlyByName() bool {
	return !slices.ContainsFunc(b.tasks, func(t *task) bool { return t.verb != plan.Delete || t.synced })
}

// readLive fetches the live state of each task, beyond what known holds.
func (b *batch) readLive(ctx context.Context, known map[meta.ID]tree.Object, concurrency int) error {
	var unread []*task
	var refs []meta.Ref
	for _, t := range b.tasks {
		switch obj := known[t.key()]; {
		case t.role.Previous >= 0 || t.written != nil || t.intent() == nil || t.unserved != nil:
		case obj != nil && tree.GVK(obj) == t.object.Kind.GroupVersionKind:
			t.setLive(obj)
		default:
			unread, refs = append(unread, t), append(refs, t.object.Ref())
		}
	}
	for i, found := range observe.FindBatch(ctx, b.api, refs, concurrency) {
		if err := b.takeFound(unread[i], found); err != nil {
			return err
		}
	}
	for _, t := range b.tasks {
		if t.role.Previous < 0 && b.isNewKind(t) {
			t.setLive(nil)
		}
	}
	b.followReplacedOwners()
	return nil
}

// takeFound returns the error that ends the run, or nil if the task can go on, read or unread.
func (b *batch) takeFound(t *task, found observe.Found) error {
	switch err := found.Err; {
	case err == nil:
		t.setLive(found.Object)
	case errors.Is(err, jujuerrors.NotSupported):
		b.noteUnserved(t, err)
	case b.mayBeMended(t, err):
	default:
		t.Action, t.Err = Failed, t.named(err)
		return t.Err
	}
	return nil
}

// mayBeMended is true for a custom resource that cannot be read for want of its conversion
// webhook, which an earlier stage may mend. The data guard does not go on unread.
func (b *batch) mayBeMended(t *task, err error) bool {
	return !t.key().IsBuiltin() && apierrors.IsInternalError(err) && (t.isApply() || b.guardedAs(t) == "")
}

// isNewKind reports whether a task's object cannot exist yet, because the batch creates its CRD.
// A CRD that exists and serves no version may hold it.
func (b *batch) isNewKind(t *task) bool {
	crd := b.definitions[t.key().GroupKind()]
	return kube.IsKindAbsent(t.unserved) && crd != nil && !meta.IsEstablished(crd.object.Live)
}

// followReplacedOwners lets an Owner option that names an object of the batch
// mean that object, whatever its UID is by now. An earlier run may have recreated it,
// and under the old UID the garbage collector would delete all that this run applies.
func (b *batch) followReplacedOwners() {
	for _, owner := range b.Owners {
		t := b.applied[owner.id()]
		if t != nil && t.wasRead && b.api.Real() && tree.UID(t.object.Live) != string(owner.UID) {
			b.journal.Replace(t.key(), string(owner.UID), tree.UID(t.object.Live))
		}
	}
}
