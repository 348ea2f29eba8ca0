// Package guard knows which objects hold data, and what deleting one takes along.
package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
}

func kindOf(obj tree.Object) string { return tree.GVK(obj).GroupKind().String() }

var errClaimsUnlisted = errors.New("the claims that it may own, which cannot be listed")

// HoldsData says what deleting obj may destroy, or "" when it holds no data.
func (g Guard) HoldsData(ctx context.Context, obj tree.Object) (string, error) {
	if lost := meta.IDOf(obj).Data(); lost != "" {
		return lost, nil
	}
	return g.firstOwned(ctx, obj, func(tree.Object) (bool, error) { return true, nil })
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

// TakesAlong is HoldsData for what is there now: it names a bound claim, or an
// object that is not expendable, that deleting obj would delete too.
func (g Guard) TakesAlong(ctx context.Context, obj tree.Object, expendable func(tree.Object) bool) (string, error) {
	if lost, err := g.inside(ctx, obj, expendable); lost != "" || err != nil {
		return lost, err
	}
	return g.firstOwned(ctx, obj, func(dependant tree.Object) (_ bool, err error) {
		if kind, _ := meta.Builtin(tree.GVK(dependant)); !kind.Namespaced { // only its metadata has been read
			if dependant, err = g.API.Find(ctx, kind.Ref("", tree.Name(dependant))); err != nil {
				return false, err
			}
		}
		lost, err := g.inside(ctx, dependant, expendable)
		return lost != "", err
	})
}

// inside names what obj itself holds now.
func (g Guard) inside(ctx context.Context, obj tree.Object, expendable func(tree.Object) bool) (string, error) {
	switch kind := kindOf(obj); {
	case isStorage(obj) && isBound(obj):
		return meta.IDOf(obj).Data(), nil
	case kind == meta.NamespaceKind:
		return g.inNamespace(ctx, tree.Name(obj), expendable)
	case kind == meta.CRDKind:
		return g.ofDefinition(ctx, obj, expendable)
	}
	return "", nil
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

func (g Guard) inNamespace(ctx context.Context, namespace string, expendable func(tree.Object) bool) (string, error) {
	resources, err := g.API.Resources(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot tell what is in it: %w", err)
	}
	isLoss := func(obj tree.Object) bool {
		if isStorage(obj) && isBound(obj) && !tree.Terminating(obj) {
			return true
		}
		return !isIncidental(obj) && !expendable(obj) && !g.hasLocalOwner(ctx, obj)
	}
	for _, r := range resources {
		if !goesWithNamespace(r) {
			continue
		}
		// A CRD may go at any time, and the namespace controller deletes only what is served.
		if found, err := g.firstOf(ctx, r.Kind, namespace, isLoss); found != "" || err != nil && !kube.IsKindAbsent(err) {
			return found, err
		}
	}
	return "", nil
}

func goesWithNamespace(r kube.Resource) bool {
	return r.Namespaced && r.Kind.Kind != "Event" && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete")
}

// isIncidental is true for what is going already, and what Kubernetes' controllers make unasked.
func isIncidental(obj tree.Object) bool {
	switch kindOf(obj) + " " + tree.Name(obj) {
	case "ServiceAccount default", "ConfigMap kube-root-ca.crt":
		return true
	}
	writers := tree.Maps(obj, "metadata", "managedFields")
	byOthers := slices.ContainsFunc(writers, func(w tree.Object) bool {
		return w["manager"] != "kube-controller-manager" && w["manager"] != "kube-scheduler"
	})
	return tree.Terminating(obj) || len(writers) > 0 && !byOthers
}

// hasLocalOwner is true when obj has an owner in its namespace, which is judged by itself.
func (g Guard) hasLocalOwner(ctx context.Context, obj tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(obj, "metadata", "ownerReferences"), func(owner tree.Object) bool {
		kind, err := g.API.Resolve(ctx, tree.GVK(owner).GroupKind().WithVersion(""))
		return err == nil && kind.Namespaced
	})
}

func (g Guard) ofDefinition(ctx context.Context, crd tree.Object, expendable func(tree.Object) bool) (string, error) {
	served := meta.ServedKinds(crd)
	switch {
	case !meta.IsEstablished(crd) || tree.Terminating(crd):
		return "", nil
	case len(served) == 0:
		return "the objects of its kind, which cannot be listed while it serves no version", nil
	}
	found, err := g.firstOf(ctx, served[0], "", func(obj tree.Object) bool { return !tree.Terminating(obj) && !expendable(obj) })
	if kube.IsKindAbsent(err) { // the CRD has gone or changed since it was read
		err = g.API.ConfirmAbsent(ctx, served[0].GroupKind())
	}
	return found, err
}

func (g Guard) firstOf(ctx context.Context, kind meta.Kind, namespace string, match func(tree.Object) bool) (string, error) {
	page, err := g.API.List(ctx, kind, namespace, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot tell which %s would go with it: %w", kind.Resource, err)
	}
	if i := slices.IndexFunc(page.Items, match); i >= 0 {
		return meta.IDOf(page.Items[i]).String(), nil
	}
	return "", nil
}

// IsHolder reports whether obj is of a kind that holds data itself.
func IsHolder(obj tree.Object) bool { return meta.IDOf(obj).Data() != "" }
