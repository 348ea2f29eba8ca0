package kube

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// pace limits the requests in flight once the server has shed one. It halves
// the limit at each 429 and raises it slowly, since a server that goes on
// shedding asks for ever longer delays. Its zero value limits nothing.
type pace struct {
	mu       sync.Mutex
	inFlight int
	limit    int           // 0 until the first 429
	served   int           // since the limit last moved
	freed    chan struct{} // closed when a request ends; nil while nobody waits
}

// servedPerStep is how many requests must be served before one more may be in flight.
const servedPerStep = 32

func (p *pace) enter(ctx context.Context) error {
	for {
		p.mu.Lock()
		if p.limit == 0 || p.inFlight < p.limit {
			p.inFlight++
			p.mu.Unlock()
			return nil
		}
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		freed := p.freed
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *pace) leave(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.served++; apierrors.IsTooManyRequests(err) {
		p.limit, p.served = max(p.inFlight/2, 1), 0
	} else if p.limit > 0 && p.served >= servedPerStep {
		p.limit, p.served = p.limit+1, 0
	}
	p.inFlight--
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}
