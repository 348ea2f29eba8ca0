package observe

import (
	"context"

	"github.com/davit-k8s/davit/internal/kube"
)

// Caches is the caches of one wait. Each starts when it is first asked for and
// lags by itself, so two may show different moments. The methods are for one goroutine.
type Caches struct {
	start   func(Scope, CacheOptions) *Cache
	byScope map[Scope]*Cache
	changed chan struct{}
	// onChange is told before changed is signalled, on a feed's goroutine. It may be nil.
	onChange func(scope Scope, before, after *Item)
}

// NewCaches returns a group that watches nothing yet. Close it.
func NewCaches(ctx context.Context, api *kube.API) *Caches {
	return &Caches{
		start:   func(scope Scope, opts CacheOptions) *Cache { return NewCache(ctx, api, scope, opts) },
		byScope: map[Scope]*Cache{}, changed: make(chan struct{}, 1),
	}
}

// Of returns the cache of a scope. Any names are its [CacheOptions.Names], and only the first call's count.
func (c *Caches) Of(scope Scope, names ...string) *Cache {
	if c.byScope[scope] == nil {
		c.byScope[scope] = c.start(scope, CacheOptions{Names: names, OnChange: func(before, after *Item) {
			if c.onChange != nil {
				c.onChange(scope, before, after)
			}
			select {
			case c.changed <- struct{}{}:
			default:
			}
		}})
	}
	return c.byScope[scope]
}

// Changed signals that a cache has changed.
func (c *Caches) Changed() <-chan struct{} { return c.changed }

// Refresh has every cache list again. See [Cache.Refresh].
func (c *Caches) Refresh() {
	for _, cache := range c.byScope {
		cache.Refresh()
	}
}

// Close ends every watch and waits for its goroutine.
func (c *Caches) Close() {
	for _, cache := range c.byScope {
		cache.Close()
	}
}
