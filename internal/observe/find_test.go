package observe

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
)

// collectionServer serves one collection, with pages, field selectors and tables, and counts what it sends.
type collectionServer struct {
	sizes  map[string]int // of each object's payload, by name
	refuse func(name string) *apierrors.StatusError

	mu              sync.Mutex
	requests, bytes int
}

func (s *collectionServer) object(name string) tree.Object {
	return tree.Object{"kind": "Any", "metadata": tree.Object{"name": name}, "payload": strings.Repeat("x", s.sizes[name])}
}

func (s *collectionServer) answer(r *http.Request) (int, tree.Object) {
	name := path.Base(r.URL.Path)
	if isList := path.Base(path.Dir(r.URL.Path)) == "ns"; isList {
		name = ""
	}
	var refusal *apierrors.StatusError
	if _, exists := s.sizes[name]; name != "" && !exists {
		refusal = apierrors.NewNotFound(schema.GroupResource{Resource: "any"}, name)
	}
	if s.refuse != nil && s.refuse(name) != nil {
		refusal = s.refuse(name)
	}
	switch {
	case refusal != nil:
		status := refusal.Status()
		return int(status.Code), tree.Object{"apiVersion": "v1", "kind": "Status", "status": status.Status, "code": status.Code, "reason": status.Reason, "details": status.Details}
	case name != "":
		return http.StatusOK, s.object(name)
	}
	return http.StatusOK, s.page(r)
}

func (s *collectionServer) page(r *http.Request) tree.Object {
	query := r.URL.Query()
	selector := fields.ParseSelectorOrDie(query.Get("fieldSelector"))
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.sizes)), func(name string) bool {
		return name <= query.Get("continue") || !selector.Matches(fields.Set{"metadata.name": name})
	})
	meta := tree.Object{}
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && limit < len(names) {
		meta["continue"], meta["remainingItemCount"], names = names[limit-1], len(names)-limit, names[:limit]
	}
	var items, rows []tree.Object
	for _, name := range names {
		items, rows = append(items, s.object(name)), append(rows, tree.Object{"cells": []string{"1s", name}})
	}
	if strings.Contains(r.Header.Get("Accept"), "as=Table") {
		return tree.Object{"kind": "Table", "metadata": meta, "rows": rows, "columnDefinitions": []tree.Object{{}, {"format": "name"}}}
	}
	return tree.Object{"kind": "List", "metadata": meta, "items": items}
}

func (s *collectionServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	code, answer := s.answer(r)
	body, _ := json.Marshal(answer)
	s.mu.Lock()
	s.requests, s.bytes = s.requests+1, s.bytes+len(body)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

func (s *collectionServer) add(prefix string, n, size int) {
	if s.sizes == nil {
		s.sizes = map[string]int{}
	}
	for i := range n {
		s.sizes[fmt.Sprint(prefix, i)] = size
	}
}

// findAll reads the objects mine-0 and so on.
func (s *collectionServer) findAll(t *testing.T, kind string, n, concurrency int) ([]meta.Ref, []Found) {
	server := httptest.NewServer(s)
	defer server.Close()
	refs := make([]meta.Ref, n)
	for i := range refs {
		refs[i] = meta.MustBuiltin("", kind).Ref("ns", fmt.Sprint("mine-", i))
	}
	api := run.API(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), nil)
	return refs, FindAll(t.Context(), api, refs, concurrency)
}

func TestFindAllCostsWhatWasAskedFor(t *testing.T) {
	const large = 300_000
	for name, c := range map[string]struct {
		kind                             string
		wanted, existing, others, ofSize int
		requests, kilobytes              int
	}{
		"a few":                                {"Service", 3, 2, 1000, 0, 3, 1},
		"many":                                 {"Service", 1000, 990, 0, 0, 1, 100},
		"many among more":                      {"Service", 100, 90, 500, 0, 2, 60},
		"some in a crowd":                      {"Service", 10, 10, 5000, 0, 11, 5},
		"many Secrets":                         {"Secret", 1000, 990, 0, 0, 2, 130},
		"many new Secrets among large ones":    {"Secret", 100, 0, 300, large, 1, 15},
		"a few Secrets among large ones":       {"Secret", 5, 5, 300, large, 5, 1},
		"many Secrets among some large ones":   {"Secret", 100, 90, 100, large, 2, 15},
		"many Secrets among many large ones":   {"Secret", 100, 90, 700, large, 91, 40},
		"very many among many large ones":      {"Secret", 200, 200, 700, large, 202, 400},
		"very many among many that are small":  {"Secret", 1000, 1000, 1000, 100, 5, 350},
		"many Secrets in a crowd of any sizes": {"Secret", 20, 10, 5000, 1000, 21, 15},
	} {
		t.Run(name, func(t *testing.T) {
			s := &collectionServer{}
			s.add("mine-", c.existing, 10)
			s.add("another-", c.others, c.ofSize)
			refs, found := s.findAll(t, c.kind, c.wanted, 8)
			for i, ref := range refs {
				if exists := i < c.existing; found[i].Err != nil || exists != (found[i].Object != nil) || exists && tree.Name(found[i].Object) != ref.Name {
					t.Fatalf("%s: got %+v", ref, found[i])
				}
			}
			if s.requests != c.requests || s.bytes > c.kilobytes*1000 {
				t.Errorf("%d requests and %d bytes, want %d and at most %d kB", s.requests, s.bytes, c.requests, c.kilobytes)
			}
		})
	}
}

func TestFindAllGetsWhereListingIsForbidden(t *testing.T) {
	for _, kind := range []string{"Service", "Secret"} {
		s := &collectionServer{refuse: func(name string) *apierrors.StatusError {
			if name == "" || name == "mine-1" {
				return apierrors.NewForbidden(schema.GroupResource{}, name, nil)
			}
			return nil
		}}
		s.add("mine-", 20, 0)
		_, found := s.findAll(t, kind, 20, 1)
		for i, f := range found {
			if refused := i == 1; apierrors.IsForbidden(f.Err) != refused || (f.Object == nil) != refused {
				t.Errorf("%s %d: %+v", kind, i, f)
			}
		}
	}
}

func TestFindAllSendsNoMoreAfterAFailureThatConcernsAll(t *testing.T) {
	for _, wanted := range []int{3, 100} {
		s := &collectionServer{refuse: func(string) *apierrors.StatusError { return apierrors.NewUnauthorized("expired") }}
		_, found := s.findAll(t, "Service", wanted, 1)
		if s.requests != 2 || slices.ContainsFunc(found, func(f Found) bool { return !apierrors.IsUnauthorized(f.Err) }) { // a 401 is tried once more
			t.Errorf("%d requests gave %v", s.requests, found)
		}
	}
}

func TestCoveringSelector(t *testing.T) {
	many := make([]string, 1000)
	for i := range many {
		many[i] = fmt.Sprint("app=workload-", i, ",part=shop")
	}
	for want, selectors := range map[string][]string{
		"app=a,tier!=db":            {"app=a,tier!=db"},
		"app in (a,b,c)":            {"app=a,tier=web", "app in (b,c)"},
		"app in (a,b),part in (it)": {"app=a,part=it", "app=b,part=it"},
		"part in (shop)":            many,
		"":                          {"app=a", "app!=b", "app=c"},
	} {
		if got := coveringSelector(selectors); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
