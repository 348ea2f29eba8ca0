package parallel

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

// abruptEnd is how a call has ended that did not return: by a panic, or by runtime.Goexit, as a mock's Fatalf does.
type abruptEnd struct {
	value any // nil after Goexit
	stack []byte
}

// guard calls do, and tells ended if that does not return. It then returns itself only after a panic.
func guard(do func(), ended func(*abruptEnd)) {
	hasReturned := false
	defer func() {
		if !hasReturned {
			ended(&abruptEnd{recover(), debug.Stack()})
		}
	}()
	do()
	hasReturned = true
}

// resume ends the calling goroutine in the same way. e may be nil.
//
// A caller that recovers gets the very value. If none does, the runtime prints both panics, and the first shows where it began.
func (e *abruptEnd) resume() {
	switch {
	case e == nil:
	case e.value == nil:
		runtime.Goexit()
	default:
		defer func() { panic(e.value) }()
		panic("a worker has panicked in " + string(e.stack))
	}
}

// Panics holds back the first panic of some calls, so that the others can go on. Its zero value is ready.
type Panics struct{ first atomic.Pointer[abruptEnd] }

// Hold calls do, and returns even if that panics.
func (p *Panics) Hold(do func()) {
	guard(do, func(end *abruptEnd) { p.first.CompareAndSwap(nil, end) })
}

// Resume goes on with the panic that was held back, if any.
func (p *Panics) Resume() { p.first.Load().resume() }
