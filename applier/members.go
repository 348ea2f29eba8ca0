package applier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Members returns the members of a set, sorted by ID, each as after a Get. One
// that someone else has deleted is no longer a member. A set that does not exist
// is NotFound. Of the options, [Namespace], [Concurrency] and [WithClock] count.
func Members(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) ([]resources.Resource, error) {
	ctx = run.BeginCached(ctx, kube.CacheOf(client))
	b := newBatch(ctx, client, Resolve(append(slices.Clone(opts), Set(set))...))
	if client == nil {
		return nil, notValid("the client is nil")
	}
	if err := errors.Join(b.Options.check()...); err != nil {
		return nil, err
	}
	s, err := b.newSet()
	if err != nil {
		return nil, err
	}
	labelled, err := s.readMembers(ctx)
	if err != nil {
		return nil, err
	}
	if s.parent == nil {
		return nil, jujuerrors.WithType(fmt.Errorf("set %s does not exist", s), jujuerrors.NotFound)
	}
	if len(s.unreadable) > 0 && !apierrors.IsForbidden(s.unreadable[0]) {
		return nil, fmt.Errorf("set %s: %w", s, s.unreadable[0])
	}
	var members []resources.Resource
	for _, id := range sortedIDs(labelled) {
		if !s.Has(labelled[id]) {
			continue
		}
		member := identityOf(labelled[id])
		if err := member.Get(ctx, client, resources.Live{ID: resources.ID(id), Object: &unstructured.Unstructured{Object: labelled[id]}}); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}

func identityOf(obj tree.Object) resources.Resource {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(tree.GVK(obj))
	stub.SetNamespace(tree.Namespace(obj))
	stub.SetName(tree.Name(obj))
	return resources.New(stub)
}

func sortedIDs(objects map[kube.ID]tree.Object) []kube.ID {
	return slices.SortedFunc(maps.Keys(objects), kube.ID.Compare)
}

// readMembers reads the parent and returns all that has the set's label. Any
// failure is an error, since an unread member would be forgotten.
func (s *setRun) readMembers(ctx context.Context) (map[kube.ID]tree.Object, error) {
	b := s.b
	var err error
	if s.parent, err = b.api.Find(ctx, kube.MustBuiltin("", "ConfigMap").Ref(s.Namespace, s.Parent)); err == nil {
		if s.listed, err = s.Decode(s.parent); err != nil {
			err = notValid("%w", err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.parentID(), err)
	}
	kinds := s.listed.Kinds()
	found, unreadable := make([][]tree.Object, len(kinds)), make([]error, len(kinds))
	err = parallel.EachErr(kinds, b.Concurrency, func(i int, kind schema.GroupKind) (err error) {
		if found[i], err = s.listKind(ctx, kind); kube.IsKindAbsent(err) {
			unreadable[i], err = s.confirmAbsent(ctx, kind)
		}
		if err != nil {
			return fmt.Errorf("set %s: listing its members of kind %s: %w", s, kind, err)
		}
		return nil
	})
	labelled := map[kube.ID]tree.Object{}
	s.unreadable, s.unread = nil, set.NewScope()
	for i, kind := range kinds {
		for _, obj := range found[i] {
			labelled[kube.IDOf(obj)] = obj
		}
		if unreadable[i] != nil {
			s.unreadable = append(s.unreadable, unreadable[i])
			for _, namespace := range s.Namespaces(s.listed) {
				s.Add(s.unread, kind, namespace)
			}
		}
	}
	return labelled, err
}

// confirmAbsent tells a kind that has gone with its members from one whose members only cannot be
// read. An apply goes on, since it may be what mends the CRD, and the parent goes on listing the kind.
// Deleting the set would forget them for good.
func (s *setRun) confirmAbsent(ctx context.Context, kind schema.GroupKind) (unreadable, err error) {
	err = s.b.api.ConfirmAbsent(ctx, kind)
	_, isUnreadable := errors.AsType[*kube.UnreadableError](err)
	switch {
	case isUnreadable && s.b.DeleteSet && !s.b.AllowDataLoss:
		return nil, fmt.Errorf("%w: %w", resources.ErrHoldsData, err)
	case s.b.DeleteSet && (isUnreadable || apierrors.IsForbidden(err)):
		return nil, nil
	case isUnreadable || apierrors.IsForbidden(err):
		return err, nil
	}
	return nil, err
}

func (s *setRun) listKind(ctx context.Context, groupKind schema.GroupKind) ([]tree.Object, error) {
	kind, err := s.versionOf(ctx, groupKind)
	if err != nil {
		return nil, err
	}
	namespaces := []string{""}
	if kind.Namespaced {
		namespaces = s.Namespaces(s.listed)
	}
	var found []tree.Object
	for _, namespace := range namespaces {
		page, err := s.b.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
		if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 {
			kind = unserved.Served[0]
			page, err = s.b.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
		}
		if err != nil {
			return nil, err
		}
		found = append(found, page.Items...)
	}
	return found, nil
}

// versionOf prefers the batch's own version of a kind, so that one list serves the set and the batch.
func (s *setRun) versionOf(ctx context.Context, kind schema.GroupKind) (kube.Kind, error) {
	for _, t := range s.b.tasks {
		if t.object.Kind.GroupKind() == kind && t.unserved == nil {
			return t.object.Kind, nil
		}
	}
	return s.b.api.Resolve(ctx, kind.WithVersion(""))
}
