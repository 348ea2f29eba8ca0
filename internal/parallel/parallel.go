// Package parallel is the one pool of workers. It runs the nodes of a graph,
// or the items of a list, side by side and within a limit.
package parallel

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// Graph is work whose parts, numbered from zero, wait for each other. It must have no cycle.
type Graph struct {
	// Len is the number of nodes.
	Len int
	// After returns the nodes that must end before a node starts. Nil means none.
	After func(node int) []int
	// Unlimited reports whether a node only waits, and so takes no place within the limit. Nil means none.
	Unlimited func(node int) bool
}

// Walk calls do for each node once those before it have ended, with at most
// limit calls under way. Nodes start in the order that they became ready, and
// then by number. Once a call has returned false, no more start. Walk returns when all calls have.
//
// A call that panics stops the walk too, and the panic then goes on in the caller's goroutine.
func Walk(g Graph, limit int, do func(node int) bool) {
	w := &walk{Graph: g, do: do, free: max(limit, 1), pending: make([]int, g.Len), next: make([][]int, g.Len)}
	for node := 0; g.After != nil && node < g.Len; node++ {
		for _, earlier := range g.After(node) {
			w.pending[node]++
			w.next[earlier] = append(w.next[earlier], node)
		}
	}
	w.mu.Lock()
	for node, pending := range slices.Clone(w.pending) {
		if pending == 0 {
			w.offer(node)
		}
	}
	w.startWorkers()
	w.mu.Unlock()
	w.workers.Wait()
	w.abruptEnd.resume()
}

type walk struct {
	Graph
	do      func(node int) bool
	next    [][]int // the nodes that wait for each node
	workers sync.WaitGroup

	mu      sync.Mutex // guards the rest
	pending []int      // how many nodes each still waits for
	ready   []int      // the nodes that wait only for a worker
	free    int        // how many more workers may start
	stopped bool
	// abruptEnd is that of the first call which did not return.
	abruptEnd *abruptEnd
}

// offer takes a node that waits for nothing more.
func (w *walk) offer(node int) {
	if w.Unlimited == nil || !w.Unlimited(node) {
		w.ready = append(w.ready, node)
		return
	}
	w.startWorker(func() {
		ok := w.do(node)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.end(node, ok)
		w.startWorkers()
	})
}

func (w *walk) startWorker(work func()) {
	w.workers.Go(func() {
		guard(work, func(end *abruptEnd) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.abruptEnd, w.stopped, w.ready = cmp.Or(w.abruptEnd, end), true, nil
		})
	})
}

func (w *walk) end(node int, ok bool) {
	if w.stopped = w.stopped || !ok; w.stopped {
		w.ready = nil
		return
	}
	for _, later := range w.next[node] {
		if w.pending[later]--; w.pending[later] == 0 {
			w.offer(later)
		}
	}
}

func (w *walk) take() int {
	node := w.ready[0]
	w.ready = w.ready[1:]
	return node
}

func (w *walk) startWorkers() {
	for ; w.free > 0 && len(w.ready) > 0; w.free-- {
		first := w.take()
		w.startWorker(func() { w.work(first) })
	}
}

// work goes on from node to node, since a new goroutine would have to grow its stack again.
func (w *walk) work(node int) {
	for more := true; more; {
		ok := w.do(node)
		w.mu.Lock()
		w.end(node, ok)
		if more = len(w.ready) > 0; more {
			node = w.take()
			w.startWorkers()
		} else {
			w.free++
		}
		w.mu.Unlock()
	}
}

// Each calls do for each item, at most limit at a time.
func Each[T any](items []T, limit int, do func(i int, item T)) {
	Walk(Graph{Len: len(items)}, limit, func(i int) bool {
		do(i, items[i])
		return true
	})
}

// EachErr is Each for work that can fail. It starts no more after the first error, and returns that.
func EachErr[T any](items []T, limit int, do func(i int, item T) error) error {
	var first atomic.Pointer[error]
	Walk(Graph{Len: len(items)}, limit, func(i int) bool {
		err := do(i, items[i])
		if err != nil {
			first.CompareAndSwap(nil, &err)
		}
		return err == nil
	})
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}
