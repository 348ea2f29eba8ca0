package write

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// jobLag bounds how long a Job's status may take to show that its pod has succeeded.
const jobLag = 5 * time.Second

// SettleJob reads a Job or a Pod that is about to be deleted, and whether one of its containers is running. If a
// pod has just succeeded, it waits until the Job says so, since that success would be lost with it.
func SettleJob(ctx context.Context, api *kube.API, ref meta.Ref) (live tree.Object, isRunning bool, err error) {
	live, err = api.Find(ctx, ref)
	if live == nil || hasFinished(live) || !ref.ID().Is(meta.JobKind) {
		return live, isInPhase("Running")(live), err
	}
	selector := "batch.kubernetes.io/controller-uid=" + tree.UID(live)
	page, _ := api.List(ctx, meta.MustBuiltin("", "Pod"), ref.Namespace, metav1.ListOptions{LabelSelector: selector}) // Without the right, its status has to do.
	if isRunning = slices.ContainsFunc(page.Items, isInPhase("Running")); isRunning || !slices.ContainsFunc(page.Items, isInPhase("Succeeded")) {
		return live, isRunning || len(page.Items) == 0 && tree.Int(live, "status", "ready") > 0, nil
	}
	_, err = api.Poll(ctx, jobLag, func() (_ bool, err error) {
		live, err = api.Find(ctx, ref)
		return live == nil || hasFinished(live), err
	})
	return live, false, err
}

func isInPhase(phase string) func(tree.Object) bool {
	return func(pod tree.Object) bool { return tree.String(pod, "status", "phase") == phase }
}
