// Package proxy stands between a client and the API server, on loopback, to record, delay and break
// requests. It speaks HTTP/2 over TLS and streams watches, as the server does.
package proxy

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Proxy is a running proxy. It is safe for concurrent use.
type Proxy struct {
	upstream *rest.Config
	server   *httptest.Server
	forward  *httputil.ReverseProxy

	mu       sync.Mutex
	hook     Hook
	delay    time.Duration
	requests []*Request
}

// Start starts a proxy for the server of upstream. It adds no credentials: the client's bearer token is
// passed on, and a client certificate is not.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(rest.AnonymousClientConfig(upstream))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{upstream: rest.CopyConfig(upstream)}
	p.forward = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, DisableCompression: true},
		ErrorLog:  quiet,
		// A server that is down gives no answer, so neither does the proxy.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { abort() },
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

// Config returns a new copy of the upstream configuration that leads through the proxy.
func (p *Proxy) Config() *rest.Config {
	config := rest.CopyConfig(p.upstream)
	config.Host = p.server.URL
	config.TLSClientConfig = rest.TLSClientConfig{
		CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw}),
	}
	return config
}

// Close breaks all connections and waits for running hooks. The address then refuses connections.
func (p *Proxy) Close() {
	_ = p.server.Config.Close() // Unlike the next call, this does not wait for watches to end.
	p.server.Close()
	utilnet.CloseIdleConnectionsFor(p.forward.Transport)
}

// DropConnections breaks every open connection, and so every watch. Clients can connect again.
func (p *Proxy) DropConnections() {
	p.server.CloseClientConnections()
}

// SetDelay makes each later request take that much longer, as a round trip over a slow link does.
// The handshakes of a new connection and the later events of a watch are not delayed.
func (p *Proxy) SetDelay(roundTrip time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = roundTrip
}

// SetHook replaces the hook for later requests. With nil, all pass.
func (p *Proxy) SetHook(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// Requests returns the requests since the start or the last Reset, in order of arrival, with those
// that are still open.
func (p *Proxy) Requests() Requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := make(Requests, len(p.requests))
	for i, r := range p.requests {
		requests[i] = *r
	}
	return requests
}

// Writes returns the recorded requests that are writes, dry runs included.
func (p *Proxy) Writes() Requests {
	return p.Requests().Where(Request.IsWrite)
}

// Reset forgets the recorded requests. The hook and the delay stay.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// NoDryRun is a label for an object that no dry run can check, as behind a webhook with side effects. So only its real write shows a fault.
const NoDryRun = "proxy.test/no-dry-run"

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		abort()
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := newRequest(r, body)
	answer := &recorder{ResponseWriter: w, mu: &p.mu, request: new(request)}
	defer answer.finish()

	p.mu.Lock()
	p.requests = append(p.requests, answer.request)
	hook, delay := p.hook, p.delay
	p.mu.Unlock()

	if delay > 0 {
		waitFor(r, time.After(delay))
	}
	action := Pass()
	if request.IsDryRun() && bytes.Contains(body, []byte(NoDryRun)) {
		action = Answer(apierrors.NewBadRequest(`admission webhook "effects.test" does not support dry run`).Status())
	} else if hook != nil {
		action = hook(request)
	}
	action.run(answer, r, p.forward)
}

// recorder notes the answer in the request's record before the client can see it.
type recorder struct {
	http.ResponseWriter
	mu      *sync.Mutex
	request *Request
}

func (r *recorder) WriteHeader(code int) {
	r.mu.Lock()
	r.request.Code = code
	r.mu.Unlock()
	r.ResponseWriter.WriteHeader(code)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.mu.Lock()
	r.request.BytesOut += len(data)
	r.mu.Unlock()
	return r.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush each event of a watch.
func (r *recorder) Unwrap() http.ResponseWriter {
	return r.ResponseWriter
}

func (r *recorder) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.request.Done = true
}
