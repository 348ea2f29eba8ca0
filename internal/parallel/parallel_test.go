package parallel_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/davit-k8s/davit/internal/parallel"
)

func TestWalkKeepsEveryEdgeAndTheLimit(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			const nodes, limit = 40, 3
			after, takes := make([][]int, nodes), make([]time.Duration, nodes)
			for node := 1; node < nodes; node++ {
				takes[node] = time.Duration(random.IntN(9)) * time.Second
				for range random.IntN(3) {
					after[node] = append(after[node], random.IntN(node))
				}
			}
			var mu sync.Mutex
			ended, running := map[int]bool{}, 0
			parallel.Walk(parallel.Graph{Len: nodes, After: func(node int) []int { return after[node] }}, limit, func(node int) bool {
				mu.Lock()
				if running++; running > limit || slices.ContainsFunc(after[node], func(earlier int) bool { return !ended[earlier] }) {
					t.Errorf("seed %d: node %d started early, as one of %d", seed, node, running)
				}
				mu.Unlock()
				<-time.After(takes[node])
				mu.Lock()
				defer mu.Unlock()
				ended[node], running = true, running-1
				return true
			})
			if len(ended) != nodes {
				t.Errorf("seed %d: %d nodes ran", seed, len(ended))
			}
		})
	}
}

func TestIndependentNodesRunSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		parallel.Each(make([]int, 12), 4, func(int, int) { <-time.After(time.Second) })
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("took %s", took)
		}
	})
}

func TestAWaitDoesNotHoldUpTheWriteThatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written, waited := make(chan struct{}), false
		parallel.Walk(parallel.Graph{Len: 2, Unlimited: func(node int) bool { return node == 0 }}, 1, func(node int) bool {
			if node == 0 {
				<-written
				waited = true
			} else {
				close(written)
			}
			return true
		})
		if !waited {
			t.Error("Walk returned before the wait")
		}
	})
}

func TestNothingStartsAfterAFailure(t *testing.T) {
	failure := errors.New("failed")
	var started []int
	err := parallel.EachErr([]error{nil, failure, nil}, 1, func(i int, err error) error {
		started = append(started, i)
		return err
	})
	if !errors.Is(err, failure) || !slices.Equal(started, []int{0, 1}) {
		t.Errorf("got %v after %v", err, started)
	}
}

func TestAPanicGoesOnInTheCallerOnceTheOtherCallsHaveReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errBug, ended := errors.New("a bug"), make([]bool, 3)
		defer func() {
			if err, _ := recover().(error); !errors.Is(err, errBug) || !slices.Equal(ended, []bool{false, true, false}) {
				t.Errorf("recovered %v, and these have ended: %v", err, ended)
			}
		}()
		parallel.Each([]time.Duration{time.Second, time.Minute, time.Second}, 2, func(i int, takes time.Duration) {
			if <-time.After(takes); i == 0 {
				panic(errBug)
			}
			ended[i] = true
		})
	})
}

// A mock's Fatalf ends its goroutine, and a test would hang if the walk waited for that one.
func TestAWorkerThatExitsEndsTheCaller(t *testing.T) {
	var caller sync.WaitGroup
	caller.Go(func() {
		parallel.Each(make([]int, 4), 2, func(int, int) { runtime.Goexit() })
		t.Error("the caller went on")
	})
	caller.Wait()
}
