package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/wire"
)

// requestTimeout ends a request that a dead link would hold for ever. The
// server gives up on a write after 34 seconds.
const requestTimeout = 40 * time.Second

type restBackend struct {
	client rest.Interface
	// lossy holds the kinds that protobuf would lose a field of. While it is nil, every answer is JSON.
	lossy *sync.Map
	// decoder is the session's.
	decoder *wire.Decoder
	// onlyMetadata asks for answers without the objects' content.
	onlyMetadata bool
	// budget is the most bytes that an answer may have. Zero means any number.
	budget int64
}

// compact asks for the answer in protobuf, where that is on and may do.
func (b restBackend) compact(request *rest.Request, kind meta.Kind) *rest.Request {
	if b.onlyMetadata {
		return request.SetHeader("Accept", runtime.ContentTypeJSON+";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,"+runtime.ContentTypeJSON)
	}
	if _, builtin := meta.TypedKind(kind.GroupVersionKind); b.lossy == nil || !builtin {
		return request
	}
	if _, lossy := b.lossy.Load(kind); lossy {
		return request
	}
	return request.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
}

func groupPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// newRequest leaves retries and warnings to davit: client-go would sleep on
// the wall clock, repeat writes unseen, and print.
func newRequest(client rest.Interface, verb string, path ...string) *rest.Request {
	return client.Verb(verb).AbsPath(path...).MaxRetries(0).WarningHandlerWithContext(rest.NoWarnings{}).
		SetHeader("Accept", runtime.ContentTypeJSON)
}

func (b restBackend) request(verb string, ref meta.Ref) *rest.Request {
	path := []string{groupPath(ref.GroupVersion())}
	if ref.Namespace != "" {
		path = append(path, "namespaces", ref.Namespace)
	}
	return newRequest(b.client, verb, append(path, ref.Resource, ref.Name)...)
}

// Quiet returns a context in which client-go logs nothing.
func Quiet(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

func exchange(ctx context.Context, request *rest.Request) (body []byte, warnings []string, err error) {
	ctx, cancel := context.WithTimeout(Quiet(ctx), requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	for _, w := range result.Warnings() {
		warnings = append(warnings, w.Text)
	}
	body, _ = result.Raw()
	return body, warnings, result.Error()
}

// errNotKubernetes is an answer from something else, such as a proxy's login page.
var errNotKubernetes = errors.New("the answer is not a Kubernetes object; is this address an API server?")

func (b restBackend) answer(ctx context.Context, request *rest.Request) (_ Answer, err error) {
	var body []byte
	var warnings []string
	if b.budget > 0 {
		body, err = exchangeWithin(ctx, request, b.budget)
	} else {
		body, warnings, err = exchange(ctx, request)
	}
	if err != nil {
		return Answer{Warnings: warnings}, err
	}
	if wire.Is(body) {
		obj, err := b.decoder.Decode(body)
		return Answer{Object: obj, Warnings: warnings}, err
	}
	obj, err := tree.Decode(body)
	if err != nil || obj["kind"] == nil {
		return Answer{}, errNotKubernetes
	}
	return Answer{Object: obj, Warnings: warnings}, nil
}

func (b restBackend) get(ctx context.Context, ref meta.Ref) (tree.Object, error) {
	a, err := b.answer(ctx, b.request(http.MethodGet, ref))
	return a.Object, err
}

func (b restBackend) listRequest(ref meta.Ref, opts metav1.ListOptions) *rest.Request {
	return b.request(http.MethodGet, ref).
		SpecificallyVersionedParams(&opts, scheme.ParameterCodec, schema.GroupVersion{Version: "v1"})
}

func (b restBackend) list(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (Page, error) {
	a, err := b.answer(ctx, b.compact(b.listRequest(ref, opts), ref.Kind))
	if errors.Is(err, wire.ErrLossy) && b.lossy != nil {
		b.lossy.Store(ref.Kind, true)
		a, err = b.answer(ctx, b.listRequest(ref, opts))
	}
	if b.onlyMetadata && mayRefuseMetadata(err) {
		a, err = b.answer(ctx, b.listRequest(ref, opts))
	}
	if err != nil {
		return Page{}, err
	}
	return pageOf(a.Object)
}

func pageOf(list tree.Object) (Page, error) {
	page := Page{Items: tree.Maps(list, "items")}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(tree.Map(list, "metadata"), &page.ListMeta)
	return page, err
}

// write always sends JSON: a server drops a protobuf field that it does not know without a word.
func (b restBackend) write(ctx context.Context, ref meta.Ref, request *rest.Request, contentType string, body []byte, opts WriteOptions) (Answer, error) {
	request.Param("fieldManager", opts.Manager).Param("fieldValidation", metav1.FieldValidationStrict)
	if opts.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	} else {
		b.compact(request, ref.Kind)
	}
	a, err := b.answer(ctx, request.SetHeader("Content-Type", contentType).Body(body))
	if errors.Is(err, wire.ErrLossy) && b.lossy != nil {
		b.lossy.Store(ref.Kind, true)
		if a.Object, err = b.get(ctx, ref); err != nil {
			err = apierrors.NewInternalError(fmt.Errorf("written, and not read back: %w", err)) // which may have landed
		}
	}
	return a, err
}

func (b restBackend) create(ctx context.Context, ref meta.Ref, obj tree.Object, opts WriteOptions) (Answer, error) {
	body, err := json.Marshal(obj)
	if err != nil {
		return Answer{}, err
	}
	return b.write(ctx, ref, b.request(http.MethodPost, ref.Ref(ref.Namespace, "")), runtime.ContentTypeJSON, body, opts)
}

func (b restBackend) patch(ctx context.Context, ref meta.Ref, patchType types.PatchType, patch []byte, opts WriteOptions) (Answer, error) {
	return b.write(ctx, ref, b.request(http.MethodPatch, ref), string(patchType), patch, opts)
}

func (b restBackend) delete(ctx context.Context, ref meta.Ref, opts metav1.DeleteOptions) (Answer, error) {
	opts.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	body, err := json.Marshal(opts)
	if err != nil {
		return Answer{}, err
	}
	request := b.request(http.MethodDelete, ref).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if len(opts.DryRun) > 0 {
		request.Param("dryRun", metav1.DryRunAll) // the server reads the body; this is for audit logs and proxies
	}
	a, err := b.answer(ctx, b.compact(request, ref.Kind))
	if errors.Is(err, wire.ErrLossy) {
		a.Object, _ = b.get(ctx, ref) // to see whether it lingers
		err = nil
	}
	if !tree.Terminating(a.Object) {
		a.Object = nil
	}
	return a, err
}

func (b restBackend) watch(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := b.listRequest(ref, opts).Stream(Quiet(ctx))
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(logr.Discard(), eventDecoder{body, json.NewDecoder(body)}, reporter), nil
}

type eventDecoder struct {
	body    io.Closer
	decoder *json.Decoder
}

func (d eventDecoder) Close() { _ = d.body.Close() }

func (d eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	obj, err := tree.Decode(event.Object)
	if err != nil {
		return "", nil, fmt.Errorf("decoding a watch event: %w", err)
	}
	return event.Type, &unstructured.Unstructured{Object: obj}, nil
}
