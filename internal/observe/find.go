package observe

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"sync"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	// listFrom is the number of objects of one collection from which a list is tried.
	listFrom = 4
	// listLargeFrom is listFrom for a kind whose objects may be large, which takes two lists.
	listLargeFrom = 16
	// listedPerGet is how many small objects in a list cost about as much as one get.
	listedPerGet = 8
	// longestSelector keeps a URL within the 8 kB that common proxies allow.
	longestSelector = 6000
	// sampleFrom is the number of gets that is worth saving by a guess at the size of other objects.
	sampleFrom = 128
	// smallObject is the size in bytes up to which an object that nobody asked for may be listed.
	smallObject = 16 << 10
	// usualObject is the size in bytes that a first list allows for each object, before it is broken off.
	usualObject = 2 << 10
)

// Found is the outcome of reading one object.
type Found struct {
	// Object is nil if the object is absent or could not be read. It is shared: do not change it.
	Object tree.Object
	// Err says why the object could not be read. Absence is not an error, but a kind that is not served is.
	Err error
}

// FindAll reads the live state of many objects, with one result for each ref in
// order, and at most concurrency requests at a time.
//
// It lists a collection where that is cheaper than a get for each object, and
// gets where it is not or where listing is forbidden. What it receives follows
// the objects asked for, not what else their namespaces hold.
func FindAll(ctx context.Context, api *kube.API, refs []meta.Ref, concurrency int) []Found {
	return finder{api: api, concurrency: concurrency}.findAll(ctx, refs)
}

// FindBatch is FindAll for the read that a run waits on before it writes. Most namespaces hold
// nothing large, so it tries one list first, and asks for names only once that has proved too large. That
// saves a round trip, and can cost the few megabytes that a connection buffers.
func FindBatch(ctx context.Context, api *kube.API, refs []meta.Ref, concurrency int) []Found {
	return finder{api: api, concurrency: concurrency, triesOneList: true}.findAll(ctx, refs)
}

type finder struct {
	api         *kube.API
	concurrency int
	// optional is true for objects that only add detail, so that one refusal can stand for thousands.
	optional     bool
	triesOneList bool
}

// search is the reading of some objects of one collection.
type search struct {
	finder
	collection meta.Ref
	wanted     map[string]bool

	mu      sync.Mutex
	found   map[string]Found
	failure error // what any further request would end with
}

func (f finder) findAll(ctx context.Context, refs []meta.Ref) []Found {
	var searches []*search
	byCollection := map[meta.Ref]*search{}
	for _, ref := range refs {
		collection := collectionOf(ref)
		if byCollection[collection] == nil {
			byCollection[collection] = &search{finder: f, collection: collection, wanted: map[string]bool{}, found: map[string]Found{}}
			searches = append(searches, byCollection[collection])
		}
		byCollection[collection].wanted[ref.Name] = true
	}
	// The objects of a collection that is not listed do not wait for the lists of the others.
	var reads []func()
	var listed []*search
	for _, s := range searches {
		if s.isWorthListing() {
			reads, listed = append(reads, func() { s.list(ctx) }), append(listed, s)
		}
	}
	for _, s := range searches {
		if !s.isWorthListing() {
			reads = append(reads, s.gets(ctx)...)
		}
	}
	f.do(reads)
	reads = nil
	for _, s := range listed {
		reads = append(reads, s.gets(ctx)...)
	}
	f.do(reads)

	found := make([]Found, len(refs))
	for i, ref := range refs {
		found[i] = byCollection[collectionOf(ref)].found[ref.Name]
	}
	return found
}

func (f finder) do(reads []func()) {
	parallel.Each(reads, f.concurrency, func(_ int, read func()) { read() })
}

func collectionOf(ref meta.Ref) meta.Ref { return ref.Ref(ref.Namespace, "") }

// mayBeLarge reports whether objects of a kind commonly take hundreds of kilobytes.
func mayBeLarge(kind meta.Kind) bool {
	_, isBuiltin := meta.Builtin(kind.GroupVersionKind)
	return !isBuiltin || slices.Contains([]string{"Secret", "ConfigMap", "CustomResourceDefinition", "ControllerRevision"}, kind.Kind)
}

func (s *search) mayHoldLarge() bool { return s.api.Real() && mayBeLarge(s.collection.Kind) }

func (s *search) isWorthListing() bool {
	if s.api.ReadsFromCache() { // which keeps each object that is asked for by name
		return false
	}
	return len(s.wanted) >= listLargeFrom || len(s.wanted) >= listFrom && !s.mayHoldLarge()
}

// list reads what is cheaper to read through the collection.
func (s *search) list(ctx context.Context) {
	list := s.listWithOthers
	if s.mayHoldLarge() {
		list = s.listLarge
	}
	err := list(ctx)
	if err != nil && !concernsOnlyLists(err) {
		s.failure = err
	}
}

// concernsOnlyLists reports whether a get may work although a list failed with err.
func concernsOnlyLists(err error) bool {
	_, unserved := errors.AsType[*kube.UnservedError](err)
	return apierrors.IsForbidden(err) || errors.Is(err, jujuerrors.NotValid) || errors.Is(err, jujuerrors.NotSupported) && !unserved
}

