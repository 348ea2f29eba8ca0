package merge

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file translates between the two ways of naming fields: a record's, and that of managedFields.
// They key lists differently, and managedFields has no names inside what is one value to the server.

// appliedFields names what appliers own of live, as a record would.
func appliedFields(root *schema.Field, live tree.Object, applied managed.Owned) record.Fields {
	if !applied.Any() {
		return nil
	}
	return ownedFields(root, live, applied, managed.Of(live).Owned())
}

// ownedFields names what is owned of a live value, as a record would. all is what any manager owns there.
func ownedFields(f *schema.Field, live any, owned, all managed.Owned) record.Fields {
	if owned.IsLeaf() && isOneValue(f, live, all) {
		return everyField(f, live)
	}
	fields := record.Fields{}
	switch live := live.(type) {
	case tree.Object:
		for name, value := range live {
			if member := owned.Field(name); member.Any() && !f.Field(name).Ignored {
				fields[name] = ownedFields(f.Field(name), value, member, all.Field(name))
			}
		}
	case []any:
		if f.Key == nil {
			break
		}
		for i, key := range keysOf(f.Key, live) {
			if entry := owned.Entry(live[i]); entry.Self {
				fields[key] = withoutKey(f.Key, ownedFields(f.Elem, live[i], entry, all.Entry(live[i])))
			}
		}
	}
	return fields
}

// isOneValue reports whether server-side apply treats a value as a whole. Only a CRD knows that of
// an object in a custom resource, so there it is so when managedFields names the object and none of its members.
func isOneValue(f *schema.Field, value any, all managed.Owned) bool {
	if _, isObject := value.(tree.Object); isObject && f.Shape != schema.Any {
		return f.Atomic
	}
	return all.IsLeaf()
}

// everyField is fieldsOf without the digest of a list that is one value. A digest
// would say that what live has in that list is what was declared.
func everyField(f *schema.Field, value any) record.Fields {
	switch value := value.(type) {
	case tree.Object:
		fields := record.Fields{}
		for name, member := range value {
			fields[name] = everyField(f.Field(name), member)
		}
		return fields
	case []any:
		if f.Key != nil {
			return fieldsOf(f, value)
		}
	}
	return nil
}

// declaredSet names the fields of an intent that live has, as server-side apply would have.
// It takes the names of list entries from all, which is what any manager owns of live.
func declaredSet(root *schema.Field, intent, live tree.Object, all managed.Owned) *fieldpath.Set {
	intent = tree.Without(tree.Without(intent, "metadata", "name"), "metadata", "namespace")
	intent = tree.Without(tree.Without(intent, "apiVersion"), "kind")
	b := setBuilder{set: fieldpath.NewSet()}
	b.members(nil, root, intent, live, all)
	return b.set
}

type setBuilder struct{ set *fieldpath.Set }

func (b setBuilder) value(path fieldpath.Path, f *schema.Field, intent, live any, all managed.Owned) {
	members, isObject := intent.(tree.Object)
	entries, isList := intent.([]any)
	switch {
	case isObject && len(members) > 0 && !isOneValue(f, live, all):
		liveMembers, _ := live.(tree.Object)
		b.members(path, f, members, liveMembers, all)
	case isList && all.HasMembers():
		b.entries(path, f, entries, asList(live), all)
	case isList && f.Merges:
		// The server names its entries, and nobody owns one to take the names from.
	default:
		b.set.Insert(path)
	}
}

func (b setBuilder) members(path fieldpath.Path, parent *schema.Field, intent, live tree.Object, all managed.Owned) {
	intent, _ = withoutOverruled(parent, intent)
	for name, want := range intent {
		if have, present := live[name]; present {
			b.value(extended(path, fieldpath.FieldNameElement(name)), parent.Field(name), want, have, all.Field(name))
		}
	}
}

func (b setBuilder) entries(path fieldpath.Path, f *schema.Field, intent, live []any, all managed.Owned) {
	for _, have := range live {
		element, named := all.ElementOf(have)
		if !named {
			continue
		}
		key := managed.KeyFields(element)
		at := slices.IndexFunc(intent, func(want any) bool { return isSameEntry(f, key, want, have) })
		if at < 0 {
			continue
		}
		entryPath := extended(path, element)
		b.set.Insert(entryPath)
		if members, isObject := intent[at].(tree.Object); isObject && !f.Elem.Atomic {
			b.members(entryPath, f.Elem, members, have.(tree.Object), all.Entry(have))
		}
	}
}

// isSameEntry compares a declared entry with a live one, by davit's key for the list or else by the server's.
func isSameEntry(f *schema.Field, serverKey []string, want, have any) bool {
	switch {
	case f.Key != nil:
		return keyOf(f.Key, want) == keyOf(f.Key, have)
	case serverKey != nil:
		return hasSameKey(serverKey, want, have)
	}
	return tree.Equal(want, have)
}

func extended(path fieldpath.Path, element fieldpath.PathElement) fieldpath.Path {
	return append(slices.Clip(path), element)
}

// recordedValues returns the part of a value that a record names. A record has no names inside a list
// that is one value, so such a list is taken whole, less the entries that isOthers reports.
func recordedValues(path Path, f *schema.Field, value any, fields record.Fields, isOthers func(list Path, entry any, fields record.Fields) bool) any {
	switch value := value.(type) {
	case tree.Object:
		out := tree.Object{}
		for name, member := range value {
			if sub, ok := fields.Lookup(name); ok {
				out[name] = recordedValues(path.Field(name), f.Field(name), member, sub, isOthers)
			}
		}
		return out
	case []any:
		if f.Key == nil {
			return slices.DeleteFunc(slices.Clone(value), func(entry any) bool { return isOthers(path, entry, fields) })
		}
		out := []any{}
		for i, key := range keysOf(f.Key, value) {
			if sub, ok := fields.Lookup(key); ok {
				entryPath := append(slices.Clip(path), Step{Key: key, Entry: value[i]})
				out = append(out, recordedValues(entryPath, f.Elem, value[i], withKey(f.Key, sub), isOthers))
			}
		}
		return out
	}
	return value
}
