package fakecluster

import (
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/tree"
)

// request is one action on one kind.
type request struct {
	cluster   *Cluster
	kind      kind
	namespace string
	// subresource is empty for a request to the object itself.
	subresource string
	manager     string
	dryRun      bool
}

func (c *Cluster) newRequest(action k8stesting.Action) (request, error) {
	gvr := action.GetResource()
	k, served := c.findKind(func(k kind) bool { return k.resource() == gvr.GroupResource() && k.Version == gvr.Version })
	r := request{cluster: c, kind: k, namespace: k.Ref(action.GetNamespace(), "").Namespace, subresource: action.GetSubresource()}
	switch {
	case !served, r.onStatus() && !k.hasStatus, r.onScale() && k.scale.spec == nil:
		return r, bareStatus(http.StatusNotFound)
	case r.subresource != "" && !r.onStatus() && !r.onScale():
		return r, apierrors.NewMethodNotSupported(k.resource(), action.GetVerb()+" "+action.GetSubresource())
	}
	return r, nil
}

func (r request) onStatus() bool { return r.subresource == "status" }
func (r request) onScale() bool  { return r.subresource == "scale" }

// bareStatus is a refusal that names no object, as that of a path which is not served.
func bareStatus(code int) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)
}

func (r request) writtenBy(manager string, dryRun []string) request {
	r.manager, r.dryRun = manager, len(dryRun) > 0
	return r
}

func (c *Cluster) answer(action k8stesting.Action) (runtime.Object, error) {
	r, err := c.newRequest(action)
	if err != nil {
		return nil, err
	}
	if r.onScale() {
		return r.answerOnScale(action)
	}
	var obj tree.Object
	switch a := action.(type) {
	case k8stesting.ListActionImpl:
		return r.list(a.ListRestrictions)
	case k8stesting.DeleteActionImpl:
		return nil, r.delete(a.Name, a.DeleteOptions)
	case k8stesting.DeleteCollectionActionImpl:
		return nil, r.deleteAll(a.ListRestrictions, a.DeleteOptions)
	case k8stesting.GetActionImpl:
		obj, err = r.get(a.Name)
	case k8stesting.CreateActionImpl:
		obj, err = r.writtenBy(a.CreateOptions.FieldManager, a.CreateOptions.DryRun).create(a.Object)
	case k8stesting.UpdateActionImpl:
		obj, err = r.writtenBy(a.UpdateOptions.FieldManager, a.UpdateOptions.DryRun).update(a.Object)
	case k8stesting.PatchActionImpl:
		obj, err = r.writtenBy(a.PatchOptions.FieldManager, a.PatchOptions.DryRun).patch(a)
	default:
		err = apierrors.NewMethodNotSupported(r.kind.resource(), action.GetVerb())
	}
	if err != nil {
		return nil, err
	}
	return r.kind.decode(obj)
}

func (r request) get(name string) (tree.Object, error) {
	obj := r.cluster.objects[r.kind.resource()][types.NamespacedName{Namespace: r.namespace, Name: name}]
	if obj == nil {
		return nil, apierrors.NewNotFound(r.kind.resource(), name)
	}
	return r.kind.stamp(obj), nil
}

// list answers in one page, whatever the limit.
func (r request) list(restrictions k8stesting.ListRestrictions) (runtime.Object, error) {
	var items []runtime.Object
	for _, obj := range r.cluster.listWhere(r.kind.resource(), r.selection(restrictions).matches) {
		item, err := r.kind.decode(obj)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	listKind := r.kind.GroupVersion().WithKind(r.kind.GroupVersionKind.Kind + "List")
	list, err := goTypes().New(listKind)
	if err != nil {
		list = &unstructured.UnstructuredList{}
		list.GetObjectKind().SetGroupVersionKind(listKind)
	}
	list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(len(r.cluster.history)))
	return list, meta.SetList(list, items)
}

// patch lets client-go's fake apply the patch, and stores the result as an update.
func (r request) patch(action k8stesting.PatchActionImpl) (tree.Object, error) {
	if action.PatchType == types.ApplyPatchType {
		return r.apply(action)
	}
	live, err := r.get(action.Name)
	if err != nil {
		return nil, err
	}
	target, err := r.kind.decode(live)
	if err == nil {
		target, err = patched(target, action)
	}
	if err != nil {
		return nil, err
	}
	return r.update(target)
}

// patched returns what any patch but a server-side apply makes of an object.
func patched(target runtime.Object, action k8stesting.PatchActionImpl) (runtime.Object, error) {
	_, result, err := k8stesting.ObjectReaction(patchTarget{object: target})(action)
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		return nil, err
	} else if err != nil {
		// The server answers a patch that does not apply, such as one with a failed test, in this way.
		refusal := apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "", 0, false)
		refusal.ErrStatus.Message += ": " + err.Error()
		return nil, refusal
	}
	return result, nil
}

// patchTarget is the part of a tracker that client-go's fake uses to work out a patch. It stores nothing.
type patchTarget struct {
	k8stesting.ObjectTracker
	object runtime.Object
}

func (p patchTarget) Get(schema.GroupVersionResource, string, string, ...metav1.GetOptions) (runtime.Object, error) {
	return p.object, nil
}

func (patchTarget) Patch(schema.GroupVersionResource, runtime.Object, string, ...metav1.PatchOptions) error {
	return nil
}
