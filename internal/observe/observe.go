// Package observe reads, once or through shared watches, what package status
// needs to judge objects, and no more than that.
package observe

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/status"
)

// concurrency bounds the objects that are judged, or the requests sent, at once.
const concurrency = 16

// Observer judges live objects.
type Observer struct {
	API   *kube.API
	Judge status.Judge
	// OnlyDeletion leaves an object that is not being deleted without a report.
	OnlyDeletion bool
}

// Observation is what was found of one object.
type Observation struct {
	// Object is nil if the object is absent or could not be read. It is shared:
	// do not change it.
	Object status.Object
	// Final is the last state of an absent Job, if a watch saw it go.
	Final  status.Object
	Report status.Report
	// Err says why the object could not be read. Absence is not an error, but
	// a kind that is not served is.
	Err error
}

// Read judges each object once. Many objects of a namespace share their lists.
func (o Observer) Read(ctx context.Context, refs []kube.Ref, now time.Time) []Observation {
	src := newSnapshot(o.API)
	wanted := make(map[kube.Ref][]key)
	for _, ref := range refs {
		collection := ref.Ref(ref.Namespace, "")
		wanted[collection] = append(wanted[collection], named(ref.Name))
	}
	var readers errgroup.Group
	readers.SetLimit(concurrency)
	for collection, keys := range wanted {
		readers.Go(func() error {
			src.preload(ctx, query{collection: collection, keys: keys, subject: true})
			return nil
		})
	}
	_ = readers.Wait()

	found := make([]Observation, len(refs))
	for i, ref := range refs {
		readers.Go(func() error {
			found[i] = o.observe(ctx, src, ref, now)
			return nil
		})
	}
	_ = readers.Wait()
	return found
}

func (o Observer) observe(ctx context.Context, src source, ref kube.Ref, now time.Time) Observation {
	objects, err := src.find(ctx, query{collection: ref.Ref(ref.Namespace, ""), keys: []key{named(ref.Name)}, subject: true})
	if err != nil || len(objects) == 0 {
		return Observation{Err: err}
	}
	obj := objects[0]
	if o.OnlyDeletion && obj.GetDeletionTimestamp() == nil {
		return Observation{Object: obj}
	}
	g := gatherer{src: src, judge: o.Judge, kind: ref.Kind, obj: obj}
	report := g.report(ctx, now)
	if g.err != nil {
		return Observation{Err: g.err}
	}
	return Observation{Object: obj, Report: report}
}
