// Package applier runs a batch of applies and deletes that ends wholly new or wholly old.
//
// A run checks the whole batch before any write, reads the live state in bulk,
// writes in stages, waits if asked, and deletes last. On a failure or a
// cancellation it undoes what it did, newest first.
//
// With the [Set] option the cluster remembers the batch's members, a run
// deletes those that have left, and one run of a set goes at a time.
package applier

import (
	"context"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Applier is a queue of writes. The interface never gains a method.
type Applier interface {
	// Apply queues an apply of each resource. Queued after a Delete of the same
	// object, it replaces that object on every run.
	Apply(...resources.Resource)
	// Delete queues a delete of each resource.
	Delete(...resources.Resource)
	// Run carries out the queue and leaves it as it is, so it can run again. The
	// Result lists every object, also with an error. An error means that the
	// cluster is as it was, unless it is [ErrPartial].
	Run(ctx context.Context, client kubernetes.Interface, opts ...Option) (Result, error)
}

// New returns an empty Applier. Its options hold for every run, before those
// given to Run. It is safe for concurrent use; its runs take turns, since each
// fills the queued values.
func New(opts ...Option) Applier {
	return &queue{opts: slices.Clone(opts)}
}

// Sync queues an apply of desired and a delete of what is only in current.
// That is a prune, so deleting an object that holds data needs [AllowDataLoss].
func Sync(a Applier, current, desired []resources.Resource) {
	wanted := make(map[resources.ID]bool, len(desired))
	for _, r := range desired {
		if !run.IsNil(r) {
			wanted[r.ID()] = true
		}
	}
	gone := slices.DeleteFunc(slices.Clone(current), func(r resources.Resource) bool { return !run.IsNil(r) && wanted[r.ID()] })
	if len(desired) > 0 {
		a.Apply(desired...)
	}
	if q, ok := a.(*queue); ok {
		q.add(deleteUnlessApplied, gone)
	} else if len(gone) > 0 {
		a.Delete(gone...)
	}
}

type verb int

const (
	apply verb = iota
	remove
	// deleteUnlessApplied is for IDs that may prove equal once scope and default namespace are known.
	deleteUnlessApplied
	prune
)

type entry struct {
	verb     verb
	resource resources.Resource
}

type queue struct {
	opts []Option
	turn sync.Mutex

	mu      sync.Mutex
	entries []entry
}

func (q *queue) Apply(rs ...resources.Resource)  { q.add(apply, rs) }
func (q *queue) Delete(rs ...resources.Resource) { q.add(remove, rs) }

func (q *queue) add(v verb, rs []resources.Resource) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range rs {
		q.entries = append(q.entries, entry{v, r})
	}
}

func (q *queue) Run(ctx context.Context, client kubernetes.Interface, opts ...Option) (Result, error) {
	q.turn.Lock()
	defer q.turn.Unlock()
	q.mu.Lock()
	entries := slices.Clone(q.entries)
	q.mu.Unlock()
	return runBatch(ctx, client, entries, Resolve(slices.Concat(q.opts, opts)...))
}
