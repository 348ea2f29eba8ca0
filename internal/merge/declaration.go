// Package merge computes what an object should become, and the patch that gets
// it there. It is pure, and never changes a tree that it is given.
package merge

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// Declaration is an intent, as one field manager declares it.
type Declaration struct {
	root    *schema.Field
	intent  tree.Object
	manager string
	fields  record.Fields
	key     string // of the record's annotation
	record  string
}

// Declare prepares an intent from schema.Intent.
func Declare(intent tree.Object, manager string) *Declaration {
	root := schema.For(tree.GVK(intent))
	fields := declaredFields(root, intent)
	return &Declaration{root, intent, manager, fields, record.Key(manager), record.Encode(fields)}
}

// Fresh returns the object to create.
func (d *Declaration) Fresh() tree.Object {
	return tree.With(d.intent, d.record, "metadata", "annotations", d.key)
}

// FixedError is a change that the server would silently ignore.
type FixedError struct{ Field string }

func (e *FixedError) Error() string { return e.Field + " cannot be changed in place" }

// Onto returns what live should become, and whether that differs from live.
// autoscaled is asked, only when replicas left the intent, whether an
// autoscaler targets the object.
func (d *Declaration) Onto(live tree.Object, autoscaled func() bool) (tree.Object, bool, error) {
	was, err := d.previous(live)
	if err != nil {
		return nil, false, err
	}
	m := merger{owners: ownersOf(live), manager: d.manager, autoscaled: autoscaled}
	m.shared = sync.OnceValues(func() (record.Fields, error) { return d.othersFields(live) })
	target, changed := m.object(d.root, live, d.intent, was)
	if !record.Same(tree.Annotation(target, d.key), d.record) {
		target, changed = tree.With(target, d.record, "metadata", "annotations", d.key), true
	}
	return target, changed, m.err
}

// previous returns the fields that were declared last time.
func (d *Declaration) previous(live tree.Object) (record.Fields, error) {
	text, ok := tree.Map(live, "metadata", "annotations")[d.key].(string)
	if !ok {
		return adopted(live), nil
	}
	if text == d.record {
		return d.fields, nil
	}
	return recorded(live, d.key)
}

func recorded(live tree.Object, key string) (record.Fields, error) {
	fields, err := record.Decode(tree.Annotation(live, key))
	if err != nil {
		return nil, fmt.Errorf("annotation %s: %w; to adopt the object as it is, remove that annotation", key, err)
	}
	return withMoved(fields, live), nil
}

// othersFields returns what the other field managers declare.
func (d *Declaration) othersFields(live tree.Object) (all record.Fields, err error) {
	for key := range tree.Map(live, "metadata", "annotations") {
		if key != d.key && record.IsKey(key) {
			fields, err := recorded(live, key)
			if err != nil {
				return nil, err
			}
			all = all.Union(fields)
		}
	}
	return all, nil
}

// adopted returns what kubectl declared, unless davit has taken over from it already.
func adopted(live tree.Object) record.Fields {
	for key := range tree.Map(live, "metadata", "annotations") {
		if record.IsKey(key) {
			return nil
		}
	}
	applied, err := tree.Decode([]byte(tree.Annotation(live, schema.LastApplied)))
	if err != nil || tree.GVK(applied).Kind != tree.GVK(live).Kind {
		return nil
	}
	intent, _ := schema.Intent(applied, schema.Manifest)
	return withMoved(declaredFields(schema.For(tree.GVK(applied)), intent), live)
}

// withMoved adds the names that recorded fields have in the kind's other versions.
func withMoved(was record.Fields, live tree.Object) record.Fields {
	out := was
	for _, pair := range schema.Moved(tree.GVK(live).GroupKind().String()) {
		for i, from := range pair {
			if holds(was, from) {
				out = out.Union(only(pair[1-i]))
			}
		}
	}
	return out
}

func holds(f record.Fields, path []string) bool {
	sub, ok := f.Lookup(path[0])
	return ok && (len(path) == 1 || holds(sub, path[1:]))
}

func only(path []string) record.Fields {
	if len(path) == 0 {
		return nil
	}
	return record.Fields{path[0]: only(path[1:])}
}

// declaredFields is fieldsOf less the object's identity, which cannot be dropped.
func declaredFields(root *schema.Field, intent tree.Object) record.Fields {
	fields := fieldsOf(root, intent)
	if fields == nil {
		return record.Fields{}
	}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	delete(fields["metadata"], "name")
	delete(fields["metadata"], "namespace")
	if len(fields["metadata"]) == 0 {
		delete(fields, "metadata")
	}
	return fields
}

// alternateMark starts the other name of a list entry, by which it is found when its key has been edited.
const alternateMark = "#="

// declaredNull marks a field of a custom resource that was declared as null.
const declaredNull = "#null"

// fieldsOf returns the names that v declares.
func fieldsOf(f *schema.Field, v any) record.Fields {
	var fields record.Fields
	switch v := v.(type) {
	case nil:
		fields = record.Fields{declaredNull: nil}
	case tree.Object:
		fields = make(record.Fields, len(v))
		for name, member := range v {
			fields[name] = fieldsOf(f.Field(name), member)
		}
	case []any:
		if f.Key == nil {
			return atomicFields(f, v)
		}
		fields = make(record.Fields, len(v))
		for i, key := range keysOf(f.Key, v) {
			fields[key] = fieldsOf(f.Elem, v[i])
			for _, name := range f.Key.Fields {
				delete(fields[key], name)
			}
			if alternate := alternateOf(f.Key, v[i]); alternate != "" {
				fields[alternateMark+alternate] = nil
			}
		}
	}
	return fields
}

// atomicFields records a list that is one value: the digest of the names in
// it and, in a custom resource, the name of each entry.
func atomicFields(f *schema.Field, list []any) record.Fields {
	shape, nested := shapeOf(list)
	if !nested {
		return nil
	}
	fields := record.Fields{shape: nil}
	if f.Shape == schema.Any && !f.Opaque {
		for _, entry := range list {
			if name := entryName(entry); name != "" {
				fields[name] = nil
			}
		}
	}
	return fields
}

func entryName(entry any) string {
	m, _ := entry.(tree.Object)
	if name := tree.String(m, "name"); name != "" {
		return "name=" + name
	}
	return ""
}

// shapeOf digests the field names and lengths in a list, and none of its
// values. While it stays the same, no field has left the list, so what live has
// beyond the intent was defaulted or added. It is false for a list of scalars.
func shapeOf(list []any) (string, bool) {
	for _, entry := range list {
		switch entry.(type) {
		case tree.Object, []any:
			return "#" + record.Digest(appendShape(make([]byte, 0, 256), list)), true
		}
	}
	return "", false
}

func appendShape(out []byte, v any) []byte {
	switch v := v.(type) {
	case tree.Object:
		out = append(out, '{')
		for _, name := range sortedNames(v) {
			out = appendShape(append(append(strconv.AppendInt(out, int64(len(name)), 10), ':'), name...), v[name])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for _, entry := range v {
			out = appendShape(out, entry)
		}
		return append(out, ']')
	case nil:
		return append(out, '_')
	}
	return append(out, '.')
}
