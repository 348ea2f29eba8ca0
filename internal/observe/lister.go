package observe

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// Lister reads for a caller that makes its own judgement, from the [Server] or from [Caches].
type Lister interface {
	// Find returns one object, or nil if it is absent.
	Find(ref meta.Ref) (tree.Object, error)
	// List returns the objects of each scope, which must be of a built-in kind.
	List(scopes ...Scope) []Listed
}

// Listed is the objects of one scope, in no order. They are shared: do not change them.
type Listed struct {
	Objects []runtime.Object
	Err     error
}

// OfType returns the listed objects that have the Go type T.
func OfType[T status.Object](list Listed) []T {
	objects := make([]T, 0, len(list.Objects))
	for _, obj := range list.Objects {
		if typed, ok := obj.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// Server is a [Lister] of one moment. It lists each scope once, in one request.
type Server struct {
	find   func(meta.Ref) (tree.Object, error)
	list   func(Scope) ([]runtime.Object, error)
	listed map[Scope]*Listed
}

// NewServer returns a Server whose requests end with ctx.
func NewServer(ctx context.Context, api *kube.API) *Server {
	return &Server{
		find:   func(ref meta.Ref) (tree.Object, error) { return api.Find(ctx, ref) },
		list:   func(s Scope) ([]runtime.Object, error) { return api.ListObjects(ctx, s.Collection, s.ListOptions()) },
		listed: map[Scope]*Listed{},
	}
}

// Find implements [Lister].
func (s *Server) Find(ref meta.Ref) (tree.Object, error) { return s.find(ref) }

// List implements [Lister]. It sends its requests side by side.
func (s *Server) List(scopes ...Scope) []Listed {
	var unread []Scope
	for _, scope := range scopes {
		if s.listed[scope] == nil {
			s.listed[scope], unread = &Listed{}, append(unread, scope)
		}
	}
	parallel.Each(unread, concurrency, func(_ int, scope Scope) {
		list := s.listed[scope]
		if list.Objects, list.Err = s.list(scope); list.Err != nil {
			list.Err = fmt.Errorf("listing %s: %w", scope.Collection.Resource, list.Err)
		}
	})
	lists := make([]Listed, len(scopes))
	for i, scope := range scopes {
		lists[i] = *s.listed[scope]
	}
	return lists
}

// Find implements [Lister]. The first call starts the object's watch, and is [ErrNotRead].
func (c *Caches) Find(ref meta.Ref) (tree.Object, error) {
	item, err := c.Of(ScopeOf(ref), ref.Name).Get(ref.Name)
	if item == nil {
		return nil, err
	}
	return item.Tree, err
}

// List implements [Lister]. The first call starts a scope's watch, and is [ErrNotRead].
func (c *Caches) List(scopes ...Scope) []Listed {
	lists := make([]Listed, len(scopes))
	for i, scope := range scopes {
		items, err := c.Of(scope).List()
		lists[i] = Listed{Objects: make([]runtime.Object, len(items)), Err: err}
		for n, item := range items {
			lists[i].Objects[n] = item.Object()
		}
	}
	return lists
}
