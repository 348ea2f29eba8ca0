// Package release keeps a set's parent, its journals, its revisions and its Lease. A [Store] reads them, and a [Run] writes them.
// It decides nothing about the members.
package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Store reads one set.
type Store struct {
	set.Set
	api         *kube.API
	lease       *lease.Lease
	concurrency int
}

// NewStore sends no request. concurrency bounds the requests in flight.
func NewStore(api *kube.API, s set.Set, concurrency int) *Store {
	return &Store{Set: s, api: api, lease: lease.New(api, s.Namespace, s.Parent), concurrency: concurrency}
}

// LeaseRef addresses the set's Lease.
func (s *Store) LeaseRef() meta.Ref { return s.lease.Ref() }

// IsTaken reports whether another run has the Lease.
func (s *Store) IsTaken(ctx context.Context) (bool, error) { return s.lease.Taken(ctx) }

// IsBookkeeping reports whether obj is the set's parent, its Lease, or a part of a revision or a journal.
func (s *Store) IsBookkeeping(obj tree.Object) bool {
	return revision.IsBookkeeping(s.Set, meta.IDOf(obj))
}

// ErrAbsent returns the error for a set that does not exist.
func (s *Store) ErrAbsent() error { return errkind.NotFound("set %s does not exist", s) }

// ReadParent returns the set without its members.
func (s *Store) ReadParent(ctx context.Context) (found set.Found, err error) {
	found.Set = s.Set
	if found.Object, err = s.api.Find(ctx, s.ParentRef()); err == nil {
		if found.State, err = s.Set.Read(found.Object); err != nil {
			err = errkind.NotValid("%w", err)
		}
	}
	if err != nil {
		return set.Found{}, fmt.Errorf("%s: %w", s.ParentRef(), err)
	}
	found.Owners = merge.DeclaredOwners(found.Object, goal.DefaultManager)
	return found, nil
}

// CheckExists is NotFound for a set without a parent.
func (s *Store) CheckExists(ctx context.Context) error {
	if found, err := s.ReadParent(ctx); err != nil || found.Exists() {
		return err
	}
	return s.ErrAbsent()
}

// Read returns the parent and all that has the set's label. Any failure is an error, since an unread member would be forgotten.
// It lists a kind in the version that preferred has, so that one list can serve the set and its batch. preferred may be nil.
func (s *Store) Read(ctx context.Context, preferred map[schema.GroupKind]meta.Kind) (set.Found, error) {
	return s.read(ctx, preferred, false)
}

// ReadPermitted is Read for a dry run, and notes in Denied each kind that the user may not list.
func (s *Store) ReadPermitted(ctx context.Context, preferred map[schema.GroupKind]meta.Kind) (set.Found, error) {
	return s.read(ctx, preferred, true)
}

func (s *Store) read(ctx context.Context, preferred map[schema.GroupKind]meta.Kind, mayLackRights bool) (set.Found, error) {
	found, err := s.ReadParent(ctx)
	if err != nil {
		return set.Found{}, err
	}
	kinds := found.Scope.Kinds()
	lists := make([]kindList, len(kinds))
	err = parallel.EachErr(kinds, s.concurrency, func(i int, kind schema.GroupKind) (err error) {
		if lists[i], err = s.listKind(ctx, kind, preferred[kind], found.Scope, s.concurrency/len(kinds)); kube.IsKindAbsent(err) {
			lists[i].unreadable, err = s.confirmAbsent(ctx, kind)
		}
		if err != nil {
			err = fmt.Errorf("set %s: listing its members of kind %s: %w", s, kind, err)
		}
		if mayLackRights && apierrors.IsForbidden(err) {
			lists[i].denied, err = []set.UnreadableKind{{Kind: kind, Err: err, IsForbidden: true}}, nil
		}
		return err
	})
	found.Labelled, found.Versions = map[meta.ID]tree.Object{}, map[schema.GroupKind]meta.Kind{}
	for _, list := range lists {
		if list.version.Resource != "" {
			found.Versions[list.version.GroupKind()] = list.version
		}
		for _, obj := range list.objects {
			found.Labelled[meta.IDOf(obj)] = obj
		}
		found.Unreadable, found.Denied = append(found.Unreadable, list.unreadable...), append(found.Denied, list.denied...)
	}
	return found, err
}

// kindList is what has the set's label, of one kind.
type kindList struct {
	version            meta.Kind
	objects            []tree.Object
	unreadable, denied []set.UnreadableKind
}

// confirmAbsent tells a kind that has gone with its members from one whose members only cannot be read.
func (s *Store) confirmAbsent(ctx context.Context, kind schema.GroupKind) ([]set.UnreadableKind, error) {
	err := s.api.ConfirmAbsent(ctx, kind)
	if _, isUnreadable := errors.AsType[*kube.UnreadableError](err); isUnreadable || apierrors.IsForbidden(err) {
		return []set.UnreadableKind{{Kind: kind, Err: err, IsForbidden: !isUnreadable}}, nil
	}
	return nil, err
}

func (s *Store) listKind(ctx context.Context, groupKind schema.GroupKind, kind meta.Kind, scope set.Scope, concurrency int) (_ kindList, err error) {
	if kind.Resource == "" {
		if kind, err = s.api.Resolve(ctx, groupKind.WithVersion("")); err != nil {
			return kindList{}, err
		}
	}
	namespaces := []string{""}
	if kind.Namespaced {
		namespaces = s.Namespaces(scope)
	}
	lists := make([]kindList, len(namespaces))
	err = parallel.EachErr(namespaces, concurrency, func(i int, namespace string) (err error) {
		lists[i], err = s.listIn(ctx, kind, namespace)
		return err
	})
	if err != nil {
		return kindList{}, err
	}
	all := kindList{version: kind}
	for _, list := range lists {
		all.version, all.objects = list.version, append(all.objects, list.objects...)
	}
	return all, nil
}

// listIn lists a kind in another version if the server no longer has this one.
func (s *Store) listIn(ctx context.Context, kind meta.Kind, namespace string) (kindList, error) {
	page, err := s.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 {
		kind = unserved.Served[0]
		page, err = s.api.List(ctx, kind, namespace, metav1.ListOptions{LabelSelector: s.Selector()})
	}
	return kindList{version: kind, objects: page.Items}, err
}

// Missing looks for each listed object that was not found by its label, and returns those that
// do not exist. One that does has been freed, and is no member.
func (s *Store) Missing(ctx context.Context, found set.Found) ([]meta.ID, error) {
	ids := found.Unseen(found.List)
	var refs []meta.Ref
	for _, id := range ids {
		if kind, isServed := found.Versions[id.GroupKind()]; isServed && !set.IsShortened(id) {
			refs = append(refs, kind.Ref(id.Namespace, id.Name))
		}
	}
	exists := map[meta.ID]bool{}
	for i, answer := range observe.FindAll(ctx, s.api, refs, s.concurrency) {
		if answer.Err != nil {
			return nil, fmt.Errorf("%s: %w", refs[i], answer.Err)
		}
		exists[refs[i].ID()] = answer.Object != nil
	}
	return slices.DeleteFunc(ids, func(id meta.ID) bool { return exists[id] }), nil
}
