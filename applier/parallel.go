package applier

import (
	"sync"
	"sync/atomic"
)

// each calls do on the items, at most limit at a time, and starts no more once one has returned false.
func each[T any](items []T, limit int, do func(T) bool) {
	var next atomic.Int64
	var stopped atomic.Bool
	var workers sync.WaitGroup
	limit = min(limit, len(items))
	next.Store(int64(limit))
	for first := range limit {
		workers.Go(func() {
			for i := first; i < len(items); i = int(next.Add(1)) - 1 {
				if i != first && stopped.Load() {
					return
				}
				if !do(items[i]) {
					stopped.Store(true)
				}
			}
		})
	}
	workers.Wait()
}

// eachErr is each for work that can fail. It returns the first error.
func eachErr[T any](items []T, limit int, do func(T) error) error {
	var first atomic.Pointer[error]
	each(items, limit, func(item T) bool {
		err := do(item)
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
