package controller_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const leaseObject = "lease.v1.coordination.k8s.io/davit-set-shop"

func heldLease(seconds int) string {
	return fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: davit-set-shop}, spec: {holderIdentity: rival, leaseDurationSeconds: %d}}", seconds)
}

func TestARunThatMayNotWaitForTheLeaseIsBusy(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(heldLease(3600))
	for _, limit := range []time.Duration{0, 50 * time.Millisecond} {
		s.Via.Reset()
		_, err := s.Try(ConfigMap("a", ""), applier.Set("shop"), applier.LeaseTimeout(limit), applier.Timeout(time.Hour))
		if !errors.Is(err, applier.ErrBusy) || !errors.Is(err, jujuerrors.Timeout) || errors.Is(err, applier.ErrPartial) {
			t.Errorf("after %s: got %v", limit, err)
		}
		Mentions(t, err, "rival")
		Same(t, "the writes", s.Via.Requests().Where(IsRealWrite).String(), "")
	}
	s.Remove(leaseObject)
	s.Apply(ConfigMap("a", ""), applier.Set("shop"), applier.LeaseTimeout(0))
	if _, err := s.Try(ConfigMap("a", ""), applier.Set("shop"), applier.LeaseTimeout(-1)); !errors.Is(err, jujuerrors.NotValid) {
		t.Errorf("a negative timeout: got %v", err)
	}
}

func TestRunsThatNeverWaitTakeTheLeaseOfAHolderThatHasDied(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(heldLease(3600))
	try := func() error {
		_, err := s.Try(ConfigMap("a", ""), applier.Set("shop"), applier.LeaseTimeout(0))
		return err
	}
	// A renewal time is by the holder's clock, which may be wrong.
	s.Patch(leaseObject, types.MergePatchType, "{spec: {renewTime: '2001-01-01T00:00:00.000000Z'}}")
	if err := try(); !errors.Is(err, applier.ErrBusy) {
		t.Fatalf("a Lease that has just been renewed: got %v", err)
	}

	s.Patch(leaseObject, types.MergePatchType, "{spec: {leaseDurationSeconds: 1}}")

	harness.Eventually(t, "a run gets through", try)
	s.Absent(leaseObject)
}

func TestARunThatIsCancelledAtAnyRequestLeavesNoLease(t *testing.T) {
	t.Parallel()
	s := New(t)
	for n := int64(1); ; n++ {
		ctx, cancel := context.WithCancel(t.Context())
		var seen atomic.Int64
		s.Via.SetHook(func(proxy.Request) proxy.Action {
			if seen.Add(1) == n {
				cancel()
			}
			return proxy.Pass()
		})
		queue := applier.New(applier.Namespace(s.Namespace), applier.Set("shop"), applier.LeaseTimeout(0))
		queue.Apply(s.Read(ConfigMap("a", fmt.Sprintf("n: '%d'", n)))...)
		_, err := queue.Run(ctx, s.Davit)
		cancel()
		if s.Get(leaseObject) != nil || err != nil && !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled at request %d: got %v, and the Lease %v", n, err, s.Get(leaseObject))
		}
		if seen.Load() < n {
			return
		}
	}
}
