// Package observe is how davit reads many objects, and keeps up with them.
//
// [FindAll] reads objects by name, in bulk. A [Feed] is the one list-and-watch,
// and a [Cache] holds the trees that one delivers. On these an [Observer] reads,
// once or through shared watches, what package status needs to judge objects.
package observe

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// concurrency bounds the requests that are sent at once.
const concurrency = 16

// Observer judges live objects.
type Observer struct {
	API   *kube.API
	Judge status.Judge
	// OnlyDeletion leaves an object that is not being deleted without a report.
	OnlyDeletion bool
}

// Observation is what was found of one object. Its objects are shared: do not change them.
type Observation struct {
	// Object is nil if the object is absent or could not be read.
	Object status.Object
	// Tree is Object as it was read. It is set whenever there is a report.
	Tree tree.Object
	// Final is the last state of an absent object, if a watch saw it go.
	Final  status.Object
	Report status.Report
	// Pods and Events are those that were read for the report.
	Pods   []*corev1.Pod
	Events []*corev1.Event
	// Err says why the object could not be read. Absence is not an error, but
	// a kind that is not served is.
	Err error
}

// Absent returns the server's error for an object that a list did not have.
func Absent(ref meta.Ref) error {
	return kube.Classify(apierrors.NewNotFound(schema.GroupResource{Group: ref.Group, Resource: ref.Resource}, ref.Name))
}

// source finds objects, in the cluster or in caches of it. It sends no request
// meanwhile, and answers ErrNotRead for what it has yet to read.
type source interface {
	find(q query) ([]*Item, error)
}

// query asks for the objects of a collection that have one of the keys, all of one index.
type query struct {
	collection meta.Ref
	keys       []key
	// labels is a selector that every wanted object matches. It may be empty.
	labels string
	// subject is true when the query is for an object that is to be judged.
	subject bool
	// polled is true for a kind that is not worth a watch, or must not be cached whole.
	polled bool
}

// scopes returns the narrowest lists that answer the query.
func (q query) scopes() []Scope {
	if q.keys[0].index != bySubject {
		return []Scope{{Collection: q.collection, Labels: q.labels}}
	}
	scopes := make([]Scope, len(q.keys))
	for i, k := range q.keys {
		scopes[i] = EventsAbout(q.collection.Namespace, k.name)
	}
	return scopes
}

// Read judges each object once. It goes through all of them in rounds, so that
// the objects, then their ReplicaSets, then their pods and so on are read in bulk.
func (o Observer) Read(ctx context.Context, refs []meta.Ref, now time.Time) []Observation {
	src := newReader(o.API)
	found := make([]Observation, len(refs))
	for first := true; first || src.fetch(ctx); first = false {
		for i, ref := range refs {
			if first || errors.Is(found[i].Err, ErrNotRead) {
				found[i] = o.observe(ctx, src, ref, now)
			}
		}
	}
	return found
}

func (o Observer) observe(ctx context.Context, src source, ref meta.Ref, now time.Time) Observation {
	items, err := src.find(query{collection: collectionOf(ref), keys: []key{named(ref.Name)}, subject: true})
	if err != nil || len(items) == 0 {
		return Observation{Err: err}
	}
	obj := items[0].Object()
	if o.OnlyDeletion && obj.GetDeletionTimestamp() == nil {
		return Observation{Object: obj}
	}
	g := gatherer{src: src, judge: o.Judge, kind: ref.Kind, item: items[0], obj: obj}
	report := g.report(now)
	switch {
	case g.failed && ctx.Err() != nil:
		return Observation{Err: kube.Classify(ctx.Err())}
	case g.incomplete:
		return Observation{Err: ErrNotRead}
	}
	return Observation{Object: obj, Tree: items[0].Tree, Report: report, Pods: g.Pods, Events: g.Events}
}
