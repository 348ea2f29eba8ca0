// Package lease holds a coordination Lease for the length of a run.
//
// No two machines' clocks are compared. A waiter takes a Lease that it has seen
// unchanged for its duration, and a holder writes only within a shorter time of
// its own last renewal. A waiter that cannot stay that long asks the server how old the Lease is.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	duration   = 10 * time.Second
	trustedFor = 6 * time.Second
	renewEvery = 2 * time.Second
)

// ErrLost means that the Lease has been taken or deleted.
var ErrLost = errors.New("this run has lost its Lease")

// ErrHeld means that someone else held the Lease for as long as Acquire could wait.
const ErrHeld = jujuerrors.ConstError("held")

// Lease is one holder's claim on a Lease object.
type Lease struct {
	api      *kube.API
	ref      meta.Ref
	identity string
	trusted  atomic.Pointer[time.Time] // when the last renewal began; nil once lost

	mu     sync.Mutex
	object tree.Object // as last read or written
	tried  bool        // a write may have landed
	lost   error
	stop   func()

	wasAbandoned, isLeftBehind bool
	// wasAbsent is true if Taken has found no Lease, so that Acquire can begin with a create.
	wasAbsent bool
}

// New sends no request.
func New(api *kube.API, namespace, name string) *Lease {
	host, _ := os.Hostname()
	return &Lease{
		api: api, ref: meta.MustBuiltin("coordination.k8s.io", "Lease").Ref(namespace, name),
		identity: fmt.Sprintf("%s/%d/%s", host, os.Getpid(), rand.Text()[:8]),
	}
}

// WasAbandoned reports whether Acquire has taken the Lease from a holder that had stopped renewing it, or had left it behind.
func (l *Lease) WasAbandoned() bool { return l.wasAbandoned }

// LeaveBehind makes Release keep the Lease object, with no holder. The next run takes it at once, and finds it abandoned.
func (l *Lease) LeaveBehind() { l.isLeftBehind = true }

// Ref addresses the Lease object.
func (l *Lease) Ref() meta.Ref { return l.ref }

func holderOf(object tree.Object) string { return tree.String(object, "spec", "holderIdentity") }

// Taken reports whether some run holds the Lease, has died holding it, or has left it behind.
func (l *Lease) Taken(ctx context.Context) (bool, error) {
	object, err := l.api.Find(ctx, l.ref)
	l.wasAbsent = object == nil && err == nil
	return object != nil, l.named(err)
}

func (l *Lease) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", l.ref, err)
}

// Acquire waits for the Lease, at most for limit, and then renews it until
// Release. It tells waiting each holder that it waits for, and lost if the Lease is lost.
func (l *Lease) Acquire(ctx context.Context, limit time.Duration, waiting func(holder string), lost func(error)) error {
	var seen Sighting
	var refusal error // of the latest write, while that is being retried
	backoff, began := l.api.Backoff(), l.api.Clock().Now()
	acquired, err := l.api.Poll(ctx, limit, func() (_ bool, err error) {
		refusal = nil
		if l.createIfAbsent(ctx) {
			return true, nil
		}
		if l.object, err = l.api.Find(ctx, l.ref); err != nil {
			return false, err
		}
		if holder := holderOf(l.object); holder != "" && holder != l.identity {
			if holder != holderOf(seen.object) {
				waiting(holder)
			}
			now := l.api.Clock().Now()
			isLastTry := now.Sub(began) >= limit
			if seen.IsHeld(l.object, now) && (!isLastTry || !l.isAbandoned(ctx)) {
				return false, nil
			}
		}
		l.wasAbandoned = l.wasAbandoned || l.object != nil && holderOf(l.object) != l.identity
		if err = l.write(ctx); err == nil || l.isRace(err) {
			return err == nil, nil
		}
		refusal = err
		return false, backoff.RetryWrite(ctx, err)
	})
	switch {
	case err != nil:
	case acquired:
		l.keep(context.WithoutCancel(ctx), lost)
	case refusal != nil:
		err = jujuerrors.WithType(fmt.Errorf("not taken after %s: %w", limit, refusal), jujuerrors.Timeout)
	default:
		err = fmt.Errorf("still held by %s after %s", cmp.Or(holderOf(seen.object), "another run"), limit)
		err = jujuerrors.WithType(jujuerrors.WithType(err, ErrHeld), jujuerrors.Timeout)
	}
	return l.named(err)
}

// createIfAbsent saves the read of a Lease that was absent a moment ago. It tries that once, and leaves any failure to the usual way.
func (l *Lease) createIfAbsent(ctx context.Context) (isCreated bool) {
	if !l.wasAbsent {
		return false
	}
	l.object, l.wasAbsent = nil, false
	return l.write(ctx) == nil
}

func (l *Lease) isRace(err error) bool {
	return kube.IsRace(err) || apierrors.IsNotFound(err) && l.object != nil
}

// write makes this holder's claim, on condition that the object is as last seen.
func (l *Lease) write(ctx context.Context) error {
	now := l.api.Clock().Now()
	var answer kube.Answer
	err := l.api.Uninterrupted(ctx, func(ctx context.Context) (err error) {
		answer, err = l.send(ctx, now, false)
		return err
	})
	l.tried = l.tried || err == nil || kube.MayHaveLanded(err)
	if err == nil {
		l.object = answer.Object
		l.trusted.Store(&now)
	}
	return err
}

