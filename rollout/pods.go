package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/daemon"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// concurrency bounds the writes to pods that are under way at once.
const concurrency = 16

// forEach calls do for each item, some at a time. It goes on after a failure, and returns them all.
func forEach[T any](ctx context.Context, items []T, do func(item *T) error) error {
	errs := make([]error, len(items))
	parallel.Each(items, concurrency, func(i int, _ T) {
		if ctx.Err() == nil {
			errs[i] = do(&items[i])
		}
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return kube.Classify(ctx.Err())
}

func podRef(pod *corev1.Pod) meta.Ref {
	return meta.MustBuiltin("", "Pod").Ref(pod.Namespace, pod.Name)
}

// deletePods deletes those very pods, and never a later one of the same name.
// A pod that is going or gone is no failure.
func (c *call) deletePods(ctx context.Context, pods []Pod) error {
	return forEach(ctx, filter(pods, func(p Pod) bool { return !p.Terminating }), func(p *Pod) error {
		pod := p.Object
		// With no resource version, the kubelet's writes cannot make the delete lose a race.
		identity := tree.Object{"apiVersion": "v1", "kind": "Pod", "metadata": tree.Object{"namespace": pod.Namespace, "name": pod.Name, "uid": string(pod.UID)}}
		_, err := write.Delete(ctx, c.api, podRef(pod), write.DeleteOptions{Options: c.writeOptions(identity)})
		if err == nil || c.isGoing(ctx, pod) {
			return nil
		}
		return fmt.Errorf("deleting pod %s on node %s: %w", pod.Name, daemon.NodeOf(pod), err)
	})
}

// isGoing reports whether a pod is known to be gone or on its way out. It lists, since a rollout needs no right to get pods.
func (c *call) isGoing(ctx context.Context, pod *corev1.Pod) bool {
	list := observe.NewServer(ctx, c.api).List(observe.ScopeOf(podRef(pod)))[0]
	return list.Err == nil && !slices.ContainsFunc(observe.OfType[*corev1.Pod](list), func(now *corev1.Pod) bool {
		return now.Name == pod.Name && now.UID == pod.UID && now.DeletionTimestamp == nil
	})
}
