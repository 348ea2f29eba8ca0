package events

import (
	"context"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
)

// maxSilence is how long a watch of events may say nothing before a list checks on it.
const maxSilence = 30 * time.Second

// Follow yields what [List] would return, then each event as it happens or
// repeats; a repeat comes with its new count. It outlasts dropped connections
// and restarts of the server without yielding anything twice, and polls where
// watching is forbidden.
//
// The sequence ends without an error when ctx does. It ends with one if the
// first list fails or permission is withdrawn. It starts no work before it is
// ranged over, and leaves none behind.
func Follow(ctx context.Context, client kubernetes.Interface, q Query) iter.Seq2[corev1.Event, error] {
	return follow(ctx, client, []Query{q})
}

func follow(ctx context.Context, client kubernetes.Interface, queries []Query) iter.Seq2[corev1.Event, error] {
	return func(yield func(corev1.Event, error) bool) {
		r, err := newReader(ctx, client, slices.Clone(queries))
		if err != nil {
			yield(corev1.Event{}, err)
			return
		}
		f := &follower{reader: r, yield: yield}
		if err = f.run(ctx); f.seen == nil && r.narrowAfter(err) {
			err = f.run(ctx)
		}
		if err != nil && ctx.Err() == nil {
			yield(corev1.Event{}, r.wrap(err))
		}
	}
}

type follower struct {
	*reader
	yield    func(corev1.Event, error) bool
	seen     map[types.NamespacedName]occurrence // nil until a list has worked
	refusals int                                 // to read pods or their owners, in a row
	left     bool                                // the consumer has left its loop
}

// occurrence tells a repeat of an event from a second sight of it.
type occurrence struct {
	uid     types.UID
	count   int32
	last    int64
	message string
}

// run yields events until the consumer leaves, ctx ends or an error is final.
func (f *follower) run(ctx context.Context) (final error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	feed := &observe.Feed{API: f.api, Scope: f.scope, MaxSilence: maxSilence, Handle: func(u observe.Update) error {
		err := f.handle(ctx, u)
		if f.refusals++; !observe.IsRefusal(err) {
			f.refusals = 0
		}
		if err != nil && ctx.Err() == nil && (u.Err != nil || f.seen == nil || f.refusals > observe.RefusalsTolerated) {
			final = err
		}
		if final != nil || f.left {
			stop()
		}
		return err
	}}
	feed.Run(ctx)
	return final
}

func (f *follower) handle(ctx context.Context, u observe.Update) error {
	switch {
	case u.Err != nil:
		return u.Err
	case u.Change == "":
		return f.catchUp(ctx, u.Items)
	}
	e, ok := decode(u.Items[0])
	if !ok || u.Change == watch.Deleted {
		delete(f.seen, keyOf(e))
		return nil
	}
	wanted, err := f.wants(ctx, &e)
	if wanted {
		f.offer(e, f.seen)
	}
	return err
}

// catchUp yields what is new in a list.
func (f *follower) catchUp(ctx context.Context, items []tree.Object) error {
	events, err := f.choose(ctx, items)
	if f.family.forgetAhead(); err != nil {
		return err
	}
	before := f.seen
	f.seen = make(map[types.NamespacedName]occurrence, len(events))
	for _, e := range events {
		f.offer(e, before)
	}
	return nil
}

func (f *follower) offer(e corev1.Event, seen map[types.NamespacedName]occurrence) {
	this := occurrence{e.UID, e.Count, e.LastTimestamp.Unix(), e.Message}
	repeated := seen[keyOf(e)] == this
	f.seen[keyOf(e)] = this
	if !repeated && !f.left {
		f.left = !f.yield(e, nil)
	}
}

func keyOf(e corev1.Event) types.NamespacedName {
	return types.NamespacedName{Namespace: e.Namespace, Name: e.Name}
}
