package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// typedBackend calls the generated client of a kind, such as AppsV1().DaemonSets(ns).
type typedBackend struct {
	client kubernetes.Interface
	// dynamic is for the kinds that have no generated client. It may be nil.
	dynamic dynamic.Interface
}

// clientFor returns the client of ref's collection. A dynamic one has the methods of a generated one.
func (b typedBackend) clientFor(ref meta.Ref) (reflect.Value, error) {
	kind, ok := meta.TypedKind(ref.GroupVersionKind)
	switch {
	case !ok && b.dynamic == nil:
		return reflect.Value{}, errNeedsServer(ref.GroupVersionKind)
	case !ok:
		return reflect.ValueOf(b.dynamic.Resource(ref.GroupVersion().WithResource(ref.Resource)).Namespace(ref.Namespace)), nil
	}
	return kind.Client(b.client, ref.Namespace), nil
}

// methodOf returns a client's method by a constant name. Any other use of MethodByName keeps the linker from pruning methods.
func methodOf(client reflect.Value, name string) reflect.Value {
	switch name {
	case "Get":
		return client.MethodByName("Get")
	case "List":
		return client.MethodByName("List")
	case "Watch":
		return client.MethodByName("Watch")
	case "Create":
		return client.MethodByName("Create")
	case "Patch":
		return client.MethodByName("Patch")
	case "Delete":
		return client.MethodByName("Delete")
	}
	return reflect.Value{}
}

// call invokes a method of the kind's client and returns its first result.
func (b typedBackend) call(ctx context.Context, ref meta.Ref, method string, args ...any) (any, error) {
	client, err := b.clientFor(ref)
	if err != nil {
		return nil, err
	}
	function := methodOf(client, method)
	if !function.IsValid() {
		return nil, jujuerrors.WithType(fmt.Errorf("%s has no %s", ref.Resource, method), jujuerrors.NotSupported)
	}
	in := []reflect.Value{reflect.ValueOf(ctx)}
	for _, arg := range args {
		in = append(in, reflect.ValueOf(arg))
	}
	out := function.Call(in)
	err, _ = out[len(out)-1].Interface().(error)
	return out[0].Interface(), err
}

func (b typedBackend) object(ctx context.Context, ref meta.Ref, method string, args ...any) (tree.Object, error) {
	typed, err := b.call(ctx, ref, method, args...)
	if err != nil {
		return nil, err
	}
	return encode(ref.Kind, typed)
}

// encode restores the apiVersion and kind, which typed clients leave empty.
func encode(kind meta.Kind, typed any) (tree.Object, error) {
	obj, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	obj["apiVersion"], obj["kind"] = kind.ToAPIVersionAndKind()
	return obj, nil
}

func (b typedBackend) get(ctx context.Context, ref meta.Ref) (tree.Object, error) {
	return b.object(ctx, ref, "Get", ref.Name, metav1.GetOptions{})
}

func (b typedBackend) list(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (Page, error) {
	list, err := b.object(ctx, ref, "List", opts)
	if err != nil {
		return Page{}, err
	}
	return pageOf(list)
}

func (b typedBackend) watch(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (watch.Interface, error) {
	w, err := b.call(ctx, ref, "Watch", opts)
	if err != nil {
		return nil, err
	}
	return newConvertingWatch(ref.Kind, w.(watch.Interface)), nil
}

// newConvertingWatch is like watch.Filter, but its goroutine ends on Stop even when nobody reads.
func newConvertingWatch(kind meta.Kind, source watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case <-proxy.StopChan():
				return
			case event, ok := <-source.ResultChan():
				if !ok {
					return
				}
				if obj, err := encode(kind, event.Object); err == nil && event.Type != watch.Error {
					event.Object = &unstructured.Unstructured{Object: obj}
				}
				select {
				case events <- event:
				case <-proxy.StopChan():
					return
				}
			}
		}
	}()
	return proxy
}

func (b typedBackend) create(ctx context.Context, ref meta.Ref, obj tree.Object, opts WriteOptions) (Answer, error) {
	goType := reflect.TypeFor[unstructured.Unstructured]()
	if kind, ok := meta.TypedKind(ref.GroupVersionKind); ok {
		goType = kind.GoType
	}
	typed := reflect.New(goType).Interface()
	data, err := json.Marshal(obj)
	if err == nil {
		err = json.Unmarshal(data, typed)
	}
	if err != nil {
		return Answer{}, jujuerrors.WithType(err, jujuerrors.NotValid)
	}
	created, err := b.object(ctx, ref, "Create", typed,
		metav1.CreateOptions{FieldManager: opts.Manager, FieldValidation: metav1.FieldValidationStrict})
	return Answer{Object: created}, err
}

func (b typedBackend) patch(ctx context.Context, ref meta.Ref, patchType types.PatchType, patch []byte, opts WriteOptions) (Answer, error) {
	patched, err := b.object(ctx, ref, "Patch", ref.Name, patchType, patch,
		metav1.PatchOptions{FieldManager: opts.Manager, FieldValidation: metav1.FieldValidationStrict})
	return Answer{Object: patched}, err
}

func (b typedBackend) delete(ctx context.Context, ref meta.Ref, opts metav1.DeleteOptions) (Answer, error) {
	_, err := b.call(ctx, ref, "Delete", ref.Name, opts)
	return Answer{}, err
}
