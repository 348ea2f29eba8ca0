package story

import (
	"context"
	"net/http"
	"sync"

	"github.com/davit-k8s/davit/test/proxy"
)

// KillAt runs do in a process that dies just before the first request that matches, and reports whether there was one.
// Nothing of it reaches the server from then on. Its Lease is cut short, so that the next run need not wait for long.
func (s *Story) KillAt(match func(proxy.Request) bool, do func(ctx context.Context, victim *Story)) (isKilled bool) {
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	victim := s.As(s.Access)
	var mu sync.Mutex
	victim.Via.SetHook(func(r proxy.Request) proxy.Action {
		mu.Lock()
		defer mu.Unlock()
		if isKilled = isKilled || match(r); !isKilled {
			return proxy.Pass()
		}
		stop()
		return proxy.Fail(http.StatusForbidden)
	})
	do(ctx, victim)
	victim.Via.Close()
	for _, lease := range s.List("leases") {
		s.Edit("lease/"+lease.GetName(), "{spec: {leaseDurationSeconds: 1}}")
	}
	return isKilled
}
