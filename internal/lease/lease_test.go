package lease_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/kube/kubetest"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/tree"
)

// server stores one Lease, and honours its resource version.
type server struct {
	mu        sync.Mutex
	object    tree.Object
	writes    int
	conflicts int
	refusal   error         // of every write
	latency   time.Duration // of each answer, after the write has landed
}

func (s *server) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) serve(r *http.Request, body tree.Object) (tree.Object, error) {
	s.mu.Lock()
	answer, err := s.handle(r.Method, body)
	latency := s.latency
	s.mu.Unlock()
	select {
	case <-time.After(latency):
		return answer, err
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (s *server) handle(method string, body tree.Object) (tree.Object, error) {
	expected := tree.Version(body) + tree.String(body, "preconditions", "resourceVersion")
	switch {
	case s.object == nil && method != http.MethodPost:
		return nil, kubetest.Refusal(404, "not found")
	case method == http.MethodGet:
		return s.object, nil
	case s.refusal != nil:
		return nil, s.refusal
	case expected != tree.Version(s.object):
		s.conflicts++
		return nil, kubetest.Refusal(409, "conflict")
	case method == http.MethodDelete:
		s.object = nil
		return tree.Object{"kind": "Status"}, nil
	case method == http.MethodPost:
		s.object = body
	}
	for field, value := range tree.Map(body, "spec") {
		s.object = tree.With(s.object, value, "spec", field)
	}
	s.writes++
	s.object = tree.With(s.object, fmt.Sprint(s.writes), "metadata", "resourceVersion")
	return s.object, nil
}

func (s *server) lease(t *testing.T) *lease.Lease {
	return lease.New(kubetest.Server(s.serve).API(t), "ns", "set")
}

func acquire(ctx context.Context, l *lease.Lease, limit time.Duration) error {
	return l.Acquire(ctx, limit, func(string) {}, func(error) {})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAHolderThatRenewsKeepsOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		first, second := s.lease(t), s.lease(t)
		must(t, acquire(t.Context(), first, time.Second))
		if err := acquire(t.Context(), second, time.Minute); !errors.Is(err, jujuerrors.Timeout) || !strings.Contains(err.Error(), "still held by") {
			t.Errorf("got %v", err)
		}
		must(t, first.Release(t.Context()))
		must(t, acquire(t.Context(), second, time.Second))
		must(t, second.Release(t.Context()))
	})
}

func TestReleaseLetsARenewalInFlightFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		l := s.lease(t)
		must(t, acquire(t.Context(), l, time.Second))
		s.set(func() { s.latency = time.Second })
		<-time.After(2500 * time.Millisecond) // the first renewal has landed, and its answer is on the way
		must(t, l.Release(t.Context()))
		if s.writes != 2 || s.conflicts != 0 || s.object != nil {
			t.Errorf("%d writes and %d conflicts left %v", s.writes, s.conflicts, s.object)
		}
	})
}

func TestAHolderThatCannotRenewMayStillReadThatTheLeaseIsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		l := s.lease(t)
		lost := make(chan error, 1)
		must(t, l.Acquire(t.Context(), time.Second, func(string) {}, func(err error) { lost <- err }))
		s.set(func() { s.refusal = kubetest.Refusal(403, `admission webhook "gate" denied the request`) })
		<-time.After(time.Minute)
		must(t, l.CheckByReading(t.Context()))
		if err := l.Check(t.Context()); err == nil || !strings.Contains(err.Error(), `"gate"`) {
			t.Errorf("it may write without a renewal: %v", err)
		}

		s.set(func() {
			s.refusal, s.object = nil, tree.With(tree.With(s.object, "other", "spec", "holderIdentity"), "taken", "metadata", "resourceVersion")
		})
		for _, err := range []error{l.CheckByReading(t.Context()), <-lost, l.Check(t.Context())} {
			if !errors.Is(err, lease.ErrLost) {
				t.Errorf("got %v", err)
			}
		}
		if must(t, l.Release(t.Context())); s.object == nil {
			t.Error("it has deleted another holder's Lease")
		}
	})
}

func TestALeaseThatIsNotRenewedIsTakenAfterItsDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := server{object: tree.Object{
			"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": tree.Object{"resourceVersion": "old"},
			"spec": tree.Object{"holderIdentity": "dead", "leaseDurationSeconds": int64(10)},
		}}
		l, start := s.lease(t), time.Now()
		must(t, acquire(t.Context(), l, time.Minute))
		if took := time.Since(start); took < 10*time.Second || took > 11*time.Second {
			t.Errorf("took %s", took)
		}
		must(t, l.Release(t.Context()))
	})
}

func TestARunThatIsCancelledWhileItTakesTheLeaseLeavesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := server{latency: time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond) // during the create
		defer cancel()
		l := s.lease(t)
		_ = acquire(ctx, l, time.Minute)
		if must(t, l.Release(t.Context())); s.writes != 1 || s.object != nil {
			t.Errorf("%d writes left %v", s.writes, s.object)
		}
	})
}

func TestALeaseThatWasAbsentAMomentAgoIsNotTakenFromItsNewHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		first, second := s.lease(t), s.lease(t)
		if isTaken, err := second.Taken(t.Context()); isTaken || err != nil {
			t.Fatalf("got %t and %v", isTaken, err)
		}
		must(t, acquire(t.Context(), first, 0))
		if err := acquire(t.Context(), second, time.Second); !errors.Is(err, lease.ErrHeld) {
			t.Errorf("got %v", err)
		}
		must(t, second.Release(t.Context()))
		must(t, first.Check(t.Context()))
		must(t, first.Release(t.Context()))
		must(t, acquire(t.Context(), second, 0))
		if second.WasAbandoned() {
			t.Error("a Lease that was released counts as abandoned")
		}
		must(t, second.Release(t.Context()))
	})
}
