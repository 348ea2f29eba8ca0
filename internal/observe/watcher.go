package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/status"
)

// errFilling means that a cache has not had its first list yet.
var errFilling = errors.New("the cache is still filling")

// Watcher keeps judging a set of objects. It opens one watch per kind and
// namespace, when a judgement first needs it, and judges an object again only
// when something that was read for it changes.
//
// Its methods are for one goroutine.
type Watcher struct {
	observer Observer
	refs     map[int]kube.Ref
	// perNamespace and perCollection count the objects. One that is alone gets
	// watches with selectors, which cost what it has, not what its namespace has.
	perNamespace  map[string]int
	perCollection map[kube.Ref]int

	caches map[scope]*cache
	dirty  map[int]bool
	// definitions holds CRDs, which are large and rarely change, so are not watched.
	definitions *snapshot
	// polls answers what is not watched, until it is a PollInterval old.
	polls    *snapshot
	polledAt time.Time

	startFeed func(scope)
	stop      context.CancelFunc
	feeds     sync.WaitGroup
	wake      chan struct{}
	mu        sync.Mutex // guards inbox
	inbox     []update
}

// cache is the state of one scope, and who has read which part of it.
type cache struct {
	table   // nil until the first list
	err     error
	readers map[key]map[int]bool
	final   map[string]status.Object
}

// Watch returns a Watcher of refs, whose keys name the objects from then on.
// Close it.
func (o Observer) Watch(ctx context.Context, refs map[int]kube.Ref) *Watcher {
	ctx, stop := context.WithCancel(ctx)
	w := &Watcher{
		observer: o, refs: maps.Clone(refs), stop: stop, definitions: newSnapshot(o.API),
		perNamespace: map[string]int{}, perCollection: map[kube.Ref]int{},
		caches: map[scope]*cache{}, dirty: map[int]bool{}, wake: make(chan struct{}, 1),
	}
	w.startFeed = func(s scope) {
		f := &feed{scope: s, api: o.API, send: w.receive}
		w.feeds.Go(func() { f.run(ctx) })
	}
	for i, ref := range refs {
		w.perNamespace[ref.Namespace]++
		w.perCollection[ref.Ref(ref.Namespace, "")]++
		w.dirty[i] = true
	}
	return w
}

// Close ends every watch and waits for its goroutine.
func (w *Watcher) Close() {
	w.stop()
	w.feeds.Wait()
}

// Changed signals that [Watcher.Judge] may have news.
func (w *Watcher) Changed() <-chan struct{} { return w.wake }

// Touch has an object judged again, for what depends on the time or is polled.
func (w *Watcher) Touch(i int) { w.dirty[i] = true }

// Forget stops judging an object.
func (w *Watcher) Forget(i int) { delete(w.refs, i) }

// receive never blocks a feed: the fake's watch panics when it is not read.
func (w *Watcher) receive(u update) {
	w.mu.Lock()
	w.inbox = append(w.inbox, u)
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Judge returns new observations of the objects that were touched by a change.
// It leaves out those for which something is still being listed.
func (w *Watcher) Judge(ctx context.Context, now time.Time) map[int]Observation {
	w.mu.Lock()
	updates := w.inbox
	w.inbox = nil
	w.mu.Unlock()
	for _, u := range updates {
		w.apply(u)
	}

	found := make(map[int]Observation, len(w.dirty))
	if w.polls == nil || now.Sub(w.polledAt) >= PollInterval {
		w.polls, w.polledAt = newSnapshot(w.observer.API), now
	}
	for i := range w.dirty {
		ref, wanted := w.refs[i]
		if !wanted {
			continue
		}
		v := &view{Watcher: w, reader: i}
		if o := w.observer.observe(ctx, v, ref, now); !errors.Is(o.Err, errFilling) {
			if o.Object == nil {
				o.Final = v.final
			}
			found[i] = o
		}
	}
	clear(w.dirty)
	return found
}

func (w *Watcher) apply(u update) {
	c := w.caches[u.scope]
	var changed []key
	if u.change == "" {
		c.table, c.err = tableOf(u.items), u.err
		changed = slices.Collect(maps.Keys(c.readers))
	} else if obj := Decode(u.items[0]); u.change == watch.Deleted {
		changed = c.remove(obj.GetName())
		if _, isJob := obj.(*batchv1.Job); isJob && c.readers[named(obj.GetName())] != nil {
			c.final[obj.GetName()] = obj
		}
	} else {
		changed = c.put(obj)
	}
	for _, k := range changed {
		maps.Copy(w.dirty, c.readers[k])
	}
}

// view is the caches as a source for one object's judgement.
type view struct {
	*Watcher
	reader int
	final  status.Object
}

func (v *view) find(ctx context.Context, q query) ([]status.Object, error) {
	if q.collection.Kind == kube.CRDs() && !q.subject {
		return v.definitions.find(ctx, q)
	}
	if q.polled {
		return v.polls.find(ctx, q)
	}
	c := v.cache(v.scopeOf(q))
	for _, k := range q.keys {
		if c.readers[k] == nil {
			c.readers[k] = make(map[int]bool, 1)
		}
		c.readers[k][v.reader] = true
	}
	if q.subject {
		v.final = c.final[q.keys[0].name]
	}
	switch {
	case c.table == nil:
		return nil, errFilling
	case q.subject && IsRefusal(c.err):
		return v.polls.find(ctx, q) // getting it may be allowed where listing is not
	}
	return c.find(q.keys), c.err
}

func (v *view) scopeOf(q query) scope {
	s := scope{collection: q.collection}
	if v.perNamespace[q.collection.Namespace] == 1 {
		s.labels = q.labels
	}
	// Pods and claims are read for other objects too, which share the watch.
	shared := v.perNamespace[q.collection.Namespace] > 1 &&
		slices.Contains([]string{"Pod", "ReplicaSet", "PersistentVolumeClaim", "Node"}, q.collection.Kind.Kind)
	if q.subject && v.perCollection[q.collection] == 1 && !shared {
		s.fields = fields.OneTermEqualSelector("metadata.name", q.keys[0].name).String()
	}
	return s
}

func (w *Watcher) cache(s scope) *cache {
	if w.caches[s] == nil {
		w.caches[s] = &cache{readers: map[key]map[int]bool{}, final: map[string]status.Object{}}
		w.startFeed(s)
	}
	return w.caches[s]
}
