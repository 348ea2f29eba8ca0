package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
)

// listFunc returns the objects at a URL path. A kind that is not served has none.
type listFunc func(ctx context.Context, collection string) ([]unstructured.Unstructured, error)

func lister(client kubernetes.Interface) listFunc {
	return func(ctx context.Context, collection string) ([]unstructured.Unstructured, error) {
		body, err := client.CoreV1().RESTClient().Get().AbsPath(collection).SetHeader("Accept", "application/json").DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", collection, err)
		}
		var list unstructured.UnstructuredList
		err = list.UnmarshalJSON(body)
		return list.Items, err
	}
}

// createNamespaces creates those that the objects and the tools' bookkeeping need. They stay for good.
func createNamespaces(ctx context.Context, client kubernetes.Interface, objects batch.Batch) error {
	for name := range sets.New(each(objects, (*unstructured.Unstructured).GetNamespace)...).Insert(batch.Namespace).Delete("") {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		_, err := client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating namespace %s: %w", name, err)
		}
	}
	return nil
}
