// Package kube reads and writes objects of any kind, as JSON trees, through
// any kubernetes.Interface.
//
// A real clientset is reached through its REST client, so no field is lost to
// the compiled types. One without a REST client, such as the fake, is reached
// through its typed clients, and through a dynamic one if it has a [FakeDiscovery].
//
// Errors answer errors.Is for juju's kinds and unwrap to the server's status.
// Reads retry what is transient. Writes never do, since one may have landed.
package kube

import (
	"context"
	"errors"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Page is one answer to a list.
type Page struct {
	Items []tree.Object // each with its apiVersion and kind
	metav1.ListMeta
}

// WriteOptions goes with a create or a patch. Fields are always validated strictly.
type WriteOptions struct {
	Manager string
	DryRun  bool
}

// Answer is the server's reply to a write.
type Answer struct {
	Object   tree.Object // nil after a delete that has removed the object
	Warnings []string
}

// backend is one way to reach the API.
type backend interface {
	get(ctx context.Context, ref meta.Ref) (tree.Object, error)
	list(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (Page, error)
	watch(ctx context.Context, ref meta.Ref, opts metav1.ListOptions) (watch.Interface, error)
	create(ctx context.Context, ref meta.Ref, obj tree.Object, opts WriteOptions) (Answer, error)
	patch(ctx context.Context, ref meta.Ref, patchType types.PatchType, patch []byte, opts WriteOptions) (Answer, error)
	delete(ctx context.Context, ref meta.Ref, opts metav1.DeleteOptions) (Answer, error)
}

// API is a client for every kind. It is cheap to make and safe for concurrent use.
type API struct {
	client  kubernetes.Interface
	backend backend
	rest    rest.Interface // nil without a real server
	clock   clock.Clock
	session *Session
	served  *Served
	giveUp  <-chan struct{}
	isTrial bool
	// untypedKinds is nil unless the client is a fake that serves custom resources.
	untypedKinds func() []Resource
	// cache is the client's, which hears of each write. readFrom is what Get and List try first. Each may be nil.
	cache, readFrom Cache
}

// Options is what an API is made with. Each may be left out.
type Options struct {
	// Clock is what retries wait on, in place of the wall clock.
	Clock clock.Clock
	// Session is shared with the other APIs of a run.
	Session *Session
	// GiveUp ends retries once it is closed, while requests that are under way run to their end.
	GiveUp <-chan struct{}
	// IsTrial turns off the retries that wait for something to start, such as a webhook.
	IsTrial bool
	// ReadFrom answers Get and List where it can, in place of the server.
	ReadFrom Cache
}

// New returns the API behind client. It sends no request.
func New(client kubernetes.Interface, o Options) *API {
	a := &API{client: client, backend: typedBackend{client: client}, clock: o.Clock, session: o.Session, giveUp: o.GiveUp, isTrial: o.IsTrial, readFrom: o.ReadFrom}
	if a.clock == nil {
		a.clock = clock.WallClock
	}
	if a.session == nil {
		a.session = &Session{}
	}
	a.served = &a.session.served
	if client == nil { // a batch of mocks needs none
		return a
	}
	discovery := client.Discovery()
	switch carrier := discovery.(type) {
	case nil:
		return a
	case CachedDiscovery:
		a.served, a.cache = carrier.Served, carrier.Cache
	case FakeDiscovery:
		a.backend, a.untypedKinds = typedBackend{client, carrier.Dynamic}, carrier.UntypedKinds
	}
	if r := discovery.RESTClient(); r != nil && r != (*rest.RESTClient)(nil) {
		a.backend, a.rest = restBackend{client: r, decoder: &a.session.decoder}, r
	}
	return a
}

// Compact returns an API whose lists and writes are answered in protobuf, where
// that loses no field. Their trees lack the nulls that JSON has, so they cannot
// be compared byte for byte with the server's.
func (a *API) Compact() *API {
	if !a.Real() {
		return a
	}
	compact := *a
	compact.backend = restBackend{client: a.rest, lossy: &a.served.lossy, decoder: &a.session.decoder}
	return &compact
}

// Until returns an API whose retries end once giveUp is closed.
func (a *API) Until(giveUp <-chan struct{}) *API {
	limited := *a
	limited.giveUp = giveUp
	return &limited
}

// Real reports whether a server is behind the API. client-go's fake has no
// preconditions and no controllers, and would carry out a dry run.
func (a *API) Real() bool { return a.rest != nil }

// Clock returns the clock that delays wait on.
func (a *API) Clock() clock.Clock { return a.clock }

// Get reads one object. An absent one is NotFound; a kind that is not served is NotSupported.
func (a *API) Get(ctx context.Context, ref meta.Ref) (tree.Object, error) {
	if obj, cached, err := a.cachedGet(ctx, ref); cached || err != nil {
		return obj, err
	}
	return read(ctx, a, ref, func() (tree.Object, error) {
		if ref.Name == "" {
			return nil, jujuerrors.WithType(errors.New("the name is empty"), jujuerrors.NotValid)
		}
		return a.backend.get(ctx, ref)
	})
}

// Find is Get, except that an absent object is nil and no error.
func (a *API) Find(ctx context.Context, ref meta.Ref) (tree.Object, error) {
	obj, err := a.Get(ctx, ref)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

// ListPage reads one page. An empty namespace means all.
func (a *API) ListPage(ctx context.Context, kind meta.Kind, namespace string, opts metav1.ListOptions) (Page, error) {
	ref := kind.Ref(namespace, "")
	page, err := read(ctx, a, ref, func() (Page, error) { return a.backend.list(ctx, ref, opts) })
	apiVersion := kind.GroupVersion().String()
	for _, item := range page.Items {
		item["apiVersion"], item["kind"] = apiVersion, kind.Kind
	}
	return page, err
}

// pageSize is the number of objects in a page, unless the caller sets a limit.
const pageSize = 500

// List reads every page. The fake ignores field selectors.
func (a *API) List(ctx context.Context, kind meta.Kind, namespace string, opts metav1.ListOptions) (Page, error) {
	if items, cached, err := a.cachedList(ctx, kind.Ref(namespace, ""), opts); cached || err != nil {
		return Page{Items: items}, err
	}
	if opts.Limit == 0 {
		opts.Limit = pageSize
	}
	var all []tree.Object
	for {
		page, err := a.ListPage(ctx, kind, namespace, opts)
		switch {
		case apierrors.IsResourceExpired(err) && opts.Continue != "":
			all, opts.Continue, opts.Limit = nil, "", 0 // one page cannot expire
		case err != nil:
			return Page{}, err
		case page.Continue == "":
			page.Items = append(all, page.Items...)
			return page, nil
		default:
			all, opts.Continue, opts.ResourceVersion = append(all, page.Items...), page.Continue, ""
		}
	}
}

// ListMetadata is List for a caller that needs only the metadata of each object, which is all that a server then sends.
func (a *API) ListMetadata(ctx context.Context, kind meta.Kind, namespace string) ([]tree.Object, error) {
	page, err := a.OnlyMetadata().List(ctx, kind, namespace, metav1.ListOptions{})
	return page.Items, err
}

// Watch opens one watch and does not retry. Events hold an *unstructured.Unstructured,
// or a *metav1.Status when their type is Error.
func (a *API) Watch(ctx context.Context, kind meta.Kind, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
	ref := kind.Ref(namespace, "")
	return send(ctx, a, ref, func() (watch.Interface, error) { return a.backend.watch(ctx, ref, opts) })
}

// Create sends obj once.
func (a *API) Create(ctx context.Context, ref meta.Ref, obj tree.Object, opts WriteOptions) (Answer, error) {
	if opts.DryRun && !a.Real() {
		return Answer{Object: obj}, nil
	}
	answer, err := send(ctx, a, ref, func() (Answer, error) { return a.backend.create(ctx, ref, obj, opts) })
	a.noteWrite(Write{Ref: ref, Stored: answer.Object}, opts.DryRun, err)
	return answer, err
}

// Patch sends a patch once. Without a server, a dry run answers with no object.
func (a *API) Patch(ctx context.Context, ref meta.Ref, patchType types.PatchType, patch []byte, opts WriteOptions) (Answer, error) {
	if opts.DryRun && !a.Real() {
		return Answer{}, nil
	}
	answer, err := send(ctx, a, ref, func() (Answer, error) { return a.backend.patch(ctx, ref, patchType, patch, opts) })
	a.noteWrite(Write{Ref: ref, Stored: answer.Object}, opts.DryRun, err)
	return answer, err
}

// Delete sends a delete once.
func (a *API) Delete(ctx context.Context, ref meta.Ref, opts metav1.DeleteOptions) (Answer, error) {
	if len(opts.DryRun) > 0 && !a.Real() {
		return Answer{}, nil
	}
	answer, err := send(ctx, a, ref, func() (Answer, error) {
		if ref.Name == "" { // which would delete the whole collection
			return Answer{}, jujuerrors.WithType(errors.New("the name is empty"), jujuerrors.NotValid)
		}
		return a.backend.delete(ctx, ref, opts)
	})
	a.noteWrite(deletion(ref, opts), len(opts.DryRun) > 0, err)
	return answer, err
}

// send makes one request and gives its error a kind.
func send[T any](ctx context.Context, a *API, ref meta.Ref, request func() (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, Classify(err)
	}
	if err := meta.CheckName(ref.Namespace, ref.Name); err != nil {
		return none, err
	}
	if err := a.session.pace.enter(ctx); err != nil {
		return none, Classify(err)
	}
	result, err := request()
	// A 401 makes an exec plugin fetch new credentials, for the next request. The
	// server has not acted on this one, so a write is safe to send again too.
	if apierrors.IsUnauthorized(err) {
		result, err = request()
	}
	a.session.pace.leave(err)
	a.session.note(err)
	if a.HasDiscovery() && ref.Resource != "" && isUnserved(err) {
		return none, a.explainUnserved(ctx, ref.Kind)
	}
	return result, Classify(err)
}

func read[T any](ctx context.Context, a *API, ref meta.Ref, request func() (T, error)) (result T, err error) {
	err = a.Try(ctx, func() (err error) {
		result, err = send(ctx, a, ref, request)
		return err
	})
	return result, err
}
