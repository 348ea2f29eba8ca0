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

// heldPrunes has the values that Sync has given to a wrapper to delete. A value stays in it after
// it has reached a queue, since the wrapper may pass it on again for each run or each cluster.
var heldPrunes valueSet

// valueSet is a set of resources, which keeps none of them alive. It is safe for concurrent use.
type valueSet struct {
	// addresses has a weak.Pointer[byte] for each value, as long as that value lasts.
	addresses sync.Map
	// names has a typedName for each value without an address. Nothing tells when such a value is gone, so it stays.
	names sync.Map
}

// typedName is all that tells one resource from another if neither has an address.
type typedName struct {
	goType reflect.Type
	id     resources.ID
}

func typedNameOf(r resources.Resource) typedName { return typedName{reflect.TypeOf(r), r.ID()} }

// addByAddress adds the resources that have an address.
func (s *valueSet) addByAddress(rs []resources.Resource) {
	for _, r := range rs {
		for _, address := range addressesOf(r) {
			key := weak.Make(address)
			if _, isKnown := s.addresses.LoadOrStore(key, struct{}{}); !isKnown {
				runtime.AddCleanup(address, func(key weak.Pointer[byte]) { s.addresses.Delete(key) }, key)
			}
		}
	}
}

// addByName adds the resources that have no address.
func (s *valueSet) addByName(rs []resources.Resource) {
	for _, r := range rs {
		if !run.IsNil(r) && len(addressesOf(r)) == 0 {
			s.names.Store(typedNameOf(r), struct{}{})
		}
	}
}

func (s *valueSet) has(r resources.Resource) bool {
	if run.IsNil(r) {
		return false
	}
	_, isNamed := s.names.Load(typedNameOf(r))
	return isNamed || slices.ContainsFunc(addressesOf(r), func(address *byte) bool {
		_, isMember := s.addresses.Load(weak.Make(address))
		return isMember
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
