package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/kube"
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

// ListOption is an option of [List] and [ListOf]: [Namespace], [AllNamespaces], [WithClock] or, for the latter, [WithScheme].
type ListOption interface{ toList(*listOptions) }

type listOptions struct {
	CommonOptions
	allNamespaces bool
	scheme        *runtime.Scheme
}

// AllNamespaces makes [List] look in every namespace, whatever [Namespace] says.
//
// [List] and [ListOf] take it.
type AllNamespaces bool

func (a AllNamespaces) toList(o *listOptions) { o.allNamespaces = bool(a) }
func (n Namespace) toList(o *listOptions)     { o.Namespace = string(n) }
func (c ClockOption) toList(o *listOptions)   { o.Clock = c.clock }

// WithScheme tells [ListOf] the kind of a Go type outside k8s.io/api, such as a custom resource.
//
// [ListOf] takes it.
func WithScheme(scheme *runtime.Scheme) ListOption { return schemeOption{scheme} }

type schemeOption struct{ scheme *runtime.Scheme }

func (s schemeOption) toList(o *listOptions) { o.scheme = s.scheme }

// List returns the objects of a kind that match a label selector, such as
// "app=web,tier!=cache", sorted by namespace and name. An empty selector matches
// all. The kind is named as for [Lookup].
//
// Each is a *Object[*unstructured.Unstructured] as after a Get, so an Apply sends
// only the edits made since. A malformed selector is NotValid. [MetadataOf] gives
// the metadata of each, and [ListOf] returns Go types.
func List(ctx context.Context, client kubernetes.Interface, kind, selector string, opts ...ListOption) ([]Resource, error) {
	o := resolve(opts, ListOption.toList)
	api := run.API(ctx, client, o.Clock)
	list := func() ([]*Object[*unstructured.Unstructured], error) {
		found, err := api.KindNamed(ctx, kind)
		if err != nil {
			return nil, err
		}
		return listLike(ctx, api, found, selector, o, New(&unstructured.Unstructured{}))
	}
	objects, err := list()
	if _, hasChanged := errors.AsType[*kube.UnservedError](err); hasChanged { // The client remembered a CRD as it no longer is.
		objects, err = list()
	}
	if err != nil {
		return nil, err
	}
	listed := make([]Resource, len(objects))
	for i, obj := range objects {
		listed[i] = obj
	}
	return listed, nil
}

// ListOf is [List] for the kind of a Go type, as in ListOf[*corev1.Pod]. A type outside k8s.io/api needs [WithScheme].
func ListOf[T APIObject](ctx context.Context, client kubernetes.Interface, selector string, opts ...ListOption) ([]*Object[T], error) {
	o, goType := resolve(opts, ListOption.toList), reflect.TypeFor[T]()
	if goType.Kind() != reflect.Pointer || goType.Implements(reflect.TypeFor[runtime.Unstructured]()) {
		return nil, notValid("the type %s names no kind; use List", goType)
	}
	var none T
	empty := NewWithScheme(cmp.Or(o.scheme, scheme.Scheme), none)
	if err := empty.memory.schemeKind.err; err != nil {
		return nil, fmt.Errorf("listing %s, whose scheme WithScheme gives: %w", goType, err)
	}
	api := run.API(ctx, client, o.Clock)
	kind, err := api.Resolve(ctx, empty.core().gvk())
	if err != nil {
		return nil, err
	}
	return listLike(ctx, api, kind, selector, o, empty)
}

// listLike reads each object that matches into a copy of empty.
func listLike[T APIObject](ctx context.Context, api *kube.API, kind meta.Kind, selector string, o listOptions, empty *Object[T]) ([]*Object[T], error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, notValid("the selector %q: %w", selector, err)
	}
	namespace := cmp.Or(o.Namespace, metav1.NamespaceDefault)
	if o.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	page, err := api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: parsed.String()})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", kind.Resource, err)
	}
	slices.SortFunc(page.Items, func(a, b tree.Object) int { return meta.IDOf(a).Compare(meta.IDOf(b)) })
	listed := make([]*Object[T], len(page.Items))
	for i, live := range page.Items {
		listed[i] = &Object[T]{Value: deepCopy(empty.Value), memory: empty.memory}
		if err := listed[i].core().fill(exchange{answer: live, read: true}); err != nil {
			return nil, named(ID(meta.IDOf(live)), nil, err)
		}
	}
	return listed, nil
}
