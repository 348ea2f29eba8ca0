package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
)

// Owners remembers who owns the objects that hold data, so that each
// collection is read once. Its zero value is ready, and a nil one remembers nothing.
type Owners struct{ collections sync.Map }

// byOwner maps a UID to the objects that the garbage collector deletes with that object.
type byOwner map[string][]tree.Object

func (o *Owners) of(ctx context.Context, api *kube.API, collection meta.Ref) (byOwner, error) {
	read := func() (byOwner, error) { return readOwned(ctx, api, collection) }
	if o == nil {
		return read()
	}
	shared, _ := o.collections.LoadOrStore(collection, sync.OnceValues(read))
	return shared.(func() (byOwner, error))()
}

// ReadAhead reads side by side what the guard needs to know to judge these objects. A read that
// fails is remembered, and counts only if the guard comes to need it.
func (o *Owners) ReadAhead(ctx context.Context, api *kube.API, ids []meta.ID, concurrency int) {
	collections := map[meta.Ref]bool{}
	for _, id := range ids {
		if id.Data() == "" {
			for _, collection := range ownableFrom(api, id.Namespace) {
				collections[collection] = true
			}
		}
	}
	parallel.Each(slices.Collect(maps.Keys(collections)), concurrency, func(_ int, collection meta.Ref) {
		_, _ = o.of(ctx, api, collection)
	})
}

// ownableFrom returns the collections whose objects hold data and may be owned by an object in a namespace, or by one in none.
func ownableFrom(api *kube.API, namespace string) []meta.Ref {
	collections := []meta.Ref{meta.MustBuiltin("", meta.ClaimKind).Ref(namespace, "")}
	// The garbage collector lets only a cluster-scoped object own another.
	if namespace == "" {
		for _, kind := range []meta.Kind{meta.MustBuiltin("", meta.NamespaceKind), meta.MustBuiltin("", meta.VolumeKind), meta.CRDs()} {
			if api.Real() || kind != meta.CRDs() {
				collections = append(collections, kind.Ref("", ""))
			}
		}
	}
	return collections
}

// owned returns the objects that hold data and that obj owns, directly or through other owners.
// Of any but a claim, it returns only the metadata.
func (g Guard) owned(ctx context.Context, obj tree.Object) ([]tree.Object, error) {
	if makesClaims(obj) {
		g.Owners = nil // it may have made one since they were read
	}
	var found []tree.Object
	for _, collection := range ownableFrom(g.API, tree.Namespace(obj)) {
		owned, err := g.Owners.of(ctx, g.API, collection)
		switch {
		case err == nil:
			found = append(found, owned[tree.UID(obj)]...)
		case !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("cannot tell which %s it owns: %w", collection.Resource, err)
		case makesClaims(obj):
			return nil, errClaimsUnlisted
		case !collection.Namespaced && g.Warn != nil:
			g.Warn(fmt.Sprintf("%s may not be listed, so davit cannot tell whether deleting this deletes one", collection.Resource))
		}
	}
	return found, nil
}

// makesClaims is true when Kubernetes makes claims that obj owns.
func makesClaims(obj tree.Object) bool {
	switch kindOf(obj) {
	case meta.StatefulSetKind:
		return tree.String(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" &&
			len(tree.List(obj, "spec", "volumeClaimTemplates")) > 0
	case "Pod":
		return slices.ContainsFunc(tree.Maps(obj, "spec", "volumes"), func(v tree.Object) bool { return v["ephemeral"] != nil })
	}
	return false
}

func listOwnable(ctx context.Context, api *kube.API, collection meta.Ref) ([]tree.Object, error) {
	if collection.Kind.Kind != meta.ClaimKind {
		return api.ListMetadata(ctx, collection.Kind, collection.Namespace)
	}
	page, err := api.List(ctx, collection.Kind, collection.Namespace, metav1.ListOptions{})
	return page.Items, err
}

func readOwned(ctx context.Context, api *kube.API, collection meta.Ref) (byOwner, error) {
	objects, err := listOwnable(ctx, api, collection)
	if err != nil {
		return nil, err
	}
	owned, owners := byOwner{}, map[string]tree.Object{}
	for _, obj := range objects {
		seen := map[string]bool{"": true}
		for refs := tree.Maps(obj, "metadata", "ownerReferences"); len(refs) > 0; refs = refs[1:] {
			uid := tree.String(refs[0], "uid")
			if seen[uid] {
				continue
			}
			seen[uid], owned[uid] = true, append(owned[uid], obj)
			// A pod's claim is scratch space, which its workload gives up at every restart.
			if _, read := owners[uid]; !read && refs[0]["kind"] != "Pod" {
				if owners[uid], _, err = api.Owner(ctx, refs[0], tree.Namespace(obj)); err != nil {
					return nil, err
				}
			}
			refs = append(refs, tree.Maps(owners[uid], "metadata", "ownerReferences")...)
		}
	}
	return owned, nil
}
