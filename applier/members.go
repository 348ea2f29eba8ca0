package applier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

func identityOf(obj tree.Object) resources.Resource {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(tree.GVK(obj))
	stub.SetNamespace(tree.Namespace(obj))
	stub.SetName(tree.Name(obj))
	return resources.New(stub)
}

func sortedIDs(objects map[meta.ID]tree.Object) []meta.ID {
	return slices.SortedFunc(maps.Keys(objects), meta.ID.Compare)
}

func byID(objects []tree.Object) map[meta.ID]tree.Object {
	found := make(map[meta.ID]tree.Object, len(objects))
	for _, obj := range objects {
		found[meta.IDOf(obj)] = obj
	}
	return found
}

// membership is what a read of a set has found out about its members.
type membership struct {
	members   set.List  // those that exist
	outsiders []meta.ID // what a run once marked, and is no member
	// isListComplete is false when the parent has no list, or the first release of davit has added members without listing them.
	isListComplete bool

	kinds      map[schema.GroupKind]meta.Kind // the version in which each kind was listed
	unread     set.Scope                      // where members may be that could not be listed
	unreadable []error                        // why each kind in unread cannot be listed
}

// readMembers reads the parent and returns all that has the set's label. Any
// failure is an error, since an unread member would be forgotten.
func (s *setRun) readMembers(ctx context.Context) (map[meta.ID]tree.Object, error) {
	if err := s.readParent(ctx); err != nil {
		return nil, err
	}
	s.membership = membership{members: set.List{}, isListComplete: s.found.List != nil, kinds: map[schema.GroupKind]meta.Kind{}, unread: set.NewScope()}
	labelled, err := s.listLabelled(ctx)
	for id, obj := range labelled {
		switch {
		case s.isMember(obj):
			s.members[id] = set.StandingOf(id, obj)
		case s.found.List.Of(id) == set.Outsider:
			s.outsiders = append(s.outsiders, id)
		}
		// A member that is being deleted has left the list in the run that pruned it.
		s.isListComplete = s.isListComplete && (tree.Terminating(obj) || !s.HasJoinedUnlisted(s.found.List, obj))
	}
	return labelled, err
}

func (s *setRun) isMember(obj tree.Object) bool { return s.IsMember(s.found.List, obj) }

func (s *setRun) listLabelled(ctx context.Context) (map[meta.ID]tree.Object, error) {
	kinds := s.found.Scope.Kinds()
	found, versions, unreadable := make([][]tree.Object, len(kinds)), make([]meta.Kind, len(kinds)), make([]error, len(kinds))
	err := parallel.EachErr(kinds, s.b.Concurrency, func(i int, kind schema.GroupKind) (err error) {
		if found[i], versions[i], err = s.listKind(ctx, kind); kube.IsKindAbsent(err) {
			unreadable[i], err = s.confirmAbsent(ctx, kind)
		}
		if err != nil {
			return fmt.Errorf("set %s: listing its members of kind %s: %w", s, kind, err)
		}
		return nil
	})
	for i, kind := range kinds {
		if versions[i].Resource != "" {
			s.kinds[kind] = versions[i]
		}
		if unreadable[i] != nil {
			s.unreadable = append(s.unreadable, unreadable[i])
			for _, namespace := range s.Namespaces(s.found.Scope) {
				s.Add(s.unread, kind, namespace)
			}
		}
	}
	return byID(slices.Concat(found...)), err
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

func (s *setRun) listKind(ctx context.Context, groupKind schema.GroupKind) ([]tree.Object, meta.Kind, error) {
	kind, err := s.versionOf(ctx, groupKind)
	if err != nil {
		return nil, meta.Kind{}, err
	}
	namespaces := []string{""}
	if kind.Namespaced {
		namespaces = s.Namespaces(s.found.Scope)
	}
	var found []tree.Object
	for _, namespace := range namespaces {
		page, err := s.b.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
		if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 {
			kind = unserved.Served[0]
			page, err = s.b.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
		}
		if err != nil {
			return nil, meta.Kind{}, err
		}
		found = append(found, page.Items...)
	}
	return found, kind, nil
}

// versionOf prefers the batch's own version of a kind, so that one list serves the set and the batch.
func (s *setRun) versionOf(ctx context.Context, kind schema.GroupKind) (meta.Kind, error) {
	for _, t := range s.b.tasks {
		if t.object.Kind.GroupKind() == kind && t.unserved == nil {
			return t.object.Kind, nil
		}
	}
	return s.b.api.Resolve(ctx, kind.WithVersion(""))
}
