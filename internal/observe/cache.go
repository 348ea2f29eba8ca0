package observe

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// ErrNotRead means that a cache has not read what it was asked for yet.
var ErrNotRead = errors.New("it has not been read yet")

// CacheOptions says what a [Cache] keeps.
type CacheOptions struct {
	// Names, unless it is nil, limits the cache to these objects. No other is listed or kept.
	Names []string
	// OnChange is told of each object that comes, changes or goes; before or
	// after may be nil. Both are nil after a list that changed what is known
	// about the whole scope. The cache is locked meanwhile, so it must return at once.
	OnChange func(before, after *Item)
}

// Cache is a copy of a scope within one namespace, which a [Feed] keeps up to
// date. Its trees lack their managed fields. It is safe for concurrent use.
type Cache struct {
	api     *kube.API
	scope   Scope
	opts    CacheOptions
	listNow chan struct{}
	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu    sync.Mutex
	table table
	err   error
	kept  map[string]*keptName // nil if every object is kept
}

// keptName is what a cache knows of a name, beside its object.
type keptName struct {
	// version is the newest that has been seen. A read by name runs ahead of the watch.
	version string
	// deleted is the last state of the object, if the watch saw it go.
	deleted *Item
}

// NewCache starts a cache that lasts until ctx ends or it is closed.
func NewCache(ctx context.Context, api *kube.API, scope Scope, opts CacheOptions) *Cache {
	ctx, stop := context.WithCancel(ctx)
	c := &Cache{api: api, scope: scope, opts: opts, listNow: make(chan struct{}, 1), stop: stop, table: table{}, err: ErrNotRead}
	if opts.Names != nil {
		c.kept = map[string]*keptName{}
		for _, name := range opts.Names {
			c.kept[name] = &keptName{}
		}
	}
	feed := &Feed{API: api, Scope: scope, Handle: c.handle, read: c.read, listNow: c.listNow}
	c.stopped.Go(func() { feed.Run(ctx) })
	return c
}

// Close ends the watch and waits for its goroutine.
func (c *Cache) Close() {
	c.stop()
	c.stopped.Wait()
}

// Get returns one object, or nil if it is absent. While the server is away the last state stands.
func (c *Cache) Get(name string) (*Item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.table.get(name), c.err
}

// List returns every object, in no order.
func (c *Cache) List() ([]*Item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.table.all(), c.err
}

func (c *Cache) find(keys []key) ([]*Item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.table.find(keys), c.err
}

// lastState returns a kept object as it was when the watch saw it go, or nil.
func (c *Cache) lastState(name string) *Item {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept[name] == nil {
		return nil
	}
	return c.kept[name].deleted
}

// Refresh distrusts the watch. The cache answers [ErrNotRead] until it has listed again.
func (c *Cache) Refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	c.err = ErrNotRead
	select {
	case c.listNow <- struct{}{}:
	default:
	}
}

// read is the feed's list. For kept names it takes the version to watch from
// before it reads them, so that no change falls between the two.
func (c *Cache) read(ctx context.Context) (kube.Page, error) {
	if c.kept == nil || c.scope.Fields != "" {
		return c.scope.List(ctx, c.api)
	}
	names, err := c.api.ListNames(ctx, c.scope.Collection, 1)
	if err != nil {
		return kube.Page{}, err
	}
	var refs []meta.Ref
	for _, name := range c.opts.Names {
		refs = append(refs, c.scope.Collection.Ref(c.scope.Collection.Namespace, name))
	}
	page := kube.Page{ListMeta: names.ListMeta}
	for _, found := range FindAll(ctx, c.api, refs, concurrency) {
		if found.Err != nil {
			return kube.Page{}, found.Err
		} else if found.Object != nil {
			page.Items = append(page.Items, found.Object)
		}
	}
	return page, nil
}

// handle never blocks the feed: the fake's watch panics when it is not read.
func (c *Cache) handle(u Update) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if u.Change == "" {
		c.replace(u)
		return nil
	}
	obj := u.Items[0]
	if name := tree.Name(obj); u.Change != watch.Deleted {
		c.store(name, obj, tree.Version(obj))
	} else if c.store(name, nil, tree.Version(obj)) && c.kept != nil {
		c.kept[name].deleted = newItem(obj)
	}
	return nil
}

func (c *Cache) replace(list Update) {
	for _, kept := range c.kept {
		kept.version = "" // a list is newer than all that came before it
	}
	listed := make(map[string]bool, len(list.Items))
	for _, obj := range list.Items {
		listed[tree.Name(obj)] = true
		c.store(tree.Name(obj), obj, tree.Version(obj))
	}
	for _, name := range c.table.names() {
		if !listed[name] {
			c.store(name, nil, "")
		}
	}
	if failedBefore := c.err != nil; failedBefore || list.Err != nil {
		c.err = list.Err
		c.tell(nil, nil)
	}
}

// store sets the state of a name, and reports whether that was wanted and not out of date.
func (c *Cache) store(name string, obj tree.Object, version string) bool {
	if c.kept != nil {
		kept := c.kept[name]
		if kept == nil || isOlder(version, kept.version) {
			return false
		}
		kept.version = version
	}
	obj = withoutManagedFields(obj)
	switch before := c.table.get(name); {
	case obj == nil && before != nil:
		c.table.remove(name)
		c.tell(before, nil)
	case obj != nil && !before.isSameAs(obj):
		after := newItem(obj)
		c.table.put(after)
		c.tell(before, after)
	}
	return true
}

func (c *Cache) tell(before, after *Item) {
	if c.opts.OnChange != nil {
		c.opts.OnChange(before, after)
	}
}

// isOlder is false for versions that cannot be compared, such as the fake's.
func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