func (l *Lease) send(ctx context.Context, now time.Time, dryRun bool) (kube.Answer, error) {
	spec := tree.Object{
		"holderIdentity": l.identity, "leaseDurationSeconds": int64(duration / time.Second),
		"renewTime": now.UTC().Format(metav1.RFC3339Micro),
	}
	opts := kube.WriteOptions{Manager: "davit", DryRun: dryRun}
	if l.object == nil {
		return l.api.Create(ctx, l.ref, tree.Object{
			"apiVersion": l.ref.GroupVersion().String(), "kind": l.ref.Kind.Kind,
			"metadata": tree.Object{"name": l.ref.Name, "namespace": l.ref.Namespace}, "spec": spec,
		}, opts)
	}
	patchType, patch, err := merge.Patch(l.object, tree.With(l.object, spec, "spec"))
	if err != nil {
		return kube.Answer{}, err
	}
	return l.api.Patch(ctx, l.ref, patchType, patch, opts)
}

// keep renews the Lease until stop. It leaves a failure to its next turn, so that Check never waits behind its retries.
func (l *Lease) keep(ctx context.Context, lost func(error)) {
	ctx, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	givenUp := make(chan struct{})
	close(givenUp)
	withoutRetries := l.api.Until(givenUp)
	l.stop = func() {
		cancel()
		keeper.Wait()
	}
	keeper.Go(func() {
		for l.api.Sleep(ctx, renewEvery) == nil {
			if err := l.renew(ctx, 0, withoutRetries); errors.Is(err, ErrLost) {
				lost(err)
				return
			}
		}
	})
}

// Check returns nil while nobody else can have taken the Lease. After an outage
// it renews first, which succeeds only if nobody has.
func (l *Lease) Check(ctx context.Context) error { return l.renew(ctx, trustedFor, l.api) }

// CheckByReading is Check for a holder whose renewals may be refused by something
// that it is about to remove. It returns nil if the Lease is still this holder's, however old.
func (l *Lease) CheckByReading(ctx context.Context) error {
	if l.isRenewedWithin(trustedFor) {
		return nil
	}
	object, err := l.api.Find(ctx, l.ref)
	if err != nil {
		return l.named(err)
	}
	return l.lostTo(holderOf(object))
}

// lostTo returns nil if holder is this one.
func (l *Lease) lostTo(holder string) error {
	switch holder {
	case l.identity:
		return nil
	case "":
		return l.named(fmt.Errorf("%w, which someone has removed", ErrLost))
	}
	return l.named(fmt.Errorf("%w to %s", ErrLost, holder))
}

func (l *Lease) isRenewedWithin(maxAge time.Duration) bool {
	at := l.trusted.Load()
	return at != nil && l.api.Clock().Now().Sub(*at) < maxAge
}

// renew renews the Lease unless that was done less than maxAge ago. It retries as retrier does.
func (l *Lease) renew(ctx context.Context, maxAge time.Duration, retrier *kube.API) error {
	if l.isRenewedWithin(maxAge) { // so that writes do not queue behind a renewal
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	backoff := retrier.Backoff()
	for l.lost == nil {
		if l.isRenewedWithin(maxAge) {
			return nil
		}
		err := l.write(ctx)
		if err == nil {
			return nil
		}
		if l.isRace(err) {
			err = l.confirm(ctx, backoff, err)
		} else {
			err = backoff.RetryWrite(ctx, err)
		}
		if err != nil {
			return l.named(fmt.Errorf("cannot be renewed: %w", err))
		}
	}
	return l.lost
}

// confirm reads who holds the Lease after a lost race, which may be against this holder's own unanswered write.
func (l *Lease) confirm(ctx context.Context, backoff *kube.Backoff, race error) error {
	object, err := l.api.Find(ctx, l.ref)
	if err != nil {
		return err
	}
	if l.lost = l.lostTo(holderOf(object)); l.lost == nil {
		l.object = object
		return backoff.Contend(ctx, race)
	}
	l.trusted.Store(nil)
	return nil
}

// Release deletes the Lease if this holder has it. It lets a renewal
// that is under way finish first. It is safe to call at any time, and again.
func (l *Lease) Release(ctx context.Context) error {
	if l.stop != nil {
		l.stop()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	backoff := l.api.Backoff()
	for l.tried && l.lost == nil {
		var err error
		if holderOf(l.object) == l.identity {
			if err = l.giveUp(ctx); err == nil || apierrors.IsNotFound(err) {
				break
			}
			if kube.IsRace(err) {
				err = backoff.Contend(ctx, err)
			} else {
				err = backoff.RetryWrite(ctx, err)
			}
		}
		if err == nil {
			l.object, err = l.api.Find(ctx, l.ref)
		}
		if err != nil {
			return l.named(fmt.Errorf("not released, so the next run waits %s: %w", duration, err))
		}
		l.tried = holderOf(l.object) == l.identity
	}
	l.tried = false
	return nil
}

// giveUp ends this holder's claim, on condition that the object is as last seen.
func (l *Lease) giveUp(ctx context.Context) error {
	if l.isLeftBehind {
		patchType, patch, err := merge.Patch(l.object, tree.With(l.object, "", "spec", "holderIdentity"))
		if err == nil {
			_, err = l.api.Patch(ctx, l.ref, patchType, patch, kube.WriteOptions{Manager: "davit"})
		}
		return err
	}
	uid, version := types.UID(tree.UID(l.object)), tree.Version(l.object)
	_, err := l.api.Delete(ctx, l.ref, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
	return err
}
