package applier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Members returns the members of a set, sorted by ID, each as after a Get. It
// leaves out one that someone else has deleted; [Inventory] names those. A set that does
// not exist is NotFound. Of the options, [Namespace], [Concurrency] and [WithClock] count.
func Members(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) ([]resources.Resource, error) {
	ctx = run.BeginCached(ctx, kube.CacheOf(client))
	s, err := openSet(ctx, client, set, opts)
	if err != nil {
		return nil, err
	}
	return s.getMembers(ctx, func(meta.ID, tree.Object) bool { return false })
}

// Inventory returns what [Members] does, and also the IDs of the missing members, which the set lists and which do
// not exist. It takes the same options as Members.
//
// A Job that has a time to live, or that runs with [UpdateOnce] or [UpdateAlways], never counts as missing. Once
// it has succeeded and is being deleted, it is left out of the members too. While a run is under way,
// the members that it has yet to create or has just pruned do count as missing.
func Inventory(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) (members []resources.Resource, missing []resources.ID, err error) {
	ctx = run.BeginCached(ctx, kube.CacheOf(client))
	s, err := openSet(ctx, client, set, opts)
	if err == nil {
		members, err = s.getMembers(ctx, s.isDoneAndGoing)
	}
	if err == nil {
		missing, err = s.findMissing(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return members, missing, nil
}

// openSet returns a set for a call that only reads. It sends no request, and needs a context in which a run has begun.
func openSet(ctx context.Context, client kubernetes.Interface, name string, opts []Option) (*setRun, error) {
	b, err := openBatch(ctx, client, append(slices.Clone(opts), Set(name)))
	if err != nil {
		return nil, err
	}
	return b.newSet()
}

func openBatch(ctx context.Context, client kubernetes.Interface, opts []Option) (*batch, error) {
	if client == nil {
		return nil, notValid("the client is nil")
	}
	b := newBatch(ctx, client, Resolve(opts...))
	return b, errors.Join(b.check()...)
}

func (s *setRun) errAbsent() error { return notFound("set %s does not exist", s) }

func notFound(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotFound)
}

// isDoneAndGoing reports whether a member need not exist, has succeeded, and is being deleted or is about to be.
func (s *setRun) isDoneAndGoing(id meta.ID, live tree.Object) bool {
	isGoing := tree.Terminating(live) || tree.At(live, "spec", "ttlSecondsAfterFinished") == int64(0)
	return isGoing && meta.HasSucceeded(live) && s.found.List.Of(id) == set.Optional
}

func (s *setRun) getMembers(ctx context.Context, isLeftOut func(meta.ID, tree.Object) bool) ([]resources.Resource, error) {
	labelled, err := s.readMembers(ctx)
	switch {
	case err != nil:
		return nil, err
	case !s.existed:
		return nil, s.errAbsent()
	case len(s.unreadable) > 0 && !apierrors.IsForbidden(s.unreadable[0]):
		return nil, fmt.Errorf("set %s: %w", s, s.unreadable[0])
	}
	var members []resources.Resource
	for _, id := range s.members.Where(set.Standing.IsMember) {
		if isLeftOut(id, labelled[id]) {
			continue
		}
		member := identityOf(labelled[id])
		if err := member.Get(ctx, s.b.client, resources.Live{ID: resources.ID(id), Object: &unstructured.Unstructured{Object: labelled[id]}}); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}

// unseen returns the objects that a list expects, and that were not found among the members.
func (s *setRun) unseen(list set.List) []meta.ID {
	rest := maps.Clone(list)
	for id := range s.members {
		rest.Remove(id)
	}
	return rest.Where(func(standing set.Standing) bool { return standing == set.Expected })
}

// findMissing looks for each listed object that was not found by its label. One that exists has been freed, and is no member.
func (s *setRun) findMissing(ctx context.Context) ([]resources.ID, error) {
	if !s.isListComplete { // the first release may have pruned them
		return nil, nil
	}
	ids := s.unseen(s.found.List)
	var refs []meta.Ref
	for _, id := range ids {
		if kind, isServed := s.kinds[id.GroupKind()]; isServed && !set.IsShortened(id) {
			refs = append(refs, kind.Ref(id.Namespace, id.Name))
		}
	}
	existing := map[meta.ID]tree.Object{}
	for i, found := range observe.FindAll(ctx, s.b.api, refs, s.b.Concurrency) {
		if found.Err != nil {
			return nil, fmt.Errorf("%s: %w", refs[i], found.Err)
		}
		existing[refs[i].ID()] = found.Object
	}
	var missing []resources.ID
	for _, id := range ids {
		if existing[id] == nil {
			missing = append(missing, resources.ID(id))
		}
	}
	return missing, nil
}
