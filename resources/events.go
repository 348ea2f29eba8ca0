package resources

import (
	"context"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// EventsOption is an option of Events.
type EventsOption interface{ toEvents(*EventsOptions) }

// EventsOptions is what a list of [EventsOption] resolves into.
type EventsOptions struct{ CommonOptions }

// ResolveEvents gathers options, for another implementation of [Resource].
func ResolveEvents(opts ...EventsOption) EventsOptions { return resolve(opts, EventsOption.toEvents) }

func (n Namespace) toEvents(o *EventsOptions)   { o.Namespace = string(n) }
func (c ClockOption) toEvents(o *EventsOptions) { o.Clock = c.clock }

func (c core) events(ctx context.Context, client kubernetes.Interface, o EventsOptions) ([]corev1.Event, error) {
	_, ref, _ := c.locate(ctx, client, o.CommonOptions)
	return nil, c.named(ref, jujuerrors.NotImplemented)
}
