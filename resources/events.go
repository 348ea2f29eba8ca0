package resources

import (
	"context"
	"errors"
	"iter"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/events"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
)

// EventsOption is an option of Events and [FollowEvents]: [Namespace], [WithClock] or [OwnedPods].
type EventsOption interface{ toEvents(*EventsOptions) }

// EventsOptions is what a list of [EventsOption] resolves into.
type EventsOptions struct {
	CommonOptions
	OwnedPods bool
}

// ResolveEvents gathers options, for another implementation of [Resource].
func ResolveEvents(opts ...EventsOption) EventsOptions { return resolve(opts, EventsOption.toEvents) }

func (n Namespace) toEvents(o *EventsOptions)   { o.Namespace = string(n) }
func (c ClockOption) toEvents(o *EventsOptions) { o.Clock = c.clock }

// OwnedPods adds the events of the pods that the object owns, directly or
// through built-in workloads, and those of the workloads in between.
//
// [Resource.Events] and [FollowEvents] take it.
type OwnedPods bool

func (p OwnedPods) toEvents(o *EventsOptions) { o.OwnedPods = bool(p) }

func (c core) events(ctx context.Context, client kubernetes.Interface, o EventsOptions) ([]corev1.Event, error) {
	query, err := c.eventsQuery(ctx, client, o)
	if err != nil {
		return nil, err
	}
	list, err := events.List(ctx, client, query)
	return list, kube.Classify(err)
}

// eventsQuery reads the live object, since only its UID tells its events from
// those of an earlier one.
func (c core) eventsQuery(ctx context.Context, client kubernetes.Interface, o EventsOptions) (events.Query, error) {
	api, ref, err := c.locate(ctx, client, o.CommonOptions)
	if err != nil {
		return events.Query{}, c.named(ref, err)
	}
	live, err := api.Get(ctx, ref)
	if err != nil {
		return events.Query{}, c.named(ref, err)
	}
	obj := observe.Decode(live)
	selector, _ := observe.PodSelector(obj)
	return events.Query{
		Kind: ref.Kind.Kind, Namespace: ref.Namespace, Name: ref.Name,
		UID: obj.GetUID(), Created: obj.GetCreationTimestamp().Time,
		OwnedPods: o.OwnedPods, PodSelector: selector, Clock: o.Clock,
	}, nil
}

// FollowEvents yields the events of r's live object, oldest first, and then
// each one that happens or repeats, until ctx ends. An error is the last thing
// yielded; an absent object is NotFound. See [events.Follow].
//
// r must be a resource of this package, or a [Wrapper] of one, or embed one. Any other is NotSupported.
func FollowEvents(ctx context.Context, client kubernetes.Interface, r Resource, opts ...EventsOption) iter.Seq2[corev1.Event, error] {
	return func(yield func(corev1.Event, error) bool) {
		own, ok := coreBehind(r)
		if !ok {
			yield(corev1.Event{}, jujuerrors.WithType(errors.New("only the events of davit's own resources can be followed"), jujuerrors.NotSupported))
			return
		}
		query, err := own.eventsQuery(ctx, client, ResolveEvents(opts...))
		if err != nil {
			yield(corev1.Event{}, err)
			return
		}
		for event, err := range events.Follow(ctx, client, query) {
			if !yield(event, kube.Classify(err)) {
				return
			}
		}
	}
}
