package applier

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/juju/clock"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// EventType says what [Watch] has seen. Later releases may add values.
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
	// UnitFound is the first sight of a pod of a member. Like the next two, it needs [WatchUnits].
	UnitFound EventType = "unit-found"
	// UnitChanged is a new status, message, node or address of such a pod.
	UnitChanged EventType = "unit-changed"
	// UnitGone is a pod that is gone or is no longer a member's. One that is replaced under
	// its name is gone, and then found with another UID.
	UnitGone EventType = "unit-gone"
)

// Event is something that has happened to a member of a set.
type Event struct {
	Type EventType
	ID   resources.ID
	// Report is the member's latest report. The status of a missing member is Unknown.
	Report status.Report
	// Fields and Managers are set for [MemberChanged]. They name the fields that have changed, and the field
	// managers that changed them. The server does not record who removed a field, so Managers may be empty.
	Fields, Managers []string
	// Unit is the pod of a [UnitFound], [UnitChanged] or [UnitGone], as it was last seen. It is nil for any other event.
	Unit *status.PodReport
	// NeedsRun is set on the last [MemberChanged] or [MemberMissing] of those that were waiting together. One run mends them all.
	NeedsRun bool
}

func (e Event) isDrift() bool { return e.Type == MemberChanged || e.Type == MemberMissing }

// recheckPeriod is how often a watch judges its members although nothing has changed, since a report can depend on the time.
const recheckPeriod = 15 * time.Second

// Watch yields what happens to the members of a set, until ctx ends or the loop does. It begins with a
// [MemberFound] for each member. If the set does not exist yet, it waits for it. To mend drift, run the set on
// each event that has [Event.NeedsRun]. The loop's body may do that itself, since no event is lost meanwhile.
//
// A write by the [FieldManager] is the set's own, and is not reported as a change. Without that option, so is a
// write by any field manager that has applied the object with davit. Watch also takes [Namespace], [WithClock],
// [WatchUnits], and a [WithWaitOption] that holds a [resources.StatusOption].
//
// Calls that are given one client from [resources.NewCachedClient] share its watches. With any other client, each
// call opens its own. Where watching is forbidden or broken, Watch reads once a second. If a read fails, it yields
// the error and tries again, so break out of the loop to give up.
func Watch(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) iter.Seq2[Event, error] {
	opts = append(slices.Clone(opts), Set(set))
	o := Resolve(opts...)
	return func(yield func(Event, error) bool) {
		w := &watcher{client: client, opts: opts, options: o, known: map[meta.ID]*watched{}, missing: map[meta.ID]bool{}, units: units{}}
		s, err := openSet(run.Begin(ctx, kube.ServerOf(client)), client, set, opts)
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
		w.clock = cmp.Or[clock.Clock](o.Clock, clock.WallClock)
		w.view = cache.NewView(s.Selector())
		defer w.view.Reset()
		w.run(ctx, yield)
	}
}

func (w *watcher) run(ctx context.Context, yield func(Event, error) bool) {
	for {
		events, err := w.look(ctx)
		markLastDrift(events)
		for _, event := range events {
			if ctx.Err() != nil || !yield(event, nil) {
				return
			}
		}
		if ctx.Err() != nil || err != nil && !yield(Event{}, err) {
			return
		}
		period := recheckPeriod
		if err != nil || w.isUnsure || !w.view.Complete() {
			period = observe.PollInterval
		}
		timer := w.clock.NewTimer(period)
		select {
		case <-w.view.Changed():
		case <-timer.Chan():
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

func markLastDrift(events []Event) {
	for i, event := range slices.Backward(events) {
		if event.isDrift() {
			events[i].NeedsRun = true
			return
		}
	}
}
