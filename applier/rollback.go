package applier

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
)

// CurrentRevision may be given in place of a revision's number, and stands for the newest revision that succeeded.
// A [Rollback] to it mends drift, and with [DryRun] it shows the drift.
const CurrentRevision = -1

// RollbackTarget is the revision that a [Rollback] went to.
type RollbackTarget struct {
	// Revision is its number.
	Revision int
	// Reason says why that one was chosen. It is empty if the caller gave its number.
	Reason string
}

// Rollback takes a set back to an earlier revision of its [History]: it applies what that revision declared, and
// prunes what it did not. It is a run like any other, so it takes the options of a run, is undone if it fails, and
// adds a revision. It runs the rollback hooks of that revision.
//
// The field manager, labels, owners and policies are those of the revision, and any other among opts is NotValid. If
// later revisions had another field manager, the rollback takes over that manager's fields, as [TakeOver] does.
//
// to is the revision's number, or [CurrentRevision], or 0 for the default:
//
//   - after a rollback that failed or was interrupted, that rollback's target;
//   - after another run that failed or was interrupted, the current revision;
//   - otherwise the last that succeeded before the current one.
//
// It passes over a revision whose workloads were failing when the next run replaced it.
//
// A revision cannot replay a resource that is no [resources.Inspector], an observation, or a wrapper that applied
// something other than its Inspect showed. Such an object is left as it is, and is [Kept] in the Result.
// So is one that is forward-only. The current revision's [Policy.Ignore] and [Policy.Keep] hold too.
//
// An unknown revision is NotFound, and a damaged one is NotValid. If another run changes the default target while
// this one waits for the Lease, that is [resources.ErrConflict].
func Rollback(ctx context.Context, client kubernetes.Interface, set string, to int, opts ...Option) (Result, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	store, err := openSet(ctx, client, set, opts)
	if err != nil {
		return Result{}, err
	}
	o := Resolve(append(slices.Clone(opts), Set(set))...)
	if err := refuseOptions("a rollback declares all of its set", map[string]bool{"DeleteSet": o.DeleteSet, "NoPrune": o.NoPrune}); err != nil {
		return Result{}, fmt.Errorf("set %s: %w", store, err)
	}
	return job{client: client, options: o}.rollBack(ctx, store, to)
}

// rollBack runs a job that has no entries yet with those of a revision.
func (j job) rollBack(ctx context.Context, store *release.Store, to int) (Result, error) {
	replay, err := store.ReplayForRollback(ctx, to)
	if err != nil {
		return Result{}, err
	}
	var result Result
	if j.options, err = j.options.replaying(replay); err == nil {
		if logger := j.options.Logger; logger != nil {
			logger.InfoContext(ctx, "rolling back", "set", store.String(), "revision", replay.Number, "reason", replay.Reason)
		}
		j.entries, j.replay = declare.Replay(replay), replay
		result, err = j.run(ctx)
	}
	if result.RollbackTo = (RollbackTarget{replay.Number, replay.Reason}); err != nil {
		return result, fmt.Errorf("revision %d of set %s: %w", replay.Number, store, err)
	}
	return result, nil
}

// replaying returns the options of a rollback. Those that shape the declarations are the revision's, and the caller may only repeat them.
func (o Options) replaying(r *revision.Replay) (Options, error) {
	given, stored := o.declaring(), r.Options
	hasOtherLabel := slices.ContainsFunc(o.Labels, func(label Label) bool {
		value, isStored := stored.Labels[label.Key]
		return !isStored || value != given.Labels[label.Key]
	})
	err := refuseOptions("a rollback declares what its revision did, and that was declared otherwise", map[string]bool{
		"FieldManager": o.FieldManager != "" && given.FieldManager != stored.FieldManager,
		"Label":        hasOtherLabel, "Owner": !containsAll(stored.Owners, given.Owners), "Policy": !containsAll(stored.Policies, given.Policies),
	})
	o.AllowEmpty, o.InOrder = true, o.InOrder || r.InOrder
	return o.withDeclaring(stored), err
}

func containsAll[T comparable](all, some []T) bool {
	return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
}
