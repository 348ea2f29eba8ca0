package openruns_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/juju/clock/testclock"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// This file has what befalls the operations of the model test. Each fault strikes at the write that follows n others.

type modelFault func(m *model, op operation, n int)

// atWrite runs op in a process of its own, and lets strike decide about one of its writes.
func (m *model) atWrite(op operation, n int, strike func(cancel func()) proxy.Action, opts ...applier.Option) error {
	ctx, cancel := context.WithCancel(m.t.Context())
	defer cancel()
	p := process{m.s.As(m.s.Access), ctx}
	defer p.Via.Close()
	p.Via.SetHook(proxy.Nth(n+1, isWork, func(proxy.Request) proxy.Action { return strike(cancel) }))
	return op.run(p, opts...)
}

func noFault(m *model, op operation, _ int) { m.expectClaim(op, op.run(start(m.t, m.s))) }

func lostAnswer(m *model, op operation, n int) {
	m.expectClaim(op, m.atWrite(op, n, func(func()) proxy.Action { return proxy.LoseAnswer() }))
}

func cancellation(m *model, op operation, n int) {
	m.expectClaim(op, m.atWrite(op, n, func(cancel func()) proxy.Action {
		cancel()
		return proxy.Pass()
	}, applier.SuspendOnCancel(n%2 == 0)))
}

func otherWriter(m *model, op operation, n int) {
	m.expectClaim(op, m.atWrite(op, n, func(func()) proxy.Action {
		m.writeForeignField(op.set)
		return proxy.Pass()
	}))
}

func death(m *model, op operation, n int) {
	var err error
	if killedAt(m.t, m.s, afterWrites(n), func(p process) { err = op.run(p) }) {
		m.expectAllOrNothing(op)
	} else {
		m.expectClaim(op, err)
	}
}

// pause stops a process for longer than its Lease lasts, while another operation of the set runs. Its
// connections do not outlast the pause, and it has one write under way at a time. If it has lost its Lease, it must change nothing once it wakes.
func pause(m *model, op operation, n int) {
	p, clock := start(m.t, m.s.As(m.s.Access)), testclock.NewDilatedWallClock(time.Second)
	defer p.Via.Close()
	var mu sync.Mutex
	paused, woken, isDue := make(chan struct{}), make(chan struct{}), afterWrites(n)
	stop, wake := sync.OnceFunc(func() { close(paused) }), sync.OnceFunc(func() { close(woken) })
	defer wake()
	p.Via.SetHook(func(r proxy.Request) proxy.Action {
		mu.Lock()
		isPaused := isDue(r)
		mu.Unlock()
		if !isPaused || hasHappened(woken) {
			return proxy.Pass()
		}
		stop()
		<-woken
		return proxy.Drop()
	})
	ended := make(chan error, 1)
	go func() { ended <- op.run(p, applier.WithClock(clock), applier.Concurrency(1)) }()
	select {
	case err := <-ended:
		m.expectClaim(op, err)
		return
	case <-paused:
	}
	lease, was := "lease/davit-set-"+op.set.name, *op.set
	isTaken := func(r proxy.Request) bool {
		return IsRealWrite(r) && r.Resource == "leases" && (r.Code == http.StatusCreated || r.Code == http.StatusOK)
	}
	hasLostLease := false
	if slices.ContainsFunc(p.Via.Requests(), isTaken) {
		m.s.Edit(lease, "{spec: {leaseDurationSeconds: 1}}")
		held := m.s.Get(lease).GetResourceVersion()
		m.expectAllOrNothing(op)
		m.play(m.drawOperation(op.set), noFault, 0)
		clock.Advance(time.Minute)
		hasLostLease = !slices.ContainsFunc(m.s.List("leases"), func(l unstructured.Unstructured) bool { return l.GetResourceVersion() == held })
	}
	before := m.look(op.set)
	wake()
	if err := <-ended; hasLostLease {
		Same(m.t, fmt.Sprint("the set after ", op.name, " has woken"), m.look(op.set), before)
	} else { // The other operation was refused before it took the Lease.
		op.set.before, op.set.settled = was.before, was.settled
		m.expectClaim(op, err)
	}
}

func hasHappened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
