package release

import (
	"context"
	"fmt"

	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// StoreHooks stores the declarations of the run's hooks, and returns what the parent is to say of them.
func (r *Run) StoreHooks(ctx context.Context, digest string, j *Journal, owners []tree.Object) set.Hooks {
	p := parcel.Pack(r.Store.ID, r.newParcelName("hooks"), j.Seal, j.Shares)
	if err := r.parcels.create(ctx, p, owners); err != nil {
		r.warn(r.parcels.deleteCreated(ctx, p.Address))
		r.warn(fmt.Errorf("set %s: deleting it will run no hook, since its hooks cannot be stored: %w", r.Store, err))
		return set.Hooks{Digest: digest}
	}
	return set.Hooks{Digest: digest, Parcel: &p.Address}
}

// ReadHooks returns the hooks that the set has stored. It returns nil if there are none or, with a reason, if they cannot be read.
func (s *Store) ReadHooks(ctx context.Context) (_ *openrun.Journal, whyNot string, err error) {
	found, err := s.ReadParent(ctx)
	switch {
	case err != nil || found.Hooks.Digest == "":
		return nil, "", err
	case found.Hooks.Parcel == nil:
		return nil, "they could not be stored", nil
	}
	return s.ReadJournal(ctx, *found.Hooks.Parcel)
}
