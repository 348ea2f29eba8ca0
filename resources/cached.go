package resources

import (
	"context"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/write"
)

// MaxSilence is how long a watch of [NewCachedClient] may say nothing before the client reads its objects again.
// The default is 75 seconds. The server is asked to end each watch within that time, so a shorter MaxSilence costs
// more requests.
//
// [NewCachedClient] takes it.
type MaxSilence time.Duration

func (m MaxSilence) toClient(o *clientOptions) { o.maxSilence = time.Duration(m) }

func (c ClockOption) toClient(o *clientOptions) { o.clock = c.clock }

// NewCachedClient is [NewClient] for a controller, which reads the same objects again and again. After their first
// time, these calls read from watches and send no request: a Get, a status, the members of a set, and an Apply or
// a run that changes nothing and does not wait. No write, delete, undo or wait rests on the cache, and the typed
// clients, such as CoreV1, never read from it.
//
// The client opens one watch for each kind and namespace when it first reads there, so it needs permission to list
// and watch. It keeps only the objects that were asked for, and drops a watch that has gone unused for ten
// minutes. While a watch is broken or forbidden, and after ctx has ended, it reads from the server.
//
// The client sees its own writes at once, and those of others as their events arrive. If a watch stays open and
// says nothing, the cache is behind by at most [MaxSilence]. If it delivers ever later, the cache is behind by
// less than five minutes, and behind a proxy that drops its events, by at most 15.
func NewCachedClient(ctx context.Context, config *rest.Config, opts ...ClientOption) (*Client, error) {
	o, err := resolveClient(config, opts)
	if err != nil {
		return nil, err
	}
	if o.maxSilence < 0 {
		return nil, notValid("MaxSilence is %s, and cannot be negative", o.maxSilence)
	}
	if c := o.config; c.RateLimiter == nil && c.QPS > 0 && c.Burst > 0 { // so that the two clientsets share it
		c.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(c.QPS, c.Burst)
	}
	client, err := newClient(o.config)
	if err != nil {
		return nil, err
	}
	// davit tells the cache what it wrote. Of a write through a typed client, only the transport knows.
	reporter := &writeReporter{}
	o.config.Wrap(reporter.wrap)
	typed, err := newClient(o.config)
	if err != nil {
		return nil, err
	}
	reporter.cache = observe.NewShared(ctx, kube.New(client, kube.Options{Clock: o.clock}), o.maxSilence)
	cached := &Client{typed.Interface, client.discovery}
	cached.discovery.Cache = reporter.cache
	return cached, nil
}

// writeReporter tells a cache of each write request that passes a transport.
type writeReporter struct{ cache *observe.Shared }

func (w *writeReporter) wrap(next http.RoundTripper) http.RoundTripper {
	return reportingTransport{next, w}
}

type reportingTransport struct {
	next http.RoundTripper
	*writeReporter
}

func (t reportingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		defer t.cache.WroteAt(request.URL.Path)
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections behind the transport.
func (t reportingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// applyUnlessCached is write.Apply, except that it sends no request if the client's cache shows that there is nothing to write.
func applyUnlessCached(ctx context.Context, client kubernetes.Interface, api *kube.API, ref meta.Ref, request write.Request, o write.ApplyOptions) (write.Result, error) {
	if cached, ok := run.OnCache(ctx, client); ok && !o.DryRun && !o.WasRead {
		if result, isUnchanged := applyOnCache(cached, run.API(cached, client, api.Clock()), ref, request, o); isUnchanged {
			return result, nil
		}
	}
	return write.Apply(ctx, api, ref, request, o)
}

// applyOnCache is write.Apply onto the cached object, and succeeds only if that has nothing to write.
func applyOnCache(ctx context.Context, api *kube.API, ref meta.Ref, request write.Request, o write.ApplyOptions) (_ write.Result, isUnchanged bool) {
	live, err := api.Find(ctx, ref)
	if err != nil {
		return write.Result{}, false
	}
	if target, err := goal.Predict(ref.ID(), request.Intent, request.Base, live, o.Goal); err != nil || target.Changed {
		return write.Result{}, false
	}
	o.WasRead, o.Live = true, live
	result, err := write.Apply(run.With(ctx, run.Run{Gate: run.RefuseWrites}), api, ref, request, o)
	return result, err == nil
}
