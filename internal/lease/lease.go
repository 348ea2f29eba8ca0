// Package lease holds a coordination Lease for the length of a run.
//
// No two machines' clocks are compared. A waiter takes a Lease that it has seen
// unchanged for its duration, and a holder writes only within a shorter time of
// its own last renewal.
package lease

import (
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
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	duration   = 10 * time.Second
	trustedFor = 6 * time.Second
	renewEvery = 2 * time.Second
)

// ErrLost means that the Lease has been taken or deleted.
var ErrLost = errors.New("this run has lost its Lease")

// Lease is one holder's claim on a Lease object.
type Lease struct {
	api      *kube.API
	ref      kube.Ref
	identity string
	trusted  atomic.Pointer[time.Time] // when the last renewal began; nil once lost

	mu     sync.Mutex
	object tree.Object // as last read or written
	tried  bool        // a write may have landed
	lost   error
	stop   func()
}

// New sends no request.
func New(api *kube.API, namespace, name string) *Lease {
	host, _ := os.Hostname()
	return &Lease{
		api: api, ref: kube.MustBuiltin("coordination.k8s.io", "Lease").Ref(namespace, name),
		identity: fmt.Sprintf("%s/%d/%s", host, os.Getpid(), rand.Text()[:8]),
	}
}

// Ref addresses the Lease object.
func (l *Lease) Ref() kube.Ref { return l.ref }

func holderOf(object tree.Object) string { return tree.String(object, "spec", "holderIdentity") }

// Taken reports whether some run holds the Lease, or died holding it.
func (l *Lease) Taken(ctx context.Context) (bool, error) {
	object, err := l.api.Find(ctx, l.ref)
	return holderOf(object) != "", l.named(err)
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
	var seen tree.Object
	var since time.Time
	backoff := l.api.Backoff()
	acquired, err := l.api.Poll(ctx, limit, func() (_ bool, err error) {
		if l.object, err = l.api.Find(ctx, l.ref); err != nil {
			return false, err
		}
		if holder := holderOf(l.object); holder != "" && holder != l.identity {
			if holder != holderOf(seen) {
				waiting(holder)
			}
			if !tree.Equal(l.object, seen) {
				seen, since = l.object, l.api.Clock().Now()
			}
			if l.api.Clock().Now().Sub(since) < time.Duration(tree.Int(seen, "spec", "leaseDurationSeconds"))*time.Second {
				return false, nil
			}
		}
		if err = l.write(ctx); err == nil || l.isRace(err) {
			return err == nil, nil
		}
		return false, backoff.RetryWrite(ctx, err)
	})
	if err == nil && !acquired {
		err = jujuerrors.WithType(fmt.Errorf("still held by %s after %s", holderOf(seen), limit), jujuerrors.Timeout)
	}
	if err == nil {
		l.keep(context.WithoutCancel(ctx), lost)
	}
	return l.named(err)
}

func (l *Lease) isRace(err error) bool {
	return kube.IsRace(err) || apierrors.IsNotFound(err) && l.object != nil
}

// write makes this holder's claim, on condition that the object is as last seen.
func (l *Lease) write(ctx context.Context) error {
	now := l.api.Clock().Now()
	spec := tree.Object{
		"holderIdentity": l.identity, "leaseDurationSeconds": int64(duration / time.Second),
		"renewTime": now.UTC().Format(metav1.RFC3339Micro),
	}
	opts := kube.WriteOptions{Manager: "davit"}
	var answer kube.Answer
	var err error
	if l.object == nil {
		answer, err = l.api.Create(ctx, l.ref, tree.Object{
			"apiVersion": l.ref.GroupVersion().String(), "kind": l.ref.Kind.Kind,
			"metadata": tree.Object{"name": l.ref.Name, "namespace": l.ref.Namespace}, "spec": spec,
		}, opts)
	} else if patchType, patch, encoding := merge.Patch(l.object, tree.With(l.object, spec, "spec")); encoding != nil {
		err = encoding
	} else {
		answer, err = l.api.Patch(ctx, l.ref, patchType, patch, opts)
	}
	l.tried = l.tried || err == nil || kube.MayHaveLanded(err)
	if err == nil {
		l.object = answer.Object
		l.trusted.Store(&now)
	}
	return err
}

func (l *Lease) keep(ctx context.Context, lost func(error)) {
	ctx, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	l.stop = func() {
		cancel()
		keeper.Wait()
	}
	keeper.Go(func() {
		for l.api.Sleep(ctx, renewEvery) == nil {
			if err := l.fresh(ctx, 0); errors.Is(err, ErrLost) {
				lost(err)
				return
			}
		}
	})
}

// Check returns nil while nobody else can have taken the Lease. After an outage
// it renews first, which succeeds only if nobody has.
func (l *Lease) Check(ctx context.Context) error { return l.fresh(ctx, trustedFor) }

// fresh renews the Lease unless that was done less than maxAge ago.
func (l *Lease) fresh(ctx context.Context, maxAge time.Duration) error {
	recent := func() bool {
		at := l.trusted.Load()
		return at != nil && l.api.Clock().Now().Sub(*at) < maxAge
	}
	if recent() { // so that writes do not queue behind a renewal
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	backoff := l.api.Backoff()
	for l.lost == nil {
		if recent() {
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
	switch holder := holderOf(object); {
	case err != nil:
		return err
	case holder == l.identity:
		l.object = object
		return backoff.Contend(ctx, race)
	case holder == "":
		l.lost = l.named(fmt.Errorf("%w, which someone has removed", ErrLost))
	default:
		l.lost = l.named(fmt.Errorf("%w to %s", ErrLost, holder))
	}
	l.trusted.Store(nil)
	return nil
}

// Release deletes the Lease if this holder has it. It is safe to call at any time, and again.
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
			uid, version := types.UID(tree.UID(l.object)), tree.Version(l.object)
			_, err = l.api.Delete(ctx, l.ref, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
			if err == nil || apierrors.IsNotFound(err) {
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
