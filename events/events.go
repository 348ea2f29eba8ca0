// Package events lists and follows the events of a Kubernetes object.
//
// Start with [List] or [Follow], and a [Query] for the object. [ListAll] and [FollowAll] take many.
//
// Events outlive their object, so they are matched by UID: those of an earlier
// object of the same name are left out. Kubernetes has two generations of
// fields for an event's times and count. Every event returned here has
// FirstTimestamp, LastTimestamp and Count filled in, whichever its writer set.
//
// Errors are the client's, wrapped. Package resources offers the same for a
// Resource, and finds the UID itself.
package events

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/juju/clock"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// Query says whose events are wanted.
type Query struct {
	// Kind and Name are required. Namespace is empty for a cluster-scoped object.
	Kind, Namespace, Name string
	// UID tells the object from others that had its name. If it is empty, the
	// events of them all are wanted.
	UID types.UID
	// Created is when the object was created. Events that carry no real UID,
	// such as a kubelet's about its Node, are left out if they ended before.
	Created time.Time
	// OwnedPods adds the events of the pods that the object owns, directly or
	// through built-in workloads, and those of the workloads in between. What is
	// gone no longer shows its owner, so its events are not listed.
	OwnedPods bool
	// PodSelector is a label selector that the owned pods match. It is optional,
	// and saves reading the other pods of the namespace.
	PodSelector string
	// Clock paces retries. The default is the wall clock.
	Clock clock.Clock
}

// List returns the events that q asks for, oldest first by when each last
// happened. It reads page by page. For a cluster-scoped object it looks in every
// namespace or, where that is forbidden, in "default", where most such events are.
func List(ctx context.Context, client kubernetes.Interface, q Query) ([]corev1.Event, error) {
	return list(ctx, client, []Query{q})
}

func list(ctx context.Context, client kubernetes.Interface, queries []Query) ([]corev1.Event, error) {
	r, err := newReader(ctx, client, queries)
	if err != nil {
		return nil, err
	}
	page, err := r.scope.List(ctx, r.api)
	if r.narrowAfter(err) {
		page, err = r.scope.List(ctx, r.api)
	}
	if err != nil {
		return nil, r.wrap(err)
	}
	events, err := r.choose(ctx, page.Items)
	return events, r.wrap(err)
}

// reader reads the events of one query, or of several in one namespace.
type reader struct {
	Query    // see covering
	subjects map[subject]Query
	api      *kube.API
	scope    observe.Scope
	family   *family
}

func newReader(ctx context.Context, client kubernetes.Interface, queries []Query) (*reader, error) {
	subjects := make(map[subject]Query, len(queries))
	for i := range queries {
		q := &queries[i]
		if q.Kind == "" || q.Name == "" {
			return nil, apierrors.NewBadRequest("events: the query needs a kind and a name")
		}
		q.OwnedPods = q.OwnedPods && q.Kind != "Pod"
		subjects[subject{q.Kind, q.Name}] = *q
	}
	q := covering(queries)
	r := &reader{Query: q, subjects: subjects, api: run.API(ctx, client, q.Clock)}
	r.scope = observe.Scope{Collection: meta.MustBuiltin("", "Event").Ref(q.Namespace, ""), Fields: r.selector()}
	r.family = newFamily(r.api, q, subjects)
	return r, nil
}

// narrowAfter turns to the default namespace if err forbids reading all of them, and reports whether it has.
func (r *reader) narrowAfter(err error) bool {
	if !apierrors.IsForbidden(err) || r.scope.Collection.Namespace != "" {
		return false
	}
	r.scope.Collection.Namespace = metav1.NamespaceDefault
	return true
}

func (r *reader) wrap(err error) error {
	if err == nil {
		return nil
	}
	if r.Kind == "" {
		return fmt.Errorf("reading the events of %d objects: %w", len(r.subjects), err)
	}
	return fmt.Errorf("%s: reading events: %w", meta.ID{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}, err)
}

// selector narrows what the server sends. It leaves the UID to [reader.isOwn].
func (r *reader) selector() string {
	if r.OwnedPods {
		return ""
	}
	if r.Kind == "" {
		return fields.OneTermEqualSelector("involvedObject.namespace", r.Namespace).String()
	}
	return fields.AndSelectors(
		fields.OneTermEqualSelector("involvedObject.kind", r.Kind),
		fields.OneTermEqualSelector("involvedObject.name", r.Name),
	).String()
}

// choose returns the wanted events of a list, oldest first.
func (r *reader) choose(ctx context.Context, items []tree.Object) ([]corev1.Event, error) {
	var all, wanted []corev1.Event
	for _, item := range items {
		if e, ok := decode(item); ok {
			all = append(all, e)
		}
	}
	// Pods are read after events, so that no event is of a pod too new to be known.
	if r.OwnedPods {
		if err := r.family.read(ctx, all); err != nil {
			return nil, err
		}
	}
	for _, e := range all {
		if ok, err := r.wants(ctx, &e); err != nil {
			return nil, err
		} else if ok {
			wanted = append(wanted, e)
		}
	}
	sortOldestFirst(wanted)
	return wanted, nil
}

func sortOldestFirst(events []corev1.Event) {
	slices.SortStableFunc(events, func(a, b corev1.Event) int {
		// Most times have whole seconds, but a name ends in the nanoseconds of its first occurrence.
		return cmp.Or(cmp.Compare(a.LastTimestamp.Unix(), b.LastTimestamp.Unix()),
			cmp.Compare(nameStamp(a.Name), nameStamp(b.Name)), a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

func decode(item tree.Object) (corev1.Event, bool) {
	var e corev1.Event
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(item, &e)
	e.TypeMeta = metav1.TypeMeta{} // as a typed client leaves it
	normalize(&e)
	return e, err == nil
}

func (r *reader) wants(ctx context.Context, e *corev1.Event) (bool, error) {
	switch about := e.InvolvedObject; {
	case r.isOwn(e):
		return true, nil
	case r.OwnedPods, about.Kind == "Pod" && r.Kind == "Pod" && about.Name == r.Name: // the latter may be a static pod
		return r.family.includes(ctx, about)
	}
	return false, nil
}

// isOwn reports whether a normalized event is about the object itself. It
// repeats the selector's test, which the fake clientset ignores.
func (r *reader) isOwn(e *corev1.Event) bool {
	about := e.InvolvedObject
	q, wanted := r.subjects[subject{about.Kind, about.Name}]
	switch {
	case !wanted:
		return false
	case q.UID == "" || about.UID == q.UID:
		return true
	}
	withoutUID := about.UID == "" || about.Kind == "Node" && string(about.UID) == about.Name
	return withoutUID && !e.LastTimestamp.Time.Before(q.Created)
}

// normalize fills in the times and the count from whichever fields are set.
func normalize(e *corev1.Event) {
	first := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.LastTimestamp.Time, e.CreationTimestamp.Time)
	last := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, first)
	e.Count = max(e.Count, 1)
	if series := e.Series; series != nil {
		e.Count = max(e.Count, series.Count)
		if series.LastObservedTime.After(last) {
			last = series.LastObservedTime.Time
		}
	}
	e.FirstTimestamp, e.LastTimestamp = metav1.NewTime(first), metav1.NewTime(last)
}

// nameStamp returns the hexadecimal time that recorders end a name with, if it has one.
func nameStamp(name string) string {
	const digits = 16
	if stamp := name[strings.LastIndexByte(name, '.')+1:]; len(stamp) == digits {
		return stamp
	}
	return ""
}
