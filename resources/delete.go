package resources

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/write"
)

func (c core) delete(ctx context.Context, client kubernetes.Interface, o DeleteOptions) (Change, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	var change Change
	if err == nil {
		change, err = c.deleteAt(ctx, api, ref, o)
	}
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 {
		ref = c.ref(unserved.Served[0], o.CommonOptions) // any version is the same object
		change, err = c.deleteAt(ctx, api, ref, o)
	} else if ok {
		return c.deleteUnserved(ctx, api)
	}
	if err == nil && !o.DryRun && !run.From(ctx).DryRun {
		c.noteDeletion(change)
	}
	return change, c.named(ref, err)
}

func (c core) deleteAt(ctx context.Context, api *kube.API, ref meta.Ref, o DeleteOptions) (Change, error) {
	propagation, err := o.Propagation.policy()
	if err != nil {
		return Change{}, err
	}
	opts := write.DeleteOptions{Options: o.forWrite(ref), Precondition: c.precondition(), Propagation: propagation}
	if c.last != nil && c.last.read && !c.renamed() {
		opts.Read = c.last.answer
	}
	result, err := write.Delete(ctx, api, ref, opts)
	return changeOf(result, api.Clock(), err), err
}

// deleteUnserved is Delete for a kind that the server does not serve. That is success unless a CRD still holds its objects.
func (c core) deleteUnserved(ctx context.Context, api *kube.API) (Change, error) {
	kind := c.gvk().GroupKind()
	if err := api.ConfirmAbsent(ctx, kind); err != nil && !apierrors.IsForbidden(err) {
		return Change{}, c.named(meta.Ref{}, err)
	}
	return Change{Action: Unchanged, Warnings: []string{"the server has no kind " + kind.String()}}, nil
}

func (p Propagation) policy() (metav1.DeletionPropagation, error) {
	switch p {
	case Background, "":
		return metav1.DeletePropagationBackground, nil
	case Foreground:
		return metav1.DeletePropagationForeground, nil
	case Orphan:
		return metav1.DeletePropagationOrphan, nil
	}
	return "", notValid("the propagation %q is not background, foreground or orphan", p)
}
