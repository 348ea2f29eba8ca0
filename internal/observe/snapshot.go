package observe

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/status"
)

const (
	// narrowReads is how many reads of a collection are made by name or with a
	// selector, before it is cheaper to list it whole.
	narrowReads = 4
	// listedPerName bounds a list that stands in for reads by name, since a
	// list costs what the namespace holds.
	listedPerName = 50
)

// snapshot reads from the server, and remembers what it has read.
type snapshot struct {
	api     *kube.API
	mu      sync.Mutex
	shelves map[kube.Ref]*shelf
}

// shelf is what a snapshot knows of one collection.
type shelf struct {
	sync.Mutex
	table
	reads    int              // narrow ones
	complete bool             // the table holds the whole collection
	unlisted bool             // reads by name cannot be replaced by a list
	listErr  error            // why the collection cannot be listed
	asked    map[string]error // names that have been read
}

func newSnapshot(api *kube.API) *snapshot {
	return &snapshot{api: api, shelves: make(map[kube.Ref]*shelf)}
}

func (s *snapshot) shelf(collection kube.Ref) *shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shelves[collection] == nil {
		s.shelves[collection] = &shelf{table: table{}, asked: map[string]error{}}
	}
	return s.shelves[collection]
}

// preload reads what q asks for. Errors are kept for the queries that follow.
func (s *snapshot) preload(ctx context.Context, q query) { _, _ = s.find(ctx, q) }

func (s *snapshot) find(ctx context.Context, q query) ([]status.Object, error) {
	sh := s.shelf(q.collection)
	sh.Lock()
	defer sh.Unlock()
	var err error
	if q.keys[0].index == byName {
		err = s.readNames(ctx, sh, q)
	} else if !sh.complete {
		err = s.readLists(ctx, sh, q)
	}
	return sh.find(q.keys), err
}

func (s *snapshot) readLists(ctx context.Context, sh *shelf, q query) error {
	if sh.listErr != nil {
		return sh.listErr
	}
	lists := []metav1.ListOptions{{LabelSelector: q.labels}}
	if q.keys[0].index == bySubject {
		lists = nil
		for _, k := range q.keys {
			lists = append(lists, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.name", k.name).String()})
		}
	}
	if sh.reads += len(lists); sh.reads > narrowReads {
		lists = []metav1.ListOptions{{}}
	}
	for _, opts := range lists {
		page, err := s.api.List(ctx, q.collection.Kind, q.collection.Namespace, opts)
		if err != nil {
			sh.listErr = err
			return err
		}
		sh.add(page)
		sh.complete = opts.LabelSelector == "" && opts.FieldSelector == ""
	}
	return nil
}

// add keeps the first version of each object, so that all answers agree.
func (sh *shelf) add(page kube.Page) {
	for _, item := range page.Items {
		if obj := Decode(item); sh.table[named(obj.GetName())] == nil {
			sh.put(obj)
		}
	}
}

func (s *snapshot) readNames(ctx context.Context, sh *shelf, q query) error {
	unread := sh.unread(q.keys)
	if len(unread) > 0 && sh.reads+len(unread) > narrowReads && !sh.unlisted && !q.polled {
		limit := int64(listedPerName * (sh.reads + len(unread)))
		page, err := s.api.ListPage(ctx, q.collection.Kind, q.collection.Namespace, metav1.ListOptions{Limit: limit})
		sh.add(page)
		sh.complete, sh.unlisted = err == nil && page.Continue == "", true
		unread = sh.unread(q.keys)
		// What keeps a list from working keeps a get from it, permission aside.
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err) {
			sh.fail(unread, err)
			unread = nil
		}
	}
	sh.reads += len(unread)
	s.getEach(ctx, sh, q, unread)
	for _, k := range q.keys {
		if err := sh.asked[k.name]; err != nil {
			return err
		}
	}
	return nil
}

func (sh *shelf) unread(keys []key) []string {
	var names []string
	for _, k := range keys {
		if _, asked := sh.asked[k.name]; !asked && !sh.complete && sh.table[k] == nil {
			names = append(names, k.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (sh *shelf) fail(names []string, err error) {
	for _, name := range names {
		sh.asked[name] = err
	}
}

func (s *snapshot) getEach(ctx context.Context, sh *shelf, q query, names []string) {
	var mu sync.Mutex
	var failure error
	var readers errgroup.Group
	readers.SetLimit(concurrency)
	for i, name := range names {
		mu.Lock()
		hopeless := failure != nil && !q.subject // one refused node stands for thousands
		if hopeless {
			sh.fail(names[i:], failure)
		}
		mu.Unlock()
		if hopeless {
			break
		}
		readers.Go(func() error {
			item, err := s.api.Find(ctx, q.collection.Ref(q.collection.Namespace, name))
			mu.Lock()
			defer mu.Unlock()
			if sh.asked[name] = err; err != nil {
				failure = err
			} else if item != nil {
				sh.put(Decode(item))
			}
			return nil
		})
	}
	_ = readers.Wait()
}
