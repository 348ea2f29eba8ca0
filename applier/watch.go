package applier

import (
	"context"
	"iter"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// EventType says what [Watch] has seen.
type EventType string

const (
	// MemberFound is the first sight of a member: when the watch starts, when it joins, and when it is back.
	MemberFound EventType = "found"
	// MemberChanged is a change by someone else to anything but the member's status.
	MemberChanged EventType = "changed"
	// MemberMissing is a member that has been deleted or has lost the set's label, and that no
	// run has pruned. When the set itself goes there is one such event, with the ID of its parent.
	MemberMissing EventType = "missing"
	// StatusChanged is a new status, or a new message, in a member's report.
	StatusChanged EventType = "status"
)

// Event is something that has happened to a member of a set.
type Event struct {
	Type EventType
	ID   resources.ID
	// Report is the member's latest. That of a missing one is Unknown.
	Report status.Report
	// Fields and Managers are for [MemberChanged]: what has changed, and who changed it. A removal names nobody.
	Fields, Managers []string
}

// recheckPeriod is how often a watch judges its members although nothing has changed, since a report can depend on the time.
const recheckPeriod = 15 * time.Second

// Watch yields what happens to the members of a set, until ctx ends or the loop does. It begins
// with a [MemberFound] for each, and waits for a set that does not exist yet. To mend drift, run the
// set on [MemberChanged] and [MemberMissing]. That may be done inside the loop, and no event is lost meanwhile.
//
// A write is someone else's unless it is by the [FieldManager], or without that option by any that has
// applied the object with davit. [Namespace], [WithClock], and the wait options that are status options count too.
//
// With a client from [resources.NewCachedClient], all calls share its watches. With any other, each has its own.
// Where watching is forbidden or broken, it reads once a second. After an error in a read it goes on, unless the loop ends.
func Watch(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) iter.Seq2[Event, error] {
	opts = append(slices.Clone(opts), Set(set))
	o := Resolve(opts...)
	return func(yield func(Event, error) bool) {
		w := &watcher{client: client, opts: opts, options: o, known: map[kube.ID]*watched{}, missing: map[kube.ID]bool{}}
		s, err := openSet(run.Begin(ctx), client, set, opts)
		if err != nil {
			yield(Event{}, err)
			return
		}
		cache, isShared := kube.CacheOf(client).(*observe.Shared)
		if !isShared {
			lifetime, stop := context.WithCancel(ctx)
			cache = observe.NewShared(lifetime, kube.New(client, kube.Options{Clock: o.Clock}), 0)
			defer cache.Wait()
			defer stop()
		}
		w.view = cache.NewView(s.Selector())
		defer w.view.Reset()
		w.run(ctx, s.b.api, yield)
	}
}

func (w *watcher) run(ctx context.Context, api *kube.API, yield func(Event, error) bool) {
	for {
		events, err := w.look(ctx)
		if ctx.Err() != nil {
			return
		}
		for _, event := range events {
			if !yield(event, nil) {
				return
			}
		}
		if err != nil && !yield(Event{}, err) {
			return
		}
		period := recheckPeriod
		if err != nil || w.isUnsure || !w.view.Complete() {
			period = observe.PollInterval
		}
		timer := api.Clock().NewTimer(period)
		select {
		case <-w.view.Changed():
		case <-timer.Chan():
		case <-ctx.Done():
		}
		timer.Stop()
	}
}
