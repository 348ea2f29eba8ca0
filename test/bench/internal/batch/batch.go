// Package batch reads, writes and locates the objects that the benchmark applies.
package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// Namespace holds the generated objects, and each tool's own bookkeeping.
const Namespace = "bench"

// Batch is a list of objects. Each one that belongs in a namespace names it.
type Batch []*unstructured.Unstructured

// Read reads a stream of YAML or JSON documents, and unpacks lists.
func Read(name string) (Batch, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var objects Batch
	for decoder := utilyaml.NewYAMLOrJSONDecoder(file, 4096); ; {
		document := &unstructured.Unstructured{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if len(document.Object) == 0 { // It holds only comments.
			continue
		}
		if !document.IsList() {
			objects = append(objects, document)
		} else if err := document.EachListItem(objects.add); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
}

func (b *Batch) add(item runtime.Object) error {
	*b = append(*b, item.(*unstructured.Unstructured))
	return nil
}

// JSON returns the objects as a stream of JSON documents.
func (b Batch) JSON() ([]byte, error) {
	return b.join("", (*unstructured.Unstructured).MarshalJSON)
}

// YAML returns the objects as a stream of YAML documents.
func (b Batch) YAML() ([]byte, error) {
	return b.join("---\n", func(o *unstructured.Unstructured) ([]byte, error) { return yaml.Marshal(o.Object) })
}

func (b Batch) join(separator string, encode func(*unstructured.Unstructured) ([]byte, error)) ([]byte, error) {
	documents := make([][]byte, len(b))
	for i, object := range b {
		var err error
		if documents[i], err = encode(object); err != nil {
			return nil, fmt.Errorf("%s: %w", Path(object), err)
		}
	}
	return bytes.Join(documents, []byte(separator)), nil
}

// Split returns the CustomResourceDefinitions, and all the rest.
func (b Batch) Split() (definitions, rest Batch) {
	for _, object := range b {
		if object.GetKind() == "CustomResourceDefinition" {
			definitions = append(definitions, object)
		} else {
			rest = append(rest, object)
		}
	}
	return definitions, rest
}

// Collection returns the URL path that lists the object's kind in its namespace. It guesses the plural
// and so needs no discovery, but is wrong for a kind whose plural is irregular.
func Collection(object *unstructured.Unstructured) string {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = path.Join("/api", resource.Version)
	}
	if namespace := object.GetNamespace(); namespace != "" {
		prefix = path.Join(prefix, "namespaces", namespace)
	}
	return path.Join(prefix, resource.Resource)
}

// Path returns the object's URL path, which also serves as its identity.
func Path(object *unstructured.Unstructured) string {
	return path.Join(Collection(object), object.GetName())
}

// HasCustomResources reports whether the batch holds an object whose kind is not built in.
func (b Batch) HasCustomResources() bool {
	_, rest := b.Split()
	return slices.ContainsFunc(rest, func(object *unstructured.Unstructured) bool {
		return !scheme.Scheme.Recognizes(object.GroupVersionKind())
	})
}
