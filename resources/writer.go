package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// writer brings one object to a goal, through conflicts, faults and lost
// answers. Apply, Delete and Undo all write through it.
type writer struct {
	api     *kube.API
	ref     kube.Ref
	manager string
	policy  ConflictPolicy
	dryRun  bool
	hooks   run.Hooks

	live     tree.Object // the latest that is known; nil when absent
	sent     tree.Object // the target of the latest create or patch
	landed   []write
	doubt    *write // sent, and not known to have landed
	warnings []string
}

func newWriter(ctx context.Context, api *kube.API, ref kube.Ref, o WriteOptions) (*writer, error) {
	hooks := run.From(ctx)
	w := &writer{
		api: api.Compact(), ref: ref, hooks: hooks, dryRun: o.DryRun || hooks.DryRun,
		manager: cmp.Or(o.FieldManager, defaultManager), policy: cmp.Or(o.Conflicts, MergeConflicts),
	}
	if !slices.Contains([]ConflictPolicy{MergeConflicts, FailOnConflict, ForceConflicts}, w.policy) {
		return nil, notValid("the conflict policy %q is not merge, fail or force", w.policy)
	}
	return w, nil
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

func (w *writer) firstRead(ctx context.Context, given *Live) error {
	if !given.tells(w.ref) {
		return w.reread(ctx)
	}
	if given.Object != nil {
		w.live = given.Object.Object
	}
	return nil
}

func (w *writer) reread(ctx context.Context) error {
	live, err := w.api.Find(ctx, w.ref)
	if err == nil {
		w.live = live
	}
	return err
}

// converge writes until live is what goal wants. goal returns nil when there is
// nothing to do. read is an earlier state that the caller relied on, or nil.
func (w *writer) converge(ctx context.Context, read tree.Object, goal func(live tree.Object) (tree.Object, error)) error {
	backoff := w.api.Backoff()
	relied, tested := read != nil, false
	for {
		target, err := goal(w.live)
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
		if err := w.recover(ctx, backoff, raced, err); err != nil {
			return err
		}
		// A resource version cannot win against a controller that writes status without pause.
		tested = raced && w.onlyStatusMoved(read)
	}
}

// recover prepares another try after a failed write, or returns why there is none.
func (w *writer) recover(ctx context.Context, backoff *kube.Backoff, raced bool, err error) error {
	if raced {
		err = backoff.Contend(ctx, w.conflict("other writers kept changing it"))
	} else if err = backoff.RetryWrite(ctx, err); w.doubt == nil {
		return err
	}
	if err != nil {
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
	w.sent = target
	var answer kube.Answer
	err = w.request(ctx, func(ctx context.Context) (err error) {
		opts := kube.WriteOptions{Manager: w.manager, DryRun: w.dryRun}
		if w.live == nil {
			answer, err = w.api.Create(ctx, w.ref, target, opts)
			raced = kube.IsRace(err)
			return err
		}
		encode := merge.Patch
		if tested {
			encode = merge.TestedPatch
		}
		patchType, patch, err := encode(w.live, target)
		if err != nil {
			return err
		}
		answer, err = w.api.Patch(ctx, w.ref, patchType, patch, opts)
		raced = kube.IsRace(err) || isGone(err, w.ref) || patchType == types.JSONPatchType && isFailedTest(err)
		return err
	})
	w.warnOf(answer)
	if err != nil {
		w.suspect(write{before: w.live, after: target}, err)
		return raced, sanitized(err, w.live, target)
	}
	if answer.Object == nil { // a dry run that no server saw
		answer.Object = target
	}
	w.land(answer.Object)
	return false, nil
}

// isGone tells the 404 for the object from one for something that it refers to.
func isGone(err error, ref kube.Ref) bool {
	details := kube.StatusOf(err).Details
	return apierrors.IsNotFound(err) && details.Name == ref.Name && (details.Kind == ref.Resource || details.Kind == "")
}

func isFailedTest(err error) bool {
	status := kube.StatusOf(err)
	return status.Code == http.StatusUnprocessableEntity && len(status.Details.Causes) == 0 && status.Details.Name == ""
}

func (w *writer) mayWrite(ctx context.Context) error {
	if ctx.Err() != nil || w.hooks.Gate == nil {
		return kube.Classify(ctx.Err())
	}
	return w.hooks.Gate(ctx)
}

// cancelGrace is how long a write that is under way may take after its context ends.
const cancelGrace = 5 * time.Second

// request runs one write. Cutting a write off leaves open whether it landed,
// so one that is under way gets a moment to finish.
func (w *writer) request(ctx context.Context, write func(context.Context) error) error {
	if w.dryRun && w.hooks.Offline {
		return nil
	}
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = w.api.Sleep(detached, cancelGrace)
		cancel()
	})()
	err := write(detached)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return kube.Classify(fmt.Errorf("no answer: %w", ctx.Err()))
	}
	return err
}
