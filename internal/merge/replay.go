package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// Replay makes the edits that led from base to edited on another version of the object.
func Replay(base, edited, onto tree.Object) tree.Object { return overwrite.replay(base, edited, onto) }

// Extend adds the edits that led from base to edited to an intent. Of what
// base holds beyond the intent, it takes only the edited values and their keys.
func Extend(base, edited, intent tree.Object) tree.Object { return extend.replay(base, edited, intent) }

// Revert takes back the write that led from before to after, in each field of
// live that still holds the written value.
func Revert(before, after, live tree.Object) tree.Object { return yield.replay(after, before, live) }

// replayer says what happens where the object differs from the base of an edit.
type replayer uint8

const (
	overwrite replayer = iota // the edit wins
	extend                    // the edit wins, and brings along the parents that the object lacks
	yield                     // the object wins
)

func (r replayer) replay(base, edited, onto tree.Object) tree.Object {
	return r.object(schema.For(tree.GVK(onto)), schema.Writable(base), schema.Writable(edited), onto)
}

// value returns what onto becomes. An absent value is nil.
func (r replayer) value(f *schema.Field, base, edited, onto any) any {
	baseMap, baseOK := asMap(base)
	editedMap, editedOK := asMap(edited)
	ontoMap, ontoOK := asMap(onto)
	isMap := baseOK && editedOK && ontoOK
	switch {
	case tree.Equal(base, edited):
		return onto
	case f.Key != nil:
		return emptyToNil(r.keyed(f, asList(base), asList(edited), asList(onto)))
	case isCustom(f) && allNamed(base, edited, onto) && !tree.Equal(base, onto):
		return r.byName(f, base, edited, onto)
	case isMap && goesWhenEmpty(f, edited):
		return emptyToNil(r.object(f, baseMap, editedMap, ontoMap))
	case isMap && edited != nil && r.editsMembers(f, base, onto):
		if merged := r.object(f, baseMap, editedMap, ontoMap); merged != nil {
			return merged
		}
		return nil // nothing was added to what is absent
	case r == yield && changedSince(f, base, onto):
		return onto
	}
	return edited
}

// isCustom reports whether a field lies in a custom resource, outside its metadata.
func isCustom(f *schema.Field) bool { return f.Shape == schema.Any && !f.Opaque }

// goesWhenEmpty reports whether an object is edited member by member, and is absent when none is left.
func goesWhenEmpty(f *schema.Field, edited any) bool {
	if edited == nil {
		return f.Piecewise() || f.Shape == schema.Any
	}
	return f.Piecewise() && f.Shape != schema.Struct
}

// editsMembers reports whether an edit to an object is replayed member by member, and not as a whole.
func (r replayer) editsMembers(f *schema.Field, base, onto any) bool {
	return onto != nil || base != nil && (r == extend || f.Piecewise())
}

// changedSince reports whether someone has set, changed or removed a value since it was written.
func changedSince(f *schema.Field, written, live any) bool {
	return written == nil && live != nil || !stillHolds(f, written, live)
}

// byName replays an edit to a custom resource's list as if it were keyed by name.
func (r replayer) byName(f *schema.Field, base, edited, onto any) any {
	keyed := *f
	keyed.Key = &schema.Key{Fields: []string{"name"}}
	if list := r.keyed(&keyed, asList(base), asList(edited), asList(onto)); len(list) > 0 || edited != nil {
		return list
	}
	return nil
}

// allNamed is true when each value is absent, or a list whose entries have names.
func allNamed(values ...any) bool {
	return !slices.ContainsFunc(values, func(v any) bool {
		list, ok := v.([]any)
		return v != nil && (!ok || slices.ContainsFunc(list, func(entry any) bool { return entryName(entry) == "" }))
	})
}

func emptyToNil(v any) any {
	if tree.IsZero(v) {
		return nil
	}
	return v
}

func (r replayer) object(parent *schema.Field, base, edited, onto tree.Object) tree.Object {
	d, wanted := tree.Draft{Object: onto}, tree.Object{}
	replay := func(name string) {
		_, inBase := base[name]
		v, inEdited := edited[name]
		f := parent.Field(name)
		if inBase == inEdited && tree.Equal(base[name], v) {
			return
		}
		switch result := r.value(f, base[name], v, onto[name]); {
		case result != nil:
			if wanted[name] = result; !tree.Equal(result, onto[name]) {
				d.Set(name, result)
			}
		case inEdited && v == nil && f.Shape == schema.Any:
			d.Set(name, nil)
		default:
			d.Remove(name)
		}
	}
	for name := range edited {
		replay(name)
	}
	for name := range base {
		if _, done := edited[name]; !done {
			replay(name)
		}
	}
	if d.Changed {
		r.clearIncompatible(parent.Type, &d, onto, wanted)
	}
	return d.Object
}

// clearIncompatible resolves exclusive fields. When yielding, an arm that someone else has set wins.
func (r replayer) clearIncompatible(t *schema.Type, d *tree.Draft, onto, wanted tree.Object) {
	if r == yield {
		theirs := tree.Object{}
		for name, v := range d.Object {
			if wanted[name] == nil && !tree.IsZero(v) {
				theirs[name] = v
			}
		}
		clearExclusive(t, d, theirs)
		for name := range wanted {
			wanted[name] = d.Object[name]
		}
	}
	clearIncompatible(t, d, onto, wanted)
}

func (r replayer) keyed(f *schema.Field, base, edited, onto []any) []any {
	baseKeys, keys, ontoKeys := keysOf(f.Key, base), keysOf(f.Key, edited), keysOf(f.Key, onto)
	inBase, inEdited, inOnto := indexOf(baseKeys), indexOf(keys), indexOf(ontoKeys)
	var wanted []placed
	for i, key := range keys {
		was, at := entryAt(base, inBase, key), -1
		have := entryAt(onto, inOnto, key)
		if have != nil {
			at = inOnto[key]
		}
		if entry := r.entry(f, was, edited[i], have); entry != nil {
			wanted = append(wanted, placed{entry, at})
		}
	}
	gone := make([]bool, len(onto))
	for at, key := range ontoKeys {
		_, stays := inEdited[key]
		if was := entryAt(base, inBase, key); was != nil && !stays {
			gone[at] = r != yield || stillHolds(f.Elem, was, onto[at])
		}
	}
	ordered := reordered(inBase, keys) && (r != yield || !reordered(inBase, ontoKeys))
	return arrange(onto, wanted, gone, ordered)
}

// entry is value for a list entry, which always keeps its key.
func (r replayer) entry(f *schema.Field, base, edited, onto any) any {
	result := r.value(f.Elem, base, edited, onto)
	fields, isMap := result.(tree.Object)
	if !isMap || onto != nil {
		return result
	}
	for _, name := range f.Key.Fields {
		if v := edited.(tree.Object)[name]; v != nil {
			fields = tree.With(fields, v, name)
		}
	}
	return fields
}

// stillHolds reports whether live has every written value, whatever has been added to it.
func stillHolds(f *schema.Field, written, live any) bool {
	d := differ{}
	d.walk(f, written, live)
	for _, c := range d.changes {
		if c.from != nil && !covers(c.field, c.from, c.to) {
			return false
		}
	}
	return true
}

func entryAt(list []any, index map[string]int, key string) any {
	if at, ok := index[key]; ok {
		return list[at]
	}
	return nil
}
