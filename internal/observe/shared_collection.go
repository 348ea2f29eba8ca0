package observe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// collection is the part of a [Shared] cache that one watch keeps up to date.
//
// Three sources tell it of an object, and any of them can be ahead of the others: the watch, the list
// that fills a selection, and the answers to the client's own writes. Resource versions put them in order.
type collection struct {
	api  *kube.API
	ref  meta.Ref
	stop context.CancelFunc
	// tried is closed once the first watch is open, or has failed.
	tried      chan struct{}
	closeTried func()
	// lastUsed is guarded by the lock of the Shared.
	lastUsed time.Time

	mu       sync.Mutex
	watching bool
	// heard is the version that the watch has reached.
	heard string
	// ahead holds, by name, the version of each own write that the watch has not reached yet.
	ahead map[string]string
	// byName holds the selections of one name, and bySelector all others.
	byName     map[string]*keptSelection
	bySelector map[Scope]*keptSelection
}

func newCollection(api *kube.API, ref meta.Ref, stop context.CancelFunc) *collection {
	tried := make(chan struct{})
	return &collection{
		api: api, ref: ref, stop: stop, tried: tried, closeTried: sync.OnceFunc(func() { close(tried) }),
		ahead: map[string]string{}, byName: map[string]*keptSelection{}, bySelector: map[Scope]*keptSelection{},
	}
}

// feed lists no object, since all that it needs is a version to watch from.
func (c *collection) feed(maxSilence time.Duration) *Feed {
	return &Feed{
		API: c.api, Scope: Scope{Collection: c.ref}, MaxSilence: maxSilence, Handle: c.handle,
		onWatching: c.setWatching, withoutPolling: true, renewsEarly: true,
		read: func(ctx context.Context) (kube.Page, error) {
			names, err := c.api.ListNames(ctx, c.ref, 1)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.heard = names.ResourceVersion
			maps.DeleteFunc(c.ahead, func(_, version string) bool { return !isOlder(c.heard, version) })
			return kube.Page{ListMeta: names.ListMeta}, err
		},
	}
}

func (c *collection) setWatching(watching bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closeTried(); c.watching == watching {
		return
	}
	c.watching = watching
	for _, selected := range c.all() {
		selected.signal()
	}
}

func (c *collection) handle(u Update) error {
	if u.Change == "" { // The feed starts anew, and what happened in between is not known.
		c.forgetAll()
		if u.Err != nil {
			c.closeTried()
		}
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	next := newState(u.Items[0], u.Change == watch.Deleted)
	c.heard = next.version
	if written, ok := c.ahead[next.name]; ok {
		if isOlder(next.version, written) {
			return nil
		}
		delete(c.ahead, next.name)
	}
	c.take(next)
	return nil
}

// takeWrite takes in an object as the client's own write has stored it.
func (c *collection) takeWrite(stored tree.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next := newState(stored, false); !c.knows(next.name, next.version) {
		c.ahead[next.name] = next.version
		c.take(next)
	}
}

// takeDelete forgets each selection that the client's own delete may have changed, since the answer
// to a delete has no version to put it in order. version is that of the deleted object, and may be empty.
func (c *collection) takeDelete(name, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A state that the watch has yet to bring could enter any selection.
	mayEnterAny := version == "" || !c.knows(name, version)
	c.remove(func(selected *keptSelection) bool {
		return mayEnterAny || selected.name == name || selected.objects[name] != nil || !selected.filled
	})
}

// knows reports whether the selections have been told of a name's state at that version, or of a later one.
func (c *collection) knows(name, version string) bool {
	reached := func(known string) bool { return version == known || isOlder(version, known) }
	return reached(c.heard) || reached(c.ahead[name])
}

func (c *collection) take(next state) {
	if selected := c.byName[next.name]; selected != nil {
		selected.take(next)
	}
	for _, selected := range c.bySelector {
		selected.take(next)
	}
}

// read answers from a selection, which it lists on first use. While no watch is open, it does not answer.
func (c *collection) read(ctx context.Context, scope Scope, view *View) (_ []tree.Object, cached bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.watching {
		return nil, false, nil
	}
	selected, isNew := c.selection(scope)
	if selected == nil || !isNew && !selected.filled { // The server will refuse the selector, or another call is listing it.
		return nil, false, nil
	}
	selected.lastUsed = c.api.Clock().Now()
	if view != nil {
		view.follow(c, selected)
	}
	if isNew && !c.fillFromAnother(selected) {
		if err := c.fill(ctx, selected); err != nil {
			return nil, false, err
		}
	}
	return selected.list(), true, nil
}

// selection finds or adds the selection of a scope. It is nil for a selector that does not parse.
func (c *collection) selection(scope Scope) (selected *keptSelection, isNew bool) {
	if selected = c.bySelector[scope]; selected != nil {
		return selected, false
	}
	switch selected = newSelection(scope); {
	case selected == nil:
	case selected.name == "":
		c.bySelector[scope] = selected
	case c.byName[selected.name] == nil:
		c.byName[selected.name] = selected
	default:
		return c.byName[selected.name], false
	}
	return selected, true
}

// fillFromAnother fills the selection of one name with no request, if another selection holds that object.
func (c *collection) fillFromAnother(selected *keptSelection) bool {
	for _, other := range c.bySelector {
		if obj := other.objects[selected.name]; obj != nil {
			selected.fill([]tree.Object{obj}, other.listedAt)
			return true
		}
	}
	return false
}

// fill lists a selection. It unlocks the collection meanwhile.
func (c *collection) fill(ctx context.Context, selected *keptSelection) error {
	c.mu.Unlock()
	page, err := c.api.List(ctx, c.ref.Kind, c.ref.Namespace, selected.scope.ListOptions())
	c.mu.Lock()
	if err != nil {
		c.remove(func(other *keptSelection) bool { return other == selected })
		return err
	}
	for i, obj := range page.Items { // Two selections of one state share its memory.
		if named := c.byName[tree.Name(obj)]; named != nil && tree.Equal(named.objects[tree.Name(obj)], obj) {
			page.Items[i] = named.objects[tree.Name(obj)]
		}
	}
	selected.fill(page.Items, page.ResourceVersion)
	return nil
}

func (c *collection) all() []*keptSelection {
	return slices.AppendSeq(slices.Collect(maps.Values(c.byName)), maps.Values(c.bySelector))
}

func (c *collection) forgetAll() { c.forget(func(*keptSelection) bool { return true }) }

// forget drops selections, so that each is listed again when it is next asked for.
func (c *collection) forget(unwanted func(*keptSelection) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(unwanted)
}

func (c *collection) remove(unwanted func(*keptSelection) bool) {
	for _, selected := range c.all() {
		if unwanted(selected) {
			selected.signal()
			delete(c.byName, selected.name)
			delete(c.bySelector, selected.scope)
		}
	}
}
