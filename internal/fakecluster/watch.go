package fakecluster

import (
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/tree"
)

// selection is the objects that a list or a watch asks for.
type selection struct {
	k8stesting.ListRestrictions
	namespace string
}

func (r request) selection(restrictions k8stesting.ListRestrictions) selection {
	return selection{restrictions, r.namespace}
}

func (s selection) matches(obj tree.Object) bool {
	return obj != nil && (s.namespace == "" || tree.Namespace(obj) == s.namespace) && tree.Matches(obj, s.Labels, s.Fields)
}

// eventFor returns what a write means to a watch of the selection, or "". An object that
// comes to match is added, and one that stops matching is deleted.
func (s selection) eventFor(written change) watch.EventType {
	was, is := s.matches(written.before), written.event != watch.Deleted && s.matches(written.after)
	switch {
	case was && is:
		return watch.Modified
	case was:
		return watch.Deleted
	case is:
		return watch.Added
	}
	return ""
}

// UntypedWatch is the watch action of a dynamic client, whose events hold unstructured objects.
type UntypedWatch struct{ k8stesting.WatchActionImpl }

// DeepCopy keeps the type, since a fake client hands its reactors a copy.
func (a UntypedWatch) DeepCopy() k8stesting.Action {
	return UntypedWatch{a.WatchActionImpl.DeepCopy().(k8stesting.WatchActionImpl)}
}

// Watch answers a watch action, as the last reactor of a fake client. The watch
// replays every write since its resource version, and holds any number of unread events.
func (c *Cluster) Watch(action k8stesting.Action) (bool, watch.Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, err := c.newRequest(action)
	if err != nil {
		return true, nil, err
	}
	if _, untyped := action.(UntypedWatch); untyped {
		r.kind.typed = false
	}
	asked := action.(k8stesting.WatchAction).GetWatchRestrictions()
	events := make(chan watch.Event)
	w := watcher{
		ProxyWatcher: watch.NewProxyWatcher(events), events: events, request: r,
		selection: r.selection(k8stesting.ListRestrictions{Labels: asked.Labels, Fields: asked.Fields}),
	}
	var existing []change
	next := len(c.history)
	if version := asked.ResourceVersion; version == "" || version == "0" {
		for _, obj := range c.list(r.kind.resource(), r.namespace) {
			existing = append(existing, change{event: watch.Added, resource: r.kind.resource(), after: obj})
		}
	} else if next, err = strconv.Atoi(version); err != nil || next < 0 || next > len(c.history) {
		return true, nil, apierrors.NewBadRequest("no such resource version: " + version)
	}
	go w.run(existing, next)
	return true, w.ProxyWatcher, nil
}

type watcher struct {
	*watch.ProxyWatcher
	events    chan<- watch.Event
	request   request
	selection selection
}

// run sends the existing objects, and then the history from the index next on.
func (w watcher) run(existing []change, next int) {
	defer close(w.events)
	if !w.send(existing) {
		return
	}
	for c := w.request.cluster; ; {
		c.mu.Lock()
		unsent, written := c.history[next:], c.written
		c.mu.Unlock()
		if next += len(unsent); !w.send(unsent) {
			return
		}
		select {
		case <-written:
		case <-w.StopChan():
			return
		}
	}
}

// send reports whether the watch goes on.
func (w watcher) send(changes []change) bool {
	for _, written := range changes {
		if written.resource != w.request.kind.resource() {
			continue
		}
		event := watch.Event{Type: w.selection.eventFor(written)}
		if event.Type == "" {
			continue
		}
		var err error
		if event.Object, err = w.request.kind.decode(written.after); err != nil {
			event = watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
		}
		select {
		case w.events <- event:
		case <-w.StopChan():
			return false
		}
	}
	return true
}
