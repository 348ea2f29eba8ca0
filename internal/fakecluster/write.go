package fakecluster

import (
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/tree"
)

// serverFields are the fields of metadata that no client sets.
var serverFields = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"}

func (r request) create(sent runtime.Object) (tree.Object, error) {
	obj, err := r.kind.encode(sent)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if tree.Version(obj) != "" {
		return nil, apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	}
	return r.insert(r.trackFields(nil, r.writable(nil, obj)))
}

func (r request) insert(obj tree.Object) (tree.Object, error) {
	obj, err := r.prepareNew(obj)
	if err != nil || r.dryRun {
		return obj, err
	}
	return r.cluster.store(watch.Added, r.kind.resource(), obj), nil
}

// prepareNew gives an object what the server adds on a create.
func (r request) prepareNew(obj tree.Object) (tree.Object, error) {
	if prefix := tree.String(obj, "metadata", "generateName"); tree.Name(obj) == "" && prefix != "" {
		obj = tree.With(obj, fmt.Sprintf("%s%05d", prefix, len(r.cluster.history)), "metadata", "name")
	}
	if tree.Name(obj) == "" {
		missing := field.Required(field.NewPath("metadata", "name"), "name or generateName is required")
		return nil, apierrors.NewInvalid(r.kind.GroupKind(), "", field.ErrorList{missing})
	}
	if namespace := tree.Namespace(obj); r.kind.Namespaced && (r.namespace == "" || namespace != "" && namespace != r.namespace) {
		return nil, apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	if _, err := r.get(tree.Name(obj)); err == nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource(), tree.Name(obj))
	}
	assigned := tree.Object{"uid": r.cluster.nextUID(), "creationTimestamp": timestamp()}
	if r.kind.Namespaced {
		assigned["namespace"] = r.namespace
	}
	if r.kind.hasGeneration {
		assigned["generation"] = int64(1)
	}
	return r.withStringData(withServerFields(obj, tree.Object{"metadata": assigned})), nil
}

func (r request) update(sent runtime.Object) (tree.Object, error) {
	obj, err := r.kind.encode(sent)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	live, err := r.get(tree.Name(obj))
	if err != nil {
		return nil, err
	}
	if err := r.checkPreconditions(live, tree.UID(obj), tree.Version(obj)); err != nil {
		return nil, err
	}
	return r.replace(live, r.trackFields(live, r.writable(live, obj))), nil
}

// replace stores obj in place of live, unless that changes nothing.
func (r request) replace(live, obj tree.Object) tree.Object {
	obj = r.withStringData(withServerFields(obj, live))
	if r.kind.hasGeneration && !tree.Equal(r.counted(live), r.counted(obj)) {
		obj = tree.With(obj, tree.Int(live, "metadata", "generation")+1, "metadata", "generation")
	}
	switch {
	case r.dryRun, tree.Equal(live, obj):
		return obj
	case tree.Terminating(obj) && !hasFinalizers(obj):
		return r.cluster.store(watch.Deleted, r.kind.resource(), obj)
	}
	return r.cluster.store(watch.Modified, r.kind.resource(), obj)
}

// checkPreconditions refuses a write that is meant for another UID or resource version. Either may be empty.
func (r request) checkPreconditions(live tree.Object, uid, version string) error {
	var cause error
	switch {
	case uid != "" && uid != tree.UID(live):
		cause = fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s)", uid, tree.UID(live))
	case version != "" && version != tree.Version(live):
		cause = errors.New("the object has been modified; please apply your changes to the latest version and try again")
	default:
		return nil
	}
	return apierrors.NewConflict(r.kind.resource(), tree.Name(live), cause)
}

// writable returns live with the part of sent that this request may write. live is nil for a create.
func (r request) writable(live, sent tree.Object) tree.Object {
	switch {
	case r.onStatus():
		return copyField(live, sent, "status")
	case r.kind.hasStatus:
		return copyField(sent, live, "status")
	}
	return sent
}

// counted returns the part of an object whose changes raise its generation.
func (r request) counted(obj tree.Object) tree.Object {
	if r.kind.hasStatus {
		obj = tree.Without(obj, "status")
	}
	return tree.Without(obj, "metadata")
}

// withStringData moves a Secret's stringData into its data.
func (r request) withStringData(obj tree.Object) tree.Object {
	if r.kind.resource() != secrets {
		return obj
	}
	for key := range tree.Map(obj, "stringData") {
		obj = tree.With(obj, base64.StdEncoding.EncodeToString([]byte(tree.String(obj, "stringData", key))), "data", key)
	}
	return tree.Without(obj, "stringData")
}

func withServerFields(obj, from tree.Object) tree.Object {
	for _, name := range serverFields {
		obj = copyField(obj, from, "metadata", name)
	}
	return copyField(obj, from, "metadata", "namespace")
}

// copyField returns obj with the value that from has at path, or with none.
func copyField(obj, from tree.Object, path ...string) tree.Object {
	if value := tree.At(from, path...); value != nil {
		return tree.With(obj, value, path...)
	}
	return tree.Without(obj, path...)
}

func hasFinalizers(obj tree.Object) bool { return len(tree.List(obj, "metadata", "finalizers")) > 0 }

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }
