package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// This file holds the requests for the Secrets that store a set's revisions.

// partsAtOnce bounds the parts in flight, each of which may take a megabyte.
const partsAtOnce = 4

func secrets() meta.Kind { return meta.MustBuiltin("", "Secret") }

func (s *setRun) partRef(number, part int) meta.Ref {
	return secrets().Ref(s.Namespace, revision.Name(s.Set, number, part))
}

// readRevisions returns the revisions whose Secrets match a selector.
func (s *setRun) readRevisions(ctx context.Context, api *kube.API, selector string) (revision.History, error) {
	const partsInAPage = 100
	page, err := api.List(ctx, secrets(), s.Namespace, metav1.ListOptions{LabelSelector: selector, Limit: partsInAPage})
	if err != nil {
		return nil, fmt.Errorf("set %s: listing the Secrets that hold its history: %w", s, err)
	}
	return revision.Gather(s.Set, page.Items), nil
}

// tryWritingSecrets sends, as dry runs, each kind of write that the run's history needs. The server checks
// the right before it looks for the object or its namespace, so any answer but Forbidden is a pass.
func (s *setRun) tryWritingSecrets(ctx context.Context) error {
	api, opts := s.b.api, kube.WriteOptions{Manager: write.DefaultManager, DryRun: true}
	sample, _ := revision.Secrets(s.Set, revision.Header{Number: s.history.revisions.Next()}, revision.Encoded{})
	ref := secrets().Ref(s.Namespace, tree.Name(sample[0]))
	requests := []func() (kube.Answer, error){
		func() (kube.Answer, error) {
			return api.Delete(ctx, ref, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		},
		func() (kube.Answer, error) { return api.Patch(ctx, ref, types.MergePatchType, []byte("{}"), opts) },
		func() (kube.Answer, error) { return api.Create(ctx, ref, sample[0], opts) },
	}
	if s.history.limit == 0 {
		requests = requests[:1]
	}
	errs := make([]error, len(requests))
	parallel.Each(requests, len(requests), func(i int, request func() (kube.Answer, error)) { _, errs[i] = request() })
	for _, err := range slices.Backward(errs) {
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("set %s keeps its history in Secrets, and cannot write them: %w", s, err)
		}
	}
	return nil
}

// findAuthor returns the Author option, or else the client's user, or "" if the server does not say.
func (s *setRun) findAuthor(ctx context.Context) string {
	b := s.b
	if b.Author != "" || !s.history.adds || !b.api.Real() {
		return b.Author
	}
	asDryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} // it stores nothing either way
	review, err := b.client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, asDryRun)
	if err != nil {
		return ""
	}
	return revision.Cut(review.Status.UserInfo.Username)
}

// createRevision stores the part with the header first, so that a run which is killed here shows as interrupted.
func (s *setRun) createRevision(ctx context.Context, parts []tree.Object) (revision.Revision, error) {
	ctx = s.bookkeepingContext(ctx)
	created := make([]tree.Object, len(parts))
	create := func(i int) error {
		ref := secrets().Ref(s.Namespace, tree.Name(parts[i]))
		result, err := write.Edit(ctx, s.b.api, ref, func(live tree.Object) (tree.Object, error) {
			switch {
			case live == nil:
				return parts[i], nil
			case !tree.Terminating(live) && tree.Equal(live["data"], parts[i]["data"]) && revision.SetID(live) == s.ID:
				return nil, nil
			}
			return nil, errors.New("exists and is no part of this revision")
		}, write.Options{Conflicts: write.Force, WasRead: true})
		if err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		created[i] = result.Live
		return nil
	}
	err := create(0)
	if err == nil {
		err = parallel.EachErr(parts[1:], partsAtOnce, func(i int, _ tree.Object) error { return create(i + 1) })
	}
	if err != nil {
		return revision.Revision{}, err
	}
	stored := revision.Gather(s.Set, created)
	if len(stored) != 1 || stored[0].Verify() != nil {
		return revision.Revision{}, errors.New("the server did not store its Secrets as they were sent")
	}
	return stored[0], nil
}

// writeHeader replaces the header of a revision, in the cluster and in r.
func (s *setRun) writeHeader(ctx context.Context, r *revision.Revision, header revision.Header) error {
	result, err := write.Edit(s.bookkeepingContext(ctx), s.b.api, s.partRef(r.Number, 1), func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(r.Secrets[1]) {
			return nil, errors.New("someone has deleted it")
		}
		return header.AddTo(live), nil
	}, write.Options{Conflicts: write.Force, WasRead: true, Live: r.Secrets[1]})
	if err != nil {
		return fmt.Errorf("set %s: revision %d is not marked as %s, and will show as interrupted: %w", s, r.Number, header.Outcome, err)
	}
	r.Header, r.Secrets[1] = header, result.Live
	return nil
}

// deleteRevision deletes the part with the header last, so that what a kill leaves still says how its run ended.
func (s *setRun) deleteRevision(ctx context.Context, r revision.Revision) error {
	for _, part := range slices.Backward(r.PartNumbers()) {
		opts := write.DeleteOptions{Options: write.Options{Conflicts: write.Force, WasRead: true, Live: r.Secrets[part]}}
		if _, err := write.Delete(s.bookkeepingContext(ctx), s.b.api, s.partRef(r.Number, part), opts); err != nil {
			return err
		}
	}
	return nil
}

// deleteUnread deletes whatever has been stored of a revision, also by a write whose answer was lost.
func (s *setRun) deleteUnread(ctx context.Context, number int) error {
	found, err := s.readRevisions(ctx, s.b.api.Uncached().OnlyMetadata(), revision.SelectorOf(s.Set, number))
	if r, isStored := found.Find(number); isStored {
		err = cmp.Or(err, s.deleteRevision(ctx, r))
	}
	if err != nil {
		return fmt.Errorf("set %s: deleting revision %d: %w", s, number, err)
	}
	return nil
}

// passOnOwners gives the revisions the parent's owners. A run that was killed or undone may have left some with others.
func (s *setRun) passOnOwners(ctx context.Context) error {
	var errs []error
	for _, r := range s.history.revisions {
		for part, secret := range r.Secrets {
			if areSameOwners(tree.Maps(secret, "metadata", "ownerReferences"), s.stored.owners) {
				continue
			}
			_, err := write.Edit(s.bookkeepingContext(ctx), s.b.api, s.partRef(r.Number, part), func(live tree.Object) (tree.Object, error) {
				if live == nil {
					return nil, nil
				}
				return tree.WithOwners(live, s.stored.owners), nil
			}, write.Options{Conflicts: write.Force, WasRead: true, Live: secret})
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", s.partRef(r.Number, part), err))
			}
		}
	}
	return errors.Join(errs...)
}
