package applier

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// watcher is one call of Watch. It reads the set from a cache whenever that has changed, and compares it with what it last saw.
type watcher struct {
	client  kubernetes.Interface
	opts    []Option
	options Options // what opts resolve into
	view    *observe.View
	clock   clock.Clock

	known     map[meta.ID]*watched
	missing   map[meta.ID]bool // those that have been reported, and have not come back
	units     units
	hadParent bool
	lease     lease.Sighting
	// isUnsure is true while a member is absent, and it is too early to call it missing.
	isUnsure bool
}

// watched is a member as it was last seen.
type watched struct {
	live tree.Object
	// report is nil until the member has been reported as found.
	report *status.Report
	// fields and managers hold the changes by others that have not been reported.
	fields, managers []string
}

// setState is a set as one read found it. Of what has its label, it holds only the members.
type setState struct {
	set.Found
	lease meta.Ref
}

func (w *watcher) read(ctx context.Context) (setState, error) {
	store, err := openSet(ctx, w.client, w.options.Set, w.opts)
	if err != nil {
		return setState{}, err
	}
	found, err := store.Read(ctx, nil)
	maps.DeleteFunc(found.Labelled, func(_ meta.ID, obj tree.Object) bool { return !found.HasMember(obj) })
	return setState{found, store.LeaseRef()}, err
}

// look returns what has happened since the last call.
func (w *watcher) look(ctx context.Context) ([]Event, error) {
	// Each state in between counts. A mend that is followed by the same drift leaves the object as it was last seen.
	for _, obj := range w.view.Reset() {
		if id := meta.IDOf(obj); w.known[id] != nil || w.missing[id] {
			w.see(id, obj)
		}
	}
	cached := run.BeginCached(ctx, w.client, w.view)
	state, err := w.read(cached)
	if err != nil {
		return nil, err
	}
	for id, obj := range state.Labelled {
		w.see(id, obj)
	}
	events, err := w.judgeMembers(cached, state)
	absences, absenceErr := w.judgeAbsences(ctx, state)
	departures := w.units.forgetUnless(func(id meta.ID) bool { return w.known[id] != nil })
	return slices.Concat(events, absences, departures), errors.Join(err, absenceErr)
}

