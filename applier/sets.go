package applier

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// SetSummary describes one set in the answer of [Sets].
type SetSummary struct {
	Name, Namespace string
	// Members is the number of members that the set lists. It is -1 if the set has no list, as when the first
	// release of davit ran it last.
	Members int
	// History is the number of revisions that the set keeps.
	History int
	// Current is the newest revision that succeeded, and Latest is the newest of all. Each is zero if there is
	// none. Their Damage reports only missing parts; [Revisions] also checks the content.
	Current, Latest Revision
	// Err says why the set's parent ConfigMap or its revisions could not be read.
	Err error
}

// Sets returns the sets in a namespace, sorted by namespace and name. An empty namespace stands for all of them,
// whatever the [Namespace] option says. It reads no member, and may wait for a Lease as [Revisions] does. It takes
// the options [Concurrency] and [WithClock].
func Sets(ctx context.Context, client kubernetes.Interface, namespace string, opts ...Option) ([]SetSummary, error) {
	ctx = run.Begin(ctx)
	b, err := openBatch(ctx, client, append(slices.Clone(opts), Namespace(namespace)))
	if err != nil {
		return nil, err
	}
	page, err := b.api.List(ctx, meta.MustBuiltin("", "ConfigMap"), namespace, metav1.ListOptions{LabelSelector: set.ParentSelector})
	if err != nil {
		return nil, fmt.Errorf("listing the parents of sets: %w", err)
	}
	var summaries []SetSummary
	var sets []set.Set
	latest := map[string]int{}
	for _, parent := range page.Items {
		if id, isParent := set.OfParent(parent); isParent {
			summaries, sets = append(summaries, summaryOf(id, parent)), append(sets, id)
			latest[id.ID] = set.LatestRevision(parent)
		}
	}
	if slices.ContainsFunc(summaries, func(s SetSummary) bool { return s.History > 0 }) {
		if err := b.addRevisions(ctx, namespace, sets, latest, summaries); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(summaries, func(a, b SetSummary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return summaries, nil
}

func summaryOf(id set.Set, parent tree.Object) SetSummary {
	summary := SetSummary{Name: id.Name, Namespace: id.Namespace, Members: -1}
	state, err := id.Read(parent)
	if err != nil {
		summary.Err = notValid("%s: %w", meta.IDOf(parent), err)
	}
	if summary.History = state.History; state.List != nil {
		summary.Members = len(state.List.Where(set.Standing.IsMember))
	}
	return summary
}

// addRevisions completes the summaries from one list of Secrets. Someone who may not read those still sees the sets.
// latest holds the number of each set's newest revision, by the set's ID.
func (b *batch) addRevisions(ctx context.Context, namespace string, sets []set.Set, latest map[string]int, summaries []SetSummary) error {
	api := b.api.OnlyMetadata()
	page, listErr := api.List(ctx, secrets(), namespace, metav1.ListOptions{LabelSelector: revision.AnySelector})
	if listErr != nil {
		listErr = fmt.Errorf("listing the Secrets that hold the history: %w", listErr)
	}
	if listErr != nil && !apierrors.IsForbidden(listErr) {
		return listErr
	}
	bySet := map[string][]tree.Object{}
	for _, secret := range page.Items {
		bySet[revision.SetID(secret)] = append(bySet[revision.SetID(secret)], secret)
	}
	parallel.Each(sets, b.Concurrency, func(i int, id set.Set) {
		if summaries[i].History == 0 {
			return
		}
		if summaries[i].Err = listErr; listErr != nil {
			return
		}
		s, listed := b.setOf(id), revision.Gather(id, bySet[id.ID]).WithDeleted(latest[id.ID])
		found, err := s.withInterruptions(ctx, listed, func() (revision.History, error) { return s.readHistory(ctx, api) })
		if summaries[i].Err = err; len(found) > 0 {
			summaries[i].Latest = revisionOf(found, found[len(found)-1])
		}
		if current, hasCurrent := found.Current(); hasCurrent && found.CheckCurrent() == nil {
			summaries[i].Current = revisionOf(found, current)
		}
	})
	return interruption(ctx)
}
