package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// This file has the operations of an undo that leave every pod on the settings which hold after it.

// keepRestart restarts a workload for forward-only settings, if the run has not come to that or its undo has made the workload again.
func (u *undoer) keepRestart(ctx context.Context, it *item) error {
	o := it.planned
	_, err := u.run.markRestart(run.With(ctx, u.scope), it, func(live tree.Object) string {
		if goal.RestartMark(live) != goal.RestartMark(o.Live) {
			return ""
		}
		return o.ForeseenMark()
	})
	u.noteOfPods(it, "its pods keep their restart, since their settings are forward-only", err)
	return err
}

func (u *undoer) noteOfPods(it *item, message string, err error) {
	u.run.Reporter.update(it, func() {
		if it.Message = message; err != nil {
			it.Message, it.UndoErr = "", errors.Join(it.UndoErr, fmt.Errorf("its pods may have other settings than the cluster: %w", err))
		}
	})
}

func (u *undoer) podsOf(ctx context.Context, it *item) ([]plan.Pod, error) {
	workloads := []plan.Workload{it.planned.Workload()}
	found := survey.List(ctx, u.run.API.Uncached(), plan.PodListings(workloads), 1)[0]
	return plan.PodsOf(workloads, found.Items), found.Err
}

// findStalePods comes before the workload is reverted, since the pods which that starts have the restored settings.
func (u *undoer) findStalePods(ctx context.Context, it *item) error {
	pods, err := u.podsOf(ctx, it)
	if it.arePodsUnknown = err != nil || it.planned.Restarting.Starts == nil; !it.arePodsUnknown {
		it.stalePods = it.planned.Restarting.StartedSince(pods)
	}
	return nil
}

// replaceStalePods restarts the whole workload where it may not tell the pods apart, or may not delete one.
func (u *undoer) replaceStalePods(ctx context.Context, it *item) (err error) {
	ctx = run.With(ctx, u.scope)
	var replaced []string
	if !it.arePodsUnknown {
		replaced, err = u.deleteStalePods(ctx, it)
	}
	switch {
	case it.arePodsUnknown || apierrors.IsForbidden(err):
		mark := goal.NewRestartMark("the undo of "+goal.CauseIn(it.planned.ForeseenMark()), record.Digest([]byte(it.planned.ForeseenMark()))[:8])
		_, err = u.run.markRestart(ctx, it, func(tree.Object) string { return mark })
		u.noteOfPods(it, "all its pods restart on the old settings, since they may not be listed or deleted", err)
	case err != nil || len(replaced) > 0:
		u.noteOfPods(it, "replaced "+errkind.SomeOf(replaced)+", which had started on the new settings", err)
	}
	return err
}

// deleteStalePods deletes those that are not ready at once, and the others one at a time.
func (u *undoer) deleteStalePods(ctx context.Context, it *item) (deleted []string, err error) {
	e := u.run
	if len(it.stalePods) == 0 {
		return nil, nil
	}
	workload, err := e.API.Find(ctx, it.planned.Ref())
	if workload == nil {
		return nil, err
	}
	stale := slices.DeleteFunc(it.stalePods, func(pod plan.Pod) bool { return pod.IsReplacedAnyway(workload) })
	for _, isReady := range []bool{false, true} {
		for _, pod := range slices.DeleteFunc(slices.Clone(stale), func(pod plan.Pod) bool { return pod.IsReady() != isReady }) {
			if isReady {
				u.awaitOtherPods(ctx, it)
			}
			ref := meta.MustBuiltin("", "Pod").Ref(tree.Namespace(pod.Live), tree.Name(pod.Live))
			result, err := write.Delete(ctx, e.API, ref, write.DeleteOptions{Options: write.Options{Conflicts: write.Force}, Read: pod.Live})
			if err != nil && !errors.Is(err, errkind.ErrConflict) { // which is a new pod of that name
				return deleted, fmt.Errorf("%s: %w", ref, err)
			}
			if len(result.Entries) > 0 {
				deleted = append(deleted, "pod "+ref.Name)
			}
		}
	}
	return deleted, nil
}

// replacementPatience bounds how long a pod on the wrong settings is left to serve, because another is not ready.
const replacementPatience = time.Minute

// awaitOtherPods waits until a workload can spare a pod: all are ready, and there are as many as it wants.
func (u *undoer) awaitOtherPods(ctx context.Context, it *item) {
	e := u.run
	_, _ = e.API.Poll(ctx, min(e.Timeout, replacementPatience), func() (bool, error) { // The delete that follows reports a broken link.
		workload, err := e.API.Find(ctx, it.planned.Ref())
		pods, listErr := u.podsOf(ctx, it)
		wanted := tree.Int(workload, "spec", "replicas") + tree.Int(workload, "status", "desiredNumberScheduled")
		return int64(len(pods)) >= wanted && !slices.ContainsFunc(pods, func(pod plan.Pod) bool { return !pod.IsReady() }), cmp.Or(err, listErr)
	})
}
