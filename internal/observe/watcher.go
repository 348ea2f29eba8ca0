package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/meta"
)

// watchedByName is how many objects of a kind that may be large get a watch
// each, which spares them the changes of all the others.
const watchedByName = 8

// Subject is an object that a [Watcher] keeps judging.
type Subject struct {
	Ref meta.Ref
	// PodSelector is that of a workload that has been read. It may be empty.
	PodSelector string
}

// Watcher keeps judging a set of objects. It opens one watch per kind and
// namespace, when a judgement first needs it, and judges an object again only
// when something that was read for it changes.
//
// Its methods are for one goroutine.
type Watcher struct {
	*Caches
	observer Observer
	subjects map[int]Subject
	// perNamespace, names and selectors describe the subjects, so that the
	// watches cost what these have and not what their namespaces have.
	perNamespace map[string]int
	names        map[meta.Ref][]string
	selectors    map[podSelector]string // the one that each workload shares

	readers map[Scope]map[key]map[int]bool // who has read which part of a cache
	dirty   map[int]bool
	// definitions holds CRDs, which are large and rarely change, so are not watched.
	definitions *reader
	// polls answers what is not watched, until it is a PollInterval old.
	polls    *reader
	polledAt time.Time

	mu      sync.Mutex // guards changes
	changes map[change]bool
}

// change names a part of a cache that has changed. Without a key it is the whole.
type change struct {
	scope Scope
	key   key
}

// Watch returns a Watcher of subjects, whose keys name them from then on. Close it.
func (o Observer) Watch(ctx context.Context, subjects map[int]Subject) *Watcher {
	w := &Watcher{
		Caches: NewCaches(ctx, o.API), observer: o, subjects: maps.Clone(subjects), definitions: newReader(o.API),
		perNamespace: map[string]int{}, names: map[meta.Ref][]string{}, selectors: map[podSelector]string{},
		readers: map[Scope]map[key]map[int]bool{}, dirty: map[int]bool{}, changes: map[change]bool{},
	}
	w.onChange = w.noteChange
	selectors := map[string][]string{}
	for i, s := range subjects {
		w.dirty[i] = true
		w.perNamespace[s.Ref.Namespace]++
		w.names[collectionOf(s.Ref)] = append(w.names[collectionOf(s.Ref)], s.Ref.Name)
		if s.PodSelector != "" {
			selectors[s.Ref.Namespace] = append(selectors[s.Ref.Namespace], s.PodSelector)
		}
	}
	for namespace, own := range selectors {
		covering := coveringSelector(own)
		for _, selector := range own {
			w.selectors[podSelector{namespace, selector}] = covering
		}
	}
	return w
}

// podSelector is the selector of a workload in a namespace.
type podSelector struct{ namespace, labels string }

// Touch has an object judged again, for what depends on the time or is polled.
func (w *Watcher) Touch(i int) { w.dirty[i] = true }

// Forget stops judging an object.
func (w *Watcher) Forget(i int) { delete(w.subjects, i) }

func (w *Watcher) noteChange(scope Scope, before, after *Item) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before == nil && after == nil {
		w.changes[change{scope: scope}] = true
	}
	for _, k := range append(keysOf(before), keysOf(after)...) {
		w.changes[change{scope, k}] = true
	}
}

// takeChanges marks the objects for which something that has changed was read.
func (w *Watcher) takeChanges() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.changes {
		if c.key != (key{}) {
			maps.Copy(w.dirty, w.readers[c.scope][c.key])
			continue
		}
		for _, readers := range w.readers[c.scope] {
			maps.Copy(w.dirty, readers)
		}
	}
	clear(w.changes)
}

// Judge returns new observations of the objects that were touched by a change.
// It leaves out those for which something is still being listed.
func (w *Watcher) Judge(ctx context.Context, now time.Time) map[int]Observation {
	w.takeChanges()
	if w.polls == nil || now.Sub(w.polledAt) >= PollInterval {
		w.polls, w.polledAt = newReader(w.observer.API), now
	}
	maps.DeleteFunc(w.dirty, func(i int, _ bool) bool { return w.subjects[i] == Subject{} })
	found := make(map[int]Observation, len(w.dirty))
	for first := true; first || w.definitions.fetch(ctx) || w.polls.fetch(ctx); first = false {
		for i := range w.dirty {
			v := &view{Watcher: w, reader: i}
			if seen := w.observer.observe(ctx, v, w.subjects[i].Ref, now); !errors.Is(seen.Err, ErrNotRead) {
				if seen.Object == nil && v.final != nil {
					seen.Final = v.final.Object()
				}
				found[i] = seen
				delete(w.dirty, i)
			}
		}
	}
	clear(w.dirty)
	return found
}

// view is the caches as a source for one object's judgement.
type view struct {
	*Watcher
	reader int
	final  *Item
}

func (v *view) find(q query) ([]*Item, error) {
	if q.collection.Kind == meta.CRDs() && !q.subject {
		return v.definitions.find(q)
	}
	if q.polled {
		return v.polls.find(q)
	}
	scope, names := v.scopeOf(q)
	v.noteReader(scope, q.keys)
	cache := v.Of(scope, names...)
	items, err := cache.find(q.keys)
	if q.subject {
		if v.final = cache.lastState(q.keys[0].name); IsRefusal(err) {
			return v.polls.find(q) // getting it may be allowed where listing is not
		}
	}
	return items, err
}

func (v *view) noteReader(scope Scope, keys []key) {
	if v.readers[scope] == nil {
		v.readers[scope] = map[key]map[int]bool{}
	}
	for _, k := range keys {
		if v.readers[scope][k] == nil {
			v.readers[scope][k] = make(map[int]bool, 1)
		}
		v.readers[scope][k][v.reader] = true
	}
}

// scopeOf returns the watch that answers a query, and the names that it keeps if not all.
func (v *view) scopeOf(q query) (Scope, []string) {
	scope, names := Scope{Collection: q.collection}, v.names[q.collection]
	switch {
	case !q.subject:
		scope.Labels = v.labelsFor(q)
	case isReadForOthers(q.collection.Kind) && v.perNamespace[q.collection.Namespace] > 1:
	case len(names) == 1, len(names) <= watchedByName && mayBeLarge(q.collection.Kind):
		name := q.keys[0].name
		return ScopeOf(q.collection.Ref(q.collection.Namespace, name)), []string{name}
	default:
		return scope, names
	}
	return scope, nil
}

// labelsFor returns the selector of the watch that a workload shares with the others of its namespace.
func (v *view) labelsFor(q query) string {
	if covering, shared := v.selectors[podSelector{q.collection.Namespace, q.labels}]; shared {
		return covering
	}
	if v.perNamespace[q.collection.Namespace] == 1 {
		return q.labels
	}
	return ""
}

// isReadForOthers reports whether judging other objects reads this kind too, so that one watch must hold it all.
func isReadForOthers(kind meta.Kind) bool {
	return slices.Contains([]string{"Pod", "ReplicaSet", "ControllerRevision", "PersistentVolumeClaim", "StorageClass", "Node", "Event"}, kind.Kind)
}
