// Floor runs one step of the benchmark with bare client-go requests, 64 at a time, whose bodies are
// prepared before the clock starts. It is told what the cluster holds, so it needs no discovery, keeps
// no record and checks nothing. It sends:
//
//   - one list for each kind and namespace that has an unchanged object, and then
//   - one create, minimal patch or delete for each changed object.
//
// Built-in kinds travel as protobuf. It decodes the lists, and not the answers to its writes.
package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/test/bench/internal/child"
)

const (
	concurrency = 64
	// A new CRD's resources are not found until it is established.
	retryEvery, retries = 20 * time.Millisecond, 1000
)

func main() {
	child.Main(func(job child.Job) (child.Operation, error) {
		stages, err := plan(job)
		return func(ctx context.Context) error { return run(ctx, job.Config, stages) }, err
	})
}

func run(ctx context.Context, config *rest.Config, stages [][]request) error {
	client, err := newClient(child.Tune(config))
	if err != nil {
		return err
	}
	for _, stage := range stages {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrency)
		for _, r := range stage {
			group.Go(func() error { return r.complete(ctx, client) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// newClient keeps to one HTTP/2 connection. Otherwise each request of the first burst dials its own.
func newClient(config *rest.Config) (rest.Interface, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	config.TLSClientConfig = rest.TLSClientConfig{}
	config.Transport = &http.Transport{
		TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, MaxConnsPerHost: 1, DisableCompression: config.DisableCompression,
	}
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	return rest.UnversionedRESTClientFor(config)
}

// request is one prepared request.
type request struct {
	method, path, contentType string
	builtIn                   bool
	body                      []byte
}

func (r request) complete(ctx context.Context, client rest.Interface) error {
	err := r.send(ctx, client)
	if apierrors.IsNotFound(err) && r.method == http.MethodDelete {
		return nil
	}
	for i := 0; apierrors.IsNotFound(err) && !r.builtIn && i < retries; i++ {
		time.Sleep(retryEvery)
		err = r.send(ctx, client)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	return nil
}

func (r request) send(ctx context.Context, client rest.Interface) error {
	call := client.Verb(r.method).AbsPath(r.path)
	if r.builtIn {
		call.SetHeader("Accept", runtime.ContentTypeProtobuf)
	}
	if r.body != nil {
		call.SetHeader("Content-Type", r.contentType).Param("fieldManager", "floor").Body(r.body)
	}
	result := call.Do(ctx)
	switch {
	case r.method != http.MethodGet:
		return result.Error()
	case r.builtIn:
		_, err := result.Get()
		return err
	}
	body, err := result.Raw()
	if err != nil {
		return err
	}
	return new(unstructured.UnstructuredList).UnmarshalJSON(body)
}
