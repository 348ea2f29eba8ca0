package survey

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

// prunableKinds returns every kind whose objects can be listed and deleted, but for events.
// When some API groups cannot be read, it returns the rest together with the error.
func (v *surveyor) prunableKinds(ctx context.Context) ([]meta.Kind, error) {
	var kinds []meta.Kind
	served, err := v.API.Resources(ctx)
	for _, r := range served {
		if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && r.Kind.Kind != "Event" {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds, err
}

// search lists what matches a selector in each collection. One that may not be listed across the cluster is listed in the fallback namespaces.
func (v *surveyor) search(ctx context.Context, api *kube.API, collections []meta.Ref, selector string, fallback []string) (found [][]tree.Object, errs []error) {
	found, errs = make([][]tree.Object, len(collections)), make([]error, len(collections))
	parallel.Each(collections, v.Concurrency, func(i int, collection meta.Ref) {
		list := func(namespace string) error {
			page, err := api.List(ctx, collection.Kind, namespace, metav1.ListOptions{LabelSelector: selector})
			found[i] = append(found[i], page.Items...)
			return err
		}
		if errs[i] = list(collection.Namespace); apierrors.IsForbidden(errs[i]) && collection.Namespaced && len(fallback) > 0 {
			errs[i] = nil
			for _, namespace := range fallback {
				errs[i] = errors.Join(errs[i], list(namespace))
			}
		}
	})
	return found, errs
}

func acrossCluster(kinds []meta.Kind) []meta.Ref {
	collections := make([]meta.Ref, len(kinds))
	for i, kind := range kinds {
		collections[i] = kind.Ref("", "")
	}
	return collections
}

// readHelmRecords looks in all namespaces for a release that has none. It finds none if they cannot be read.
func (v *surveyor) readHelmRecords(ctx context.Context, r marks.Release) {
	page, _ := v.API.List(ctx, meta.MustBuiltin("", "Secret"), r.Namespace, metav1.ListOptions{LabelSelector: r.RecordSelector()})
	v.facts.HelmRecords = page.Items
}

func (v *surveyor) searchForHelmObjects(ctx context.Context, r marks.Release) {
	kinds, err := v.prunableKinds(ctx)
	if err != nil {
		v.facts.HelmUnlisted = append(v.facts.HelmUnlisted, "the API groups that do not answer")
	}
	found, errs := v.search(ctx, v.API, acrossCluster(kinds), marks.HelmSelector, []string{r.Namespace})
	for i, kind := range kinds {
		if errs[i] != nil && !kube.IsKindAbsent(errs[i]) {
			v.facts.HelmUnlisted = append(v.facts.HelmUnlisted, kind.Resource)
		}
		v.noteKind(kind)
	}
	v.facts.HelmObjects = slices.Concat(found...)
}

// searchForLeftovers serves a warning, so it passes over what cannot be read.
func (v *surveyor) searchForLeftovers(ctx context.Context, ofBatch plan.AskLeftovers) {
	v.facts.Leftovers = map[meta.ID]tree.Object{}
	searchIn := func(collections []meta.Ref, fallback []string) {
		found, _ := v.search(ctx, v.API.Uncached().OnlyMetadata(), collections, v.Set.Selector(), fallback)
		for _, obj := range slices.Concat(found...) {
			v.facts.Leftovers[meta.IDOf(obj)] = obj
		}
	}
	if searchIn(ofBatch, nil); len(v.facts.Leftovers) == 0 {
		return
	}
	namespaces := []string{v.Set.Namespace}
	for _, collection := range ofBatch {
		if collection.Namespace != "" && !slices.Contains(namespaces, collection.Namespace) {
			namespaces = append(namespaces, collection.Namespace)
		}
	}
	kinds, _ := v.prunableKinds(ctx)
	searchIn(acrossCluster(kinds), namespaces)
}

// searchForStrays passes over what cannot be read, as searchForLeftovers does.
func (v *surveyor) searchForStrays(ctx context.Context) {
	kinds, _ := v.prunableKinds(ctx)
	found, _ := v.search(ctx, v.API.Uncached().OnlyMetadata(), acrossCluster(kinds), v.Set.Selector(), []string{v.Set.Namespace})
	v.facts.Leftovers = map[meta.ID]tree.Object{}
	for _, obj := range slices.Concat(found...) {
		v.facts.Leftovers[meta.IDOf(obj)] = obj
	}
	if len(v.facts.Leftovers) > 0 {
		namespace, _ := v.API.Find(ctx, meta.MustBuiltin("", meta.NamespaceKind).Ref("", v.Set.Namespace))
		v.facts.IsNamespaceGoing = tree.Terminating(namespace)
	}
}
