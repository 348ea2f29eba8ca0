package kube

import (
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// ConnectOnce wraps a transport so that its first request opens a connection before any other starts. Otherwise
// each request of a first burst makes a TLS handshake of its own, and HTTP/2 then uses only one of them.
func ConnectOnce(next http.RoundTripper) http.RoundTripper {
	return &connectOnce{next: next, connected: make(chan struct{})}
}

type connectOnce struct {
	next       http.RoundTripper
	hasStarted atomic.Bool
	// connected is closed once the first request has a connection, or has ended.
	connected chan struct{}
}

func (c *connectOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.hasStarted.CompareAndSwap(false, true) {
		release := sync.OnceFunc(func() { close(c.connected) })
		defer release()
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { release() }}
		return c.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	}
	select {
	case <-c.connected:
	case <-request.Context().Done(): // The transport reports that, and closes the request's body.
	}
	return c.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport, to close its idle connections or cancel a request.
func (c *connectOnce) WrappedRoundTripper() http.RoundTripper { return c.next }
