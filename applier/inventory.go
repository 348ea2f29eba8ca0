package applier

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Members returns the members of a set, sorted by ID, each as after a Get. It
// leaves out one that someone else has deleted; [Inventory] names those. A set that does
// not exist is NotFound. Of the options, [Namespace], [Concurrency] and [WithClock] count.
func Members(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) ([]resources.Resource, error) {
	ctx = run.BeginCached(ctx, client, kube.CacheOf(client))
	_, found, err := readSet(ctx, client, set, opts)
	if err != nil {
		return nil, err
	}
	return membersOf(ctx, client, found)
}

// Inventory returns what [Members] does, and also the IDs of the missing members, which the set lists and which do
// not exist. It takes the same options as Members.
//
// A Job that has a time to live, or that runs with [UpdateOnce] or [UpdateAlways], never counts as missing. Once
// it has succeeded and is being deleted, it is left out of the members too. While a run is under way,
// the members that it has yet to create or has just pruned do count as missing.
func Inventory(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) (members []resources.Resource, missing []resources.ID, err error) {
	ctx = run.BeginCached(ctx, client, kube.CacheOf(client))
	store, found, err := readSet(ctx, client, set, opts)
	if err != nil {
		return nil, nil, err
	}
	missingIDs, err := store.Missing(ctx, found)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range missingIDs {
		missing = append(missing, resources.ID(id))
	}
	maps.DeleteFunc(found.Labelled, func(id meta.ID, live tree.Object) bool { return isDoneAndGoing(found.List.Of(id), live) })
	members, err = membersOf(ctx, client, found)
	return members, missing, err
}

// openSet returns a set for a call that only reads. It sends no request, and needs a context in which a run has begun.
func openSet(ctx context.Context, client kubernetes.Interface, name string, opts []Option) (*release.Store, error) {
	o := Resolve(append(slices.Clone(opts), Set(name))...).withDefaults()
	if err := o.checkWith(client); err != nil {
		return nil, err
	}
	id, err := set.New(name, o.Namespace)
	if err != nil {
		return nil, notValid("%w", err)
	}
	return release.NewStore(o.api(ctx, client), id, o.Concurrency), nil
}

// readSet reads a set that must exist, and all of whose members must be readable.
func readSet(ctx context.Context, client kubernetes.Interface, name string, opts []Option) (*release.Store, set.Found, error) {
	store, err := openSet(ctx, client, name, opts)
	if err != nil {
		return nil, set.Found{}, err
	}
	found, err := store.Read(ctx, nil)
	switch {
	case err != nil:
	case !found.Exists():
		err = store.ErrAbsent()
	case len(found.Unreadable) > 0 && !found.Unreadable[0].IsForbidden:
		err = fmt.Errorf("set %s: %w", store, found.Unreadable[0].Err)
	}
	return store, found, err
}

// isDoneAndGoing reports whether a member need not exist, has succeeded, and is being deleted or is about to be.
func isDoneAndGoing(standing set.Standing, live tree.Object) bool {
	isGoing := tree.Terminating(live) || tree.At(live, "spec", "ttlSecondsAfterFinished") == int64(0)
	return isGoing && meta.HasSucceeded(live) && standing == set.Optional
}

func membersOf(ctx context.Context, client kubernetes.Interface, found set.Found) ([]resources.Resource, error) {
	var members []resources.Resource
	for _, id := range found.Members().Where(set.Standing.IsMember) {
		live := found.Labelled[id]
		member := declare.Identity(live)
		if err := member.Get(ctx, client, resources.Live{ID: resources.ID(id), Object: &unstructured.Unstructured{Object: live}}); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}
