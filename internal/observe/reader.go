package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
)

// narrowLists is how many lists of a collection are made with a selector each,
// before it is cheaper to make one that covers them all.
const narrowLists = 4

// reader is a source that reads from the server, in bulk. It notes each query
// that it cannot answer yet, and [reader.fetch] reads for all of them at once.
type reader struct {
	api    *kube.API
	tables map[meta.Ref]table
	// got and listed hold what has been read, with the error if it failed.
	got    map[meta.Ref]error
	listed map[Scope]error
	// toGet and toList hold what has been asked for since the last fetch.
	toGet  map[meta.Ref]bool // true for a subject
	toList map[meta.Ref]map[Scope]bool
}

func newReader(api *kube.API) *reader {
	return &reader{
		api: api, tables: map[meta.Ref]table{}, got: map[meta.Ref]error{}, listed: map[Scope]error{},
		toGet: map[meta.Ref]bool{}, toList: map[meta.Ref]map[Scope]bool{},
	}
}

func (r *reader) find(q query) ([]*Item, error) {
	var err error
	if q.keys[0].index == byName {
		err = r.askByName(q)
	} else {
		err = r.askLists(q)
	}
	return r.tables[q.collection].find(q.keys), err
}

func (r *reader) askByName(q query) (failure error) {
	for _, k := range q.keys {
		ref := q.collection.Ref(q.collection.Namespace, k.name)
		err, read := r.got[ref]
		if !read && r.tables[q.collection].get(k.name) == nil {
			r.toGet[ref], failure = r.toGet[ref] || q.subject, ErrNotRead
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (r *reader) askLists(q query) (failure error) {
	if err, read := r.listed[Scope{Collection: q.collection}]; read {
		return err
	}
	for _, scope := range q.scopes() {
		err, read := r.listed[scope]
		if !read {
			if r.toList[q.collection] == nil {
				r.toList[q.collection] = map[Scope]bool{}
			}
			r.toList[q.collection][scope], failure = true, ErrNotRead
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// list is one request, and the scopes that it answers.
type list struct {
	scope  Scope
	covers []Scope
	page   kube.Page
	err    error
}

// fetch reads what has been asked for, and reports whether there was anything.
func (r *reader) fetch(ctx context.Context) bool {
	if len(r.toGet)+len(r.toList) == 0 {
		return false
	}
	r.fetchByName(ctx, true)
	r.fetchByName(ctx, false)
	lists := r.planLists()
	parallel.Each(lists, concurrency, func(_ int, l *list) { l.page, l.err = l.scope.List(ctx, r.api) })
	for _, l := range lists {
		for _, scope := range append(l.covers, l.scope) {
			r.listed[scope] = l.err
		}
		for _, obj := range l.page.Items {
			r.add(l.scope.Collection, obj)
		}
	}
	clear(r.toGet)
	clear(r.toList)
	return true
}

func (r *reader) fetchByName(ctx context.Context, subjects bool) {
	var refs []meta.Ref
	for ref, isSubject := range r.toGet {
		if isSubject == subjects {
			refs = append(refs, ref)
		}
	}
	for i, found := range (finder{api: r.api.Compact(), concurrency: concurrency, optional: !subjects}).findAll(ctx, refs) {
		if r.got[refs[i]] = found.Err; found.Object != nil {
			r.add(collectionOf(refs[i]), found.Object)
		}
	}
}

func (r *reader) planLists() []*list {
	var lists []*list
	for collection, asked := range r.toList {
		scopes := slices.Collect(maps.Keys(asked))
		if len(scopes) > narrowLists {
			selectors := make([]string, len(scopes))
			for i, scope := range scopes {
				selectors[i] = scope.Labels
			}
			lists = append(lists, &list{scope: Scope{Collection: collection, Labels: coveringSelector(selectors)}, covers: scopes})
			continue
		}
		for _, scope := range scopes {
			lists = append(lists, &list{scope: scope})
		}
	}
	return lists
}

// add keeps the first version of each object, so that all answers agree.
func (r *reader) add(collection meta.Ref, obj tree.Object) {
	if r.tables[collection] == nil {
		r.tables[collection] = table{}
	}
	if r.tables[collection].get(tree.Name(obj)) == nil {
		r.tables[collection].put(newItem(obj))
	}
}
