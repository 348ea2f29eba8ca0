package merge

import (
	"strconv"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file names the fields of an intent, as its record stores them.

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
			fields[key] = withoutKey(f.Key, fieldsOf(f.Elem, v[i]))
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

// withoutKey removes the key fields from the names of an entry, since the entry's own name holds them.
func withoutKey(key *schema.Key, fields record.Fields) record.Fields {
	for _, name := range key.Fields {
		delete(fields, name)
	}
	return fields
}

// withKey returns the names of an entry with its key fields.
func withKey(key *schema.Key, fields record.Fields) record.Fields {
	for _, name := range key.Fields {
		fields = fields.Union(record.Fields{name: nil})
	}
	return fields
}
