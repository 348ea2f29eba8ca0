package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

const (
	// listFrom is the number of objects of one kind and namespace from which a list is tried.
	listFrom = 4
	// listedPerRead is how many listed objects cost about as much as one single read.
	listedPerRead = 8
)

// read fetches the live state of each op, beyond what known holds, and then
// runs the checks that need it. It returns those problems with the earlier ones.
func (b *batch) read(ctx context.Context, known map[resources.ID]tree.Object, problems []error) error {
	if err := b.readLive(ctx, known); err != nil {
		return errors.Join(append(problems, err)...)
	}
	more, err := b.preflight(ctx)
	return errors.Join(append(append(problems, more...), err)...)
}

func (o *op) setLive(obj tree.Object) {
	o.live = &resources.Live{ID: o.key}
	if obj != nil {
		o.live.Object = &unstructured.Unstructured{Object: obj}
	}
}

func (b *batch) readLive(ctx context.Context, known map[resources.ID]tree.Object) error {
	var groups [][]*op
	index := map[kube.Ref]int{}
	for _, o := range b.ops {
		o.live = nil
		switch obj := known[o.key]; {
		case o.follows || o.started || o.inspection == nil:
		case kube.IsKindAbsent(o.unserved):
			o.setLive(nil)
		case o.unserved != nil:
		case obj != nil && tree.GVK(obj) == o.kind.GroupVersionKind:
			o.setLive(obj)
		default:
			collection := o.kind.Ref(o.key.Namespace, "")
			if _, ok := index[collection]; !ok {
				index[collection], groups = len(groups), append(groups, nil)
			}
			groups[index[collection]] = append(groups[index[collection]], o)
		}
	}
	rest := make([][]*op, len(groups))
	err := eachErr(indices(groups), b.Concurrency, func(i int) (err error) {
		rest[i], err = b.list(ctx, groups[i])
		return err
	})
	if err != nil {
		return err
	}
	return eachErr(slices.Concat(rest...), b.Concurrency, func(o *op) error {
		obj, err := b.api.Find(ctx, o.ref())
		if err == nil {
			o.setLive(obj)
		}
		return b.readFailure([]*op{o}, err)
	})
}

func indices[T any](items []T) []int {
	all := make([]int, len(items))
	for i := range all {
		all[i] = i
	}
	return all
}

// list reads a group through its collection while that is cheaper than single
// reads, and returns the ops that are still to be read.
func (b *batch) list(ctx context.Context, group []*op) ([]*op, error) {
	if len(group) < listFrom {
		return group, nil
	}
	missing := make(map[string]*op, len(group))
	for _, o := range group {
		missing[o.key.Name] = o
	}
	opts := metav1.ListOptions{Limit: int64(2*len(group) + 16)}
	for {
		page, err := b.api.ListPage(ctx, group[0].kind, group[0].key.Namespace, opts)
		if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsResourceExpired(err) {
			break
		} else if err != nil {
			return nil, b.readFailure(group, err)
		}
		for _, obj := range page.Items {
			if o := missing[tree.Name(obj)]; o != nil {
				o.setLive(obj)
				delete(missing, o.key.Name)
			}
		}
		if page.Continue == "" {
			for _, o := range missing {
				o.setLive(nil)
			}
		}
		if page.RemainingItemCount == nil || *page.RemainingItemCount > int64(listedPerRead*len(missing)) {
			break
		}
		opts.Continue, opts.Limit = page.Continue, *page.RemainingItemCount
	}
	return where(group, func(o *op) bool { return o.live == nil }), nil
}

// readFailure returns the error that ends the run, or nil if the ops can go on unread.
func (b *batch) readFailure(ops []*op, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jujuerrors.NotSupported):
		for _, o := range ops {
			o.unserved, o.kind = err, b.definedKind(o.kind.GroupVersionKind)
		}
		return nil
	case stageOf(ops[0].key) == custom && apierrors.IsInternalError(err):
		return nil // an earlier stage may mend its conversion webhook
	}
	ops[0].Action, ops[0].Err = Failed, fmt.Errorf("%s: %w", ops[0].ID, err)
	return ops[0].Err
}
