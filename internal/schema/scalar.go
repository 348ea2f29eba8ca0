package schema

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/davit-k8s/davit/internal/tree"
)

// Same reports whether two values are one value to the server, which rewrites
// quantities, times and base64 in its own spelling.
func (f *Field) Same(a, b any) bool {
	if tree.Equal(a, b) {
		return true
	}
	if f.Opaque { // a CRD's bounds are stored as floats
		return roundsTo(a, b) || roundsTo(b, a)
	}
	if f.Shape == Quantity {
		order, ok := f.CompareQuantities(a, b)
		return ok && order == 0
	}
	ca, okA := f.canonical(a)
	cb, okB := f.canonical(b)
	return okA && okB && ca == cb
}

// CompareQuantities orders two quantities as the server stores them. It is false unless both are valid.
func (f *Field) CompareQuantities(a, b any) (int, bool) {
	qa, okA := parseQuantity(a)
	qb, okB := parseQuantity(b)
	if f.Rounded {
		qa.RoundUp(resource.Milli)
		qb.RoundUp(resource.Milli)
	}
	return qa.Cmp(qb), okA && okB
}

// roundsTo reports whether b is the integer a, after a float64 has held it.
func roundsTo(a, b any) bool {
	n, ok := a.(int64)
	if other, whole := b.(int64); whole {
		return ok && float64(n) == float64(other)
	}
	return ok && b == float64(n)
}

// canonical gives one spelling of a value that travels as a string. It is false when v is not valid.
func (t *Type) canonical(v any) (string, bool) {
	s, ok := v.(string)
	if !ok {
		return "", false
	}
	switch t.Shape {
	case Bytes:
		data, err := base64.StdEncoding.DecodeString(s)
		return string(data), err == nil
	case Time:
		at, err := time.Parse(time.RFC3339, s)
		return strconv.FormatInt(at.Unix(), 10), err == nil
	case MicroTime:
		at, err := time.Parse(time.RFC3339, s)
		return strconv.FormatInt(at.UnixMicro(), 10), err == nil
	case Duration:
		d, err := time.ParseDuration(s)
		return d.String(), err == nil
	}
	return s, true
}

func parseQuantity(v any) (resource.Quantity, bool) {
	var s string
	switch v := tree.Narrow(v).(type) {
	case string:
		s = strings.TrimSpace(v)
	case int64:
		s = strconv.FormatInt(v, 10)
	case float64:
		s = strconv.FormatFloat(v, 'f', -1, 64)
	}
	if isCostlyToParse(s) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(s)
	return q, err == nil
}

// isCostlyToParse guards ParseQuantity, which computes ten to any power that it is given.
func isCostlyToParse(quantity string) bool {
	exponent := strings.IndexAny(quantity, "eE")
	return len(quantity) > 400 || exponent >= 0 && len(quantity)-exponent > len("e-100")
}

// accepts reports whether a scalar type can hold v.
func (t *Type) accepts(v any) bool {
	n, whole := tree.Narrow(v).(int64)
	fits := whole && n >= math.MinInt32 && n <= math.MaxInt32
	_, text := v.(string)
	var ok bool
	switch t.Shape {
	case Bool:
		_, ok = v.(bool)
	case Int32:
		ok = fits
	case Int64:
		ok = whole
	case Float:
		_, ok = v.(float64)
		ok = ok || whole
	case IntOrString:
		ok = fits || text
	case Quantity:
		_, ok = parseQuantity(v)
	case String, Bytes, Time, MicroTime, Duration:
		_, ok = t.canonical(v)
	}
	return ok
}

// mismatch words a value of the wrong type. It never repeats the value, which may be secret.
func mismatch(want Shape, got any) string {
	wanted := [...]string{
		Any: "a JSON value", Struct: "a mapping", Map: "a mapping", List: "a list", String: "a string",
		Bool: "true or false", Int32: "a 32-bit integer", Int64: "an integer", Float: "a number",
		Bytes: "a string in base64", Quantity: "a quantity such as 100m or 2Gi",
		IntOrString: "an integer or a string", Time: "an RFC 3339 time", MicroTime: "an RFC 3339 time",
		Duration: "a duration such as 30s",
	}[want]
	found, hint := "", ""
	if want == String || want == Bytes {
		hint = "; put it in quotes"
	}
	switch got.(type) {
	case nil:
		found = ", not null"
	case bool:
		found = ", not a boolean" + hint
	case int64, float64:
		if want != Int32 && want != Int64 && want != IntOrString && want != Any {
			found = ", not a number" + hint
		}
	case string:
		if want < Bytes {
			found = ", not a string"
		}
	case tree.Object:
		found = ", not a mapping"
	case []any:
		found = ", not a list"
	}
	return "must be " + wanted + found
}
