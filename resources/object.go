package resources

import (
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/status"
)

// APIObject is a pointer to a Kubernetes object: a type from k8s.io/api, an
// *unstructured.Unstructured, or another Go type whose TypeMeta is filled in or that is given to [NewWithScheme].
type APIObject interface {
	runtime.Object
	metav1.Object
}

// Object is a [Resource] of any kind. It is not safe for concurrent use; give each goroutine a Clone.
type Object[T APIObject] struct {
	// Value is the object. Edit it and Apply again. Apply and Get fill it in place.
	Value T

	memory memory
}

// New returns a Resource that declares a copy of in.
//
// A typed value cannot declare the zero value of a plain field, such as
// hostNetwork: false. An unstructured one can. A resource version or UID in the
// value is a precondition, so clear them in an object that was read elsewhere.
func New[T APIObject](in T) *Object[T] {
	if v := reflect.ValueOf(in); v.Kind() == reflect.Pointer && v.IsNil() {
		in, _ = reflect.New(v.Type().Elem()).Interface().(T)
	}
	return &Object[T]{Value: deepCopy(in)}
}

// NewWithScheme is [New] for any Go type that scheme knows, such as a custom resource or a CRD. The value needs no
// TypeMeta, unless scheme has its type under several kinds. If scheme cannot name the kind, every call on the
// Resource fails with NotValid, and a batch that holds it does not start.
func NewWithScheme[T APIObject](scheme *runtime.Scheme, in T) *Object[T] {
	o := New(in)
	if _, namesItsKind := APIObject(o.Value).(runtime.Unstructured); namesItsKind {
		return o
	}
	gvk, err := kindIn(scheme, o.Value)
	o.memory.schemeKind = &schemeKind{gvk, err}
	if err == nil {
		o.Value.GetObjectKind().SetGroupVersionKind(gvk)
	}
	return o
}

// schemeKind is the kind of a Go type, or why a scheme does not give it.
type schemeKind struct {
	gvk schema.GroupVersionKind
	err error
}

// kindIn returns, with an error, the name of the Go type for a kind, so that errors can name the object.
func kindIn(scheme *runtime.Scheme, value APIObject) (schema.GroupVersionKind, error) {
	unknown := schema.GroupVersionKind{Kind: reflect.Indirect(reflect.ValueOf(value)).Type().Name()}
	if scheme == nil {
		return unknown, notValid("the scheme is nil")
	}
	kinds, _, err := scheme.ObjectKinds(value)
	stated := value.GetObjectKind().GroupVersionKind()
	switch {
	case err != nil:
		return unknown, notValid("the scheme does not know the type %T; add it with its package's AddToScheme", value)
	case slices.Contains(kinds, stated):
		return stated, nil
	case len(kinds) > 1:
		return unknown, notValid("the scheme knows the type %T as each of %q; set its TypeMeta to one", value, kinds)
	case kinds[0].Version == runtime.APIVersionInternal:
		return unknown, notValid("%T is an internal type, which no server serves; use that of a version", value)
	}
	return kinds[0], nil
}

// core is zero for a nil Object, as in a type that embeds one and leaves it unset.
func (o *Object[T]) core() core {
	if o == nil {
		return core{}
	}
	return core{o.Value, &o.memory}
}

// ID identifies the object.
func (o *Object[T]) ID() ID { return o.core().id() }

// String names the object and shows none of its content.
func (o *Object[T]) String() string { return o.ID().String() }

// Clone returns a deep copy, with its intent.
func (o *Object[T]) Clone() Resource { return &Object[T]{Value: deepCopy(o.Value), memory: o.memory} }

// SetSource makes errors say where the object was written down.
func (o *Object[T]) SetSource(source Source) { o.memory.source = source }

// Inspect implements [Inspector].
func (o *Object[T]) Inspect() Inspection { return o.core().inspect() }

// CanDryRun implements [DryRunner].
func (o *Object[T]) CanDryRun(queued Resource) bool { return queued == Resource(o) }

// Apply implements [Resource].
func (o *Object[T]) Apply(ctx context.Context, client kubernetes.Interface, opts ...ApplyOption) (Change, error) {
	return o.core().apply(ctx, client, ResolveApply(opts...))
}

// Get implements [Resource].
func (o *Object[T]) Get(ctx context.Context, client kubernetes.Interface, opts ...GetOption) error {
	return o.core().get(ctx, client, ResolveGet(opts...))
}

// Delete implements [Resource].
func (o *Object[T]) Delete(ctx context.Context, client kubernetes.Interface, opts ...DeleteOption) (Change, error) {
	return o.core().delete(ctx, client, ResolveDelete(opts...))
}

// Events implements [Resource].
func (o *Object[T]) Events(ctx context.Context, client kubernetes.Interface, opts ...EventsOption) ([]corev1.Event, error) {
	return o.core().events(ctx, client, ResolveEvents(opts...))
}

// ComputeStatus implements [Resource].
func (o *Object[T]) ComputeStatus(ctx context.Context, client kubernetes.Interface, now time.Time, opts ...StatusOption) (status.Report, error) {
	return o.core().computeStatus(ctx, client, now, ResolveStatus(opts...))
}
