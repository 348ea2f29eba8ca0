package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// Lookup returns a Resource for an object whose kind is named as kubectl names
// it: "DaemonSet", "daemonsets", "ds", "daemonsets.apps" or "ds.v1.apps". It asks
// the server about the kind and does not read the object, so Get it before any
// Apply. An unknown kind is NotSupported.
func Lookup(ctx context.Context, client kubernetes.Interface, kind, name string, opts ...GetOption) (*Object[*unstructured.Unstructured], error) {
	o := ResolveGet(opts...)
	found, err := run.API(ctx, client, o.Clock).KindNamed(ctx, kind)
	if err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(found.GroupVersionKind)
	obj.SetName(name)
	if found.Namespaced {
		obj.SetNamespace(o.Namespace)
	}
	return &Object[*unstructured.Unstructured]{Value: obj, memory: memory{bare: true}}, nil
}

// ListOption is an option of [List]: [Namespace], [AllNamespaces] or [WithClock].
type ListOption interface{ toList(*listOptions) }

type listOptions struct {
	CommonOptions
	allNamespaces bool
}

// AllNamespaces makes [List] look in every namespace, whatever [Namespace] says.
type AllNamespaces bool

func (a AllNamespaces) toList(o *listOptions) { o.allNamespaces = bool(a) }
func (n Namespace) toList(o *listOptions)     { o.Namespace = string(n) }
func (c ClockOption) toList(o *listOptions)   { o.Clock = c.clock }

// List returns the objects of a kind that match a label selector, such as
// "app=web,tier!=cache", sorted by namespace and name. An empty selector matches
// all. The kind is named as for [Lookup].
//
// Each is a *Object[*unstructured.Unstructured] as after a Get, so an Apply sends
// only the edits made since. A malformed selector is NotValid.
func List(ctx context.Context, client kubernetes.Interface, kind, selector string, opts ...ListOption) ([]Resource, error) {
	o := resolve(opts, ListOption.toList)
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, notValid("the selector %q: %w", selector, err)
	}
	api := run.API(ctx, client, o.Clock)
	found, err := api.KindNamed(ctx, kind)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(o.Namespace, metav1.NamespaceDefault)
	if o.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	page, err := api.List(ctx, found, namespace, metav1.ListOptions{LabelSelector: parsed.String()})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", found.Resource, err)
	}
	slices.SortFunc(page.Items, func(a, b tree.Object) int { return meta.IDOf(a).Compare(meta.IDOf(b)) })
	listed := make([]Resource, len(page.Items))
	for i, live := range page.Items {
		obj := &Object[*unstructured.Unstructured]{Value: &unstructured.Unstructured{}}
		if err := obj.core().fill(exchange{answer: live, read: true}); err != nil {
			return nil, err
		}
		listed[i] = obj
	}
	return listed, nil
}
