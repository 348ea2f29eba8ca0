package resources

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/write"
)

// ScaleOption is an option of [Scale]: [Namespace], [WithClock], [FieldManager] or [DryRun].
type ScaleOption interface{ toScale(*WriteOptions) }

func (n Namespace) toScale(o *WriteOptions)    { o.Namespace = string(n) }
func (c ClockOption) toScale(o *WriteOptions)  { o.Clock = c.clock }
func (m FieldManager) toScale(o *WriteOptions) { o.FieldManager = string(m) }
func (d DryRun) toScale(o *WriteOptions)       { o.DryRun = bool(d) }

// Scale sets spec.replicas of the workload that r names, and does not wait for its pods. Later declarations
// keep that number unless they have replicas of their own. Scale calls only r's ID, and leaves its value alone.
//
// The workload is a Deployment, a StatefulSet, a ReplicaSet, a ReplicationController, or a custom resource whose
// scale subresource writes spec.replicas. Any other is NotSupported, and an absent one is NotFound. Scale patches
// the object itself, so it needs the same rights as Apply and, for a custom resource, the right to get its CRD.
func Scale(ctx context.Context, client kubernetes.Interface, r Resource, replicas int32, opts ...ScaleOption) (Change, error) {
	if run.IsNil(r) {
		return Change{}, notValid("the resource to scale is nil")
	}
	id, o := r.ID(), resolve(opts, ScaleOption.toScale)
	switch {
	case client == nil:
		return Change{}, named(id, nil, notValid("the client is nil"))
	case replicas < 0:
		return Change{}, named(id, nil, notValid("cannot be scaled to %d replicas", replicas))
	}
	api := run.API(ctx, client, o.Clock)
	kind, err := api.Resolve(ctx, schema.GroupVersionKind{Group: id.Group, Kind: id.Kind})
	if err != nil {
		return Change{}, named(id, nil, err)
	}
	ref := kind.Ref(cmp.Or(id.Namespace, o.Namespace, metav1.NamespaceDefault), id.Name)
	result, err := write.Scale(ctx, api, ref, replicas, o.forWrite(ref))
	return changeOf(result, api.Clock(), err), named(idOf(ref), nil, err)
}
