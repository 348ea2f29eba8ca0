// Package guard knows which objects hold data, and what deleting one takes along.
package guard

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	namespaceKind = "Namespace"
	crdKind       = "CustomResourceDefinition.apiextensions.k8s.io"
	claimKind     = "PersistentVolumeClaim"
	volumeKind    = "PersistentVolume"
)

func kindOf(obj tree.Object) string { return tree.GVK(obj).GroupKind().String() }

// contents says what is lost with any object of a kind. It is empty for most kinds.
func contents(obj tree.Object) string {
	switch kindOf(obj) {
	case namespaceKind:
		return "everything in it"
	case crdKind:
		return "every object of its kind"
	case claimKind, volumeKind:
		return "the data of its volume"
	}
	return ""
}

// HoldsData says what deleting obj may destroy, or "" when it holds no data.
func HoldsData(ctx context.Context, api *kube.API, obj tree.Object) (string, error) {
	if lost := contents(obj); lost != "" {
		return lost, nil
	}
	return ownedClaim(ctx, api, obj, func(tree.Object) bool { return true })
}

// Lost says what may have gone with an object that has been deleted, going by the object alone.
func Lost(obj tree.Object, orphaned bool) string {
	switch kind := kindOf(obj); {
	case (kind == claimKind || kind == volumeKind) && !isBound(obj):
		return ""
	case makesClaims(obj) && !orphaned:
		return "its claims"
	}
	return contents(obj)
}

// TakesAlong is HoldsData for what is there now: it names a bound claim, or an
// object that is not expendable, that deleting obj would delete too.
func TakesAlong(ctx context.Context, api *kube.API, obj tree.Object, expendable func(tree.Object) bool) (string, error) {
	switch kindOf(obj) {
	case claimKind, volumeKind:
		if isBound(obj) {
			return contents(obj), nil
		}
		return "", nil
	case namespaceKind:
		return inNamespace(ctx, api, tree.Name(obj), expendable)
	case crdKind:
		return ofDefinition(ctx, api, obj, expendable)
	}
	return ownedClaim(ctx, api, obj, isBound)
}

// isBound is true for a claim or volume that has, or has had, its counterpart.
func isBound(obj tree.Object) bool {
	phase := tree.String(obj, "status", "phase")
	return phase == "Bound" || phase == "Released" ||
		tree.Annotation(obj, "pv.kubernetes.io/bind-completed") != "" || tree.String(obj, "spec", "claimRef", "uid") != ""
}

func describe(obj tree.Object) string {
	return kube.Ref{Kind: kube.Kind{GroupVersionKind: tree.GVK(obj)}, Namespace: tree.Namespace(obj), Name: tree.Name(obj)}.String()
}

func inNamespace(ctx context.Context, api *kube.API, namespace string, expendable func(tree.Object) bool) (string, error) {
	resources, err := api.Resources(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot tell what is in it: %w", err)
	}
	for _, r := range resources {
		if !r.Namespaced || r.Kind.Kind == "Event" || !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "delete") {
			continue
		}
		found, err := firstOf(ctx, api, r.Kind, namespace, func(obj tree.Object) bool {
			return kindOf(obj) == claimKind && isBound(obj) && !tree.Terminating(obj) || !isIncidental(obj) && !expendable(obj) && !hasLocalOwner(ctx, api, obj)
		})
		if found != "" || err != nil {
			return found, err
		}
	}
	return "", nil
}

// isIncidental is true for what is going already, and what Kubernetes' controllers make unasked.
func isIncidental(obj tree.Object) bool {
	switch describe(tree.Without(obj, "metadata", "namespace")) {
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
func hasLocalOwner(ctx context.Context, api *kube.API, obj tree.Object) bool {
	return slices.ContainsFunc(tree.Maps(obj, "metadata", "ownerReferences"), func(owner tree.Object) bool {
		kind, err := api.Resolve(ctx, tree.GVK(owner).GroupKind().WithVersion(""))
		return err == nil && kind.Namespaced
	})
}

func ofDefinition(ctx context.Context, api *kube.API, crd tree.Object, expendable func(tree.Object) bool) (string, error) {
	kind, err := api.Resolve(ctx, Defines(crd).WithVersion(""))
	if kube.IsKindAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return firstOf(ctx, api, kind, "", func(obj tree.Object) bool { return !tree.Terminating(obj) && !expendable(obj) })
}

// Defines returns the kind that a CRD defines.
func Defines(crd tree.Object) schema.GroupKind {
	return schema.GroupKind{Group: tree.String(crd, "spec", "group"), Kind: tree.String(crd, "spec", "names", "kind")}
}

func firstOf(ctx context.Context, api *kube.API, kind kube.Kind, namespace string, match func(tree.Object) bool) (string, error) {
	page, err := api.List(ctx, kind, namespace, metav1.ListOptions{})
	if err != nil && !kube.IsKindAbsent(err) { // a CRD may go at any time, and takes its objects along
		return "", fmt.Errorf("cannot tell which %s would go with it: %w", kind.Resource, err)
	}
	if i := slices.IndexFunc(page.Items, match); i >= 0 {
		return describe(page.Items[i]), nil
	}
	return "", nil
}
