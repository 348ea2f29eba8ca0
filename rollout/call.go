package rollout

import (
	"cmp"
	"context"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

const daemonSetKind = "DaemonSet"

// call is what the steps of one exported function share.
type call struct {
	options
	client kubernetes.Interface
	api    *kube.API
}

// newCall resolves the options. takes is as for resolve.
func newCall(ctx context.Context, client kubernetes.Interface, opts []Option, takes ...string) (*call, error) {
	o, err := resolve(opts, takes...)
	return &call{options: o, client: client, api: run.API(ctx, client, o.clock)}, err
}

// callOn is newCall for one DaemonSet, whose complete ID it returns.
func callOn(ctx context.Context, client kubernetes.Interface, id resources.ID, opts []Option, takes ...string) (*call, resources.ID, error) {
	c, optionErr := newCall(ctx, client, opts, takes...)
	id, err := c.complete(id)
	return c, id, cmp.Or(err, named(id, optionErr))
}

// complete fills in what an ID leaves out, and refuses one of another kind.
func (c *call) complete(id resources.ID) (resources.ID, error) {
	id.Kind, id.Group = cmp.Or(id.Kind, daemonSetKind), cmp.Or(id.Group, appsv1.GroupName)
	id.Namespace = cmp.Or(id.Namespace, c.namespace, metav1.NamespaceDefault)
	switch {
	case !isDaemonSet(id):
		return id, named(id, ofKind(jujuerrors.NotSupported, "only a DaemonSet of the group apps has a rollout by node"))
	case id.Name == "":
		return id, named(id, notValid("the name is empty"))
	}
	return id, named(id, kube.CheckName(id.Namespace, id.Name))
}

func isDaemonSet(id resources.ID) bool {
	return id.Kind == daemonSetKind && id.Group == appsv1.GroupName
}

func refOf(id resources.ID) kube.Ref {
	return kube.MustBuiltin(appsv1.GroupName, daemonSetKind).Ref(id.Namespace, id.Name)
}

func (c *call) now() time.Time { return c.api.Clock().Now() }

// edit brings the DaemonSet to what goal makes of it, through the retries and
// preconditions of Apply and with its records left alone. goal is asked again
// after a lost race or a lost answer, so it must recognise its own work.
func (c *call) edit(ctx context.Context, id resources.ID, goal func(live tree.Object) (tree.Object, error)) (resources.Change, error) {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(refOf(id).GroupVersionKind)
	stub.SetNamespace(id.Namespace)
	stub.SetName(id.Name)
	observation := resources.New(stub)
	if err := observation.Get(ctx, c.client, resources.WithClock(c.clock)); err != nil {
		return resources.Change{}, err
	}
	read := observation.Value.DeepCopy()
	amend := func(_ kube.Ref, live, _ tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(read.Object) {
			return nil, errDeleted()
		}
		return goal(live)
	}
	return observation.Apply(run.With(ctx, run.Run{OwnsCanary: true, Amend: amend}), c.client,
		resources.WithClock(c.clock), resources.FieldManager(c.manager), resources.ForceConflicts, resources.Live{ID: id, Object: read})
}

func errDeleted() error { return ofKind(jujuerrors.NotFound, "it has been deleted") }
