package applier

import (
	"context"
	"log/slog"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
)

// runWithCache is runBatch, except that it sends no request if the client's cache shows that there is nothing to
// do, beyond a read of what the queue deletes. Whatever else the cache shows is thrown away, so no write, delete,
// undo or wait rests on it.
func runWithCache(ctx context.Context, client kubernetes.Interface, entries []entry, o Options) (Result, error) {
	cached, hasCache := run.OnCache(ctx, client)
	if !hasCache || needsServer(entries, o) {
		return runBatch(ctx, client, entries, o)
	}
	if b := idleBatch(cached, client, entries, o); b != nil && b.areDeletesAbsent(cached) {
		return b.runIdle(cached)
	}
	result, err := runBatch(ctx, client, entries, o)
	if err == nil && result.Changed() {
		// The next run will read what this one has added, such as a new kind of member. Reading that now spares it the requests.
		cached, _ = run.OnCache(ctx, client)
		idleBatch(cached, client, entries, o)
	}
	return result, err
}

// needsServer is true for a run whose result may not rest on a cache at all. A take-over from Helm prunes what a search finds.
func needsServer(entries []entry, o Options) bool {
	return o.Wait || o.DryRun || isTeardown(entries, o) || slices.Contains(o.TakeOver, marks.Helm)
}

// isTeardown reports whether a run only deletes. Its caller takes success to mean that all has gone, and removes
// a finalizer, say. No later run would then mend what a stale cache has hidden.
func isTeardown(entries []entry, o Options) bool {
	applies := slices.ContainsFunc(entries, func(e entry) bool { return e.verb == plan.Apply })
	return o.DeleteSet || !applies
}

// areDeletesAbsent asks the server whether all that the queue deletes is absent. The cache may not have seen an object yet.
func (b *batch) areDeletesAbsent(ctx context.Context) bool {
	var refs []meta.Ref
	for _, t := range where(b.tasks, func(t *task) bool { return t.verb == plan.Delete }) {
		refs = append(refs, t.object.Ref())
	}
	return !slices.ContainsFunc(observe.FindBatch(ctx, b.api.Uncached(), refs, b.Concurrency), func(found observe.Found) bool {
		return found.Object != nil || found.Err != nil
	})
}

// idleBatch prepares a batch, and returns it only if it is sure to write nothing.
func idleBatch(ctx context.Context, client kubernetes.Interface, entries []entry, o Options) *batch {
	b := newBatch(ctx, client, o)
	logger := b.Logger
	b.Logger = slog.New(slog.DiscardHandler) // A batch that is thrown away says nothing.
	switch {
	case b.takeQueue(entries) != nil, b.prepare(ctx) != nil:
		return nil
	case b.set != nil && b.set.hasWork(ctx), b.set == nil && !b.isIdle(ctx):
		return nil
	}
	b.Logger = logger
	return b
}

// runIdle still calls each resource, which fills its value.
func (b *batch) runIdle(ctx context.Context) (Result, error) {
	if b.set != nil {
		b.set.warnOfWhatWasRead()
	}
	err := b.planAndExecute(ctx)
	if err != nil {
		err = b.undo(run.Begin(ctx), err)
	}
	return b.result(), err
}
