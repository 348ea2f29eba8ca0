// Package applier runs a batch of applies and deletes that ends wholly new or wholly old.
//
// Start with [New]. Queue objects from package resources or manifest on the [Applier], and call [Applier.Run], whose [Result] says
// what became of each.
//
// A run checks the whole batch before any write, reads the live state in bulk, writes in stages, waits if asked,
// and deletes last. On a failure or a cancellation it undoes what it did, in the reverse order. A [Policy], or the
// annotations that it stands for, orders single objects and says how they are updated. A dry run returns a [Plan],
// and [Expect] holds a later run to it.
//
// # Sets
//
// With the [Set] option the cluster remembers the batch's members, a run deletes those that have left, and one run
// of a set goes at a time. These calls need only the set's name, so any process can make them:
//
//   - [Sets], [Members], [Inventory] and [Watch] read sets.
//   - A run is open until it is committed or undone, and with [NoBlock] it lasts for several calls. [FindOpenRun] finds it, and [Resume]
//     and [Abort] end it.
//   - With [History] a set keeps its last revisions. [Revisions] and [Declarations] read them, and [Rollback] returns to one.
//   - [Disown] hands a set over to another tool.
//
// # Errors
//
// Test for [ErrPartial] and [ErrInProgress] first. After any other error the cluster is as it was. The causes are of the
// kinds that package resources describes.
package applier

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/plan"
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
	// cluster is as it was, unless it is [ErrPartial]. A panic in a resource or a
	// callback fails the run in the same way, and then goes on in the caller's goroutine.
	Run(ctx context.Context, client kubernetes.Interface, opts ...Option) (Result, error)
}

// New returns an empty Applier. Its options hold for every run, before those
// given to Run. It is safe for concurrent use; its runs take turns, since each
// fills the queued values. A run whose context ends before its turn returns an empty Result.
func New(opts ...Option) Applier {
	return &queue{opts: slices.Clone(opts), turn: make(chan struct{}, 1)}
}

type queue struct {
	opts []Option
	turn chan struct{} // holds a value while a run is under way

	mu      sync.Mutex
	entries []declare.Entry
}

func (q *queue) Apply(rs ...resources.Resource)  { q.add(plan.Apply, rs) }
func (q *queue) Delete(rs ...resources.Resource) { q.add(plan.Delete, rs) }

func (q *queue) add(verb plan.Verb, rs []resources.Resource) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range rs {
		q.entries = append(q.entries, declare.Entry{Verb: verb, Resource: r})
	}
}

func (q *queue) Run(ctx context.Context, client kubernetes.Interface, opts ...Option) (Result, error) {
	if !q.awaitTurn(ctx) {
		return Result{}, fmt.Errorf("waiting for another run of this Applier: %w", run.Interruption(ctx))
	}
	defer func() { <-q.turn }()
	q.mu.Lock()
	entries := slices.Clone(q.entries)
	q.mu.Unlock()
	j, err := job{client: client, options: Resolve(slices.Concat(q.opts, opts)...), entries: entries}.withStoredHooks(ctx)
	if err != nil {
		return Result{}, err
	}
	return j.runWithCache(ctx)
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
