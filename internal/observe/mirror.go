package observe

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// Mirror keeps copies of collections up to date, for a reader that makes its
// own judgement. Each copy lags by itself, so two may show different moments.
// Until a copy has had its first list, reading it is an error. The methods are
// for one goroutine.
type Mirror struct {
	start func(scope)
	stop  context.CancelFunc
	feeds sync.WaitGroup
	wake  chan struct{}

	mu     sync.Mutex
	copies map[scope]*mirrored
}

// mirrored holds one scope's objects by name.
type mirrored struct {
	objects map[string]status.Object // nil until the first list
	trees   map[string]tree.Object   // only of a scope that names its object
	err     error
}

// NewMirror returns a Mirror that follows nothing yet. Close it.
func NewMirror(ctx context.Context, api *kube.API) *Mirror {
	ctx, stop := context.WithCancel(ctx)
	m := &Mirror{stop: stop, wake: make(chan struct{}, 1), copies: map[scope]*mirrored{}}
	m.start = func(s scope) {
		f := &feed{scope: s, api: api, send: m.receive}
		m.feeds.Go(func() { f.run(ctx) })
	}
	return m
}

// Close ends every watch and waits for its goroutine.
func (m *Mirror) Close() {
	m.stop()
	m.feeds.Wait()
}

// Changed signals that a copy has changed.
func (m *Mirror) Changed() <-chan struct{} { return m.wake }

// Find returns one object, or nil if it is absent. The first call starts its watch.
func (m *Mirror) Find(ref kube.Ref) (tree.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.copyOf(scope{collection: ref.Ref(ref.Namespace, ""), fields: fields.OneTermEqualSelector("metadata.name", ref.Name).String()})
	return c.trees[ref.Name], c.err
}

// List returns the objects that match a label selector, in no order. They are
// shared: do not change them. The first call starts their watch.
func (m *Mirror) List(kind kube.Kind, namespace, selector string) ([]status.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.copyOf(scope{collection: kind.Ref(namespace, ""), labels: selector})
	objects := make([]status.Object, 0, len(c.objects))
	for _, obj := range c.objects {
		objects = append(objects, obj)
	}
	return objects, c.err
}

func (m *Mirror) copyOf(s scope) *mirrored {
	if m.copies[s] == nil {
		m.copies[s] = &mirrored{err: errFilling}
		m.start(s)
	}
	return m.copies[s]
}

func (m *Mirror) receive(u update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.copies[u.scope]
	if u.change == "" {
		*c = mirrored{objects: map[string]status.Object{}, trees: map[string]tree.Object{}, err: u.err}
	}
	for _, item := range u.items {
		switch name := tree.Name(item); {
		case u.change == watch.Deleted:
			delete(c.objects, name)
			delete(c.trees, name)
		case u.scope.fields != "":
			c.trees[name] = item
		default:
			c.objects[name] = Decode(item)
		}
	}
	select {
	case m.wake <- struct{}{}:
	default:
	}
}
