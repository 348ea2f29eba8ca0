package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Cache holds objects between calls. It is told of every write, and is read only where [Options] says so.
type Cache interface {
	// Select returns the objects of a collection that match two selectors. If cached
	// is false and there is no error, the caller must ask the server.
	Select(ctx context.Context, collection meta.Ref, labels, fields string) (items []tree.Object, cached bool, err error)
	// Wrote is called before the write's caller hears its answer.
	Wrote(Write)
}

// Write is a request that has changed an object. With neither Stored nor Deleted, it only may have.
type Write struct {
	meta.Ref
	// Stored is the object after a create or a patch.
	Stored  tree.Object
	Deleted bool
	// DeletedVersion is the resource version that a delete was held to, if any.
	DeletedVersion string
}

// CacheOf returns the cache inside a client, through any wrapper of it, or nil.
func CacheOf(client kubernetes.Interface) Cache {
	if client == nil {
		return nil
	}
	carrier, _ := client.Discovery().(CachedDiscovery)
	return carrier.Cache
}

// ReadsFromCache reports whether Get and List try a cache first.
func (a *API) ReadsFromCache() bool { return a.readFrom != nil }

// Uncached returns an API that reads from the server alone.
func (a *API) Uncached() *API {
	uncached := *a
	uncached.readFrom = nil
	return &uncached
}

func (a *API) cachedGet(ctx context.Context, ref meta.Ref) (obj tree.Object, cached bool, err error) {
	if a.readFrom == nil || ref.Name == "" || meta.CheckName(ref.Name) != nil {
		return nil, false, nil
	}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name).String()}
	items, cached, err := a.cachedList(ctx, ref.Ref(ref.Namespace, ""), byName)
	switch {
	case !cached:
		return nil, false, err
	case len(items) == 0:
		return nil, true, Classify(apierrors.NewNotFound(schema.GroupResource{Group: ref.Group, Resource: ref.Resource}, ref.Name))
	}
	return items[0], true, nil
}

func (a *API) cachedList(ctx context.Context, collection meta.Ref, opts metav1.ListOptions) (items []tree.Object, cached bool, err error) {
	if a.readFrom == nil || ctx.Err() != nil || meta.CheckName(collection.Namespace) != nil {
		return nil, false, nil
	}
	return a.readFrom.Select(ctx, collection, opts.LabelSelector, opts.FieldSelector)
}

func deletion(ref meta.Ref, opts metav1.DeleteOptions) Write {
	write := Write{Ref: ref, Deleted: true}
	if opts.Preconditions != nil && opts.Preconditions.ResourceVersion != nil {
		write.DeletedVersion = *opts.Preconditions.ResourceVersion
	}
	return write
}

// noteWrite tells the session and the cache of a write that ended with err.
func (a *API) noteWrite(write Write, dryRun bool, err error) {
	if dryRun || err != nil && !MayHaveLanded(err) {
		return
	}
	a.session.serving.noteWrite(write.Ref)
	if write.ID().Is(meta.CRDKind) {
		a.served.catalog.Store(nil)
	}
	if err != nil {
		write = Write{Ref: write.Ref}
	}
	if a.cache != nil {
		a.cache.Wrote(write)
	}
}
