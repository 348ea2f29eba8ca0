// Package layers looks through wrappers, by their method Unwrap and in no other way.
// It is generic only because package resources, which defines them, imports it.
package layers

import (
	"iter"
	"reflect"

	"github.com/davit-k8s/davit/internal/run"
)

// deepest ends the search where wrappers unwrap to each other.
const deepest = 100

// Of yields a value and then each that it wraps, outermost first. It yields no nil.
func Of[R any](value R) iter.Seq[R] {
	return func(yield func(R) bool) {
		for range deepest {
			if run.IsNil(value) || !yield(value) {
				return
			}
			wrapper, isWrapper := any(value).(interface{ Unwrap() R })
			if !isWrapper {
				return
			}
			value = wrapper.Unwrap()
		}
	}
}

// IsDefinedBeside reports whether a value is a pointer to a type of the package that defines the interface R.
// Any other type may have overridden a method, even if it embeds such a type.
func IsDefinedBeside[R any](value R) bool {
	t := reflect.TypeOf(value)
	return t != nil && t.Kind() == reflect.Pointer && t.Elem().PkgPath() == reflect.TypeFor[R]().PkgPath()
}
