package guard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

// claimsByOwner maps a UID to the claims that the garbage collector deletes with that object.
type claimsByOwner map[string][]tree.Object

type cacheKey struct{}

// WithCache returns a context in which the claims of each namespace are read once.
func WithCache(ctx context.Context) context.Context {
	return context.WithValue(ctx, cacheKey{}, &sync.Map{})
}

// ownedClaim names a claim that matches and that obj owns, directly or through other owners.
func ownedClaim(ctx context.Context, api *kube.API, obj tree.Object, match func(tree.Object) bool) (string, error) {
	read := func() (claimsByOwner, error) { return readClaims(ctx, api, tree.Namespace(obj)) }
	// An object that makes claims may have made one since they were cached.
	if cache, ok := ctx.Value(cacheKey{}).(*sync.Map); ok && !makesClaims(obj) {
		shared, _ := cache.LoadOrStore(tree.Namespace(obj), sync.OnceValues(read))
		read = shared.(func() (claimsByOwner, error))
	}
	owned, err := read()
	switch {
	case apierrors.IsForbidden(err) && makesClaims(obj):
		return "the claims that it may own, which cannot be listed", nil
	case apierrors.IsForbidden(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("cannot tell which claims it owns: %w", err)
	}
	claims := owned[tree.UID(obj)]
	if i := slices.IndexFunc(claims, match); i >= 0 {
		return describe(claims[i]), nil
	}
	return "", nil
}

// makesClaims is true when Kubernetes makes claims that obj owns.
func makesClaims(obj tree.Object) bool {
	switch kindOf(obj) {
	case "StatefulSet.apps":
		return tree.String(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" &&
			len(tree.List(obj, "spec", "volumeClaimTemplates")) > 0
	case "Pod":
		return slices.ContainsFunc(tree.Maps(obj, "spec", "volumes"), func(v tree.Object) bool { return v["ephemeral"] != nil })
	}
	return false
}

func readClaims(ctx context.Context, api *kube.API, namespace string) (claimsByOwner, error) {
	page, err := api.List(ctx, kube.MustBuiltin("", claimKind), namespace, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	owned, owners := claimsByOwner{}, map[string]tree.Object{}
	for _, claim := range page.Items {
		seen := map[string]bool{"": true}
		for refs := tree.Maps(claim, "metadata", "ownerReferences"); len(refs) > 0; refs = refs[1:] {
			uid := tree.String(refs[0], "uid")
			if seen[uid] {
				continue
			}
			seen[uid], owned[uid] = true, append(owned[uid], claim)
			// A pod's claim is scratch space, which its workload gives up at every restart.
			if _, known := owners[uid]; !known && refs[0]["kind"] != "Pod" {
				if owners[uid], err = readOwner(ctx, api, refs[0], tree.Namespace(claim)); err != nil {
					return nil, err
				}
			}
			refs = append(refs, tree.Maps(owners[uid], "metadata", "ownerReferences")...)
		}
	}
	return owned, nil
}

// readOwner returns nil for an owner that is gone or may not be read.
func readOwner(ctx context.Context, api *kube.API, ref tree.Object, namespace string) (tree.Object, error) {
	kind, err := api.Resolve(ctx, tree.GVK(ref).GroupKind().WithVersion(""))
	var owner tree.Object
	if err == nil {
		owner, err = api.Find(ctx, kind.Ref(namespace, tree.String(ref, "name")))
	}
	if err != nil && (apierrors.IsForbidden(err) || kube.IsKindAbsent(err) || !api.Real()) {
		return nil, nil
	}
	return owner, err
}
