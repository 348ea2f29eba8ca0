// Package schema describes the fields of each kind: their types, read from
// k8s.io/api, and the rules for what the server's own merge gets wrong.
package schema

import (
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/builtin"
	"github.com/davit-k8s/davit/internal/tree"
)

// Shape is the JSON form of a value.
type Shape uint8

// The shapes. Any is a value that no compiled type describes.
const (
	Any Shape = iota
	Struct
	Map
	List
	String
	Bool
	Int32
	Int64
	Float
	Bytes
	Quantity
	IntOrString
	Time
	MicroTime
	Duration
)

// Type describes a value. It never changes once built.
type Type struct {
	Shape  Shape
	Name   string            // the Go name of a struct
	Fields map[string]*Field // of a struct, or the known ones of an Any
	Elem   *Field            // the members of a list or map; every other field of a struct or Any
	StructRules
}

// Field is a place that holds a value.
type Field struct {
	*Type
	Pointer   bool // its zero value differs from its absence
	OmitEmpty bool // the server leaves out its zero value
	Opaque    bool // the server has a Go type for it, which may leave out zero values, and davit has none
	Merges    bool // a list that the server merges, unless told to replace it
	Replaces  bool // a struct that the server replaces whole
	Atomic    bool // a struct or map that is one value to server-side apply
	Rounded   bool // a quantity that the server rounds up to thousandths
	FieldRules
}

// Field returns the description of a field or member by name.
func (t *Type) Field(name string) *Field {
	if f, ok := t.Fields[name]; ok {
		return f
	}
	return t.Elem
}

// Omits reports whether the server stores v in this field as nothing at all.
func (f *Field) Omits(v any) bool {
	switch {
	case v == nil:
		return f.Shape != Any
	case f.Pointer || f.Shape == Any || !tree.IsZero(v):
		return false
	}
	return f.OmitEmpty || f.Shape == List || f.Shape == Map || f.Shape == Struct
}

// Piecewise reports whether the field's members stand alone, so that dropping
// the field removes only the members that were declared.
func (f *Field) Piecewise() bool {
	if f.Shape == Struct {
		return !f.Pointer || f.Independent
	}
	return f.Shape == Map || f.Key != nil
}

var described sync.Map // kschema.GroupVersionKind to *Field

// For describes the objects of a kind. A kind outside k8s.io/api has typed metadata only.
func For(gvk kschema.GroupVersionKind) *Field {
	if known, ok := described.Load(gvk); ok {
		return known.(*Field)
	}
	b := sharedBuilder()
	b.mu.Lock()
	defer b.mu.Unlock()
	root := b.untypedRoot(gvk.GroupKind())
	if goType, ok := builtin.Scheme().AllKnownTypes()[gvk]; ok && strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") {
		root = &Field{Type: b.describe(goType)}
	}
	for _, rule := range b.kinds {
		if rule.kind == gvk.GroupKind().String() || rule.kind == untyped && root.Shape == Any {
			root = override(root, strings.FieldsFunc(rule.path, func(r rune) bool { return r == '.' }), rule.edit)
		}
	}
	known, _ := described.LoadOrStore(gvk, root)
	return known.(*Field)
}

// sharedBuilder describes a Go type once, however many kinds hold it.
var sharedBuilder = sync.OnceValue(newBuilder)

// builder turns Go types into Types.
type builder struct {
	mu      sync.Mutex
	kinds   []kindRule
	seen    map[reflect.Type]*Type
	structs map[string]StructRules
	fields  map[string]FieldRules
	atomic  map[string]bool
	free    *Field // anything, stored as given
	opaque  *Field
}

