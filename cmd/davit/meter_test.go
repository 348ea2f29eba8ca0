package main

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

type noServer struct{}

func (noServer) RoundTrip(*http.Request) (*http.Response, error) { return nil, os.ErrClosed }

func TestTheMeterRunsFromTheFirstRequestToTheResult(t *testing.T) {
	var screen strings.Builder
	p := &progress{to: &stream{Writer: &screen, terminal: os.Stdin}}
	transport := p.metered()(noServer{})
	request := func() { _, _ = transport.RoundTrip(&http.Request{}) } //nolint:bodyclose // There is no answer.
	if p.note("before"); screen.String() != "before\n" {
		t.Errorf("before any request: %q", &screen)
	}
	request()
	request()
	for name, action := range map[string]resources.Action{"a": resources.Created, "b": resources.Unchanged, "c": applier.Waiting} {
		p.count(applier.Item{ID: resources.ID{Name: name}, Action: action})
	}
	p.withMeter(func(m *meter) {
		m.declared = 3
		if got, want := m.line(m.began.Add(61500*time.Millisecond)), "[1m1s] 2 of 3 objects: 1 created, 1 unchanged; requests: 2"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
	p.clear()
	request()
	p.note("after")
	if got := screen.String(); !strings.Contains(got, "[0s] reading the cluster; requests: 1\n") || !strings.HasSuffix(got, "\x1b[1A\x1b[Jafter\n") {
		t.Errorf("the screen got %q", got)
	}
}
