// Package tree reads, compares and copies decoded JSON.
//
// A tree holds only Object, []any, string, bool, int64, float64 and nil. Trees
// share structure freely, so none is changed once it has been handed on.
package tree

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a JSON object.
type Object = map[string]any

// At returns the value at path, or nil.
func At(o Object, path ...string) any {
	var v any = o
	for _, name := range path {
		parent, _ := v.(Object)
		v = parent[name]
	}
	return v
}

// Map returns the object at path, or nil.
func Map(o Object, path ...string) Object {
	m, _ := At(o, path...).(Object)
	return m
}

// List returns the list at path, or nil.
func List(o Object, path ...string) []any {
	l, _ := At(o, path...).([]any)
	return l
}

// Maps returns the objects in the list at path.
func Maps(o Object, path ...string) []Object {
	var found []Object
	for _, v := range List(o, path...) {
		if m, ok := v.(Object); ok {
			found = append(found, m)
		}
	}
	return found
}

// String returns the string at path, or "".
func String(o Object, path ...string) string {
	s, _ := At(o, path...).(string)
	return s
}

// Int returns the integer at path, or 0.
func Int(o Object, path ...string) int64 {
	n, _ := At(o, path...).(int64)
	return n
}

// With returns o with value at path. It copies only the objects along the path.
func With(o Object, value any, path ...string) Object {
	out := make(Object, len(o)+1)
	maps.Copy(out, o)
	if len(path) > 1 {
		value = With(Map(o, path[0]), value, path[1:]...)
	}
	out[path[0]] = value
	return out
}

// Without returns o less the value at path, and less the parents that this empties.
func Without(o Object, path ...string) Object {
	if _, ok := Map(o, path[:len(path)-1]...)[path[len(path)-1]]; !ok {
		return o
	}
	if len(path) > 1 {
		if rest := Without(Map(o, path[0]), path[1:]...); len(rest) > 0 {
			return With(o, rest, path[0])
		}
	}
	out := maps.Clone(o)
	delete(out, path[0])
	return out
}

// IsZero reports whether v is null, false, 0, "" or empty.
func IsZero(v any) bool {
	switch v := v.(type) {
	case Object:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return v == nil || v == "" || v == false || v == int64(0) || v == float64(0)
}

// HoldsNull reports whether v is null or has a null anywhere inside.
func HoldsNull(v any) bool {
	if fields, isObject := v.(Object); isObject {
		v = slices.Collect(maps.Values(fields))
	}
	list, _ := v.([]any)
	return v == nil || slices.ContainsFunc(list, HoldsNull)
}

// HasMoreValuesThan reports whether an object is large, and looks at no more of it than that takes.
func HasMoreValuesThan(o Object, limit int) bool {
	pending := []any{o}
	for ; len(pending) > 0 && len(pending) <= limit; limit-- {
		switch last := len(pending) - 1; value := pending[last].(type) {
		case Object:
			pending = slices.AppendSeq(pending[:last], maps.Values(value))
		case []any:
			pending = append(pending[:last], value...)
		default:
			pending = pending[:last]
		}
	}
	return len(pending) > 0
}

// Equal reports whether two trees mean the same: 1 equals 1.0.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case Object:
		b, ok := b.(Object)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	}
	return a == b || Narrow(a) == Narrow(b)
}

// Identical reports whether a and b are the very same object, which for trees means that nothing was changed.
func Identical(a, b Object) bool { return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer() }

// Narrow turns a whole float64 that fits into an int64, and returns anything else as it is.
func Narrow(v any) any {
	if f, ok := v.(float64); ok && f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 {
		return int64(f)
	}
	return v
}

// Copy returns a deep copy of o. Go values that are not JSON's own, such as an
// int or a []string in a hand-built object, become what they encode to. One
// that cannot be encoded is kept, for the caller's checks to refuse.
func Copy(o Object) Object {
	out := maps.Clone(o)
	for k, v := range o {
		if !isScalar(v) {
			out[k] = copyValue(v)
		}
	}
	return out
}

func isScalar(v any) bool {
	switch v.(type) {
	case string, int64, bool, nil:
		return true
	}
	return false
}

func copyValue(v any) any {
	switch v := v.(type) {
	case Object:
		return Copy(v)
	case []any:
		out := slices.Clone(v)
		for i := range v {
			out[i] = copyValue(v[i])
		}
		return out
	}
	plain, _ := Plain(v)
	return plain
}

// Plain turns a Go value into a tree value, if it is not one at its top.
// When that fails it returns v and false.
func Plain(v any) (any, bool) {
	switch n := v.(type) {
	case nil, string, bool, int64, Object, []any:
		return v, true
	case float64:
		return v, !math.IsNaN(n) && !math.IsInf(n, 0)
	}
	var plain any
	data, err := json.Marshal(v)
	if err != nil || kjson.Unmarshal(data, &plain) != nil {
		return v, false
	}
	return plain, true
}

// Decode parses a JSON object. Integers keep all 64 bits.
func Decode(data []byte) (Object, error) {
	var o Object
	err := kjson.Unmarshal(data, &o)
	return o, err
}
