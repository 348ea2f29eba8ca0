package kube_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/davit-k8s/davit/internal/kube"
)

func TestAFirstBurstSharesOneConnectionAndRunsSideBySide(t *testing.T) {
	const burst = 20
	var connections atomic.Int64
	var arrived, answered sync.WaitGroup
	arrived.Add(burst)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	}))
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	client := &http.Client{Transport: kube.ConnectOnce(server.Client().Transport)}
	for range burst {
		answered.Go(func() {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
			if response, err := client.Do(request); err != nil {
				t.Error(err)
			} else {
				_ = response.Body.Close()
			}
		})
	}
	if answered.Wait(); connections.Load() != 1 {
		t.Errorf("%d connections were opened, want 1", connections.Load())
	}
}
