package execute

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

// secrets returns the run's Secrets: as declared, as they were found, and as they have been read since.
func (e *Execution) secrets() []tree.Object {
	var found []tree.Object
	for _, it := range e.items {
		found = append(found, secret.Among(it.planned.Intent, it.planned.Live)...)
	}
	for _, filled := range e.filled.Range {
		found = append(found, filled.(tree.Object))
	}
	return found
}

// readSecrets reads the Secrets whose values a wait for some items must not show, if a hook or an earlier step may have filled them.
func (e *Execution) readSecrets(ctx context.Context, awaited []*item) {
	if !e.isReadOutdated.Load() && !e.continues() {
		return
	}
	refs := sets.New[meta.Ref]()
	for _, it := range where(e.items, func(it *item) bool { return it.planned.IsSecret && !it.planned.IsDelete() }) {
		refs.Insert(it.planned.Ref())
	}
	for _, it := range awaited {
		refs.Insert(it.planned.Secrets()...)
	}
	for _, found := range observe.FindAll(ctx, e.API, refs.UnsortedList(), e.Concurrency) {
		if found.Object != nil { // What may not be read cannot be hidden.
			e.filled.Store(tree.UID(found.Object)+tree.Version(found.Object), found.Object)
		}
	}
}