func newBuilder() *builder {
	b := &builder{kinds: kindRules(), structs: structRules(), fields: fieldRules(), free: anyField(false), opaque: anyField(true)}
	b.atomic = map[string]bool{}
	for name := range strings.FieldsSeq(atomicStructs + " " + atomicMaps) {
		b.atomic[name] = true
	}
	b.seen = map[reflect.Type]*Type{
		reflect.TypeFor[[]byte]():               {Shape: Bytes},
		reflect.TypeFor[resource.Quantity]():    {Shape: Quantity},
		reflect.TypeFor[intstr.IntOrString]():   {Shape: IntOrString},
		reflect.TypeFor[metav1.Time]():          {Shape: Time},
		reflect.TypeFor[metav1.MicroTime]():     {Shape: MicroTime},
		reflect.TypeFor[metav1.Duration]():      {Shape: Duration},
		reflect.TypeFor[metav1.FieldsV1]():      b.free.Type,
		reflect.TypeFor[runtime.RawExtension](): b.free.Type,
	}
	return b
}

func anyField(opaque bool) *Field {
	f := &Field{Type: &Type{}, Opaque: opaque}
	f.Elem = f
	return f
}

func (b *builder) untypedRoot(kind kschema.GroupKind) *Field {
	rest := b.free
	if kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io" {
		rest = b.opaque
	}
	metadata := &Field{Type: b.describe(reflect.TypeFor[metav1.ObjectMeta]())}
	return &Field{Type: &Type{Elem: rest, Fields: map[string]*Field{"metadata": metadata}}}
}

func (b *builder) describe(goType reflect.Type) *Type {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if t, ok := b.seen[goType]; ok {
		return t
	}
	t := &Type{Shape: shapeOf(goType.Kind()), Elem: b.opaque}
	b.seen[goType] = t
	switch t.Shape {
	case Struct:
		t.Name, t.Fields = goType.Name(), map[string]*Field{}
		b.addFields(t, goType)
	case Map, List:
		t.Elem = &Field{Type: b.describe(goType.Elem()), Pointer: true, Rounded: goType.Name() == "ResourceList"}
		t.Elem.Atomic = b.atomic[t.Elem.Name]
	}
	return t
}

func shapeOf(kind reflect.Kind) Shape {
	switch kind {
	case reflect.Struct:
		return Struct
	case reflect.Map:
		return Map
	case reflect.Slice:
		return List
	case reflect.String:
		return String
	case reflect.Bool:
		return Bool
	case reflect.Int32:
		return Int32
	case reflect.Int, reflect.Int64:
		return Int64
	case reflect.Float32, reflect.Float64:
		return Float
	}
	return Any
}

// addFields adds a struct's fields and rules to t, and those of the structs that it inlines.
func (b *builder) addFields(t *Type, goType reflect.Type) {
	var own []string
	for field := range goType.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			b.addFields(t, field.Type)
		}
		if name == "" || name == "-" {
			continue
		}
		strategy := field.Tag.Get("patchStrategy")
		own = append(own, name)
		member, qualified := b.describe(field.Type), ruleName(goType)+"."+name
		t.Fields[name] = &Field{
			Type:       member,
			Atomic:     (b.atomic[member.Name] || b.atomic[qualified]) && qualified != granularReference,
			Pointer:    field.Type.Kind() == reflect.Pointer,
			OmitEmpty:  strings.Contains(options, "omit"),
			Merges:     strings.Contains(strategy, "merge"),
			Replaces:   strategy == "replace",
			FieldRules: b.fields[qualified],
		}
	}
	t.add(b.structs[ruleName(goType)], own)
}

// ruleName is the name under which the rules know a type.
func ruleName(goType reflect.Type) string {
	if goType.Name() == "EphemeralContainerCommon" {
		return "Container"
	}
	return goType.Name()
}

// override returns a copy of f in which edit has changed the field at path.
func override(f *Field, path []string, edit func(*Field)) *Field {
	field, described := *f, *f.Type
	field.Type = &described
	switch {
	case len(path) == 0:
		edit(&field)
	case path[0] == "*":
		described.Elem = override(f.Elem, path[1:], edit)
	default:
		described.Fields = map[string]*Field{path[0]: override(f.Field(path[0]), path[1:], edit)}
		for name, other := range f.Fields {
			if name != path[0] {
				described.Fields[name] = other
			}
		}
	}
	return &field
}
