package observe

import (
	"cmp"
	"context"
	"errors"
	"time"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	// PollInterval is how often what cannot be watched is read, and how often
	// a broken watch is opened again.
	PollInterval = time.Second
	// RefusalsTolerated is how often in a row a read that once worked may be
	// refused. A server that has just restarted does not know its roles yet.
	RefusalsTolerated = 5
	// refusalInterval is how long a refusal to list or watch is taken to stand.
	refusalInterval = 30 * time.Second
	// defaultMaxSilence is how long a watch may say nothing before a list checks on it.
	defaultMaxSilence = 10 * time.Second
	// silencePerObject spares a large collection, whose lists cost more.
	silencePerObject = 10 * time.Millisecond
	// watchSeconds makes the server end a watch, so that one on a dead link is found out.
	watchSeconds = 120
	// longestQuiet is how long watches that end on time, and bring nothing, are believed. A proxy may be dropping their events.
	longestQuiet = 15 * time.Minute
)

// Scope is the objects of one collection that match two selectors, which may be empty.
type Scope struct {
	Collection     meta.Ref
	Labels, Fields string
}

// ScopeOf returns the scope that holds one object.
func ScopeOf(ref meta.Ref) Scope {
	return Scope{Collection: collectionOf(ref), Fields: fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name).String()}
}

// EventsAbout returns the scope of the events about any object of one name.
func EventsAbout(namespace, name string) Scope {
	return Scope{Collection: meta.MustBuiltin("", "Event").Ref(namespace, ""), Fields: fields.OneTermEqualSelector("involvedObject.name", name).String()}
}

// ListOptions returns the scope's selectors.
func (s Scope) ListOptions() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields}
}

// List reads every page of the scope. The fake ignores field selectors.
func (s Scope) List(ctx context.Context, api *kube.API) (kube.Page, error) {
	return api.Compact().List(ctx, s.Collection.Kind, s.Collection.Namespace, s.ListOptions())
}

// Update is a feed's news: a whole list, one change, or a failure to list.
type Update struct {
	Items []tree.Object
	// Change is empty for a list.
	Change watch.EventType
	// Err is set when no list has worked yet, when permission has been
	// withdrawn, and when the kind has gone. Other failures pass unreported.
	Err error
}

// Feed is the one list-and-watch. It outlasts dropped connections, expired
// versions, restarts of the server and watches that stay open and say nothing,
// and it polls where watching is forbidden.
type Feed struct {
	API   *kube.API
	Scope Scope
	// Handle is called on the goroutine of [Feed.Run]. After an error the feed lists again.
	Handle func(Update) error
	// MaxSilence is how long a watch may say nothing before the feed lists again.
	// The default is ten seconds. Each object in the scope adds ten milliseconds.
	MaxSilence time.Duration

	// These are for the caches of this package, and may be nil.
	read       func(context.Context) (kube.Page, error) // in place of the scope's list
	listNow    <-chan struct{}
	onWatching func(bool)
	// withoutPolling makes the feed rest, and not list, while watching is refused.
	withoutPolling bool
	// renewsEarly makes the server end each watch within MaxSilence, and takes that end for a sign
	// of life. A server need not send a bookmark, and sends none for a kind in which nothing happens.
	renewsEarly bool

	listed     bool
	size       int
	refusals   int
	watchAgain time.Time
}

// Run keeps handing on the state of the scope until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	for first := true; ctx.Err() == nil; first = false {
		next := f.API.Clock().Now().Add(PollInterval)
		version, err := f.list(ctx)
		if err == nil {
			err = f.follow(ctx, version)
		}
		switch {
		case errors.Is(err, errListNow), first && errors.Is(err, errWatchEnded): // a single expiry is no reason to hold back
			continue
		case IsRefusal(err) && !f.listed:
			next = next.Add(refusalInterval)
		case f.withoutPolling && f.watchAgain.After(next):
			next = f.watchAgain
		}
		f.sleepUntil(ctx, next)
	}
}

var (
	// errWatchEnded stands for any end from which a watch cannot carry on, such as an expired version.
	errWatchEnded = errors.New("the watch has ended")
	errListNow    = errors.New("a new list was asked for")
)

