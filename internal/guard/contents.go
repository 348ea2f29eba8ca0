package guard

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

var errNoVersion = errors.New("cannot list them while it serves no version")

// contents yields the objects in a Namespace or of a CRD, and an error for each kind that cannot be listed.
func (g Guard) contents(ctx context.Context, container tree.Object) iter.Seq2[tree.Object, error] {
	return func(yield func(tree.Object, error) bool) {
		collections, err := g.collectionsOf(ctx, container)
		if err != nil && !yield(nil, err) {
			return
		}
		for _, collection := range collections {
			objects, err := g.list(ctx, collection)
			if err != nil && !yield(nil, err) {
				return
			}
			for _, obj := range objects {
				if !yield(obj, nil) {
					return
				}
			}
		}
	}
}

// ListContents returns the objects in a Namespace or of a CRD by their collections, as far as those can be listed.
func (g Guard) ListContents(ctx context.Context, container tree.Object) map[meta.Ref][]tree.Object {
	g.Listed = map[meta.Ref][]tree.Object{}
	collections, _ := g.collectionsOf(ctx, container)
	for _, collection := range collections {
		_, _ = g.list(ctx, collection)
	}
	return g.Listed
}

func (g Guard) collectionsOf(ctx context.Context, container tree.Object) (collections []meta.Ref, _ error) {
	switch served := meta.ServedKinds(container); {
	case meta.IDOf(container).Is(meta.NamespaceKind):
	case !meta.IsEstablished(container) || tree.Terminating(container):
		return nil, nil
	case len(served) == 0:
		return nil, errNoVersion
	default:
		return []meta.Ref{served[0].Ref("", "")}, nil
	}
	resources, err := g.API.Resources(ctx)
	for _, r := range resources {
		if goesWithNamespace(r) {
			collections = append(collections, r.Ref(tree.Name(container), ""))
		}
	}
	if err != nil {
		return collections, fmt.Errorf("cannot tell what is in it: %w", err)
	}
	return collections, nil
}

func goesWithNamespace(r kube.Resource) bool {
	return r.Namespaced && r.Kind.Kind != "Event" && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete")
}

func (g Guard) list(ctx context.Context, collection meta.Ref) ([]tree.Object, error) {
	if objects, isKnown := g.Listed[collection]; isKnown {
		return objects, nil
	}
	page, err := g.API.List(ctx, collection.Kind, collection.Namespace, metav1.ListOptions{})
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && len(unserved.Served) > 0 && collection.Namespace != "" { // Its versions have changed since discovery.
		page, err = g.API.List(ctx, unserved.Served[0], collection.Namespace, metav1.ListOptions{})
	}
	if err == nil && g.Listed != nil {
		g.Listed[collection] = page.Items
	}
	switch {
	case err == nil, kube.IsKindAbsent(err) && collection.Namespace != "": // The namespace controller deletes only what is served.
		return page.Items, nil
	case kube.IsKindAbsent(err): // The CRD has gone or changed since it was read.
		return nil, g.API.ConfirmAbsent(ctx, collection.GroupKind())
	}
	return nil, fmt.Errorf("cannot tell which %s would go with it: %w", collection.Resource, err)
}

// DroppedValue names an object and a field whose value a change to its CRD would destroy, or is "".
// counts is given each object with each such field.
func (g Guard) DroppedValue(ctx context.Context, earlier, crd tree.Object, counts func(obj tree.Object, field string) bool) (string, error) {
	for _, n := range schema.Narrowings(earlier, crd) {
		if !n.DropsFields || !meta.IsEstablished(earlier) {
			continue
		}
		objects, err := g.list(ctx, meta.DefinedKind(earlier, n.Listed).Ref("", ""))
		if err != nil {
			return "", err
		}
		for _, obj := range objects {
			if fields := slices.DeleteFunc(n.Dropped(obj), func(field string) bool { return !counts(obj, field) }); len(fields) > 0 {
				return printable.Escape(errkind.SomeOf(fields)) + " of " + meta.IDOf(obj).String(), nil
			}
		}
	}
	return "", nil
}
