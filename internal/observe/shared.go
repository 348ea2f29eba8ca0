package observe

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	// sharedMaxSilence lets each watch last a minute.
	sharedMaxSilence = 75 * time.Second
	// unusedFor is how long a selection, or a watch, is kept after its last use.
	unusedFor = 10 * time.Minute
	// openingPatience is how long the first reads of a collection wait for its watch, before they ask the server.
	openingPatience = 5 * time.Second
	// sweepPeriod is how often what is unused is looked for.
	sweepPeriod = time.Minute
)

// Shared is the cache that all users of one client share. It has one [Feed] for
// each kind and namespace that has been read, and keeps of what that brings only
// the objects in the selections that were asked for. It is safe for concurrent use.
type Shared struct {
	// ctx is the cache's lifetime, under which each feed starts when it is first needed.
	ctx        context.Context
	api        *kube.API
	maxSilence time.Duration
	running    sync.WaitGroup

	mu          sync.Mutex
	collections map[meta.Ref]*collection
}

// NewShared returns a cache that lasts until ctx ends. It sends no request. maxSilence is that of
// each [Feed], and zero means 75 seconds. api must not read from this cache.
func NewShared(ctx context.Context, api *kube.API, maxSilence time.Duration) *Shared {
	if maxSilence == 0 {
		maxSilence = sharedMaxSilence
	}
	s := &Shared{ctx: ctx, api: api, maxSilence: maxSilence, collections: map[meta.Ref]*collection{}}
	s.running.Go(func() {
		for api.Sleep(ctx, sweepPeriod) == nil {
			s.sweep()
		}
	})
	return s
}

// Wait returns once the cache's context has ended and all its goroutines have.
func (s *Shared) Wait() { s.running.Wait() }

// Select implements [kube.Cache].
func (s *Shared) Select(ctx context.Context, ref meta.Ref, labels, fields string) ([]tree.Object, bool, error) {
	return s.answer(ctx, Scope{Collection: ref, Labels: labels, Fields: fields}, nil)
}

// answer reads from a selection, which it lists on first use. view, which may be nil, hears of its next change.
func (s *Shared) answer(ctx context.Context, scope Scope, view *View) (_ []tree.Object, cached bool, _ error) {
	if !isWorthKeeping(scope) {
		return nil, false, nil
	}
	c := s.collection(scope.Collection)
	if c == nil {
		return nil, false, nil
	}
	select {
	case <-c.tried:
	case <-s.ctx.Done():
		return nil, false, nil
	case <-ctx.Done():
		return nil, false, kube.Classify(ctx.Err())
	}
	return c.read(ctx, scope, view)
}

// isWorthKeeping is false for a list of a whole collection, which would keep what nobody named.
func isWorthKeeping(scope Scope) bool {
	ref := scope.Collection
	if ref.Namespaced && ref.Namespace == "" {
		return false
	}
	return scope.Labels != "" || scope.Fields != ""
}

// collection returns the collection of ref, and starts its feed if it is new. It is nil once the cache has ended.
func (s *Shared) collection(ref meta.Ref) *collection {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil
	}
	c := s.collections[ref]
	if c == nil {
		ctx, stop := context.WithCancel(s.ctx)
		c = newCollection(s.api, ref, stop)
		s.collections[ref] = c
		s.running.Go(func() {
			defer s.api.Clock().AfterFunc(openingPatience, c.closeTried).Stop()
			c.feed(s.maxSilence).Run(ctx)
		})
	}
	c.lastUsed = s.api.Clock().Now()
	return c
}

func (s *Shared) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := s.api.Clock().Now().Add(-unusedFor)
	for ref, c := range s.collections {
		c.forget(func(selected *keptSelection) bool { return selected.lastUsed.Before(oldest) })
		if c.lastUsed.Before(oldest) {
			c.stop()
			delete(s.collections, ref)
		}
	}
}

// Wrote implements [kube.Cache].
func (s *Shared) Wrote(write kube.Write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, c := range s.collections {
		if ref.Group != write.Group || ref.Resource != write.Resource || ref.Namespace != write.Namespace {
			continue
		}
		switch {
		case write.Stored != nil && ref.Version == write.Version:
			c.takeWrite(write.Stored)
		case write.Deleted:
			c.takeDelete(write.Name, write.DeletedVersion)
		default: // Its outcome is unknown, or is known only in another version of the kind.
			c.forgetAll()
		}
	}
}

// WroteAt forgets what a write request to a URL path may have changed.
func (s *Shared) WroteAt(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, c := range s.collections {
		segments := "/" + ref.Resource + "/"
		if ref.Namespaced {
			segments = "/namespaces/" + ref.Namespace + segments
		}
		if strings.Contains(path+"/", segments) {
			c.forgetAll()
		}
	}
}
