package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Listed is one set in the answer of [List].
type Listed struct {
	set.Set
	State set.State
	// Revisions holds their metadata.
	Revisions revision.History
	// Open is nil unless it has an open run.
	Open *OpenRun
	// Err says why its parent or its revisions could not be read.
	Err error

	latestRevision int
}

// List returns the sets in a namespace, or in all, and reads none of their members.
func List(ctx context.Context, api *kube.API, namespace string, concurrency int) ([]Listed, error) {
	page, err := api.List(ctx, meta.MustBuiltin("", "ConfigMap"), namespace, metav1.ListOptions{LabelSelector: set.ParentSelector})
	if err != nil {
		return nil, fmt.Errorf("listing the parents of sets: %w", err)
	}
	var sets []Listed
	for _, parent := range page.Items {
		s, isParent := set.OfParent(parent)
		if !isParent {
			continue
		}
		listed := Listed{Set: s, latestRevision: set.LatestRevision(parent)}
		if listed.State, err = s.Read(parent); err != nil {
			listed.Err = errkind.NotValid("%s: %w", meta.IDOf(parent), err)
		}
		sets = append(sets, listed)
	}
	var parts map[string][]tree.Object
	var listErr error
	if slices.ContainsFunc(sets, func(s Listed) bool { return s.State.History > 0 }) {
		if parts, listErr = listParts(ctx, api, namespace); listErr != nil && !apierrors.IsForbidden(listErr) { // Someone who may not read Secrets still sees the sets.
			return nil, listErr
		}
	}
	parallel.Each(sets, concurrency, func(i int, _ Listed) {
		s := &sets[i]
		store := NewStore(api, s.Set, concurrency)
		var finding sync.WaitGroup
		var openErr error
		finding.Go(func() { s.Open, openErr = store.openRunOf(ctx, s.State.Runs) })
		if s.State.History > 0 {
			if s.Err = listErr; listErr == nil {
				found := revision.Gather(s.Set, parts[s.ID]).WithDeleted(s.latestRevision)
				s.Revisions, s.Err = store.withInterruptions(ctx, found, s.State.Runs, api.OnlyMetadata())
			}
		}
		finding.Wait()
		s.Err = cmp.Or(s.Err, openErr)
	})
	return sets, run.Interruption(ctx)
}

// listParts returns the metadata of all revisions' Secrets, by the ID of their set.
func listParts(ctx context.Context, api *kube.API, namespace string) (map[string][]tree.Object, error) {
	page, err := api.OnlyMetadata().List(ctx, secrets(), namespace, metav1.ListOptions{LabelSelector: revision.AnySelector})
	if err != nil {
		return nil, fmt.Errorf("listing the Secrets that hold the history: %w", err)
	}
	parts := map[string][]tree.Object{}
	for _, part := range page.Items {
		parts[revision.SetID(part)] = append(parts[revision.SetID(part)], part)
	}
	return parts, nil
}
