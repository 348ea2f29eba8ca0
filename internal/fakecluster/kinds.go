package fakecluster

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

var (
	pods                = schema.GroupResource{Resource: "pods"}
	namespaces          = schema.GroupResource{Resource: "namespaces"}
	secrets             = schema.GroupResource{Resource: "secrets"}
	configMaps          = schema.GroupResource{Resource: "configmaps"}
	claims              = schema.GroupResource{Resource: "persistentvolumeclaims"}
	replicaSets         = schema.GroupResource{Group: "apps", Resource: "replicasets"}
	controllerRevisions = schema.GroupResource{Group: "apps", Resource: "controllerrevisions"}
	daemonSets          = schema.GroupResource{Group: "apps", Resource: "daemonsets"}
	nodeResource        = schema.GroupResource{Resource: "nodes"}
	definitions         = resourceOf(meta.CRDs())
)

// kind is what the cluster knows of one version of a kind.
type kind struct {
	kube.Resource
	// typed is true if k8s.io/api has a Go type for it.
	typed bool
	// hasStatus is true if its status is written through a subresource, and no other way.
	hasStatus bool
	// hasGeneration is true if changes to its content are counted.
	hasGeneration bool
	// scale is zero unless it has the scale subresource.
	scale scalePaths
}

func resourceOf(k meta.Kind) schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

func (k kind) resource() schema.GroupResource { return resourceOf(k.Kind) }

var verbs = []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}

// goTypes holds the types of k8s.io/api, and nothing that an embedder has registered.
var goTypes = sync.OnceValue(func() *runtime.Scheme {
	types := runtime.NewScheme()
	utilruntime.Must(fake.AddToScheme(types))
	return types
})

// withoutGeneration lists the kinds with a spec whose changes the API server does not count.
var withoutGeneration = []string{"Namespace", "Node", "Service", "PersistentVolume", "PersistentVolumeClaim", "ResourceQuota", "LimitRange", "Lease"}

var builtinKinds = sync.OnceValue(func() []kind {
	kinds := []kind{{Resource: kube.Resource{Kind: meta.CRDs(), Aliases: []string{"crd"}, Verbs: verbs}, hasStatus: true, hasGeneration: true}}
	for gvk, goType := range goTypes().AllKnownTypes() {
		if builtin, ok := meta.Builtin(gvk); ok {
			_, hasStatus := goType.FieldByName("Status")
			_, hasSpec := goType.FieldByName("Spec")
			kinds = append(kinds, kind{
				Resource: kube.Resource{Kind: builtin}, typed: true, scale: builtinScalePaths(gvk.GroupKind()),
				hasStatus: hasStatus, hasGeneration: hasSpec && !slices.Contains(withoutGeneration, gvk.Kind),
			})
		}
	}
	return kinds
})

// customKinds returns each served version of each CRD, with the storage version first.
func (c *Cluster) customKinds() []kind {
	var kinds []kind
	for _, crd := range c.list(definitions, "") {
		first, versions := len(kinds), tree.Maps(crd, "spec", "versions")
		shortNames, _, _ := unstructured.NestedStringSlice(crd, "spec", "names", "shortNames")
		for _, served := range meta.ServedKinds(crd) {
			version := versions[slices.IndexFunc(versions, func(v tree.Object) bool { return tree.String(v, "name") == served.Version })]
			k := kind{
				Resource:  kube.Resource{Kind: served, Aliases: append([]string{strings.ToLower(served.Kind)}, shortNames...), Verbs: verbs},
				hasStatus: tree.At(version, "subresources", "status") != nil, hasGeneration: true, scale: customScalePaths(version),
			}
			if version["storage"] == true {
				kinds = slices.Insert(kinds, first, k)
			} else {
				kinds = append(kinds, k)
			}
		}
	}
	return kinds
}

// UntypedKinds returns the kinds that only a dynamic client reaches: CRDs, and the kinds that they define.
func (c *Cluster) UntypedKinds() []kube.Resource {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []kube.Resource
	for _, k := range slices.Concat(builtinKinds()[:1], c.customKinds()) {
		found = append(found, k.Resource)
	}
	return found
}

func (c *Cluster) findKind(matches func(kind) bool) (kind, bool) {
	if i := slices.IndexFunc(builtinKinds(), matches); i >= 0 {
		return builtinKinds()[i], true
	}
	custom := c.customKinds()
	if i := slices.IndexFunc(custom, matches); i >= 0 {
		return custom[i], true
	}
	return kind{}, false
}

func (c *Cluster) kindNamed(gvk schema.GroupVersionKind) (kind, bool) {
	return c.findKind(func(k kind) bool { return k.GroupVersionKind == gvk })
}

// encode returns obj as a tree of this kind. That of a built-in kind holds only what its Go type does.
func (k kind) encode(obj runtime.Object) (tree.Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	if _, untyped := obj.(runtime.Unstructured); err == nil && untyped && k.typed {
		if obj, err = k.decode(content); err == nil {
			return k.encode(obj)
		}
	}
	if err != nil {
		return nil, err
	}
	return k.stamp(content), nil
}

// stamp gives an object this kind's version. No field is converted.
func (k kind) stamp(obj tree.Object) tree.Object {
	return tree.With(tree.With(obj, k.GroupVersion().String(), "apiVersion"), k.GroupVersionKind.Kind, "kind")
}

// decode returns a copy of a tree, in the form that this kind's client expects.
func (k kind) decode(obj tree.Object) (runtime.Object, error) {
	if !k.typed {
		return &unstructured.Unstructured{Object: tree.Copy(k.stamp(obj))}, nil
	}
	typed := reflect.New(goTypes().AllKnownTypes()[k.GroupVersionKind]).Interface().(runtime.Object)
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj, typed)
	typed.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // as a real typed client leaves it
	return typed, err
}

// Untyped returns an answer of the cluster as a dynamic client gives it.
func Untyped(answer runtime.Object) (runtime.Object, error) {
	if _, untyped := answer.(runtime.Unstructured); untyped || answer == nil {
		return answer, nil
	}
	kinds, _, err := goTypes().ObjectKinds(answer)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(answer)
	if err != nil {
		return nil, err
	}
	gvk := kinds[0]
	content["apiVersion"], content["kind"] = gvk.ToAPIVersionAndKind()
	for _, item := range tree.Maps(content, "items") {
		item["apiVersion"], item["kind"] = gvk.GroupVersion().String(), strings.TrimSuffix(gvk.Kind, "List")
	}
	return &unstructured.Unstructured{Object: content}, nil
}
