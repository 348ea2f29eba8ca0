package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

const restartedAtAnnotation = "kubectl.kubernetes.io/restartedAt"

// Restart has the controller replace every pod of a DaemonSet, a Deployment or a StatefulSet,
// by the stamp that `kubectl rollout restart` puts on the template. The stamp outlives later applies. It
// does not wait for the pods, and under OnDelete none is replaced until it is
// deleted, as the Change then warns. During a canary, and for a Deployment
// that is paused, it is [resources.ErrConflict].
func Restart(ctx context.Context, client kubernetes.Interface, id resources.ID, opts ...Option) (resources.Change, error) {
	c, optionErr := newCall(ctx, client, opts)
	id, err := c.completeWorkload(id)
	if err = cmp.Or(err, named(id, optionErr)); err != nil {
		return resources.Change{}, err
	}
	path := []string{"spec", "template", "metadata", "annotations", restartedAtAnnotation}
	var stamp string
	change, err := c.edit(ctx, id, func(live tree.Object) (tree.Object, error) {
		if tree.At(live, "spec", "paused") == true {
			return nil, conflict("it is paused, so no pod would restart; resume it first")
		}
		if stamp == "" {
			stamp = nextStamp(tree.String(live, path...), c.now())
		}
		return tree.With(live, stamp, path...), refuseInCanary(live)
	})
	if change.After != nil && heldByOnDelete(change.After.Object) {
		change.Warnings = append(change.Warnings, "the update strategy is OnDelete, so no pod restarts until it is deleted")
	}
	if change.After != nil && tree.Int(change.After.Object, "spec", "updateStrategy", "rollingUpdate", "partition") > 0 {
		change.Warnings = append(change.Warnings, "the pods below the update strategy's partition do not restart")
	}
	return change, named(id, err)
}

// completeWorkload is complete for a call that takes any kind with a pod template and a rollout.
func (c *call) completeWorkload(id resources.ID) (resources.ID, error) {
	id = c.withDefaults(id)
	if id.Group != appsv1.GroupName || !slices.Contains([]string{daemonSetKind, "Deployment", statefulSetKind}, id.Kind) {
		return id, named(id, ofKind(jujuerrors.NotSupported, "only a Deployment, a StatefulSet or a DaemonSet of the group apps can be restarted"))
	}
	return id, checkName(id)
}

// nextStamp is later than the last stamp: an equal one would restart nothing.
func nextStamp(last string, now time.Time) string {
	now = now.Truncate(time.Second)
	if previous, err := time.Parse(time.RFC3339, last); err == nil && !now.After(previous) {
		now = previous.Add(time.Second)
	}
	return now.UTC().Format(time.RFC3339)
}
