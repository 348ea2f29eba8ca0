package resources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// core is the one implementation behind Object and DaemonSet: a value and what it remembers.
type core struct {
	value APIObject
	*memory
}

func (c core) isUnset() bool { return c.memory == nil }

// memory is what a value knows beyond its fields. Clones share what it points to.
type memory struct {
	source Source
	last   *exchange // nil until the server has filled the value
	bare   bool      // made by Lookup, so its emptiness declares nothing
	// schemeKind is what NewWithScheme found for the value's Go type. It is nil for any other value.
	schemeKind *schemeKind
	deleted    *deletion // nil until a Delete has succeeded
}

// exchange is the last time that the server filled a value. It never changes.
type exchange struct {
	answer tree.Object // whole, with any fields that the Go type lacks
	filled APIObject   // the value as it was then, to tell the edits since
	intent tree.Object // nil for an observation
	read   bool        // by Get, so a later write by someone else is a conflict
}

// gvk trusts the Go type before TypeMeta, which typed clients leave empty.
func (c core) gvk() kschema.GroupVersionKind {
	if c.schemeKind != nil {
		return c.schemeKind.gvk
	}
	if u, isUnstructured := c.value.(*unstructured.Unstructured); isUnstructured {
		return tree.GVK(u.Object)
	}
	if kinds, _, err := scheme.Scheme.ObjectKinds(c.value); err == nil {
		return kinds[0]
	}
	return c.value.GetObjectKind().GroupVersionKind()
}

func (c core) id() ID {
	gvk := c.gvk()
	id := ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: c.value.GetNamespace(), Name: c.value.GetName()}
	if kind, ok := meta.Builtin(gvk); ok && !kind.Namespaced {
		id.Namespace = ""
	}
	return id
}

// locate returns the API and the object's address in it. Its error does not name the object.
func (c core) locate(ctx context.Context, client kubernetes.Interface, o CommonOptions) (*kube.API, meta.Ref, error) {
	api, gvk := run.API(ctx, client, o.Clock), c.gvk()
	if err := c.checkIdentity(); err != nil {
		return api, meta.Ref{}, err
	}
	kind, err := api.Resolve(ctx, gvk)
	return api, c.ref(kind, o), err
}

func (c core) ref(kind meta.Kind, o CommonOptions) meta.Ref {
	return kind.Ref(cmp.Or(c.value.GetNamespace(), o.Namespace, metav1.NamespaceDefault), c.value.GetName())
}

func (c core) checkIdentity() error {
	switch gvk := c.gvk(); {
	case c.schemeKind != nil && c.schemeKind.err != nil:
		return c.schemeKind.err
	case gvk.Kind == "" || gvk.Version == "":
		return notValid("apiVersion and kind are required")
	case c.value.GetName() == "":
		return notValid("metadata.name is required")
	}
	return meta.CheckName(c.value.GetNamespace(), c.value.GetName())
}

// named puts the object before an error. ref may be empty.
func (c core) named(ref meta.Ref, err error) error {
	if ref.Resource == "" {
		return named(c.id(), c.source, err)
	}
	return named(idOf(ref), c.source, err)
}

func (c core) get(ctx context.Context, client kubernetes.Interface, o GetOptions) error {
	ctx = run.BeginCached(ctx, client, kube.CacheOf(client))
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return c.named(ref, err)
	}
	var live tree.Object
	if o.Live.tells(ref) && o.Live.Object != nil {
		live = o.Live.Object.Object
	} else if live, err = api.Get(ctx, ref); err != nil {
		return c.named(ref, err)
	}
	return c.named(ref, c.fill(exchange{answer: live, read: true}))
}

// fill sets the value to the server's answer, and remembers it.
func (c core) fill(e exchange) error {
	if _, ok := c.value.(*unstructured.Unstructured); ok {
		e.filled = wrap(e.answer)
	} else if c.wasFilledWith(e.answer) {
		e.filled = c.last.filled
	} else {
		e.filled = reflect.New(reflect.TypeOf(c.value).Elem()).Interface().(APIObject)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(e.answer, e.filled); err != nil {
			return fmt.Errorf("the server's answer does not fit %T: %w", c.value, err)
		}
	}
	c.assign(copyAnswer(e.filled))
	c.last = &e
	return nil
}

// wasFilledWith is true when a cache gives the very object again, which then need not be converted twice.
func (c core) wasFilledWith(answer tree.Object) bool {
	version := tree.Version(answer)
	return c.last != nil && tree.Identical(c.last.answer, answer) && version != "" && version == c.last.filled.GetResourceVersion()
}

// copyAnswer is deepCopy, except that it shares the field sets in managedFields,
// which are half of an object and which nobody edits.
func copyAnswer(answer APIObject) APIObject {
	u, ok := answer.(*unstructured.Unstructured)
	if !ok {
		return deepCopy(answer)
	}
	writers := slices.Clone(tree.List(u.Object, "metadata", "managedFields"))
	if len(writers) == 0 {
		return deepCopy(answer)
	}
	copied := tree.Copy(tree.Without(u.Object, "metadata", "managedFields"))
	for i, writer := range writers {
		if fields, ok := writer.(tree.Object); ok {
			writers[i] = maps.Clone(fields)
		}
	}
	tree.Map(copied, "metadata")["managedFields"] = writers
	return &unstructured.Unstructured{Object: copied}
}

func (c core) assign(from APIObject) {
	reflect.ValueOf(c.value).Elem().Set(reflect.ValueOf(from).Elem())
}

// deepCopy does not panic on a hand-built unstructured object that holds an int or a []string.
func deepCopy[T APIObject](in T) T {
	var copied runtime.Object
	if u, ok := APIObject(in).(*unstructured.Unstructured); ok {
		copied = &unstructured.Unstructured{Object: tree.Copy(u.Object)}
	} else {
		copied = in.DeepCopyObject()
	}
	if out, ok := copied.(T); ok {
		return out
	}
	return in // a type that only embeds an object
}
