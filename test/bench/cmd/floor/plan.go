package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/test/bench/internal/batch"
	"github.com/davit-k8s/davit/test/bench/internal/child"
)

// plan returns the job's requests, in stages that must run one after another.
func plan(job child.Job) ([][]request, error) {
	definitions, rest := job.Objects.Split()
	if job.Delete {
		return [][]request{deletes(rest), deletes(definitions)}, nil
	}
	p := planner{previous: map[string]*unstructured.Unstructured{}, lists: map[string]request{}}
	if job.Previous != "" {
		previous, err := batch.Read(job.Previous)
		if err != nil {
			return nil, err
		}
		for _, object := range previous {
			p.previous[batch.Path(object)] = object
		}
	}
	first, firstErr := p.writes(definitions)
	second, secondErr := p.writes(rest)
	return [][]request{slices.Collect(maps.Values(p.lists)), first, second}, errors.Join(firstErr, secondErr)
}

func deletes(objects batch.Batch) (requests []request) {
	for _, object := range objects {
		requests = append(requests, request{method: http.MethodDelete, path: batch.Path(object), builtIn: builtIn(object)})
	}
	return requests
}

type planner struct {
	previous map[string]*unstructured.Unstructured // by path
	lists    map[string]request                    // by collection
}

// writes returns a write for each changed object, and notes a list for each other one.
func (p planner) writes(objects batch.Batch) (requests []request, err error) {
	for _, object := range objects {
		var write request
		switch old := p.previous[batch.Path(object)]; {
		case old == nil:
			write, err = create(object)
		case !reflect.DeepEqual(old, object):
			write, err = patch(old, object)
		default:
			path := batch.Collection(object)
			p.lists[path] = request{method: http.MethodGet, path: path, builtIn: builtIn(object)}
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", batch.Path(object), err)
		}
		requests = append(requests, write)
	}
	return requests, nil
}

func builtIn(object *unstructured.Unstructured) bool {
	return scheme.Scheme.Recognizes(object.GroupVersionKind())
}

func create(object *unstructured.Unstructured) (request, error) {
	data, err := object.MarshalJSON()
	if err != nil {
		return request{}, err
	}
	if object.GetKind() == "CustomResourceDefinition" {
		return request{http.MethodPost, batch.Collection(object), runtime.ContentTypeJSON, false, data}, nil
	}
	if !builtIn(object) {
		// The server holds a POST for two seconds when its CRD is new. It does not hold an apply.
		return request{http.MethodPatch, batch.Path(object), string(types.ApplyPatchType), false, data}, nil
	}
	typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil {
		return request{}, err
	}
	var body bytes.Buffer
	err = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(typed, &body)
	return request{http.MethodPost, batch.Collection(object), runtime.ContentTypeProtobuf, true, body.Bytes()}, err
}

func patch(old, object *unstructured.Unstructured) (request, error) {
	before, beforeErr := old.MarshalJSON()
	after, afterErr := object.MarshalJSON()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return request{}, err
	}
	if !builtIn(object) {
		body, err := jsonpatch.CreateMergePatch(before, after)
		return request{http.MethodPatch, batch.Path(object), string(types.MergePatchType), false, body}, err
	}
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return request{}, err
	}
	body, err := strategicpatch.CreateTwoWayMergePatch(before, after, typed)
	return request{http.MethodPatch, batch.Path(object), string(types.StrategicMergePatchType), true, body}, err
}
