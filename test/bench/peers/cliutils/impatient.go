package main

import (
	"context"
	"math"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/polling/event"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/cli-utils/pkg/kstatus/watcher"
	"sigs.k8s.io/cli-utils/pkg/object"
)

// impatient is a status watcher that claims, without looking, that each object has its final status.
// The library cannot be told not to wait, and after a wait that timed out it skips dependent objects.
type impatient struct {
	claim status.Status
	// definitions, if set, does watch the CRDs, since their resources cannot be applied sooner.
	definitions watcher.StatusWatcher
}

// Watch implements watcher.StatusWatcher.
func (w impatient) Watch(ctx context.Context, ids object.ObjMetadataSet, options watcher.Options) <-chan event.Event {
	events := make(chan event.Event, len(ids))
	// A status counts only if it is of the applied generation or a later one.
	latest := &unstructured.Unstructured{}
	latest.SetGeneration(math.MaxInt64)
	var next watcher.StatusWatcher = watcher.BlindStatusWatcher{}
	var watched object.ObjMetadataSet
	for _, id := range ids {
		if w.definitions != nil && id.GroupKind.Kind == "CustomResourceDefinition" {
			next, watched = w.definitions, append(watched, id)
			continue
		}
		claimed := &event.ResourceStatus{Identifier: id, Status: w.claim, Resource: latest}
		events <- event.Event{Type: event.ResourceUpdateEvent, Resource: claimed}
	}
	go func() {
		defer close(events)
		for e := range next.Watch(ctx, watched, options) {
			events <- e
		}
	}()
	return events
}
