// Package guard knows which objects hold data, and what deleting one takes along.
package guard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Guard asks the cluster what a delete would destroy. Only API is required.
type Guard struct {
	API    *kube.API
	Owners *Owners
	// Warn is told what the guard had no right to look at.
	Warn func(warning string)
	// IsExpendable is true for an object in a Namespace or of a CRD that is meant to go anyway. It may be nil.
	IsExpendable func(tree.Object) bool
	// IsTeardown lets a claim or a volume go that was never bound. While its application lives on, that may be bound at any moment.
	IsTeardown bool
	// Listed remembers the contents of Namespaces and CRDs, for one goroutine. It may be nil.
	Listed map[meta.Ref][]tree.Object
}

func kindOf(obj tree.Object) string { return tree.GVK(obj).GroupKind().String() }

var errClaimsUnlisted = errors.New("the claims that it may own, which cannot be listed")

// HoldsData says what deleting obj would destroy, or "" if nothing: a claim, a volume, or an object in a Namespace or of a CRD.
// It looks at obj and at all that obj owns.
func (g Guard) HoldsData(ctx context.Context, obj tree.Object) (string, error) {
	if lost, err := g.ContainsData(ctx, obj); lost != "" || err != nil {
		return lost, err
	}
	return g.firstOwned(ctx, obj, func(dependant tree.Object) (_ bool, err error) {
		if kind, _ := meta.Builtin(tree.GVK(dependant)); !kind.Namespaced { // only its metadata has been read
			if dependant, err = g.API.Find(ctx, kind.Ref("", tree.Name(dependant))); err != nil {
				return false, err
			}
		}
		lost, err := g.ContainsData(ctx, dependant)
		return lost != "", err
	})
}

// FirstReason returns the first that why gives for an object which goes with obj, or "". It looks at
// the contents of a Namespace or a CRD, and otherwise at what holds data and is owned. It passes over what cannot be read.
func (g Guard) FirstReason(ctx context.Context, obj tree.Object, why func(tree.Object) string) string {
	var going []tree.Object
	if meta.IDOf(obj).IsContainer() {
		going = slices.Concat(slices.Collect(maps.Values(g.ListContents(ctx, obj)))...)
	} else {
		going, _ = g.owned(ctx, obj)
	}
	for _, other := range going {
		if reason := why(other); reason != "" {
			return reason
		}
	}
	return ""
}

// firstOwned names the first object that holds data, that obj owns and that matches.
func (g Guard) firstOwned(ctx context.Context, obj tree.Object, match func(tree.Object) (bool, error)) (string, error) {
	owned, err := g.owned(ctx, obj)
	if errors.Is(err, errClaimsUnlisted) {
		return err.Error(), nil
	}
	for _, dependant := range owned {
		if ok, err := match(dependant); ok || err != nil {
			return meta.IDOf(dependant).String(), err
		}
	}
	return "", err
}

// Lost says what may have gone with an object that has been deleted, going by the object alone.
func Lost(obj tree.Object, orphaned bool) string {
	switch {
	case isStorage(obj) && !isBound(obj):
		return ""
	case makesClaims(obj) && !orphaned:
		return "its claims"
	}
	return meta.IDOf(obj).Data()
}

// ContainsData names what obj itself holds now. What may not be read counts as data.
func (g Guard) ContainsData(ctx context.Context, obj tree.Object) (string, error) {
	id := meta.IDOf(obj)
	switch {
	case g.isStorageWithData(obj), id.IsContainer() && !g.API.Real() && !g.IsTeardown: // A fake may not list its kinds.
		return id.Data(), nil
	case !id.IsContainer():
		return "", nil
	}
	for content, err := range g.contents(ctx, obj) {
		switch {
		case apierrors.IsForbidden(err) || errors.Is(err, errNoVersion):
			return fmt.Sprintf("%s, and davit %s", id.Data(), err), nil
		case err != nil:
			return "", err
		case g.isLoss(ctx, id, content):
			return meta.IDOf(content).String(), nil
		}
	}
	return "", nil
}

func (g Guard) isStorageWithData(obj tree.Object) bool {
	return isStorage(obj) && (isBound(obj) || !g.IsTeardown)
}

// isLoss reports whether it matters that an object goes with its container.
func (g Guard) isLoss(ctx context.Context, container meta.ID, obj tree.Object) bool {
	switch {
	case tree.Terminating(obj):
		return false
	case g.isStorageWithData(obj):
		return true
	case g.IsExpendable != nil && g.IsExpendable(obj):
		return false
	}
	return container.Is(meta.CRDKind) || !isIncidental(obj) && !g.hasLocalOwner(ctx, obj)
}

func isStorage(obj tree.Object) bool {
	kind := kindOf(obj)
	return kind == meta.ClaimKind || kind == meta.VolumeKind
}

// isBound is true for a claim or volume that has, or has had, its counterpart.
func isBound(obj tree.Object) bool {
	phase := tree.String(obj, "status", "phase")
	return phase == "Bound" || phase == "Released" ||
		tree.Annotation(obj, "pv.kubernetes.io/bind-completed") != "" || tree.String(obj, "spec", "claimRef", "uid") != ""
}

// hasLocalOwner is true when obj has an owner in its namespace, which is judged by itself.
func (g Guard) hasLocalOwner(ctx context.Context, obj tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(obj, "metadata", "ownerReferences"), func(owner tree.Object) bool {
		kind, err := g.API.Resolve(ctx, tree.GVK(owner).GroupKind().WithVersion(""))
		return err == nil && kind.Namespaced
	})
}

// IsHolder reports whether obj is of a kind that holds data itself.
func IsHolder(obj tree.Object) bool { return meta.IDOf(obj).Data() != "" }
