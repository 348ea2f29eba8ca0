// Package applier runs a batch of applies and deletes that ends wholly new or wholly old.
//
// A run checks the whole batch before any write, reads the live state in bulk, writes in stages, waits if asked,
// and deletes last. On a failure or a cancellation it undoes what it did, in the reverse order. A [Policy], or the
// annotations that it stands for, orders single objects and says how they are updated.
//
// With the [Set] option the cluster remembers the batch's members, a run deletes those that have left, and one run
// of a set goes at a time. [Sets], [Members] and [Watch] read sets, and [Disown] hands one over to another tool.
// With [History] a set also keeps its last revisions, which [Revisions] lists and [Rollback] returns to.
//
// Errors are of the kinds that package resources describes. NotFound, NotValid and Timeout are those of
// github.com/juju/errors, and answer errors.Is.
package applier

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/plan"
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
// fills the queued values. A run whose context ends before its turn returns an empty Result.
func New(opts ...Option) Applier {
	return &queue{opts: slices.Clone(opts), turn: make(chan struct{}, 1)}
}

// entry is one queued write.
type entry struct {
	verb     plan.Verb
	resource resources.Resource
	// synced is true for a delete that Sync has queued. It is guarded like a prune, and dropped if the
	// object proves to be applied as well, once its scope and default namespace are known.
	synced bool
}

type queue struct {
	opts []Option
	turn chan struct{} // holds a value while a run is under way

	mu      sync.Mutex
	entries []entry
	synced  map[resources.ID]int // how many deletes of each object Sync has announced
}

func (q *queue) Apply(rs ...resources.Resource)  { q.add(plan.Apply, rs) }
func (q *queue) Delete(rs ...resources.Resource) { q.add(plan.Delete, rs) }

func (q *queue) add(verb plan.Verb, rs []resources.Resource) {
	isWithinSync := verb == plan.Delete && isCalledBySync()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range rs {
		e := entry{verb: verb, resource: r}
		if verb == plan.Delete {
			e.synced = q.takeSynced(r) || isWithinSync || heldPrunes.has(r)
		}
		q.entries = append(q.entries, e)
	}
}

func (q *queue) Run(ctx context.Context, client kubernetes.Interface, opts ...Option) (Result, error) {
	if !q.awaitTurn(ctx) {
		return Result{}, fmt.Errorf("waiting for another run of this Applier: %w", interruption(ctx))
	}
	defer func() { <-q.turn }()
	q.mu.Lock()
	entries := slices.Clone(q.entries)
	q.mu.Unlock()
	return runWithCache(ctx, client, entries, Resolve(slices.Concat(q.opts, opts)...))
}

// awaitTurn takes a turn that is free even if ctx has ended, so that the run can list its objects.
func (q *queue) awaitTurn(ctx context.Context) bool {
	select {
	case q.turn <- struct{}{}:
		return true
	default:
	}
	select {
	case q.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
