package main

import (
	"time"

	"github.com/davit-k8s/davit/test/bench/internal/usage"
	"github.com/davit-k8s/davit/test/proxy"
)

// results holds the figures of one trial.
type results struct {
	objects int
	tools   []tool
	steps   []step
	cells   map[cellKey]*cell
	// failures holds, by tool name, what a peer said when it refused the workload.
	failures map[string]string
}

type cellKey struct{ tool, step string }

// cell holds the figures of one step of one tool.
type cell struct {
	seconds, cpuSeconds, serverSeconds, peakBytes sample
	// sent and received count the bytes of bodies as they travelled, so perhaps compressed.
	requests, writes, sent, received sample
}

func newResults(objects int, tools []tool, steps []step) *results {
	return &results{objects: objects, tools: tools, steps: steps, cells: map[cellKey]*cell{}, failures: map[string]string{}}
}

// at returns an empty cell for a tool or step that has not run.
func (r *results) at(t tool, s step) *cell {
	key := cellKey{t.name, s.name}
	if r.cells[key] == nil {
		r.cells[key] = &cell{}
	}
	return r.cells[key]
}

// fastest returns the tool with the least median time for a step, and that time. It is 0 if none ran.
func (r *results) fastest(s step, among []tool) (best tool, seconds float64) {
	for _, t := range among {
		if median := r.at(t, s).seconds.median(); median > 0 && (seconds == 0 || median < seconds) {
			best, seconds = t, median
		}
	}
	return best, seconds
}

func (c *cell) record(p pass, cost usage.Usage, serverCPU time.Duration, requests proxy.Requests) {
	if p.timed {
		c.seconds.add(cost.Wall.Seconds())
		c.cpuSeconds.add(cost.CPU.Seconds())
		c.serverSeconds.add(serverCPU.Seconds())
		c.peakBytes.add(float64(cost.PeakBytes))
	}
	if p.proxied {
		var sent, received int
		for _, r := range requests {
			sent, received = sent+r.BytesIn, received+r.BytesOut
		}
		c.requests.add(float64(len(requests)))
		c.writes.add(float64(len(requests.Where(proxy.Request.IsWrite))))
		c.sent.add(float64(sent))
		c.received.add(float64(received))
	}
}
