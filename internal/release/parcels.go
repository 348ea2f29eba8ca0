package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// partsAtOnce bounds the parts in flight, each of which may take a megabyte.
const partsAtOnce = 4

// readShares returns each share of a parcel that is whole.
func (s *Store) readShares(ctx context.Context, address parcel.Address) (map[string][]byte, error) {
	shares := map[string][]byte{}
	for _, namespace := range address.Namespaces() {
		refs := address.Refs(namespace)
		parts := make([]tree.Object, len(refs))
		err := parallel.EachErr(refs, partsAtOnce, func(i int, ref meta.Ref) (err error) {
			if parts[i], err = s.api.Uncached().Find(ctx, ref); err != nil {
				return fmt.Errorf("%s: %w", ref, err)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(parts, func(part tree.Object) bool { return part == nil }) {
			shares[namespace] = parcel.Join(parts)
		}
	}
	return shares, nil
}

// ReadJournal returns a journal or, if no later try would do better, why there is none.
func (s *Store) ReadJournal(ctx context.Context, address parcel.Address) (_ *openrun.Journal, whyNot string, err error) {
	shares, err := s.readShares(ctx, address)
	switch {
	case apierrors.IsForbidden(err):
		return nil, err.Error(), nil
	case err != nil:
		return nil, "", fmt.Errorf("set %s: reading %s: %w", s, address.Name, err)
	case shares[s.Namespace] == nil:
		return nil, "someone has deleted it", nil
	}
	j, err := openrun.Decode(shares, s.Namespace)
	if err != nil {
		return nil, err.Error(), nil
	}
	return j, "", nil
}

// ReadSeal returns the seal of a parcel, or "" if that is gone or forbidden.
func (s *Store) ReadSeal(ctx context.Context, address parcel.Address) (string, error) {
	refs := address.Refs(s.Namespace)
	if len(refs) == 0 {
		return "", nil
	}
	first, err := s.api.Find(ctx, refs[0])
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("%s: %w", refs[0], err)
	}
	return parcel.IndexOf(first).Seal, nil
}

// parcelWriter stores and deletes parcels. It is safe for concurrent use.
type parcelWriter struct {
	store *Store
	lock  *Lock

	mu sync.Mutex
	// pending holds the Secrets whose namespace the run has yet to create.
	pending map[string][]tree.Object
	// created holds the identity and version of each Secret that the run has created, so that its delete needs no read.
	// A delete that is held to a version also lets a shared cache keep what it knows of other Secrets.
	created map[meta.Ref]tree.Object
	// hasLeftovers is true once a delete has failed.
	hasLeftovers atomic.Bool
}

// create stores the share in the set's own namespace first, whose index names the others.
func (w *parcelWriter) create(ctx context.Context, p parcel.Parcel, owners []tree.Object) error {
	home := slices.Clone(p.Secrets[w.store.Namespace])
	for i := range home {
		home[i] = tree.WithOwners(home[i], owners)
	}
	if err := w.createAll(ctx, home); err != nil {
		return err
	}
	for _, namespace := range slices.DeleteFunc(p.Namespaces(), func(namespace string) bool { return namespace == w.store.Namespace }) {
		switch err := w.createAll(ctx, p.Secrets[namespace]); {
		case kube.IsNamespaceMissing(err):
			w.postpone(namespace, p.Secrets[namespace])
		case err != nil:
			return err
		}
	}
	return nil
}

func (w *parcelWriter) postpone(namespace string, parts []tree.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil {
		w.pending = map[string][]tree.Object{}
	}
	w.pending[namespace] = append(w.pending[namespace], parts...)
}

// createPending stores what has waited for a namespace.
func (w *parcelWriter) createPending(ctx context.Context, namespace string) error {
	w.mu.Lock()
	parts := w.pending[namespace]
	delete(w.pending, namespace)
	w.mu.Unlock()
	return w.createAll(ctx, parts)
}

// createAll leaves a part that exists, since each name is used for one content only.
func (w *parcelWriter) createAll(ctx context.Context, parts []tree.Object) error {
	return parallel.EachErr(parts, partsAtOnce, func(_ int, part tree.Object) error {
		ref := secrets().Ref(tree.Namespace(part), tree.Name(part))
		unlessThere := func(live tree.Object) (tree.Object, error) {
			if live != nil {
				return nil, nil
			}
			return part, nil
		}
		created, err := write.Edit(w.lock.guarding(ctx), w.store.api, ref, unlessThere, write.Options{Conflicts: write.Force, WasRead: true})
		if err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		w.noteCreated(ref, created.Live)
		return nil
	})
}

func (w *parcelWriter) noteCreated(ref meta.Ref, part tree.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.created == nil {
		w.created = map[meta.Ref]tree.Object{}
	}
	w.created[ref] = tree.Object{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Object{
		"namespace": ref.Namespace, "name": ref.Name, "uid": tree.UID(part), "resourceVersion": tree.Version(part),
	}}
}

// asCreated returns nil for a part that this run has not created.
func (w *parcelWriter) asCreated(ref meta.Ref) tree.Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.created[ref]
}

// deleteCreated deletes as much of a refused parcel as the run has stored.
func (w *parcelWriter) deleteCreated(ctx context.Context, address parcel.Address) error {
	var refs []meta.Ref
	for _, namespace := range address.Namespaces() {
		refs = append(refs, address.Refs(namespace)...)
	}
	return w.deleteAll(ctx, slices.DeleteFunc(refs, func(ref meta.Ref) bool { return w.asCreated(ref) == nil }))
}

// delete deletes the first part in the set's own namespace last, so that a sweep finds what a kill has left.
func (w *parcelWriter) delete(ctx context.Context, address parcel.Address) error {
	var rest, index []meta.Ref
	for _, namespace := range address.Namespaces() {
		refs := address.Refs(namespace)
		if namespace == w.store.Namespace && len(refs) > 0 {
			index, refs = refs[:1], refs[1:]
		}
		rest = append(rest, refs...)
	}
	if err := w.deleteAll(ctx, rest); err != nil {
		return err
	}
	return w.deleteAll(ctx, index)
}

func (w *parcelWriter) deleteAll(ctx context.Context, refs []meta.Ref) error {
	return parallel.EachErr(refs, partsAtOnce, func(_ int, ref meta.Ref) error {
		part := w.asCreated(ref)
		opts := write.DeleteOptions{Options: write.Options{Conflicts: write.Force, WasRead: part != nil, Live: part}}
		if _, err := write.Delete(w.lock.guarding(ctx), w.store.api, ref, opts); err != nil {
			w.hasLeftovers.Store(true)
			return fmt.Errorf("%s is left over: %w", ref, err)
		}
		return nil
	})
}

// sweep deletes the parcels that a killed run has stored and not referred to, or closed and not deleted.
func (w *parcelWriter) sweep(ctx context.Context, inUse []parcel.Address) error {
	s := w.store
	page, err := s.api.OnlyMetadata().List(ctx, secrets(), s.Namespace, metav1.ListOptions{LabelSelector: parcel.Selector(s.ID)})
	if apierrors.IsForbidden(err) {
		return nil
	}
	var strays []meta.Ref
	for _, part := range page.Items {
		isInUse := func(a parcel.Address) bool { return parcel.IsNamedFor(a.Name+"-", meta.IDOf(part)) }
		if !parcel.IsNamedFor(s.ParcelPrefix(), meta.IDOf(part)) || slices.ContainsFunc(inUse, isInUse) {
			continue
		}
		if index := parcel.IndexOf(part); index.Name != "" {
			err = errors.Join(err, w.delete(ctx, index.Address))
		} else {
			strays = append(strays, secrets().Ref(s.Namespace, tree.Name(part)))
		}
	}
	return errors.Join(err, w.deleteAll(ctx, strays))
}
