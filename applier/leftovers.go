package applier

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
)

// leftovers is what a run has found of an earlier set of its name, whose parent has been deleted.
type leftovers struct {
	// isParentLost is true once anything with the set's label has been found.
	isParentLost bool
	objects      map[meta.ID]tree.Object // their metadata; nil until they have been looked for
}

// findLeftovers looks, when there is no parent, for what has the set's marks all the same. A new set
// costs one list for each collection of the batch. Only if those show something are all kinds searched.
func (s *setRun) findLeftovers(ctx context.Context) {
	if s.existed {
		return
	}
	if s.leftovers.objects == nil {
		collections := s.collectionsOfBatch()
		s.leftovers.objects = s.search(ctx, collections, nil)
		if s.leftovers.isParentLost = len(s.leftovers.objects) > 0; s.leftovers.isParentLost {
			s.searchAllKinds(ctx, collections)
		}
	}
	for _, id := range s.leftoverIDs() {
		if s.WasMarkedByARun(s.leftovers.objects[id]) {
			s.outsiders = append(s.outsiders, id)
		}
	}
}

func (s *setRun) collectionsOfBatch() []meta.Ref {
	var collections []meta.Ref
	seen := map[meta.Ref]bool{}
	for _, t := range s.b.tasks {
		if collection := t.object.Kind.Ref(t.key().Namespace, ""); t.intent() != nil && t.unserved == nil && !seen[collection] {
			collections, seen[collection] = append(collections, collection), true
		}
	}
	return collections
}

func (s *setRun) searchAllKinds(ctx context.Context, ofBatch []meta.Ref) {
	namespaces := []string{s.Namespace}
	for _, collection := range ofBatch {
		if collection.Namespace != "" && !slices.Contains(namespaces, collection.Namespace) {
			namespaces = append(namespaces, collection.Namespace)
		}
	}
	var all []meta.Ref
	kinds, _ := s.b.prunableKinds(ctx)
	for _, kind := range kinds {
		all = append(all, kind.Ref("", ""))
	}
	for id, obj := range s.search(ctx, all, namespaces) {
		s.leftovers.objects[id] = obj
	}
}

// prunableKinds returns every kind whose objects can be listed and deleted, but for events.
// When some API groups cannot be read, it returns the rest together with the error.
func (b *batch) prunableKinds(ctx context.Context) ([]meta.Kind, error) {
	var kinds []meta.Kind
	served, err := b.api.Resources(ctx)
	for _, r := range served {
		if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && r.Kind.Kind != "Event" {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds, err
}

// search lists what has the set's label. A collection that may not be listed across the
// cluster is listed in the fallback namespaces. It serves a warning, so it passes over what cannot be read.
func (s *setRun) search(ctx context.Context, collections []meta.Ref, fallback []string) map[meta.ID]tree.Object {
	api, opts := s.b.api.Uncached().OnlyMetadata(), metav1.ListOptions{LabelSelector: s.Selector()}
	found := make([][]tree.Object, len(collections))
	parallel.Each(collections, s.b.Concurrency, func(i int, collection meta.Ref) {
		page, err := api.List(ctx, collection.Kind, collection.Namespace, opts)
		found[i] = page.Items
		for _, namespace := range fallback {
			if apierrors.IsForbidden(err) && collection.Namespaced {
				page, _ := api.List(ctx, collection.Kind, namespace, opts)
				found[i] = append(found[i], page.Items...)
			}
		}
	})
	return byID(slices.Concat(found...))
}

// leftoverIDs returns the leftovers that were members, and that the batch does not name.
func (s *setRun) leftoverIDs() []meta.ID {
	if s.existed || len(s.leftovers.objects) == 0 {
		return nil
	}
	named := map[meta.ID]bool{}
	for _, t := range s.b.tasks {
		named[t.key()] = true
	}
	return slices.DeleteFunc(sortedIDs(s.leftovers.objects), func(id meta.ID) bool {
		obj := s.leftovers.objects[id]
		return named[id] || !s.Has(obj) || tree.Terminating(obj)
	})
}

func (s *setRun) warnOfLeftovers() {
	const most = 50
	ids := s.leftoverIDs()
	if len(ids) == 0 {
		return
	}
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, id.String())
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("and %d more with the label %s", len(ids)-most, s.Selector()))
	}
	s.b.warn(fmt.Errorf("set %s has lost its parent, so these objects are labelled and not listed, and are not pruned: %s; "+
		"delete them, or apply them with the set to make them members again", s, strings.Join(names, ", ")))
}
