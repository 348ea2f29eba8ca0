package execute

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file has the waits for pods that are no objects of the run.

// awaitPods lists the pods of some workloads until awaited names none. It returns the last name when its time is up.
// Without the right to list them there is nothing to wait for.
func (w waiter) awaitPods(ctx context.Context, l *limit, workloads []plan.Workload, awaited func([]plan.Pod) string) (name string, err error) {
	e, patience := w.run, max(l.left(), 0)
	if l.isLook {
		patience = 0
	}
	_, err = e.API.Poll(ctx, patience, func() (bool, error) {
		var pods []tree.Object
		for _, found := range survey.List(ctx, e.API, plan.PodListings(workloads), e.Concurrency) {
			if apierrors.IsForbidden(found.Err) {
				e.Reporter.Warn(fmt.Errorf("the run does not wait for pods to stop, since it may not list them: %w", found.Err))
			} else if found.Err != nil {
				return false, fmt.Errorf("listing the pods that have to stop: %w", found.Err)
			}
			pods = append(pods, found.Items...)
		}
		name = awaited(plan.PodsOf(workloads, pods))
		return name == "", nil
	})
	return name, err
}

func (w waiter) awaitStopped(ctx context.Context, op plan.Operation, items []*item) error {
	var workloads []plan.Workload
	for _, it := range where(items, func(it *item) bool { return it.Action != Kept }) {
		workloads = append(workloads, it.planned.Workload())
	}
	for _, id := range w.run.plan.Ordering.Departed {
		workloads = append(workloads, plan.Workload{ID: id})
	}
	l := w.limitOf(ctx, op)
	name, err := w.awaitPods(ctx, l, workloads, func(pods []plan.Pod) string {
		if len(pods) == 0 {
			return ""
		}
		return fmt.Sprintf("%s of %s to stop%s", meta.IDOf(pods[0].Live), pods[0].Workload.ID, meta.HeldBy(pods[0].Live))
	})
	if err != nil || name == "" {
		return err
	}
	return l.unfinished(name)
}

// awaitUnused waits only for pods that are stopping. It keeps an object that any other uses, or whose pod outlasts the time.
func (w waiter) awaitUnused(ctx context.Context, op plan.Operation, items []*item) error {
	e, l := w.run, w.limitOf(ctx, op)
	departing := make([]plan.Object, len(items))
	for i, it := range items {
		departing[i] = *it.planned
	}
	var users map[meta.ID][]plan.Pod
	isRunning := func(pod plan.Pod) bool { return !tree.Terminating(pod.Live) }
	name, err := w.awaitPods(ctx, l, e.plan.Workloads, func(pods []plan.Pod) string {
		users = plan.Users(departing, pods)
		for _, o := range departing {
			if pods := users[o.ID]; len(pods) > 0 && !slices.ContainsFunc(pods, isRunning) {
				return fmt.Sprintf("%s to stop, which uses %s", meta.IDOf(pods[0].Live), o.ID)
			}
		}
		return ""
	})
	if err == nil && name != "" && l.left() > 0 {
		err = l.unfinished(name)
	}
	for _, it := range where(items, func(it *item) bool { return err == nil && len(users[it.planned.ID]) > 0 }) {
		writer(w).keepBack(it, users[it.planned.ID][0].WhyInUse(), e.plan.Release != nil && e.plan.Release.IsMember(it.planned.Live))
	}
	return err
}
