package release

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
)

const interruptedCause = "the run stopped before it could store its outcome"

func secrets() meta.Kind { return meta.MustBuiltin("", "Secret") }

// listRevisions returns the revisions whose Secrets match a selector.
func (s *Store) listRevisions(ctx context.Context, api *kube.API, selector string) (revision.History, error) {
	const partsInAPage = 100
	page, err := api.List(ctx, secrets(), s.Namespace, metav1.ListOptions{LabelSelector: selector, Limit: partsInAPage})
	if err != nil {
		return nil, fmt.Errorf("set %s: listing the Secrets that hold its history: %w", s, err)
	}
	return revision.Gather(s.Set, page.Items), nil
}

// Headers returns the metadata of the revisions that exist.
func (s *Store) Headers(ctx context.Context) (revision.History, error) {
	return s.listRevisions(ctx, s.api.OnlyMetadata(), revision.Selector(s.Set))
}

// IsDamaged reads a revision whole, and checks it.
func (s *Store) IsDamaged(ctx context.Context, number int) (bool, error) {
	whole, err := s.listRevisions(ctx, s.api, revision.SelectorOf(s.Set, number))
	return len(whole) != 1 || whole[0].Verify() != nil, err
}

// History returns all revisions whole, with those that someone has deleted, and shows which runs were interrupted.
func (s *Store) History(ctx context.Context) (revision.History, error) {
	found, runs, err := s.readHistory(ctx, s.api)
	if err != nil {
		return nil, err
	}
	return s.withInterruptions(ctx, found, runs, s.api)
}

// readHistory returns all revisions, with those that someone has deleted, and the open runs. It does not need the right to read the parent.
func (s *Store) readHistory(ctx context.Context, api *kube.API) (revision.History, set.Runs, error) {
	parent, err := api.Find(ctx, s.ParentRef())
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, set.Runs{}, fmt.Errorf("%s: %w", s.ParentRef(), err)
	}
	found, err := s.listRevisions(ctx, api, revision.Selector(s.Set))
	state, _ := s.Set.Read(parent) // A parent that is damaged hides no revision.
	return found.WithDeleted(set.LatestRevision(parent)), state.Runs, err
}

// withInterruptions shows as interrupted each run that says that it is running, and is not.
// A run may end while it is being watched, so the revisions are then read again through api.
func (s *Store) withInterruptions(ctx context.Context, found revision.History, runs set.Runs, api *kube.API) (_ revision.History, err error) {
	var stopped []int
	for _, r := range found {
		if r.Outcome != revision.Running {
			continue
		}
		if alive, err := s.isUnderWay(ctx, r, runs); err != nil {
			return nil, err
		} else if !alive {
			stopped = append(stopped, r.Number)
		}
	}
	if len(stopped) > 0 {
		found, runs, err = s.readHistory(ctx, api)
	}
	latest, _ := runs.Latest()
	for i, r := range found {
		isSuspended := latest.State == set.Suspended && latest.Revision == r.Number
		if r.Outcome == revision.Running && slices.Contains(stopped, r.Number) && !isSuspended {
			found[i].Header = r.Ended(revision.Interrupted, interruptedCause, nil)
		}
	}
	return found, err
}
