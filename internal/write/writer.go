package write

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// writer is one call's work on one object. Every write goes through one.
type writer struct {
	api     *kube.API
	ref     meta.Ref
	manager string
	policy  Policy
	dryRun  bool
	run     run.Run
	// isSideWriter is true when the call is for another object, so that its undo does not cover these writes.
	isSideWriter bool
	// judged is what the run has decided for a delete. It is zero for any other call.
	judged goal.Directive

	live     tree.Object // the latest that is known; nil when absent
	sent     tree.Object // the target of the latest create or patch
	landed   []journal.Entry
	inDoubt  *journal.Entry // sent, and not known to have landed
	warnings []string
	// isUnchecked is true once a dry run has gone on without the server.
	isUnchecked bool
	// hasTriedApply is true once a create has gone as a server-side apply, and mustPost once the server has refused that.
	hasTriedApply, mustPost bool
}

// start returns a writer that knows the live object.
func start(ctx context.Context, api *kube.API, ref meta.Ref, o Options) (*writer, error) {
	w := &writer{
		api: api.Compact(), ref: ref, run: run.From(ctx).On(api.Server()), live: o.Live,
		manager: cmp.Or(o.Manager, goal.DefaultManager), policy: cmp.Or(o.Conflicts, Merge),
	}
	w.dryRun = o.DryRun || w.run.DryRun
	if !slices.Contains([]Policy{Merge, Fail, Force}, w.policy) {
		return nil, errkind.NotValid("the conflict policy %q is not merge, fail or force", w.policy)
	}
	if o.WasRead {
		return w, nil
	}
	return w, w.reread(ctx)
}

// other returns a writer for an object that has to be written along with w's. It has not read it.
func (w *writer) other(ref meta.Ref) *writer {
	return &writer{api: w.api, ref: ref, manager: w.manager, policy: Force, dryRun: w.dryRun, run: w.run, isSideWriter: true}
}

func (w *writer) guard() guard.Guard {
	return guard.Guard{API: w.api, Owners: w.run.Owners, Warn: w.warn}
}

func (w *writer) warn(warning string) {
	if !slices.Contains(w.warnings, warning) {
		w.warnings = append(w.warnings, warning)
	}
}

func (w *writer) warnOf(answer kube.Answer) {
	for _, warning := range answer.Warnings {
		w.warn(secret.Scrubber(w.live, w.sent)(warning))
	}
}

func (w *writer) reread(ctx context.Context) error {
	w.api = w.api.Uncached() // No write rests on a cache.
	live, err := w.api.Find(ctx, w.ref)
	if err == nil {
		w.live = live
	}
	return err
}

// converge writes until live is what wanted gives. That returns nil when there is
// nothing to do. read is an earlier state that the caller relied on, or nil.
func (w *writer) converge(ctx context.Context, read tree.Object, wanted Target) error {
	defer w.endApplyOwnership(ctx)
	backoff := w.api.Backoff()
	relied, tested := read != nil, false
	for {
		target, err := wanted(w.live)
		if err != nil {
			return err
		}
		if w.resolveDoubt() {
			read = w.live
		}
		if relied {
			if err := w.checkConflicts(read, target); err != nil {
				return err
			}
		}
		if target == nil {
			return nil
		}
		read, relied = w.live, true
		raced, err := w.send(ctx, target, tested)
		if err == nil {
			return nil
		}
		if err := w.prepareRetry(ctx, backoff, raced, err); err != nil {
			return err
		}
		// A resource version cannot win against a controller that writes status without pause.
		tested = raced && w.onlyStatusMoved(read)
	}
}

// prepareRetry waits and reads for another try after a failed write, or returns why there is none.
func (w *writer) prepareRetry(ctx context.Context, backoff *kube.Backoff, raced bool, err error) error {
	switch {
	case raced:
		err = backoff.Contend(ctx, w.conflict("other writers kept changing it"))
	case w.run.Journal.Explains(w.ref, err, w.api.Clock().Now()):
		err = backoff.AwaitCache(ctx, err)
	default:
		err = backoff.RetryWrite(ctx, err)
	}
	if err != nil || !raced && w.inDoubt == nil {
		return err
	}
	return w.reread(ctx)
}

func (w *writer) onlyStatusMoved(read tree.Object) bool {
	return read != nil && w.live != nil && tree.Version(read) != tree.Version(w.live) &&
		tree.UID(read) == tree.UID(w.live) && len(merge.Changes(read, w.live)) == 0
}

// send creates or patches once. raced is true when it lost to another writer.
func (w *writer) send(ctx context.Context, target tree.Object, tested bool) (raced bool, err error) {
	if err := w.mayWrite(ctx); err != nil {
		return false, err
	}
	w.refreshSnapshots(ctx, target)
	w.sent = target
	entry := journal.Entry{Before: w.live, After: target}
	if entry.Claims, err = w.claimsAtRisk(ctx, target); err != nil {
		return false, err
	}
	var answer kube.Answer
	err = w.api.Uninterrupted(ctx, func(ctx context.Context) (err error) {
		opts := kube.WriteOptions{Manager: w.manager, DryRun: w.dryRun}
		if w.live == nil {
			answer, err = w.create(ctx, target, &entry, opts)
			raced = kube.IsRace(err)
			return err
		}
		// Half of the server's work on a patch goes into managedFields, which a trial does not read. Only admission could miss them.
		if w.dryRun && w.run.IsTrial {
			if answer, raced, err = w.patch(ctx, managed.Cleared(target), tested, opts); kube.RefuserOf(err) != errkind.ByAdmission {
				return err
			}
		}
		answer, raced, err = w.patch(ctx, target, tested, opts)
		return err
	})
	w.warnOf(answer)
	if err != nil && !w.goesOnUnchecked(ctx, w.verb(), err) {
		w.doubt(entry, err)
		return raced, sanitized(err, w.live, target)
	}
	if answer.Object != nil { // a dry run that no server saw has none
		entry.After = answer.Object
	}
	w.land(entry)
	return false, nil
}

func (w *writer) patch(ctx context.Context, target tree.Object, tested bool, opts kube.WriteOptions) (_ kube.Answer, raced bool, _ error) {
	encode := merge.Patch
	if tested {
		encode = merge.TestedPatch
	}
	patchType, patch, err := encode(w.live, target)
	if err != nil {
		return kube.Answer{}, false, err
	}
	answer, err := w.api.Patch(ctx, w.ref, patchType, patch, opts)
	return answer, kube.IsRace(err) || kube.IsGone(err, w.ref) || patchType == types.JSONPatchType && kube.IsFailedTest(err), err
}

// verb is that of the request which brings live to a target.
func (w *writer) verb() string {
	if w.live == nil {
		return "create"
	}
	return "patch"
}

func (w *writer) mayWrite(ctx context.Context) error {
	if ctx.Err() != nil || w.run.Gate == nil || w.dryRun {
		return kube.Classify(ctx.Err())
	}
	return w.run.Gate(ctx, w.ref)
}