// IsRefusal reports whether the server will not serve a read, as opposed to cannot.
func IsRefusal(err error) bool {
	return errors.Is(err, jujuerrors.Forbidden) || errors.Is(err, jujuerrors.Unauthorized) || errors.Is(err, jujuerrors.NotSupported)
}

func (f *Feed) sleepUntil(ctx context.Context, t time.Time) {
	alarm := f.API.Clock().NewAlarm(t)
	defer alarm.Stop()
	select {
	case <-alarm.Chan():
	case <-f.listNow:
	case <-ctx.Done():
	}
}

// list hands on the scope's objects. While the server is away, the last ones stand.
func (f *Feed) list(ctx context.Context) (version string, err error) {
	var page kube.Page
	if f.read != nil {
		page, err = f.read(ctx)
	} else {
		page, err = f.Scope.List(ctx, f.API)
	}
	switch {
	case err == nil:
		f.listed, f.refusals, f.size = true, 0, len(page.Items)
	case kube.IsKindAbsent(err):
	case IsRefusal(err) && f.refusals >= RefusalsTolerated:
		f.listed = false
	case f.listed:
		if IsRefusal(err) {
			f.refusals++
		}
		return "", err
	}
	return page.ResourceVersion, cmp.Or(err, f.Handle(Update{Items: page.Items, Err: err}))
}

// follow hands on changes for as long as it can carry on from the version that
// it has. Its error is nil where watching is refused.
func (f *Feed) follow(ctx context.Context, version string) error {
	clock := f.API.Clock()
	if clock.Now().Before(f.watchAgain) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	maxSilence := cmp.Or(f.MaxSilence, defaultMaxSilence) + time.Duration(f.size)*silencePerObject
	silence := clock.AfterFunc(maxSilence, cancel)
	defer silence.Stop()
	if f.onWatching != nil {
		defer f.onWatching(false)
	}
	seconds, lastHeard := int64(watchSeconds), clock.Now()
	if f.renewsEarly {
		seconds = min(seconds, max(1, int64(maxSilence.Seconds()*0.8)))
	}
	for {
		opened := clock.Now()
		next, err := f.watch(ctx, version, seconds, func() {
			lastHeard = clock.Now()
			silence.Reset(maxSilence)
		})
		switch {
		case IsRefusal(err):
			f.watchAgain = opened.Add(refusalInterval)
			return nil
		case errors.Is(err, errListNow):
			return err
		case err != nil, next == version && clock.Now().Sub(opened) < PollInterval: // the latter would spin
			return errWatchEnded
		case f.renewsEarly && clock.Now().Add(maxSilence).Sub(lastHeard) < longestQuiet:
			silence.Reset(maxSilence)
		}
		version = next
	}
}

// watch hands on the changes of one watch, and returns the version reached.
func (f *Feed) watch(ctx context.Context, version string, seconds int64, heard func()) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds+10)*time.Second)
	defer cancel()
	opts := f.Scope.ListOptions()
	opts.ResourceVersion, opts.AllowWatchBookmarks, opts.TimeoutSeconds = version, true, &seconds
	stream, err := f.API.Watch(ctx, f.Scope.Collection.Kind, f.Scope.Collection.Namespace, opts)
	if err != nil {
		return "", err
	}
	defer drain(stream)
	// The fake does not replay all that happened since a list.
	if !f.API.Real() {
		if _, err := f.list(ctx); err != nil {
			return "", errWatchEnded
		}
	}
	if f.onWatching != nil {
		f.onWatching(true)
	}
	for {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-f.listNow:
			return "", errListNow
		case event, open := <-stream.ResultChan():
			obj, ok := event.Object.(*unstructured.Unstructured)
			if !open {
				return version, nil
			} else if !ok {
				return "", errWatchEnded
			}
			heard()
			if version = obj.GetResourceVersion(); event.Type != watch.Bookmark && f.Handle(Update{Items: []tree.Object{obj.Object}, Change: event.Type}) != nil {
				return "", errWatchEnded
			}
		}
	}
}

// drain stops a watch and waits for its goroutine.
func drain(stream watch.Interface) {
	stream.Stop()
	for open := true; open; {
		_, open = <-stream.ResultChan()
	}
}
