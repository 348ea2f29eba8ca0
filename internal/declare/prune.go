package declare

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/layers"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Prune marks a resource whose delete Sync has queued. The interface Applier cannot gain
// a method to say that, so the mark travels with the value, through any decorator.
func Prune(r resources.Resource) resources.Resource {
	if run.IsNil(r) {
		return r
	}
	return prune{r}
}

type prune struct{ resources.Resource }

func (p prune) Unwrap() resources.Resource { return p.Resource }

func (p prune) Clone() resources.Resource { return Prune(p.Resource.Clone()) }

// String shows none of the content, as the types of package resources do not.
func (p prune) String() string { return p.ID().String() }

// unmarked returns a resource without the marks around it, and reports whether it has one at any depth.
func unmarked(r resources.Resource) (_ resources.Resource, isMarked bool) {
	for layer := range layers.Of(r) {
		_, isMark := layer.(prune)
		isMarked = isMarked || isMark
	}
	for mark, isMark := r.(prune); isMark; mark, isMark = r.(prune) {
		r = mark.Resource
	}
	return r, isMarked
}

// Delete is reached only where a decorator has wrapped the mark, or calls it by itself. If a wrapper
// without Unwrap has hidden the mark from the run, the delete is judged here, late but not never.
func (p prune) Delete(ctx context.Context, client kubernetes.Interface, opts ...resources.DeleteOption) (resources.Change, error) {
	d := run.From(ctx).Directive
	if d == nil || d.IsGuarded || client == nil {
		return p.Resource.Delete(ctx, client, opts...)
	}
	o := resources.ResolveDelete(opts...)
	api := run.API(ctx, client, o.Clock)
	live, err := find(ctx, api, meta.ID(p.ID()), cmp.Or(d.ID.Namespace, o.Namespace, metav1.NamespaceDefault))
	var lost string
	if live != nil && !d.AllowsDataLoss {
		lost, err = guard.Guard{API: api}.HoldsData(ctx, live)
	}
	switch why := goal.WhyProtected(d.Set, live); {
	case err != nil:
		return resources.Change{}, fmt.Errorf("reading whether it holds data: %w", err)
	case why != "":
		return resources.Change{}, &errkind.KeptError{Why: why}
	case lost != "":
		return resources.Change{}, fmt.Errorf("%w: pruning it would destroy %s", resources.ErrHoldsData, lost)
	}
	return p.Resource.Delete(ctx, client, opts...)
}

// find returns nil if the object is absent, and also if the ID is of something that no cluster has.
func find(ctx context.Context, api *kube.API, id meta.ID, namespace string) (live tree.Object, err error) {
	kind, err := api.Resolve(ctx, id.GroupKind().WithVersion(""))
	if err == nil {
		live, err = api.Find(ctx, kind.Ref(cmp.Or(id.Namespace, namespace), id.Name))
	}
	if errors.Is(err, jujuerrors.NotSupported) {
		return nil, nil
	}
	return live, err
}
