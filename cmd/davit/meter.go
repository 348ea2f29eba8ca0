package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// meterInterval is how often the meter is redrawn.
const meterInterval = 200 * time.Millisecond

// meter is the line that tells a terminal how far a run has come. The mutex of its [progress] guards it.
type meter struct {
	// began is the time of the first request, and zero before it.
	began    time.Time
	requests int
	// declared is the number of objects in the input, where that is known.
	declared int
	actions  map[resources.ID]resources.Action
	stop     chan struct{}
}

func (m *meter) line(now time.Time) string {
	counts := map[resources.Action]int{}
	for _, action := range m.actions {
		counts[action]++
	}
	state := "reading the cluster"
	if len(m.actions) > 0 {
		state = describeCounts(counts)
	}
	if m.declared > 0 {
		state = fmt.Sprintf("%d of %d objects: %s", len(m.actions), max(m.declared, len(m.actions)), state)
	}
	return fmt.Sprintf("[%s] %s; requests: %d", now.Sub(m.began).Truncate(time.Second), state, m.requests)
}

// metered returns a wrapper for a client's transport, whose first request starts the meter. The meter
// must not start earlier, since it would draw over the prompt of a program that fetches the credentials.
func (p *progress) metered() func(http.RoundTripper) http.RoundTripper {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meter = &meter{actions: map[resources.ID]resources.Action{}, stop: make(chan struct{})}
	return func(next http.RoundTripper) http.RoundTripper { return meteredTransport{next, p} }
}

type meteredTransport struct {
	next     http.RoundTripper
	progress *progress
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.progress.withMeter(func(m *meter) {
		if m.requests++; m.began.IsZero() {
			m.began = time.Now()
			t.progress.redraw()
			go t.progress.tickUntil(m.stop)
		}
	})
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport below.
func (t meteredTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (p *progress) tickUntil(stop <-chan struct{}) {
	for ticks := time.Tick(meterInterval); ; {
		select {
		case <-ticks:
			p.withMeter(func(*meter) { p.redraw() })
		case <-stop:
			return
		}
	}
}

// withMeter does nothing if there is no meter, or no longer.
func (p *progress) withMeter(do func(*meter)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.meter != nil {
		do(p.meter)
	}
}

// count takes the latest state of an object. One that only waits for its turn is not counted yet.
func (p *progress) count(i applier.Item) {
	if i.Action != applier.Waiting && i.Action != applier.Skipped && i.Action != "" {
		p.withMeter(func(m *meter) { m.actions[i.ID] = i.Action })
	}
}
