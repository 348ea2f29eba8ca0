package rollout

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/status"
)

// concurrency bounds the writes to pods that are under way at once.
const concurrency = 16

// forEach calls do for 0 to n-1, some at a time. It goes on after a failure, and returns them all.
func forEach(ctx context.Context, n int, do func(i int) error) error {
	errs := make([]error, n)
	var workers errgroup.Group
	workers.SetLimit(concurrency)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		workers.Go(func() error {
			errs[i] = do(i)
			return nil
		})
	}
	_ = workers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return kube.Classify(ctx.Err())
}

// deletePods deletes those very pods, and never a later one of the same name.
// A pod that is going or gone is no failure.
func (c *call) deletePods(ctx context.Context, pods []Pod) error {
	pods = filter(pods, func(p Pod) bool { return !p.Terminating })
	return forEach(ctx, len(pods), func(i int) error {
		pod := pods[i].Object
		err := c.retry(ctx, func(ctx context.Context) error {
			_, err := c.api.Delete(ctx, kube.MustBuiltin("", "Pod").Ref(pod.Namespace, pod.Name),
				metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
			return err
		})
		if err == nil || apierrors.IsNotFound(err) || kube.IsRace(err) && c.replaced(ctx, pods[i]) {
			return nil
		}
		return fmt.Errorf("deleting pod %s on node %s: %w", pod.Name, status.NodeOf(pod), err)
	})
}

// replaced reports whether the pod is known to be gone, or its name to be another pod's.
func (c *call) replaced(ctx context.Context, p Pod) bool {
	now, err := c.client.CoreV1().Pods(p.Object.Namespace).Get(kube.Quiet(ctx), p.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && now.UID != p.Object.UID
}
