package observe

import (
	"context"
	"errors"
	"time"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	// PollInterval is how often what cannot be watched is read, and how often
	// a broken watch is opened again.
	PollInterval = time.Second
	// refusalsTolerated is how often in a row a list that once worked may be
	// refused. A server that has just restarted does not know its roles yet.
	refusalsTolerated = 5
	// refusalInterval is how long a refusal to list or watch is taken to stand.
	refusalInterval = 30 * time.Second
	// watchSeconds makes the server end a watch, so that one on a dead link is found out.
	watchSeconds = 120
)

// scope is what one feed covers.
type scope struct {
	collection     kube.Ref
	labels, fields string
}

// update is a feed's news: a whole list, one change, or a failure to list.
type update struct {
	scope  scope
	items  []tree.Object
	change watch.EventType // empty for a list
	err    error
}

// feed keeps sending the state of a scope until its context ends.
type feed struct {
	scope
	api  *kube.API
	send func(update)

	listed     bool
	refusals   int
	watchAgain time.Time
}

func (f *feed) run(ctx context.Context) {
	for first := true; ctx.Err() == nil; first = false {
		next := f.api.Clock().Now().Add(PollInterval)
		version, err := f.list(ctx)
		switch {
		case err == nil:
			if f.follow(ctx, version) && first {
				continue // a single expiry is no reason to hold back
			}
		case IsRefusal(err) && !f.listed:
			next = next.Add(refusalInterval)
		}
		f.sleepUntil(ctx, next)
	}
}

// IsRefusal reports whether the server will not serve a read, as opposed to cannot.
func IsRefusal(err error) bool {
	return errors.Is(err, jujuerrors.Forbidden) || errors.Is(err, jujuerrors.Unauthorized) || errors.Is(err, jujuerrors.NotSupported)
}

func (f *feed) sleepUntil(ctx context.Context, t time.Time) {
	alarm := f.api.Clock().NewAlarm(t)
	defer alarm.Stop()
	select {
	case <-alarm.Chan():
	case <-ctx.Done():
	}
}

func (f *feed) options() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: f.labels, FieldSelector: f.fields}
}

// list sends the scope's objects. While the server is away, the last ones stand.
func (f *feed) list(ctx context.Context) (version string, err error) {
	page, err := f.api.List(ctx, f.collection.Kind, f.collection.Namespace, f.options())
	switch {
	case err == nil:
		f.listed, f.refusals = true, 0
	case kube.IsKindAbsent(err):
	case IsRefusal(err) && f.refusals >= refusalsTolerated:
		f.listed = false
	case f.listed:
		if IsRefusal(err) {
			f.refusals++
		}
		return "", err
	}
	f.send(update{scope: f.scope, items: page.Items, err: err})
	return page.ResourceVersion, err
}

// follow sends changes for as long as it can carry on from the version that it
// has. It reports whether the server served a watch.
func (f *feed) follow(ctx context.Context, version string) (served bool) {
	clock := f.api.Clock()
	for ctx.Err() == nil && !clock.Now().Before(f.watchAgain) {
		opened := clock.Now()
		next, err := f.watch(ctx, version)
		if IsRefusal(err) {
			f.watchAgain = opened.Add(refusalInterval)
			return served
		}
		// A watch that ends at once with no news would spin.
		if err != nil || next == version && clock.Now().Sub(opened) < PollInterval {
			return true
		}
		version, served = next, true
	}
	return served
}

// watch sends the changes of one watch, and returns the version reached.
func (f *feed) watch(ctx context.Context, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, (watchSeconds+10)*time.Second)
	defer cancel()
	opts := f.options()
	opts.ResourceVersion, opts.AllowWatchBookmarks, opts.TimeoutSeconds = version, true, new(int64(watchSeconds))
	stream, err := f.api.Watch(ctx, f.collection.Kind, f.collection.Namespace, opts)
	if err != nil {
		return "", err
	}
	defer drain(stream)
	// The fake does not replay all that happened since a list.
	if !f.api.Real() {
		if _, err := f.list(ctx); err != nil {
			return "", err
		}
	}
	for {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case event, open := <-stream.ResultChan():
			obj, ok := event.Object.(*unstructured.Unstructured)
			if !open {
				return version, nil
			} else if !ok {
				return "", errWatchFailed
			}
			if version = obj.GetResourceVersion(); event.Type != watch.Bookmark {
				f.send(update{scope: f.scope, items: []tree.Object{obj.Object}, change: event.Type})
			}
		}
	}
}

// errWatchFailed stands for any error in a stream, such as an expired version.
var errWatchFailed = errors.New("the watch failed")

// drain stops a watch and waits for its goroutine.
func drain(stream watch.Interface) {
	stream.Stop()
	for open := true; open; {
		_, open = <-stream.ResultChan()
	}
}
