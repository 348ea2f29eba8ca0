package schema

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/printable"
	"github.com/davit-k8s/davit/internal/tree"
)

// Problem is a field that cannot be applied as written.
type Problem struct {
	Field   string // as the server writes paths: spec.containers[0].image
	Message string
	Unknown bool // the compiled types lack the field; a newer server may have it
}

// Origin says how an object was written down.
type Origin bool

// The origins.
const (
	// Manifest is JSON in which every field that is present was meant.
	Manifest Origin = false
	// GoValue is an encoded struct, which spells out zero values that nobody meant.
	GoValue Origin = true
)

// Check lists the problems of a manifest's object. For a kind outside
// k8s.io/api it checks only the metadata.
func Check(obj tree.Object) []Problem {
	_, problems := Intent(obj, Manifest)
	return problems
}

// Intent returns what obj declares: no status, nothing that the server keeps,
// and no value that declares nothing. The result shares structure with obj.
func Intent(obj tree.Object, origin Origin) (tree.Object, []Problem) {
	w := walker{origin: origin, path: make([]step, 0, 8)}
	isSecret := obj["kind"] == "Secret" && obj["apiVersion"] == "v1"
	if isSecret {
		obj, w.problems = withoutBadKeys(obj)
	}
	intent, _ := w.object(For(tree.GVK(obj)), Content(obj))
	if isSecret && intent["stringData"] != nil {
		intent = foldStringData(intent)
	}
	return intent, w.sorted()
}

// foldStringData moves the write-only stringData into data, where it wins.
func foldStringData(secret tree.Object) tree.Object {
	data := tree.Object{}
	maps.Copy(data, tree.Map(secret, "data"))
	for key, value := range tree.Map(secret, "stringData") {
		text, _ := value.(string)
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	if len(data) > 0 {
		secret = tree.With(secret, data, "data")
	}
	return tree.Without(secret, "stringData")
}

type walker struct {
	origin   Origin
	path     []step
	problems []Problem
}

// step is a field name, a map key or, without a name, a list index.
type step struct {
	name  string
	index int
	isKey bool
}

func (w *walker) report(message string, unknown bool) {
	var path strings.Builder
	for _, s := range w.path {
		switch {
		case s.isKey:
			path.WriteString("[" + s.name + "]")
		case s.name == "":
			path.WriteString("[" + strconv.Itoa(s.index) + "]")
		default:
			path.WriteString("." + s.name)
		}
	}
	w.problems = append(w.problems, Problem{printable.Escape(strings.TrimPrefix(path.String(), ".")), message, unknown})
}

func (w *walker) sorted() []Problem {
	slices.SortFunc(w.problems, func(a, b Problem) int { return cmp.Compare(a.Field, b.Field) })
	return w.problems
}

// value returns what v declares, and whether that differs from v.
func (w *walker) value(f *Field, v any) (any, bool) {
	switch typed := v.(type) {
	case tree.Object:
		if f.Shape == Any || f.Shape == Struct || f.Shape == Map {
			return w.object(f, typed)
		}
	case []any:
		if f.Shape == Any || f.Shape == List {
			if out := w.list(f, typed); out != nil {
				return out, true
			}
			return v, false
		}
	case nil, string, bool, int64:
		if f.Shape == Any || f.accepts(v) {
			return v, false
		}
	default:
		plain, ok := tree.Plain(v)
		if _, isFloat := plain.(float64); ok && !isFloat {
			plain, _ = w.value(f, plain)
			return plain, true
		} else if ok && (f.Shape == Any || f.accepts(plain)) {
			return tree.Narrow(plain), true
		}
	}
	w.report(mismatch(f.Shape, v), false)
	return nil, true
}

// list returns nil when the list stays as it is.
func (w *walker) list(f *Field, in []any) (out []any) {
	for i, v := range in {
		w.path = append(w.path, step{index: i})
		if v, changed := w.value(f.Elem, v); changed {
			if out == nil {
				out = slices.Clone(in)
			}
			out[i] = v
		}
		w.path = w.path[:len(w.path)-1]
	}
	return out
}

func (w *walker) object(parent *Field, in tree.Object) (tree.Object, bool) {
	d := tree.Draft{Object: in}
	for name, v := range in {
		f := parent.Field(name)
		w.path = append(w.path, step{name: name, isKey: parent.Shape == Map})
		if parent.Shape == Struct && f == parent.Elem {
			w.report("unknown field"+suggestion(parent.Type, name), true)
		}
		w.member(&d, parent, f, name, v)
		w.path = w.path[:len(w.path)-1]
	}
	if in == nil {
		return tree.Object{}, true
	}
	return d.Object, d.Changed
}

func (w *walker) member(d *tree.Draft, parent, f *Field, name string, v any) {
	switch {
	case v == nil && parent.Shape == Map && (f.Shape == String || f.Shape == Bytes):
		d.Set(name, "") // as the server decodes it
	case v == nil && w.sendsNull(parent, f):
	case v == nil, f.Ignored, f.Placeholder && isBlank(v):
		d.Remove(name)
	default:
		v, changed := w.value(f, v)
		isZero := tree.IsZero(v) || f.Shape == Quantity && v == "0"
		if isZero && !w.declaresZero(f) {
			d.Remove(name)
		} else if changed {
			d.Set(name, v)
		}
	}
}

// sendsNull reports whether a null is a value at the current path, as it is inside a custom resource.
func (w *walker) sendsNull(parent, f *Field) bool {
	return f.Shape == Any && !f.Opaque && parent.Shape == Any && len(w.path) > 1
}

// declaresZero reports whether a zero value in the field was meant, and is kept by the server.
func (w *walker) declaresZero(f *Field) bool {
	return f.Pointer || f.Shape == Any || w.origin == Manifest && !f.Defaulted
}

// isBlank reports whether v is white space, plain or in base64.
func isBlank(v any) bool {
	s, ok := v.(string)
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(s))
	return ok && err == nil && strings.TrimSpace(string(data)) == ""
}

func suggestion(t *Type, name string) string {
	var similar []string
	for known := range t.Fields {
		if strings.EqualFold(strings.TrimSuffix(known, "s"), strings.TrimSuffix(name, "s")) {
			similar = append(similar, known)
		}
	}
	if len(similar) == 0 {
		return ""
	}
	return "; did you mean " + slices.Min(similar) + "?"
}
