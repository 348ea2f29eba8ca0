package kube

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// UnreadableError says that a kind is not served while its CRD exists. Its
// objects are still stored, and nobody can read or delete them.
type UnreadableError struct{ CRD string }

func (e *UnreadableError) Error() string {
	return "CRD " + e.CRD + " serves no version, so its objects cannot be read"
}

// ConfirmAbsent returns nil if a kind that is not served has no objects either,
// and an [UnreadableError] if it may. It needs the right to list CRDs.
func (a *API) ConfirmAbsent(ctx context.Context, kind schema.GroupKind) error {
	if !a.Real() || (meta.ID{Group: kind.Group, Kind: kind.Kind}).IsBuiltin() {
		return nil
	}
	crds, err := a.ListMetadata(ctx, meta.CRDs(), "")
	for _, listed := range crds {
		if _, group, _ := strings.Cut(tree.Name(listed), "."); group != kind.Group {
			continue
		}
		var crd tree.Object
		if crd, err = a.Find(ctx, meta.CRDs().Ref("", tree.Name(listed))); err != nil {
			break
		}
		if meta.Defines(crd) == kind && meta.IsEstablished(crd) && !tree.Terminating(crd) {
			return &UnreadableError{CRD: tree.Name(crd)}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot tell whether a CRD still holds objects of kind %s: %w", kind, err)
	}
	return nil
}

// Owner reads the object that an owner reference names, for a dependant in
// namespace. The object is nil if it is absent or has another UID. known is false if it may not be read.
func (a *API) Owner(ctx context.Context, reference tree.Object, namespace string) (owner tree.Object, known bool, err error) {
	kind, err := a.Resolve(ctx, tree.GVK(reference).GroupKind().WithVersion(""))
	if err == nil && kind.Namespaced && namespace == "" {
		return nil, false, nil // the garbage collector cannot resolve it either, and leaves the dependant alone
	}
	if err == nil {
		owner, err = a.Find(ctx, kind.Ref(namespace, tree.String(reference, "name")))
	}
	switch {
	case err != nil && (apierrors.IsForbidden(err) || IsKindAbsent(err) || !a.Real()):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case tree.UID(owner) != tree.String(reference, "uid"):
		return nil, true, nil
	}
	return owner, true, nil
}
