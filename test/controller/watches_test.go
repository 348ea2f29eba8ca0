package controller_test

import (
	"bufio"
	"io"
	"net/http"
	"sync"
)

// faultyWatches sits in a client's transport, and holds up or expires the events of its watches.
type faultyWatches struct {
	mu      sync.Mutex
	flowing chan struct{} // closed while events pass
	streams []*io.PipeWriter
}

func newFaultyWatches() *faultyWatches {
	f := &faultyWatches{flowing: make(chan struct{})}
	close(f.flowing)
	return f
}

// hold keeps every watch open and silent until release.
func (f *faultyWatches) hold() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flowing = make(chan struct{})
}

// release delivers the events that were held, late and in order.
func (f *faultyWatches) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.flowing)
}

// expire ends every watch as a server does that no longer has its resource version. The events that were held are lost.
func (f *faultyWatches) expire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, stream := range f.streams {
		_, _ = io.WriteString(stream, `{"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}}`)
		_ = stream.Close()
	}
	f.streams = nil
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (f *faultyWatches) wrap(next http.RoundTripper) http.RoundTripper {
	return transportFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil || request.URL.Query().Get("watch") != "true" {
			return response, err
		}
		reader, writer := io.Pipe()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.streams = append(f.streams, writer)
		go f.forward(request, response.Body, writer)
		response.Body = reader
		return response, nil
	})
}

func (f *faultyWatches) forward(request *http.Request, from io.ReadCloser, to *io.PipeWriter) {
	defer from.Close()
	defer to.Close()
	for events := bufio.NewReader(from); ; {
		event, err := events.ReadBytes('\n')
		f.mu.Lock()
		flowing := f.flowing
		f.mu.Unlock()
		select {
		case <-flowing:
		case <-request.Context().Done():
			return
		}
		if _, writeErr := to.Write(event); err != nil || writeErr != nil {
			return
		}
	}
}
