package observe

import (
	"context"
	"sync"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// View reads from a [Shared] cache, and signals when something that it has read changes.
type View struct {
	*Shared
	changed chan struct{}
	// recorded is the label selector whose objects' states are kept in passed.
	recorded string

	mu       sync.Mutex
	read     map[*keptSelection]*collection
	uncached bool
	passed   []tree.Object
}

// NewView returns a view that has read nothing. Reset it when it is no longer needed.
// It records each state of the objects that it reads by the given label selector.
func (s *Shared) NewView(recorded string) *View {
	return &View{Shared: s, recorded: recorded, changed: make(chan struct{}, 1), read: map[*keptSelection]*collection{}}
}

// Select implements [kube.Cache].
func (v *View) Select(ctx context.Context, ref meta.Ref, labels, fields string) ([]tree.Object, bool, error) {
	items, cached, err := v.answer(ctx, Scope{Collection: ref, Labels: labels, Fields: fields}, v)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.uncached = v.uncached || !cached
	return items, cached, err
}

// Changed signals that what the view has read since its last Reset may no longer be true.
func (v *View) Changed() <-chan struct{} { return v.changed }

// Complete reports whether every read since the last Reset came from the cache. A change to any other is not signalled.
func (v *View) Complete() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !v.uncached
}

// Reset forgets what the view has read, and returns the states that it has recorded since, oldest first. No read may be under way.
func (v *View) Reset() (passed []tree.Object) {
	for selected, c := range v.read {
		c.mu.Lock()
		delete(selected.views, v)
		c.mu.Unlock()
	}
	clear(v.read)
	passed, v.passed, v.uncached = v.passed, nil, false
	select {
	case <-v.changed:
	default:
	}
	return passed
}

// maxRecorded bounds what a view holds for a reader that has stopped reading.
const maxRecorded = 1024

// record notes a new state of an object in a scope that the view has read.
func (v *View) record(scope Scope, obj tree.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if scope.Labels == v.recorded && len(v.passed) < maxRecorded {
		v.passed = append(v.passed, obj)
	}
}

// follow makes the view hear of a selection's changes. The collection is locked.
func (v *View) follow(c *collection, selected *keptSelection) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.read[selected], selected.views[v] = c, true
}

func (v *View) signal() {
	select {
	case v.changed <- struct{}{}:
	default:
	}
}
