package write

import (
	"context"
	"fmt"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
)

// Scale sets a workload's spec.replicas. The number does not depend on what was read, so no race is a conflict.
func Scale(ctx context.Context, api *kube.API, ref meta.Ref, replicas int32, o Options) (Result, error) {
	if err := checkScalable(ctx, api, ref); err != nil {
		return Result{}, err
	}
	o.Conflicts = Force
	return Edit(ctx, api, ref, func(live tree.Object) (tree.Object, error) {
		if live == nil {
			return nil, observe.Absent(ref)
		}
		return tree.With(live, int64(replicas), "spec", "replicas"), goal.CheckLive(live)
	}, o)
}

// checkScalable refuses a kind that does not have its replicas in spec.replicas, which is the field that a merge keeps.
func checkScalable(ctx context.Context, api *kube.API, ref meta.Ref) error {
	if meta.IsScalable(ref.GroupKind()) {
		return nil
	}
	var crd tree.Object
	if !ref.ID().IsBuiltin() {
		var err error
		if crd, err = api.Find(ctx, meta.CRDs().Ref("", ref.Resource+"."+ref.Group)); err != nil {
			return fmt.Errorf("reading its CRD, which says how it is scaled: %w", err)
		}
	}
	switch path := meta.ReplicasPath(crd, ref.Version); path {
	case ".spec.replicas":
		return nil
	case "":
		return errkind.NotSupported("cannot be scaled, since its kind has no scale subresource")
	default:
		return errkind.NotSupported("has its replicas in %s and not in spec.replicas; set that field with Edit, and declare it with the policy ignore", path[1:])
	}
}
