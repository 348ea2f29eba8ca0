package events

import (
	"context"
	"errors"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

const (
	// retryInterval paces reconnecting and polling.
	retryInterval = time.Second
	// refusalsTolerated is how often in a row a list that once worked may be
	// refused. A server that has just restarted does not know its roles yet.
	refusalsTolerated = 5
)

// Follow yields what [List] would return, then each event as it happens or
// repeats; a repeat comes with its new count. It outlasts dropped connections
// and restarts of the server without yielding anything twice, and polls where
// watching is forbidden.
//
// The sequence ends without an error when ctx does. It ends with one if the
// first list fails or permission is withdrawn. It starts no work before it is
// ranged over, and leaves none behind.
func Follow(ctx context.Context, client kubernetes.Interface, q Query) iter.Seq2[corev1.Event, error] {
	return func(yield func(corev1.Event, error) bool) {
		r, err := newReader(client, q)
		if err != nil {
			yield(corev1.Event{}, err)
			return
		}
		f := follower{reader: r, yield: yield}
		if err := f.run(quiet(ctx)); ctx.Err() == nil && !errors.Is(err, errStopped) {
			yield(corev1.Event{}, r.wrap(err))
		}
	}
}

// errStopped means that the consumer left its loop.
var errStopped = errors.New("stopped")

type follower struct {
	*reader
	yield func(corev1.Event, error) bool
	seen  map[types.NamespacedName]occurrence // nil until a list has worked
	poll  bool
}

// occurrence tells a repeat of an event from a second sight of it.
type occurrence struct {
	uid     types.UID
	count   int32
	last    int64
	message string
}

func (f *follower) run(ctx context.Context) error {
	for refusals := 0; ; {
		started := f.Clock.Now()
		version, err := f.catchUp(ctx)
		if err == nil {
			refusals, err = 0, f.watch(ctx, version)
		} else if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			refusals++
		}
		if errors.Is(err, errStopped) || f.seen == nil || refusals > refusalsTolerated {
			return err
		}
		if err := f.sleepUntil(ctx, started.Add(retryInterval)); err != nil {
			return err
		}
	}
}

func (f *follower) sleepUntil(ctx context.Context, t time.Time) error {
	alarm := f.Clock.NewAlarm(t)
	defer alarm.Stop()
	select {
	case <-alarm.Chan():
	case <-ctx.Done():
	}
	return ctx.Err()
}

// catchUp lists, and yields what is new.
func (f *follower) catchUp(ctx context.Context) (version string, err error) {
	events, version, err := f.list(ctx)
	if err != nil {
		return "", err
	}
	before := f.seen
	f.seen = make(map[types.NamespacedName]occurrence, len(events))
	for i := range events {
		if err := f.offer(&events[i], before); err != nil {
			return "", err
		}
	}
	return version, nil
}

func (f *follower) offer(e *corev1.Event, seen map[types.NamespacedName]occurrence) error {
	key := types.NamespacedName{Namespace: e.Namespace, Name: e.Name}
	this := occurrence{e.UID, e.Count, e.LastTimestamp.Unix(), e.Message}
	repeated := seen[key] == this
	f.seen[key] = this
	if !repeated && !f.yield(*e, nil) {
		return errStopped
	}
	return nil
}

// watch yields events until the stream ends.
func (f *follower) watch(ctx context.Context, version string) error {
	if f.poll {
		return nil
	}
	stream, err := f.client.CoreV1().Events(f.scope).Watch(ctx, metav1.ListOptions{FieldSelector: f.selector(), ResourceVersion: version})
	if err != nil {
		f.poll = apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
		return err
	}
	defer stream.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case change := <-stream.ResultChan():
			e, ok := change.Object.(*corev1.Event)
			if !ok {
				return nil // closed, or expired
			}
			if err := f.handle(ctx, change.Type, e.DeepCopy()); err != nil {
				return err
			}
		}
	}
}

func (f *follower) handle(ctx context.Context, change watch.EventType, e *corev1.Event) error {
	if change == watch.Deleted {
		delete(f.seen, types.NamespacedName{Namespace: e.Namespace, Name: e.Name})
		return nil
	}
	normalize(e)
	if !f.isOwn(e) {
		if !f.OwnedPods {
			return nil
		}
		if owned, err := f.family.hasPod(ctx, e.InvolvedObject); !owned {
			return err
		}
	}
	return f.offer(e, f.seen)
}