func (w *watcher) see(id meta.ID, obj tree.Object) {
	delete(w.missing, id)
	m := w.known[id]
	switch {
	case m == nil:
		w.known[id] = &watched{live: obj}
	case !observe.Precedes(obj, m.live) && !tree.Identical(obj, m.live):
		fields, managers := merge.ChangedByOthers(m.live, obj, w.options.FieldManager)
		m.live, m.fields, m.managers = obj, sortedUnion(m.fields, fields), sortedUnion(m.managers, managers)
	}
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// judgeMembers returns the events of the members that exist.
func (w *watcher) judgeMembers(ctx context.Context, state setState) (events []Event, err error) {
	ids := slices.SortedFunc(maps.Keys(state.Labelled), meta.ID.Compare)
	members := make([]resources.Resource, len(ids))
	for i, id := range ids {
		members[i] = declare.Identity(state.Labelled[id])
	}
	for i, result := range resources.ComputeStatuses(ctx, w.client, members, w.clock.Now(), w.statusOptions()...) {
		if result.Err == nil {
			events = append(events, w.known[ids[i]].events(result)...)
		} else if !errors.Is(result.Err, jujuerrors.NotFound) { // which the next read shows
			err = errors.Join(err, result.Err)
		}
		if result.Err == nil && w.options.WatchUnits {
			changes, unread := w.units.update(result)
			events, err = append(events, changes...), errors.Join(err, unread)
		}
	}
	return events, err
}

func (w *watcher) statusOptions() []resources.StatusOption {
	opts := []resources.StatusOption{resources.WithClock(w.options.Clock)}
	for _, opt := range w.options.WaitOptions {
		if opt, ok := opt.(resources.StatusOption); ok {
			opts = append(opts, opt)
		}
	}
	if w.options.WatchUnits {
		opts = append(opts, resources.PodReports(true))
	}
	return opts
}

// events returns what has not been reported of a member, given its latest report.
func (m *watched) events(result resources.StatusResult) []Event {
	var events []Event
	add := func(eventType EventType, fields, managers []string) {
		events = append(events, Event{Type: eventType, ID: result.ID, Report: result.Report, Fields: fields, Managers: managers})
	}
	if m.report == nil {
		add(MemberFound, nil, nil)
	}
	if len(m.fields) > 0 {
		add(MemberChanged, m.fields, m.managers)
	}
	if m.report != nil && (m.report.Status != result.Report.Status || m.report.Message != result.Report.Message) {
		add(StatusChanged, nil, nil)
	}
	m.report, m.fields, m.managers = &result.Report, nil, nil
	return events
}

// judgeAbsences returns the events of what is absent. Watches lag by different times, so an absence that
// the cache shows may be a member that a run is about to create, or has pruned. Only the server can tell.
func (w *watcher) judgeAbsences(ctx context.Context, cached setState) ([]Event, error) {
	w.hadParent = w.hadParent || cached.Exists()
	if w.isUnsure = len(w.absent(cached)) > 0; !w.isUnsure {
		w.forgetFormer(cached)
		return nil, nil
	}
	if isRunning, err := w.isRunning(run.BeginCached(ctx, w.client, w.view), cached); isRunning || err != nil {
		return nil, err
	}
	ctx = run.Begin(ctx, kube.ServerOf(w.client))
	fresh, err := w.read(ctx)
	if err != nil {
		return nil, err
	}
	if isSettled, err := w.isSettled(ctx, fresh); !isSettled {
		return nil, err
	}
	var events []Event
	confirmed := sets.New(w.absent(fresh)...)
	for _, id := range w.absent(cached) {
		if confirmed.Has(id) {
			events = append(events, w.noteMissing(id, fresh))
		}
	}
	w.isUnsure = len(w.absent(cached)) > 0
	return events, nil
}

// absent returns what the set should have, does not have, and has not been reported as missing.
func (w *watcher) absent(state setState) []meta.ID {
	if !state.Exists() {
		if w.hadParent {
			return []meta.ID{state.ParentRef().ID()}
		}
		return nil
	}
	expected := state.List
	if expected == nil { // Only what this watch has seen can be missed.
		expected = set.List{}
		for id, m := range w.known {
			expected[id] = set.StandingOf(id, m.live)
		}
	}
	return slices.DeleteFunc(state.Unseen(expected), func(id meta.ID) bool { return w.missing[id] })
}

// forgetFormer forgets the members that have left the set.
func (w *watcher) forgetFormer(state setState) {
	maps.DeleteFunc(w.known, func(id meta.ID, _ *watched) bool { return state.Labelled[id] == nil })
	maps.DeleteFunc(w.missing, func(id meta.ID, _ bool) bool { return !state.List.Of(id).IsMember() })
}

// isRunning reports whether a run of the set is under way. Someone who may not read its Lease sees none.
func (w *watcher) isRunning(ctx context.Context, state setState) (bool, error) {
	if latest, _ := state.Runs.Latest(); latest.State == set.Suspended && latest.NoBlock { // It holds no Lease between its calls.
		return true, nil
	}
	api := run.API(ctx, w.client, w.options.Clock)
	object, err := api.Find(ctx, state.lease)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && w.lease.IsHeld(object, api.Clock().Now()), err
}

// isSettled reports whether no run was under way when a state was read. One that has ended since has changed the parent.
func (w *watcher) isSettled(ctx context.Context, state setState) (bool, error) {
	if isRunning, err := w.isRunning(ctx, state); isRunning || err != nil {
		return false, err
	}
	parent, err := w.options.api(ctx, w.client).Find(ctx, state.ParentRef())
	return err == nil && tree.Version(parent) == tree.Version(state.Object), err
}

func (w *watcher) noteMissing(id meta.ID, state setState) Event {
	message := "not found, or no longer labelled as a member"
	if id == state.ParentRef().ID() {
		message, w.hadParent = "set "+state.String()+" no longer exists", false
		clear(w.known)
	} else {
		w.missing[id] = true
		delete(w.known, id)
	}
	return Event{Type: MemberMissing, ID: resources.ID(id), Report: status.Report{Status: status.Unknown, Message: message}}
}
