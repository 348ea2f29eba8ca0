package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
)

// Lookup returns a Resource for an object whose kind is named as kubectl names
// it: "DaemonSet", "daemonsets", "ds" or "daemonsets.apps". It asks the server
// about the kind and does not read the object, so Get it before any Apply.
// An unknown kind is NotSupported.
func Lookup(ctx context.Context, client kubernetes.Interface, kind, name string, opts ...GetOption) (*Object[*unstructured.Unstructured], error) {
	o := ResolveGet(opts...)
	served, err := run.API(ctx, client, o.Clock).Resources(ctx)
	// A group that is down matters only when the kind is found in no other.
	i := slices.IndexFunc(served, func(r kube.Resource) bool { return answersTo(r, strings.ToLower(kind)) })
	if i < 0 {
		return nil, cmp.Or(err, jujuerrors.WithType(fmt.Errorf("the server has no kind %q", kind), jujuerrors.NotSupported))
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(served[i].GroupVersionKind)
	obj.SetName(name)
	if served[i].Namespaced {
		obj.SetNamespace(o.Namespace)
	}
	return &Object[*unstructured.Unstructured]{Value: obj, memory: memory{bare: true}}, nil
}

func answersTo(r kube.Resource, kind string) bool {
	name, qualifier, _ := strings.Cut(kind, ".")
	return (name == r.Resource || slices.Contains(r.Aliases, name)) &&
		(qualifier == "" || qualifier == r.Group || qualifier == r.Version+"."+r.Group)
}
