package applier

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// heldPrunes has the values that Sync has given to a wrapper to delete, and that the wrapper has not passed on at once.
// A value stays in it after it has reached a queue, since the wrapper may pass it on again for each run or each cluster.
var heldPrunes valueSet

// valueSet is a set of resources by their addresses, which keeps none of them alive. It is safe for concurrent use.
type valueSet struct {
	// members maps a weak.Pointer[byte] to whether that value is in the set now. A key lasts as long as its value.
	members sync.Map
}

func (s *valueSet) add(rs []resources.Resource) {
	for _, r := range rs {
		for _, address := range addressesOf(r) {
			key := weak.Make(address)
			if _, isKnown := s.members.Swap(key, true); !isKnown {
				runtime.AddCleanup(address, func(key weak.Pointer[byte]) { s.members.Delete(key) }, key)
			}
		}
	}
}

func (s *valueSet) remove(r resources.Resource) {
	for _, address := range addressesOf(r) {
		s.members.CompareAndSwap(weak.Make(address), true, false)
	}
}

func (s *valueSet) has(r resources.Resource) bool {
	return slices.ContainsFunc(addressesOf(r), func(address *byte) bool {
		isMember, _ := s.members.Load(weak.Make(address))
		return isMember == true
	})
}

// addressesOf returns the address of a resource, and those of the resources for the same object that it wraps. Only a pointer has one.
func addressesOf(r resources.Resource) (addresses []*byte) {
	if run.IsNil(r) {
		return nil
	}
	layers := []resources.Resource{r}
	if isWrapper(r) {
		layers = append(layers, slices.DeleteFunc(resourcesIn(r), func(inner resources.Resource) bool { return inner.ID() != r.ID() })...)
	}
	for _, layer := range layers {
		if v := reflect.ValueOf(layer); v.Kind() == reflect.Pointer && v.Elem().Type().Size() > 0 {
			addresses = append(addresses, (*byte)(v.UnsafePointer()))
		}
	}
	return addresses
}
