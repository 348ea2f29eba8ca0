// Package run holds the one value that travels in a context. Through it a
// batch or a rollout reaches the write engine, past any type that wraps a
// resource and outside the public API.
package run

import (
	"context"
	"reflect"
	"time"

	"github.com/juju/clock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/tree"
)

// Gate is asked before each write request, and stops it with an error.
type Gate func(ctx context.Context, ref meta.Ref) error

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
	// Cache answers reads in place of the server. It is nil but in a call that began with [BeginCached].
	Cache kube.Cache

	// The other fields belong to one run, and a nested run has its own.

	// GiveUp ends retries once it is closed, while requests that are under way run to their end.
	GiveUp <-chan struct{}
	// Owners remembers which objects own what holds data. It may be nil.
	Owners *guard.Owners
	// Kind describes a kind that an offline dry run must not ask the server about.
	Kind meta.Kind
	// Amend changes what an Apply stores, outside the intent and the record.
	// live is nil for a create. It must not change its arguments.
	Amend func(ref meta.Ref, live, target tree.Object) (tree.Object, error)
	// CheckIntent may refuse a declaration before an Apply writes it. It may be nil.
	CheckIntent func(id meta.ID, intent tree.Object) error
	// Policy stands in for the annotations of the one object that is being applied. It may be nil.
	Policy *Policy
	// Autoscaled reports whether an autoscaler in the batch targets an object.
	Autoscaled func(ref meta.Ref) bool
	// OwnsCanary lets an Apply change a DaemonSet that has a canary.
	OwnsCanary bool
	// Began is when the run began. A failure from before then ends no wait until it has been tried again.
	Began time.Time
	// Scrub hides the values of the run's Secrets in a text. It may be nil.
	Scrub func(string) string
	// Note is told what an undo has left out on purpose, which is no error.
	Note func(text string)
}

// Policy is what a batch has decided for one object.
type Policy struct {
	ID meta.ID
	policy.Policy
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
	r.Session, r.Journal, r.Cache = outer.Session, outer.Journal, outer.Cache
	r.DryRun, r.Offline = r.DryRun || outer.DryRun, r.Offline || outer.Offline
	r.Gate = both(outer.Gate, r.Gate)
	return context.WithValue(ctx, key{}, r)
}

// Begin returns a context whose calls share a session and a journal, those of the run in ctx if there is one.
// They read from the server alone, and so does every call that is nested in them.
func Begin(ctx context.Context) context.Context {
	r := From(ctx)
	if r.Session != nil && r.Cache == nil {
		return ctx
	}
	r.Cache = nil
	return context.WithValue(ctx, key{}, r.begun())
}

// BeginCached is Begin for a call that only reads, and may do so from a cache, which may be nil.
// Within a run it returns ctx, so a wait or a write never comes to rest on a cache.
func BeginCached(ctx context.Context, cache kube.Cache) context.Context {
	r := From(ctx)
	if r.Session != nil {
		return ctx
	}
	r.Cache = cache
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
	return func(ctx context.Context, ref meta.Ref) error {
		if err := outer(ctx, ref); err != nil {
			return err
		}
		return inner(ctx, ref)
	}
}

// API returns the API behind client, as part of the run in ctx. Retries wait on clk; nil means the wall clock.
func API(ctx context.Context, client kubernetes.Interface, clk clock.Clock) *kube.API {
	r := From(ctx)
	return kube.New(client, kube.Options{Clock: clk, Session: r.Session, GiveUp: r.GiveUp, ReadFrom: r.Cache})
}

// IsNil reports whether an interface is nil or holds a nil pointer.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// OnCache begins a call on the client's cache. It is false if the client has none, or if ctx is in a run.
func OnCache(ctx context.Context, client kubernetes.Interface) (context.Context, bool) {
	cache := kube.CacheOf(client)
	if cache == nil || From(ctx).Session != nil {
		return ctx, false
	}
	return BeginCached(ctx, cache), true
}
