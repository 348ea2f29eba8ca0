package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	jujuerrors "github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Members returns the members of a set, sorted by ID, each as after a Get. One
// that someone else has deleted is no longer a member. A set that does not exist
// is NotFound. Of the options, [Namespace], [Concurrency] and [WithClock] count.
func Members(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) ([]resources.Resource, error) {
	ctx = run.Begin(ctx)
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
	var members []resources.Resource
	for _, id := range sortedIDs(labelled) {
		if !s.Has(labelled[id]) {
			continue
		}
		member := identityOf(labelled[id])
		if err := member.Get(ctx, client, resources.Live{ID: id, Object: &unstructured.Unstructured{Object: labelled[id]}}); err != nil {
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

func sortedIDs(objects map[resources.ID]tree.Object) []resources.ID {
	return slices.SortedFunc(maps.Keys(objects), func(a, b resources.ID) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// readMembers reads the parent and returns all that has the set's label. Any
// failure is an error, since an unread member would be forgotten.
func (s *setRun) readMembers(ctx context.Context) (map[resources.ID]tree.Object, error) {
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
	var mu sync.Mutex
	labelled := map[resources.ID]tree.Object{}
	err = eachErr(s.listed.Kinds(), b.Concurrency, func(kind schema.GroupKind) error {
		found, err := s.listKind(ctx, kind)
		if err != nil && !kube.IsKindAbsent(err) {
			return fmt.Errorf("set %s: listing its members of kind %s: %w", s, kind, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, obj := range found {
			labelled[resources.ID{Group: kind.Group, Kind: kind.Kind, Namespace: tree.Namespace(obj), Name: tree.Name(obj)}] = obj
		}
		return nil
	})
	return labelled, err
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
	for _, o := range s.b.ops {
		if o.kind.GroupKind() == kind && o.unserved == nil {
			return o.kind, nil
		}
	}
	return s.b.api.Resolve(ctx, kind.WithVersion(""))
}