// firstPage is in proportion to the objects wanted.
func (s *search) firstPage() metav1.ListOptions {
	return metav1.ListOptions{Limit: int64(2*len(s.wanted) + 16)}
}

// listLarge reads a collection that may hold large objects which nobody has asked for.
func (s *search) listLarge(ctx context.Context) error {
	if s.triesOneList && s.collection.Kind != meta.CRDs() {
		opts := s.firstPage()
		page, err := s.api.ListPageWithin(ctx, s.collection, opts, opts.Limit*usualObject)
		if err != nil && !errors.Is(err, kube.ErrOverBudget) {
			return err
		}
		if err == nil {
			s.take(page)
		}
	}
	if len(s.unread()) < listLargeFrom {
		return nil
	}
	return s.listWithoutOthers(ctx)
}

// listWithOthers reads a page in proportion to the objects wanted, and the rest of the collection if that is short too.
func (s *search) listWithOthers(ctx context.Context) error {
	page, err := s.api.ListPage(ctx, s.collection.Kind, s.collection.Namespace, s.firstPage())
	if err != nil {
		return err
	}
	s.take(page)
	if rest := page.RemainingItemCount; rest != nil && *rest <= int64(listedPerGet*len(s.unread())) {
		return s.listToEnd(ctx, metav1.ListOptions{Continue: page.Continue, Limit: *rest})
	}
	return nil
}

// listWithoutOthers reads the collection's names first. They tell which of the
// wanted objects are absent, and which others a list must leave out.
func (s *search) listWithoutOthers(ctx context.Context) error {
	page, err := s.api.ListNames(ctx, s.collection, int64((listedPerGet+1)*len(s.wanted)+sampleFrom))
	if err != nil || page.Continue != "" {
		return err
	}
	var others []string
	exists := make(map[string]bool, len(page.Names))
	for _, name := range page.Names {
		if exists[name] = true; !s.wanted[name] {
			others = append(others, name)
		}
	}
	for name := range s.wanted {
		if !exists[name] {
			s.found[name] = Found{}
		}
	}
	opts := metav1.ListOptions{FieldSelector: excluding(others), Limit: int64(len(page.Names) + 16)}
	switch existing := len(page.Names) - len(others); {
	case existing < listFrom:
		return nil
	case fitsInURL(opts.FieldSelector):
		return s.listToEnd(ctx, opts)
	case existing >= sampleFrom && s.seemSmall(ctx, others):
		return s.listToEnd(ctx, metav1.ListOptions{Limit: opts.Limit})
	}
	return nil
}

// excluding returns the field selector of all objects but the named ones. No selector can name several to include.
func excluding(names []string) string {
	terms := make([]fields.Selector, len(names))
	for i, name := range names {
		terms[i] = fields.OneTermNotEqualSelector(metav1.ObjectNameField, name)
	}
	return fields.AndSelectors(terms...).String()
}

func fitsInURL(selector string) bool { return len(url.QueryEscape(selector)) <= longestSelector }

// seemSmall judges the named objects by a few that are spread among them.
func (s *search) seemSmall(ctx context.Context, names []string) bool {
	for _, name := range []string{names[len(names)/6], names[len(names)/2], names[len(names)*5/6]} {
		obj, err := s.api.Find(ctx, s.collection.Ref(s.collection.Namespace, name))
		if encoded, _ := json.Marshal(obj); err != nil || len(encoded) > smallObject {
			return false
		}
	}
	return true
}

func (s *search) listToEnd(ctx context.Context, opts metav1.ListOptions) error {
	page, err := s.api.List(ctx, s.collection.Kind, s.collection.Namespace, opts)
	if err == nil {
		s.take(page)
	}
	return err
}

// take keeps the wanted objects of a page. After the last page, the rest are absent.
func (s *search) take(page kube.Page) {
	for _, obj := range page.Items {
		if name := tree.Name(obj); s.wanted[name] {
			s.found[name] = Found{Object: obj}
		}
	}
	if page.Continue == "" {
		for _, name := range s.unread() {
			s.found[name] = Found{}
		}
	}
}

func (s *search) unread() []string {
	var names []string
	for name := range s.wanted {
		if _, read := s.found[name]; !read {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// gets returns a read for each object that is still unread.
func (s *search) gets(ctx context.Context) []func() {
	var reads []func()
	for _, name := range s.unread() {
		reads = append(reads, func() { s.get(ctx, s.collection.Ref(s.collection.Namespace, name)) })
	}
	return reads
}

func (s *search) get(ctx context.Context, ref meta.Ref) {
	s.mu.Lock()
	found := Found{Err: s.failure}
	s.mu.Unlock()
	if found.Err == nil {
		found.Object, found.Err = s.api.Find(ctx, ref)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found[ref.Name] = found; found.Err != nil && (s.optional || !concernsOneObject(found.Err)) {
		s.failure = found.Err
	}
}

// concernsOneObject reports whether the get of another object may work although one failed with err.
func concernsOneObject(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInternalError(err) || errors.Is(err, jujuerrors.NotValid)
}
