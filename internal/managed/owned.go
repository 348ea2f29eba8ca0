package managed

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/tree"
)

// Owned is what is owned at and below one place in an object. Its zero value is nothing.
type Owned struct {
	// Self is true when the place itself is owned: a value, or the presence of an object or list entry.
	Self  bool
	below *fieldpath.Set
}

// Any reports whether anything is owned at or below the place.
func (o Owned) Any() bool { return o.Self || o.HasMembers() }

// HasMembers reports whether anything below the place is owned.
func (o Owned) HasMembers() bool { return o.below != nil && !o.below.Empty() }

// IsLeaf reports whether the place is owned and nothing below it is named.
func (o Owned) IsLeaf() bool { return o.Self && !o.HasMembers() }

func (o Owned) child(element fieldpath.PathElement) Owned {
	if o.below == nil {
		return Owned{}
	}
	below, _ := o.below.Children.Get(element)
	return Owned{Self: o.below.Members.Has(element), below: below}
}

func (o Owned) along(path fieldpath.Path) Owned {
	for _, element := range path {
		o = o.child(element)
	}
	return o
}

// Field descends to a field or a map's key.
func (o Owned) Field(name string) Owned { return o.child(fieldpath.FieldNameElement(name)) }

// At descends through several fields.
func (o Owned) At(names ...string) Owned {
	for _, name := range names {
		o = o.Field(name)
	}
	return o
}

// Entry descends to an entry of a list, as the server has stored it.
func (o Owned) Entry(entry any) Owned {
	element, ok := o.ElementOf(entry)
	if !ok {
		return Owned{}
	}
	return o.child(element)
}

// ElementOf returns the name that managedFields has for an entry of a list, if it has one.
func (o Owned) ElementOf(entry any) (fieldpath.PathElement, bool) {
	return o.find(func(element fieldpath.PathElement) bool { return names(element, entry, false) })
}

// ListKey returns the key fields of the list at this place, or nil if it is not keyed.
func (o Owned) ListKey() []string {
	element, _ := o.find(func(element fieldpath.PathElement) bool { return element.Key != nil })
	return KeyFields(element)
}

// KeyFields returns the names of the fields by which an element finds its entry.
func KeyFields(element fieldpath.PathElement) []string {
	if element.Key == nil {
		return nil
	}
	var fields []string
	for _, field := range *element.Key {
		fields = append(fields, field.Name)
	}
	return fields
}

// find returns the first field or entry that has something owned and that matches.
func (o Owned) find(match func(fieldpath.PathElement) bool) (found fieldpath.PathElement, ok bool) {
	visit := func(element fieldpath.PathElement) {
		if !ok && match(element) {
			found, ok = element, true
		}
	}
	if o.below != nil {
		o.below.Members.Iterate(visit)
		o.below.Children.Iterate(visit)
	}
	return found, ok
}

// names reports whether an element names a list entry. With orDefault, a key field
// that the entry leaves out matches too, since the server may yet fill it in.
func names(element fieldpath.PathElement, entry any, orDefault bool) bool {
	if element.Value != nil {
		return tree.Equal((*element.Value).Unstructured(), entry)
	}
	fields, isObject := entry.(tree.Object)
	if element.Key == nil || !isObject {
		return false
	}
	for _, key := range *element.Key {
		value, present := fields[key.Name]
		if (present || !orDefault) && !tree.Equal(key.Value.Unstructured(), value) {
			return false
		}
	}
	return true
}

// indexOf finds the entry that an element names, or returns -1.
func indexOf(list []any, element fieldpath.PathElement) int {
	if at := slices.IndexFunc(list, func(entry any) bool { return names(element, entry, false) }); at >= 0 {
		return at
	}
	return slices.IndexFunc(list, func(entry any) bool { return names(element, entry, true) })
}

// valueAt returns the value at a path, and whether there is one.
func valueAt(v any, path fieldpath.Path) (any, bool) {
	for _, element := range path {
		var present bool
		if element.FieldName != nil {
			fields, _ := v.(tree.Object)
			v, present = fields[*element.FieldName]
		} else if list, _ := v.([]any); indexOf(list, element) >= 0 {
			v, present = list[indexOf(list, element)], true
		}
		if !present {
			return nil, false
		}
	}
	return v, true
}

// Keep returns want, with what is owned of have put back wherever want lacks it. An absent want is nil.
func (o Owned) Keep(want, have any) any {
	if !o.HasMembers() {
		if want == nil && o.Self {
			return have
		}
		return want
	}
	if haveFields, isObject := have.(tree.Object); isObject {
		wantFields, _ := want.(tree.Object)
		return o.keepFields(wantFields, haveFields)
	}
	wantList, _ := want.([]any)
	haveList, _ := have.([]any)
	return o.keepEntries(wantList, haveList)
}

func (o Owned) keepFields(want, have tree.Object) tree.Object {
	d := tree.Draft{Object: want}
	for name, value := range have {
		if owned := o.Field(name); owned.Any() {
			d.Set(name, owned.Keep(want[name], value))
		}
	}
	return d.Object
}

func (o Owned) keepEntries(want, have []any) []any {
	out := slices.Clone(want)
	for _, entry := range have {
		element, owned := o.ElementOf(entry)
		if !owned {
			continue
		}
		if at := indexOf(out, element); at >= 0 {
			out[at] = o.child(element).Keep(out[at], entry)
			continue
		}
		kept := o.child(element).Keep(nil, entry)
		for _, name := range KeyFields(element) {
			kept = tree.With(kept.(tree.Object), entry.(tree.Object)[name], name)
		}
		out = append(out, kept)
	}
	return out
}

// Name gives a path in the form of davit's messages, such as spec.containers[name=app].image.
func Name(path fieldpath.Path) string {
	var text strings.Builder
	for _, element := range path {
		switch {
		case element.FieldName != nil:
			text.WriteString(FieldStep(*element.FieldName))
		case element.Value != nil:
			fmt.Fprintf(&text, "[%v]", (*element.Value).Unstructured())
		case element.Key != nil:
			var pairs []string
			for _, key := range *element.Key {
				pairs = append(pairs, fmt.Sprintf("%s=%v", key.Name, key.Value.Unstructured()))
			}
			text.WriteString("[" + strings.Join(pairs, ",") + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// FieldStep gives a field as it follows its parent in a path.
func FieldStep(name string) string {
	if strings.ContainsAny(name, "./[]") {
		return "[" + name + "]"
	}
	return "." + name
}
