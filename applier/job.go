package applier

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// job is what a caller has asked for. Each attempt at it has a [driver] of its own.
type job struct {
	client  kubernetes.Interface
	options Options
	entries []declare.Entry
	// replay is nil unless it is a [Rollback], and heir unless it is a [Disown].
	replay *revision.Replay
	heir   *string
	// resumes is true if the entries come from the journal of the set's open run.
	resumes bool

	// expectsChanges is true once an attempt has met a write that it had not foreseen.
	expectsChanges bool
	// onlyIfEmptied is true for the delete of a set that follows a [Teardown].
	onlyIfEmptied bool
	// warnings are known before it begins.
	warnings []string
}

// run makes a second attempt if the first was predicted to write nothing, and so took no Lease and ran no
// hook, and then had to write. That takes a wrapper which applies something other than it shows.
func (j job) run(ctx context.Context) (Result, error) {
	attempt := run.Begin(ctx, kube.ServerOf(j.client))
	d := newDriver(attempt, j)
	result, err := d.run(attempt)
	if d.hasToStartAgain(err) {
		j.expectsChanges, j.entries = true, d.entries
		return j.run(ctx)
	}
	if emptied := d.execution.Plan().Emptied; err == nil && emptied.Name != "" && !d.DryRun {
		result.Warnings = append(result.Warnings, j.deleteIfEmptied(ctx, emptied, result)...)
	}
	return result, err
}

// runWithCache is run, except that it sends no request if the client's cache shows that there is nothing to
// do, beyond a read of what the queue deletes. Whatever else the cache shows is thrown away, so no write, delete,
// undo or wait rests on it.
func (j job) runWithCache(ctx context.Context) (Result, error) {
	cached, hasCache := run.OnCache(ctx, j.client)
	if !hasCache || j.needsServer() {
		return j.run(ctx)
	}
	d := newDriver(cached, j)
	switch err := d.planOnCache(cached); {
	case isHeldOff(err):
		return d.finish(cached, func(context.Context) error { return err })
	case err == nil && d.execution.Plan().IsIdle && d.areDeletesAbsent(cached):
		result, err := d.finish(cached, d.carryOut)
		if j.expectsChanges = d.hasToStartAgain(err); !j.expectsChanges && !isFailedWait(err) {
			return result, err
		}
		j.entries = d.entries
	}
	result, err := j.run(ctx)
	if err == nil && result.Changed() {
		// The next run will read what this one has added, such as a new kind of member. Reading that now spares it the requests.
		cached, _ = run.OnCache(ctx, j.client)
		_ = newDriver(cached, j).planOnCache(cached)
	}
	return result, err
}

// needsServer is true for a run whose result may not rest on a cache at all. A take-over from Helm prunes what a search finds.
func (j job) needsServer() bool {
	o := j.options
	return o.Wait && !o.NoBlock || o.DryRun || o.Expects || j.isTeardown() || slices.Contains(o.TakeOver, marks.Helm)
}

// isTeardown reports whether a run only deletes. Its caller takes success to mean that all has gone, and removes
// a finalizer, say. No later run would then mend what a stale cache has hidden.
func (j job) isTeardown() bool {
	return j.options.DeleteSet || !slices.ContainsFunc(j.entries, func(e declare.Entry) bool { return e.Verb == plan.Apply })
}

func (d *driver) planOnCache(ctx context.Context) error {
	d.request.RestsOnCache = true
	if err := d.declare(ctx); err != nil {
		return err
	}
	return d.plan(ctx)
}

func isHeldOff(err error) bool {
	_, isHeldOff := errors.AsType[*plan.HeldOffError](err)
	return isHeldOff
}

// isFailedWait is true for a verdict that a cache must not give.
func isFailedWait(err error) bool {
	_, isWait := errors.AsType[*resources.WaitError](err)
	return isWait && !errors.Is(err, ErrInProgress)
}

// areDeletesAbsent asks the server whether all that the queue deletes is absent. The cache may not have seen an object yet.
func (d *driver) areDeletesAbsent(ctx context.Context) bool {
	var refs []meta.Ref
	for _, o := range d.execution.Plan().Objects {
		if o.Verb == plan.Delete && !d.execution.Plan().Continues { // A look never ends its run.
			refs = append(refs, o.Ref())
		}
	}
	return !slices.ContainsFunc(observe.FindBatch(ctx, d.shared.API.Uncached(), refs, d.Concurrency), func(found observe.Found) bool {
		return found.Object != nil || found.Err != nil
	})
}
