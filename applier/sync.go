package applier

import (
	"reflect"
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Sync queues an apply of desired and a delete of what is only in current.
// That is a prune, so deleting an object that holds data needs [AllowDataLoss].
//
// The guard also holds when a wraps an Applier. A wrapper is given the very values in current, with one exception.
// If it has a function, a channel or a map of Appliers for a field and no Applier, it gets each claim, volume,
// StatefulSet, Namespace and CRD inside another Resource, which keeps the guard however late it is handed on.
func Sync(a Applier, current, desired []resources.Resource) {
	wanted := make(map[resources.ID]bool, len(desired))
	for _, r := range desired {
		if !run.IsNil(r) {
			wanted[r.ID()] = true
		}
	}
	gone := slices.DeleteFunc(slices.Clone(current), func(r resources.Resource) bool { return !run.IsNil(r) && wanted[r.ID()] })
	if len(desired) > 0 {
		a.Apply(desired...)
	}
	if len(gone) == 0 {
		return
	}
	var search queueSearch
	search.visit(reflect.ValueOf(a), wrapperDepth)
	for _, q := range search.found {
		q.announceSynced(gone)
	}
	if len(search.found) == 0 && search.mayBeHidden {
		markDataPrunes(gone)
	}
	queuePrunes(a, gone)
}

// The interface cannot gain a method to say that a delete is a prune, and a wrapper or a mock must be given
// the very values that the caller gave. So a queue learns it in one of three ways: the delete arrives while
// Sync is calling the wrapper, or Sync has found the queue in the wrapper's fields, or the value is marked.

// queuePrunes is the call that isCalledBySync looks for.
func queuePrunes(a Applier, rs []resources.Resource) { a.Delete(rs...) }

// isCalledBySync reports whether this goroutine is within queuePrunes.
func isCalledBySync() bool {
	const deepest = 256
	name := runtime.FuncForPC(reflect.ValueOf(queuePrunes).Pointer()).Name()
	callers := make([]uintptr, deepest)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for {
		if frame, more := frames.Next(); frame.Function == name || !more {
			return frame.Function == name
		}
	}
}

// pruneMark carries a delete of Sync's to a queue that Sync cannot find.
type pruneMark struct{ resources.Resource }

func (m pruneMark) Clone() resources.Resource { return pruneMark{m.Resource.Clone()} }

// markDataPrunes marks, in place, the resources whose kind holds data.
func markDataPrunes(rs []resources.Resource) {
	for i, r := range rs {
		if !run.IsNil(r) && guard.IsDataKind(kube.ID(r.ID()).GroupKind().String()) {
			rs[i] = pruneMark{r}
		}
	}
}

// withoutPruneMark returns the resource to queue, and whether it is marked or wraps one that is.
func withoutPruneMark(r resources.Resource) (_ resources.Resource, isMarked bool) {
	if mark, ok := r.(pruneMark); ok {
		return mark.Resource, true
	}
	if run.IsNil(r) || !isWrapper(r) {
		return r, false
	}
	return r, slices.ContainsFunc(resourcesIn(r), func(inner resources.Resource) bool {
		_, ok := inner.(pruneMark)
		return ok
	})
}

// announceSynced tells the queue that its next delete of each of these objects comes from Sync.
func (q *queue) announceSynced(rs []resources.Resource) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.synced == nil {
		q.synced = map[resources.ID]int{}
	}
	for _, r := range rs {
		if !run.IsNil(r) {
			q.synced[r.ID()]++
		}
	}
}

// takeSynced reports whether Sync has announced a delete of r. The caller holds q.mu.
func (q *queue) takeSynced(r resources.Resource) bool {
	if len(q.synced) == 0 || run.IsNil(r) {
		return false
	}
	id := r.ID()
	if q.synced[id]--; q.synced[id] > 0 {
		return true
	}
	announced := q.synced[id] == 0
	delete(q.synced, id)
	return announced
}

// wrapperDepth bounds the search inside a wrapper, since wrappers may point at each other.
const wrapperDepth = 24

// queueSearch finds the queues that an Applier is or wraps. It reads only fields that can take a delete, and collections of those.
type queueSearch struct {
	found []*queue
	// mayBeHidden is true once it has met a function, a channel or a map, which may lead to a queue.
	// It does not read a map, since that would crash the program if another goroutine wrote to it.
	mayBeHidden bool
}

func (s *queueSearch) visit(v reflect.Value, depth int) {
	if !v.IsValid() || depth == 0 {
		return
	}
	switch v.Kind() {
	case reflect.Func, reflect.Chan, reflect.Map:
		s.mayBeHidden = true
	case reflect.Pointer, reflect.Interface:
		if v.Type() != reflect.TypeFor[*queue]() {
			s.visit(v.Elem(), depth-1)
		} else if !v.IsNil() {
			s.found = append(s.found, (*queue)(v.UnsafePointer())) // Interface would refuse an unexported field
		}
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			s.visit(element, depth-1)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			kind := field.Type.Kind()
			if field.Anonymous && kind == reflect.Struct || kind == reflect.Func || kind == reflect.Chan || takesDeletes(field.Type) {
				s.visit(value, depth-1)
			}
		}
	}
}

func takesDeletes(t reflect.Type) bool {
	deleter := reflect.TypeFor[interface{ Delete(...resources.Resource) }]()
	isCollection := t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map
	return t.Implements(deleter) || reflect.PointerTo(t).Implements(deleter) || isCollection && t.Elem().Implements(deleter)
}
