// Package run holds the one value that travels in a context. Through it a
// batch or a rollout reaches the write engine, past any type that wraps a
// resource and outside the public API.
package run

import (
	"context"
	"reflect"

	"github.com/juju/clock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

// Gate is asked before each write request, and stops it with an error.
type Gate func(ctx context.Context, ref kube.Ref) error

// Run is what the calls of one run share. Its zero value is a call on its own.
type Run struct {
	// A nested run inherits the fields of this first group, and can only tighten them.

	// Session holds what the run has learnt of the server.
	Session *kube.Session
	// Journal holds what the run has written.
	Journal *journal.Journal
	// DryRun holds even when a wrapper drops the options.
	DryRun bool
	// Offline makes a dry run answer by itself, with no write request.
	Offline bool
	// Gate may be nil.
	Gate Gate

	// The other fields belong to one run, and a nested run has its own.

	// GiveUp ends retries once it is closed, while requests that are under way run to their end.
	GiveUp <-chan struct{}
	// Owners remembers which objects own what holds data. It may be nil.
	Owners *guard.Owners
	// Kind describes a kind that an offline dry run must not ask the server about.
	Kind kube.Kind
	// Amend changes what an Apply stores, outside the intent and the record.
	// live is nil for a create. It must not change its arguments.
	Amend func(ref kube.Ref, live, target tree.Object) (tree.Object, error)
	// Autoscaled reports whether an autoscaler in the batch targets an object.
	Autoscaled func(ref kube.Ref) bool
	// OwnsCanary lets an Apply change a DaemonSet that has a canary.
	OwnsCanary bool
	// Note is told what an undo has left out on purpose, which is no error.
	Note func(text string)
}

type key struct{}

// From returns the run that ctx carries.
func From(ctx context.Context) Run {
	r, _ := ctx.Value(key{}).(Run)
	return r
}

// With returns a context that carries r, nested in the run that ctx carries.
func With(ctx context.Context, r Run) context.Context {
	outer := From(ctx).begun()
	r.Session, r.Journal = outer.Session, outer.Journal
	r.DryRun, r.Offline = r.DryRun || outer.DryRun, r.Offline || outer.Offline
	r.Gate = both(outer.Gate, r.Gate)
	return context.WithValue(ctx, key{}, r)
}

// Begin returns a context whose calls share a session and a journal. Within a run, that is ctx.
func Begin(ctx context.Context) context.Context {
	r := From(ctx)
	if r.Session != nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, r.begun())
}

func (r Run) begun() Run {
	if r.Session == nil {
		r.Session, r.Journal = &kube.Session{}, &journal.Journal{}
	}
	return r
}

func both(outer, inner Gate) Gate {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(ctx context.Context, ref kube.Ref) error {
		if err := outer(ctx, ref); err != nil {
			return err
		}
		return inner(ctx, ref)
	}
}

// API returns the API behind client, as part of the run in ctx. Retries wait on clk; nil means the wall clock.
func API(ctx context.Context, client kubernetes.Interface, clk clock.Clock) *kube.API {
	r := From(ctx)
	return kube.New(client, kube.Options{Clock: clk, Session: r.Session, GiveUp: r.GiveUp})
}

// IsNil reports whether an interface is nil or holds a nil pointer.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
