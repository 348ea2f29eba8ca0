package kube

import (
	"context"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/meta"
)

// ListObjects reads a collection of a built-in kind as Go values, in one
// request. It takes a fraction of the time of [API.List], and loses the fields
// that the Go types lack, so never write back what it returns.
func (a *API) ListObjects(ctx context.Context, collection meta.Ref, opts metav1.ListOptions) ([]runtime.Object, error) {
	list, err := read(ctx, a, collection, func() (runtime.Object, error) {
		if typed, ok := a.backend.(typedBackend); ok {
			answer, err := typed.call(ctx, collection, "List", opts)
			list, _ := answer.(runtime.Object)
			return list, err
		}
		request := restBackend{client: a.rest}.listRequest(collection, opts)
		body, _, err := exchange(ctx, request.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON))
		if err != nil {
			return nil, err
		}
		list, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), body)
		if err != nil {
			return nil, errNotKubernetes
		}
		return list, nil
	})
	if err != nil {
		return nil, err
	}
	return apimeta.ExtractList(list)
}
