package release

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
)

// Lock is a run's hold on its set's Lease. Before it is taken and after it is released, it lets any write pass.
type Lock struct {
	store  *Store
	isHeld atomic.Bool
}

// IsHeld reports whether the run has taken the Lease, and not yet released it.
func (l *Lock) IsHeld() bool { return l.isHeld.Load() }

// Take waits up to limit for the Lease, and is then [lease.ErrHeld]. waiting is told who holds it, and lost why the run no longer does.
// rollbackTo is the target of a rollback, or 0.
func (l *Lock) Take(ctx context.Context, limit time.Duration, rollbackTo int, waiting func(holder string), lost func(error)) error {
	s := l.store
	if rollbackTo != 0 {
		s.lease.SetPurpose(fmt.Sprintf(rollbackPurpose, rollbackTo))
	}
	err := s.lease.Acquire(ctx, limit, waiting, lost)
	if l.isHeld.Store(err == nil); kube.IsNamespaceMissing(err) {
		return errkind.Reworded(fmt.Errorf("set %s: the namespace %s does not exist", s, s.Namespace), err)
	}
	return err
}

// Gate lets the run write while nobody else can have taken its Lease.
func (l *Lock) Gate(ctx context.Context, _ meta.Ref) error {
	if !l.IsHeld() {
		return nil
	}
	return l.store.lease.Check(ctx)
}

// GateWithoutRenewal is the gate for reverting the run's own webhooks and policies, which may be refusing the renewal.
func (l *Lock) GateWithoutRenewal(ctx context.Context, _ meta.Ref) error {
	if !l.IsHeld() {
		return nil
	}
	return l.store.lease.CheckByReading(ctx)
}

// RenewAfterAdmission renews the Lease as soon as the server has noticed that the run's webhooks and policies are reverted.
// If that fails, the gate says so for each write.
func (l *Lock) RenewAfterAdmission(ctx context.Context) {
	api, ref := l.store.api, l.store.LeaseRef()
	backoff := api.Backoff()
	for err := l.Gate(ctx, ref); run.From(ctx).Journal.Explains(ref, err, api.Clock().Now()); err = l.Gate(ctx, ref) {
		if backoff.AwaitCache(ctx, err) != nil {
			return
		}
	}
}

// Release lets go of the Lease, also of one whose taking was cut short. It stops renewing in any case.
func (l *Lock) Release(ctx context.Context) error {
	defer l.isHeld.Store(false)
	return l.store.lease.Release(ctx)
}

// guarding returns the context for the writes of the parent and the revisions, which are no members.
func (l *Lock) guarding(ctx context.Context) context.Context {
	return run.With(ctx, run.Run{Gate: l.Gate})
}
