// Package events lists and follows the events of a Kubernetes object.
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

	"github.com/go-logr/logr"
	"github.com/juju/clock"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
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
	// through built-in workloads. A pod that is gone no longer shows its owner,
	// so its events are not listed.
	OwnedPods bool
	// PodSelector is a label selector that the owned pods match. It is optional,
	// and saves reading the other pods of the namespace.
	PodSelector string
	// Clock paces the retries of [Follow]. The default is the wall clock.
	Clock clock.Clock
}

// List returns the events that q asks for, oldest first by when each last
// happened. It reads page by page. For a cluster-scoped object it looks in every
// namespace or, where that is forbidden, in "default", where most such events are.
func List(ctx context.Context, client kubernetes.Interface, q Query) ([]corev1.Event, error) {
	r, err := newReader(client, q)
	if err != nil {
		return nil, err
	}
	events, _, err := r.list(quiet(ctx))
	return events, r.wrap(err)
}

// quiet returns a context in which client-go logs nothing.
func quiet(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

// reader reads the events of one query.
type reader struct {
	Query
	client kubernetes.Interface
	scope  string // the namespace that the events are read from
	family *family
}

func newReader(client kubernetes.Interface, q Query) (*reader, error) {
	if q.Kind == "" || q.Name == "" {
		return nil, apierrors.NewBadRequest("events: the query needs a kind and a name")
	}
	if q.Clock == nil {
		q.Clock = clock.WallClock
	}
	q.OwnedPods = q.OwnedPods && q.Kind != "Pod"
	return &reader{Query: q, client: client, scope: q.Namespace}, nil
}

func (r *reader) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: reading events: %w", r.Kind, strings.TrimPrefix(r.Namespace+"/"+r.Name, "/"), err)
}

// selector narrows what the server sends. It leaves the UID to [reader.isOwn].
func (r *reader) selector() string {
	if r.OwnedPods {
		return ""
	}
	return fields.AndSelectors(
		fields.OneTermEqualSelector("involvedObject.kind", r.Kind),
		fields.OneTermEqualSelector("involvedObject.name", r.Name),
	).String()
}

// list returns the wanted events and the version to watch from.
func (r *reader) list(ctx context.Context) ([]corev1.Event, string, error) {
	all, version, err := r.candidates(ctx)
	if apierrors.IsForbidden(err) && r.scope == "" {
		r.scope = metav1.NamespaceDefault
		all, version, err = r.candidates(ctx)
	}
	// Pods are read after events, so that no event is of a pod too new to be known.
	if err == nil && r.OwnedPods {
		r.family, err = readFamily(ctx, r.client, r.Query)
	}
	if err != nil {
		return nil, "", err
	}
	wanted := slices.DeleteFunc(all, func(e corev1.Event) bool {
		return !r.isOwn(&e) && (!r.OwnedPods || !r.family.knows(e.InvolvedObject))
	})
	slices.SortStableFunc(wanted, func(a, b corev1.Event) int {
		// Most times have whole seconds, but a name ends in the nanoseconds of its first occurrence.
		return cmp.Or(cmp.Compare(a.LastTimestamp.Unix(), b.LastTimestamp.Unix()),
			cmp.Compare(nameStamp(a.Name), nameStamp(b.Name)), a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return wanted, version, nil
}

func (r *reader) candidates(ctx context.Context) ([]corev1.Event, string, error) {
	return paged(metav1.ListOptions{FieldSelector: r.selector()}, func(opts metav1.ListOptions) ([]corev1.Event, metav1.ListMeta, error) {
		page, err := r.client.CoreV1().Events(r.scope).List(ctx, opts)
		if err != nil {
			return nil, metav1.ListMeta{}, err
		}
		for i := range page.Items {
			normalize(&page.Items[i])
		}
		return page.Items, page.ListMeta, nil
	})
}

// isOwn reports whether a normalized event is about the object itself. It
// repeats the selector's test, which the fake clientset ignores.
func (r *reader) isOwn(e *corev1.Event) bool {
	about := e.InvolvedObject
	switch {
	case about.Kind != r.Kind || about.Name != r.Name:
		return false
	case r.UID == "" || about.UID == r.UID:
		return true
	}
	withoutUID := about.UID == "" || about.Kind == "Node" && string(about.UID) == about.Name
	return withoutUID && !e.LastTimestamp.Time.Before(r.Created)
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

const pageSize = 500

// paged reads every page of a list, and returns its version too.
func paged[T any](opts metav1.ListOptions, read func(metav1.ListOptions) ([]T, metav1.ListMeta, error)) ([]T, string, error) {
	var all []T
	for opts.Limit = pageSize; ; {
		items, meta, err := read(opts)
		switch {
		case apierrors.IsResourceExpired(err) && opts.Continue != "":
			all, opts.Continue, opts.Limit = nil, "", 0 // a single page cannot expire
		case err != nil:
			return nil, "", err
		case meta.Continue == "":
			return append(all, items...), meta.ResourceVersion, nil
		default:
			all, opts.Continue = append(all, items...), meta.Continue
		}
	}
}
