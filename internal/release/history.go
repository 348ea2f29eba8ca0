package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// historyWriter writes the Secrets that store a set's revisions.
type historyWriter struct {
	store   *Store
	lock    *Lock
	parcels *parcelWriter
	// revisions holds their metadata, as read and as written since.
	revisions revision.History
}

func (h *historyWriter) partRef(number, part int) meta.Ref {
	return secrets().Ref(h.store.Namespace, revision.Name(h.store.Set, number, part))
}

// edit changes one part. live is nil for one that is meant to be absent.
func (h *historyWriter) edit(ctx context.Context, ref meta.Ref, live tree.Object, target write.Target) (tree.Object, error) {
	result, err := write.Edit(h.lock.guarding(ctx), h.store.api, ref, target, write.Options{Conflicts: write.Force, WasRead: true, Live: live})
	return result.Live, err
}

// create stores the part with the header first, so that a run which is killed here shows as interrupted.
func (h *historyWriter) create(ctx context.Context, parts []tree.Object, elsewhere parcel.Parcel) error {
	created := make([]tree.Object, len(parts))
	create := func(i int) (err error) {
		ref := secrets().Ref(h.store.Namespace, tree.Name(parts[i]))
		created[i], err = h.edit(ctx, ref, nil, func(live tree.Object) (tree.Object, error) {
			switch {
			case live == nil:
				return parts[i], nil
			case !tree.Terminating(live) && tree.Equal(live["data"], parts[i]["data"]) && revision.SetID(live) == h.store.ID:
				return nil, nil
			}
			return nil, errors.New("exists and is no part of this revision")
		})
		if err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		return nil
	}
	err := create(0)
	if err == nil {
		err = parallel.EachErr(parts[1:], partsAtOnce, func(i int, _ tree.Object) error { return create(i + 1) })
	}
	if err == nil {
		err = h.parcels.create(ctx, elsewhere, nil)
	}
	if err != nil {
		return err
	}
	added := revision.Gather(h.store.Set, created)
	if len(added) != 1 || added[0].Verify() != nil {
		return errors.New("the server did not store its Secrets as they were sent")
	}
	h.revisions = append(h.revisions, added[0])
	return nil
}

// putHeader replaces the header of a revision, in the cluster and in r.
func (h *historyWriter) putHeader(ctx context.Context, r *revision.Revision, header revision.Header) error {
	written, err := h.edit(ctx, h.partRef(r.Number, 1), r.Secrets[1], func(live tree.Object) (tree.Object, error) {
		if live == nil || tree.UID(live) != tree.UID(r.Secrets[1]) {
			return nil, errors.New("someone has deleted it")
		}
		return header.AddTo(live), nil
	})
	if err != nil {
		return fmt.Errorf("set %s: revision %d is not marked as %s, and will show as interrupted: %w", h.store, r.Number, header.Outcome, err)
	}
	r.Header, r.Secrets[1] = header, written
	return nil
}

// trim deletes the revisions beyond a limit, oldest first.
func (h *historyWriter) trim(ctx context.Context, limit int) error {
	return h.deleteAll(ctx, slices.Clone(h.revisions.Excess(limit)))
}

func (h *historyWriter) deleteAll(ctx context.Context, revisions revision.History) error {
	var errs []error
	for _, r := range revisions {
		if err := h.delete(ctx, r); err != nil {
			errs = append(errs, fmt.Errorf("set %s: deleting revision %d: %w", h.store, r.Number, err))
			continue
		}
		h.revisions = slices.DeleteFunc(h.revisions, func(kept revision.Revision) bool { return kept.Number == r.Number })
	}
	return errors.Join(errs...)
}

// delete deletes the part with the header last, so that what a kill leaves still says how its run ended.
func (h *historyWriter) delete(ctx context.Context, r revision.Revision) error {
	if r.Elsewhere != nil {
		if err := h.parcels.delete(ctx, *r.Elsewhere); err != nil {
			return err
		}
	}
	for _, part := range slices.Backward(r.PartNumbers()) {
		opts := write.DeleteOptions{Options: write.Options{Conflicts: write.Force, WasRead: true, Live: r.Secrets[part]}}
		if _, err := write.Delete(h.lock.guarding(ctx), h.store.api, h.partRef(r.Number, part), opts); err != nil {
			return err
		}
	}
	return nil
}

// deleteUnread deletes whatever has been stored of a revision, also by a write whose answer was lost.
func (h *historyWriter) deleteUnread(ctx context.Context, number int) error {
	found, err := h.store.listRevisions(ctx, h.store.api.Uncached().OnlyMetadata(), revision.SelectorOf(h.store.Set, number))
	if r, isStored := found.Find(number); isStored {
		err = cmp.Or(err, h.delete(ctx, r))
	}
	if err != nil {
		return fmt.Errorf("set %s: deleting revision %d: %w", h.store, number, err)
	}
	return nil
}

// passOnOwners gives the revisions the parent's owners. A run that was killed or undone may have left some with others.
func (h *historyWriter) passOnOwners(ctx context.Context, owners []tree.Object) error {
	var errs []error
	for _, r := range h.revisions {
		for part, secret := range r.Secrets {
			if set.AreSameOwners(tree.Maps(secret, "metadata", "ownerReferences"), owners) {
				continue
			}
			_, err := h.edit(ctx, h.partRef(r.Number, part), secret, func(live tree.Object) (tree.Object, error) {
				if live == nil {
					return nil, nil
				}
				return tree.WithOwners(live, owners), nil
			})
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", h.partRef(r.Number, part), err))
			}
		}
	}
	return errors.Join(errs...)
}
