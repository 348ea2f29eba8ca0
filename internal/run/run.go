// Package run holds the one value that travels in a context. Through it a
// batch or a rollout reaches the write engine, past any type that wraps a
// resource and outside the public API.
package run

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/juju/clock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Gate is asked before each write request, and stops it with an error.
type Gate func(ctx context.Context, ref meta.Ref) error

// ErrUnforeseenWrite is the error of [RefuseWrites].
var ErrUnforeseenWrite = errors.New("it has to be written, which was not foreseen")

// RefuseWrites is the gate of a call that was predicted to write nothing, and so has no Lease or rests on a cache.
func RefuseWrites(context.Context, meta.Ref) error { return ErrUnforeseenWrite }

// Run is what the calls of one run share. Its zero value is a call on its own.
type Run struct {
	// Cluster is shared with a nested run, unless that is on another cluster.
	Cluster

	// A nested run inherits these two, and can only tighten them.

	// DryRun holds even when a wrapper drops the options.
	DryRun bool
	// Gate may be nil.
	Gate Gate

	// The other fields belong to one run, and a nested run has its own.

	// Directive is for the one object that is being written. It may be nil.
	Directive *goal.Directive
	// GiveUp ends retries once it is closed, while requests that are under way run to their end.
	GiveUp <-chan struct{}
	// IsTrial is true for a dry run ahead of the writes, which does not wait for a webhook or an account that those may bring.
	IsTrial bool
	// MayLackRights is true for a dry run that is only looked at. It predicts a write that the user may not make.
	MayLackRights bool
	// Owners remembers which objects own what holds data. It may be nil.
	Owners *guard.Owners
	// Began is when the run began. A failure from before then ends no wait until it has been tried again.
	Began time.Time
	// Look is nil unless a wait is to read once, and not to block.
	Look *Look
	// Expected holds what a wait is to hold each object to.
	Expected map[meta.ID]Expected
	// Secrets are those whose values must not show in a report or a log.
	Secrets []tree.Object
	// Notes takes what an undo has left out on purpose, which is no error. It may be nil.
	Notes *journal.Notes

	isInRun bool
}

// Expected is what a run's writes ask of one object. Its zero value asks nothing.
type Expected struct {
	// Before and Written are the object as the run's write has found it and left it. Each may be nil.
	Before, Written tree.Object
	// Manager and Update are the field manager and the policy of that write.
	Manager string
	Update  policy.Update
	// ExcusesOutdatedPods is true if a later wait of the run judges the pods that a hold leaves in place.
	ExcusesOutdatedPods bool
	// MinReplicas is the minimum of the run's autoscaler for the object.
	MinReplicas int64
}

// Look is one call's part in a wait that lasts for several.
type Look struct {
	// Wait is what the earlier calls have seen. The wait adds to it.
	set.Wait
	IsFirst bool
	// HasNoMemory is true if nothing is stored between the calls, so that each cause's own time has to do.
	HasNoMemory bool
}

// Cluster is what the requests to one API server share.
type Cluster struct {
	// Session holds what the run has learnt of the server.
	Session *kube.Session
	// Journal holds what the run has written.
	Journal *journal.Journal
	// Cache answers reads in place of the server. It is nil but in a call that began with [BeginCached].
	Cache kube.Cache

	server kube.Server
}

type key struct{}

// From returns the run that ctx carries.
func From(ctx context.Context) Run {
	r, _ := ctx.Value(key{}).(Run)
	return r
}

func (r Run) in(ctx context.Context) context.Context {
	r.isInRun = true
	return context.WithValue(ctx, key{}, r)
}

// With returns a context that carries r, nested in the run that ctx carries.
func With(ctx context.Context, r Run) context.Context {
	outer := From(ctx)
	r.Cluster, r.DryRun, r.Gate = outer.Cluster, r.DryRun || outer.DryRun, both(outer.Gate, r.Gate)
	return r.in(ctx)
}

// On returns the run as it holds on a server. What it knows of another cluster does not, and neither does its set.
func (r Run) On(server kube.Server) Run {
	if r.Session != nil && r.server.Is(server) {
		return r
	}
	if r.Session != nil && r.Directive != nil { // What holds a write back stays, in case the server only has a second address.
		outsideSet := *r.Directive
		outsideSet.Set, outsideSet.Membership = set.Set{}, ""
		r.Directive = &outsideSet
	}
	r.Owners = nil
	r.Cluster = Cluster{Session: &kube.Session{}, Journal: &journal.Journal{}, server: server}
	return r
}

// DirectiveFor returns what the run has decided for an object, which may be nothing.
func (r Run) DirectiveFor(id meta.ID) goal.Directive {
	if r.Directive == nil || !r.Directive.IsFor(id) {
		return goal.Directive{}
	}
	return *r.Directive
}

// Begin returns a context whose calls share a session and a journal: those of the run in ctx, if that
// is on the same server. They read from the server alone, and so does every call that is nested in them.
func Begin(ctx context.Context, server kube.Server) context.Context {
	r := From(ctx).On(server)
	r.Cache = nil
	return r.in(ctx)
}

// BeginCached is Begin for a call that only reads, and may do so from a cache, which may be nil.
// Within a run it adds no cache, so a wait or a write never comes to rest on one.
func BeginCached(ctx context.Context, client kubernetes.Interface, cache kube.Cache) context.Context {
	r := From(ctx).On(kube.ServerOf(client))
	if !r.isInRun {
		r.Cache = cache
	}
	return r.in(ctx)
}

// OnCache begins a call on the client's cache. It is false if the client has none, or if ctx is in a run.
func OnCache(ctx context.Context, client kubernetes.Interface) (context.Context, bool) {
	cache := kube.CacheOf(client)
	if cache == nil || From(ctx).isInRun {
		return ctx, false
	}
	return BeginCached(ctx, client, cache), true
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
	r := From(ctx).On(kube.ServerOf(client))
	return kube.New(client, kube.Options{Clock: clk, Session: r.Session, GiveUp: r.GiveUp, IsTrial: r.IsTrial, ReadFrom: r.Cache})
}

// Interruption is why ctx has ended, in the words of its cause. It is nil while ctx lasts.
func Interruption(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err != nil && !errors.Is(cause, err) {
		err = errkind.Reworded(cause, err)
	}
	return kube.Classify(err)
}

// IsNil reports whether an interface is nil or holds a nil pointer.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
