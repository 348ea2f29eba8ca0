// Package run carries what a batch or a rollout tells the one implementation
// of Apply and Delete, past any type that wraps it and out of the public API.
package run

import (
	"context"
	"reflect"
	"sync"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

// Hooks changes what a write does. Its zero value changes nothing.
type Hooks struct {
	// DryRun holds even when a wrapper drops the options.
	DryRun bool
	// Offline makes a dry run answer by itself, with no write request.
	Offline bool
	// Kind describes a kind that an offline dry run must not ask the server about.
	Kind kube.Kind
	// Gate is asked before each write request, and stops it with an error.
	Gate func(ctx context.Context) error
	// Amend changes what an Apply stores, outside the intent and the record.
	// live is nil for a create. It must not change its arguments.
	Amend func(ref kube.Ref, live, target tree.Object) (tree.Object, error)
	// Autoscaled reports whether an autoscaler in the batch targets an object.
	Autoscaled func(ref kube.Ref) bool
	// OwnsCanary lets the write change a DaemonSet that has a canary.
	OwnsCanary bool
	// Restored maps the UID of each object that undo has made again to its new UID.
	Restored *sync.Map
}

type key struct{}

// With returns a context that carries hooks.
func With(ctx context.Context, hooks Hooks) context.Context {
	return context.WithValue(ctx, key{}, hooks)
}

// From returns the hooks that ctx carries.
func From(ctx context.Context) Hooks {
	hooks, _ := ctx.Value(key{}).(Hooks)
	return hooks
}

// Scales reports whether an autoscaler of the object's namespace targets it.
func Scales(autoscaler tree.Object, ref kube.Ref) bool {
	target := tree.Map(autoscaler, "spec", "scaleTargetRef")
	return target["kind"] == ref.Kind.Kind && target["name"] == ref.Name
}

// IsNil reports whether an interface is nil or holds a nil pointer.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
