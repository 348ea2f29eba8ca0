package applier

import (
	"reflect"
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Sync queues an apply of desired and a delete of what is only in current.
// That is a prune, so deleting an object that holds data needs [AllowDataLoss].
//
// The guard also holds when a wraps an Applier. A wrapper is given the very values in current, and may pass them on at any time.
// So any Applier that is later given such a value takes its delete for a prune. Delete a Clone to ask for it by name.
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
	queues := queuesIn(reflect.ValueOf(a), wrapperDepth)
	for _, q := range queues {
		q.announceSynced(gone)
	}
	if _, isQueue := a.(*queue); !isQueue {
		heldPrunes.addByAddress(gone)
	}
	if len(queues) == 0 {
		heldPrunes.addByName(gone)
	}
	queuePrunes(a, gone)
}

// The interface cannot gain a method to say that a delete is a prune, and a wrapper or a mock must be given
// the very values that the caller gave. So a queue learns it in one of three ways: the delete arrives while
// Sync is calling the wrapper, or Sync has found the queue in the wrapper's fields, or the value is in heldPrunes.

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

// queuesIn finds the queues that an Applier is or wraps. It reads only fields that can take a delete, and lists of those.
func queuesIn(v reflect.Value, depth int) (found []*queue) {
	if !v.IsValid() || depth == 0 {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.Type() != reflect.TypeFor[*queue]() {
			return queuesIn(v.Elem(), depth-1)
		}
		if !v.IsNil() {
			return []*queue{(*queue)(v.UnsafePointer())} // Interface would refuse an unexported field
		}
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			found = append(found, queuesIn(element, depth-1)...)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Anonymous && field.Type.Kind() == reflect.Struct || takesDeletes(field.Type) {
				found = append(found, queuesIn(value, depth-1)...)
			}
		}
	}
	return found
}

func takesDeletes(t reflect.Type) bool {
	deleter := reflect.TypeFor[interface{ Delete(...resources.Resource) }]()
	isList := t.Kind() == reflect.Slice || t.Kind() == reflect.Array
	return t.Implements(deleter) || reflect.PointerTo(t).Implements(deleter) || isList && t.Elem().Implements(deleter)
}
