// Package managed reads and edits metadata.managedFields, where the server notes
// which field manager owns which fields. It is pure.
//
// davit writes with patches, so the server gives it an entry with the operation
// Update, which holds the fields that it created or changed and their defaults.
// A server-side applier has an entry with the operation Apply, which holds the
// fields that it declares. A write that carries managedFields replaces them, and
// the server then moves each field that the same write changes to the writer.
package managed

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/tree"
)

// ID tells the entries of one object apart.
type ID struct {
	Manager     string
	Applied     bool // the operation is Apply, and not Update
	Subresource string
	// APIVersion is the version in which the fields are named. An applier has one entry
	// whatever its version, and an updater has one for each.
	APIVersion string
}

func (id ID) same(other ID) bool {
	if id.Applied {
		id.APIVersion = other.APIVersion
	}
	return id == other
}

// Entry is one entry of managedFields. It is not safe for concurrent use.
type Entry struct {
	ID
	stored tree.Object
	fields *fieldpath.Set // parsed on first use, since most writes need only the IDs
}

// Entries is the managedFields of an object.
type Entries []*Entry

// Of returns the entries of obj, which may be nil.
func Of(obj tree.Object) Entries {
	var entries Entries
	for _, stored := range tree.Maps(obj, "metadata", "managedFields") {
		entries = append(entries, &Entry{stored: stored, ID: ID{
			Manager:     tree.String(stored, "manager"),
			Applied:     tree.String(stored, "operation") == string(metav1.ManagedFieldsOperationApply),
			Subresource: tree.String(stored, "subresource"),
			APIVersion:  tree.String(stored, "apiVersion"),
		}})
	}
	return entries
}

// Fields returns what the entry owns. One that cannot be parsed owns nothing.
func (e *Entry) Fields() *fieldpath.Set {
	if e.fields == nil {
		e.fields = fieldpath.NewSet()
		if data, err := json.Marshal(e.stored["fieldsV1"]); err != nil || e.fields.FromJSON(bytes.NewReader(data)) != nil {
			e.fields = fieldpath.NewSet()
		}
	}
	return e.fields
}

// Owned returns what the entry owns, from the top of the object.
func (e *Entry) Owned() Owned { return Owned{below: e.Fields()} }

// IsStatus reports whether the entry comes from writes to the status subresource.
func (e *Entry) IsStatus() bool { return e.Subresource == "status" }

// Where returns the entries that match.
func (es Entries) Where(match func(*Entry) bool) Entries {
	var found Entries
	for _, e := range es {
		if match(e) {
			found = append(found, e)
		}
	}
	return found
}

// Others returns the entries of managers other than this one, without those for status.
func (es Entries) Others(manager string) Entries {
	return es.Where(func(e *Entry) bool { return e.Manager != manager && !e.IsStatus() })
}

// Appliers returns the entries of the server-side appliers other than manager.
func (es Entries) Appliers(manager string) Entries {
	return es.Others(manager).Where(func(e *Entry) bool { return e.Applied })
}

// Managers returns the sorted names of the managers.
func (es Entries) Managers() []string {
	var names []string
	for _, e := range es {
		names = append(names, e.Manager)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Fields returns what any of the entries owns.
func (es Entries) Fields() *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, e := range es {
		all = all.Union(e.Fields())
	}
	return all
}

// Owned returns what any of the entries owns, from the top of the object.
func (es Entries) Owned() Owned { return Owned{below: es.Fields()} }

// Owns reports whether any of the entries owns something at or below a field. It gives the
// answer of Owned().At(names...).Any() without parsing the entries, so every object can afford it.
func (es Entries) Owns(names ...string) bool {
	path := []string{"fieldsV1"}
	for _, name := range names {
		path = append(path, "f:"+name)
	}
	return slices.ContainsFunc(es, func(e *Entry) bool { return tree.Map(e.stored, path...) != nil })
}

// FieldsOf returns what the entry with an ID owns, which is nothing if there is none.
func (es Entries) FieldsOf(id ID) *fieldpath.Set {
	return es.Where(func(e *Entry) bool { return e.same(id) }).Fields()
}

// With returns the entries with the one for id owning just these fields. One that owns nothing is left out.
func (es Entries) With(id ID, fields *fieldpath.Set) Entries {
	at := slices.IndexFunc(es, func(e *Entry) bool { return e.same(id) })
	switch {
	case at < 0 && fields.Empty(), at >= 0 && es[at].ID == id && es[at].Fields().Equals(fields):
		return es
	case at < 0:
		return append(slices.Clone(es), newEntry(id, fields, nil))
	case fields.Empty():
		return slices.Delete(slices.Clone(es), at, at+1)
	}
	out := slices.Clone(es)
	out[at] = newEntry(id, fields, es[at].stored["time"]) // An applier's entry moves to the version of id, as at its own apply.
	return out
}

// Add returns the entries with the one for id owning these fields as well.
func (es Entries) Add(id ID, fields *fieldpath.Set) Entries {
	return es.With(id, es.FieldsOf(id).Union(fields))
}

func newEntry(id ID, fields *fieldpath.Set, time any) *Entry {
	data, _ := fields.ToJSON() // a set that was parsed from JSON, or built from a tree, always encodes
	fieldsV1, _ := tree.Decode(data)
	stored := tree.Object{
		"manager": id.Manager, "operation": string(metav1.ManagedFieldsOperationUpdate),
		"apiVersion": id.APIVersion, "fieldsType": "FieldsV1", "fieldsV1": fieldsV1,
	}
	if id.Applied {
		stored["operation"] = string(metav1.ManagedFieldsOperationApply)
	}
	if id.Subresource != "" {
		stored["subresource"] = id.Subresource
	}
	if time != nil {
		stored["time"] = time
	}
	return &Entry{ID: id, stored: stored, fields: fields}
}

// Store returns obj with these entries. The server reads an empty list as an order to stop
// tracking the object, and then gives the next applier a conflict on every field. So where no
// entry is left, Store writes one that owns only the name.
func (es Entries) Store(obj tree.Object) tree.Object {
	if len(es) == 0 && len(Of(obj)) == 0 {
		return obj
	}
	if len(es) == 0 {
		id := ID{Manager: untracked, APIVersion: tree.String(obj, "apiVersion")}
		es = es.With(id, fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name")))
	}
	list := make([]any, len(es))
	for i, e := range es {
		list[i] = e.stored
	}
	return tree.With(obj, list, "metadata", "managedFields")
}

// Cleared returns obj with the one empty entry that orders the server to stop tracking it. It is for dry runs alone.
func Cleared(obj tree.Object) tree.Object {
	return tree.With(obj, []any{tree.Object{}}, "metadata", "managedFields")
}

// untracked is the server's own name for the owner of fields whose writer it does not know.
const untracked = "before-first-apply"

// Same reports whether both give the same fields to the same managers. It ignores times and status.
func (es Entries) Same(other Entries) bool {
	notStatus := func(e *Entry) bool { return !e.IsStatus() }
	es, other = es.Where(notStatus), other.Where(notStatus)
	return len(es) == len(other) && !slices.ContainsFunc(es, func(e *Entry) bool {
		return !slices.ContainsFunc(other, func(o *Entry) bool {
			return e.same(o.ID) && tree.Equal(e.stored["fieldsV1"], o.stored["fieldsV1"])
		})
	})
}
