package merge

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file moves the ownership of fields between davit and other tools.

// takenOver is an object once the ownership of some managers has passed to davit. No value in it has changed.
type takenOver struct {
	object   tree.Object
	entries  managed.Entries // those of object
	fields   record.Fields   // what those managers declared
	managers []string
	changed  bool
}

// takeOver gives the fields of the named managers to this one, and removes what they keep of their declarations.
func (d *Declaration) takeOver(live tree.Object, managers []string) (takenOver, error) {
	t := takenOver{object: live, entries: managed.Of(live)}
	if len(managers) == 0 {
		return t, nil
	}
	isTaken := func(e *managed.Entry) bool {
		// Once this manager has taken over from itself, what else it has written comes from davit's own edits, which outlive a declaration.
		isDavits := d.isOwnEntry(e) && d.IsRecordedIn(live) && tree.Annotation(live, record.TookOverKey(d.manager)) != ""
		return e.Subresource == "" && !isDavits && marks.Covers(managers, e.Manager)
	}
	all, content := t.entries, schema.Content(live)
	t.managers = all.Where(isTaken).Managers()
	for _, e := range all.Where(isTaken) {
		fields := ownedFields(d.root, content, e.Owned(), all.Owned())
		if !e.Applied {
			fields = withoutServerStructs(d.root, content, fields)
		}
		if !d.isOwnEntry(e) {
			t.entries = t.entries.With(e.ID, fieldpath.NewSet()).Add(managed.ID{Manager: d.manager, APIVersion: versionToHold(e, live)}, e.Fields())
		}
		t.fields, t.changed = t.fields.Union(withMoved(fields, live)), true
	}
	if t.changed {
		t.object = t.entries.Store(t.object)
	}
	if marks.Covers(managers, marks.ClientSideApply) {
		t.removeAnnotation(schema.LastApplied)
	}
	for _, name := range managers {
		key := record.Key(name)
		if key == d.key || tree.At(live, "metadata", "annotations", key) == nil {
			continue
		}
		fields, err := recorded(live, key)
		if err != nil {
			return t, err
		}
		t.fields = t.fields.Union(fields)
		t.removeAnnotation(key)
	}
	return t, nil
}

// versionToHold is the version in which this manager holds the fields of an entry that it takes. A CRD may have dropped that
// entry's version, and the server then accepts no managedFields that still name it.
func versionToHold(taken *managed.Entry, live tree.Object) string {
	if meta.IDOf(live).IsBuiltin() {
		return taken.APIVersion
	}
	return tree.String(live, "apiVersion")
}

// WithTakeOverNoted returns target with the mark that keeps a take-over from this manager's own name from happening twice.
func (d *Declaration) WithTakeOverNoted(target tree.Object, managers []string) tree.Object {
	if !marks.Covers(managers, d.manager) || tree.Annotation(target, record.TookOverKey(d.manager)) != "" {
		return target
	}
	return tree.With(target, "true", "metadata", "annotations", record.TookOverKey(d.manager))
}

func (t *takenOver) removeAnnotation(key string) {
	if tree.At(t.object, "metadata", "annotations", key) != nil {
		t.object, t.changed = tree.Without(t.object, "metadata", "annotations", key), true
	}
}

// withoutServerStructs leaves out the structs that an updater owns only because the server made them
// on its behalf. Dropping one would take along what a third party has set in it since.
func withoutServerStructs(f *schema.Field, live any, fields record.Fields) record.Fields {
	switch live := live.(type) {
	case tree.Object:
		for name, sub := range fields {
			member := f.Field(name)
			members, _ := live[name].(tree.Object)
			if fields[name] = withoutServerStructs(member, live[name], sub); member.IsMadeByServer() && areDefaults(member, members, sub) {
				delete(fields, name)
			}
		}
	case []any:
		if f.Key != nil {
			for i, key := range keysOf(f.Key, live) {
				withoutServerStructs(f.Elem, live[i], fields[key])
			}
		}
	}
	return fields
}

func areDefaults(f *schema.Field, obj tree.Object, fields record.Fields) bool {
	for name := range fields {
		if !f.IsDefault(obj, name) {
			return false
		}
	}
	return true
}

// shareOwnership makes this manager's entry say, of the fields that matter to server-side appliers, just
// what it declares. The server gives an updater only what it changes, and takes nothing back while the value
// stays. Without this, an applier would remove a field that davit declares too, and never one that davit has dropped.
func (d *Declaration) shareOwnership(entries managed.Entries, live tree.Object) managed.Entries {
	appliers := entries.Appliers(d.manager)
	if len(appliers) == 0 {
		return entries
	}
	declared := declaredSet(d.root, d.intent, live, entries.Owned())
	for _, e := range entries.Where(d.isOwnEntry) {
		entries = entries.With(e.ID, managed.Released(e.Fields(), declared, appliers))
	}
	return entries.Add(managed.ID{Manager: d.manager, APIVersion: tree.String(live, "apiVersion")}, declared)
}

func (d *Declaration) isOwnEntry(e *managed.Entry) bool {
	return e.Manager == d.manager && !e.Applied && e.Subresource == ""
}

// Disowned returns live without the record and the ownership of one of davit's field managers. The fields
// that it declared pass to heir, as if heir had applied them. With no heir they belong to nobody.
func Disowned(live tree.Object, manager, heir string) (tree.Object, error) {
	entries, key := managed.Of(live), record.Key(manager)
	rest := entries.Where(func(e *managed.Entry) bool { return e.Manager != manager || e.Subresource != "" })
	if heir != "" && tree.Annotation(live, key) != "" {
		fields, err := recorded(live, key)
		if err != nil {
			return nil, err
		}
		root, others := schema.For(tree.GVK(live)), ownersOf(entries, manager)
		intent := recordedValues(nil, root, live, fields, func(list Path, entry any, fields record.Fields) bool {
			_, isRecorded := fields.Lookup(entryName(entry))
			return !isRecorded && others.hasAddedEntry(list, entry)
		})
		id := managed.ID{Manager: heir, Applied: heir != marks.ClientSideApply, APIVersion: tree.String(live, "apiVersion")}
		rest = rest.Add(id, declaredSet(root, intent.(tree.Object), live, entries.Owned()))
	}
	live = tree.Without(live, "metadata", "annotations", record.TookOverKey(manager))
	return rest.Store(tree.Without(live, "metadata", "annotations", key)), nil
}

// Leftover lists the fields that another tool declared and the intent does not.
type Leftover struct {
	Manager string
	Fields  []string
}

// Leftovers returns what a take-over of the tools that deployed live would remove from the target of a merge.
func (d *Declaration) Leftovers(live, target tree.Object, o Options) []Leftover {
	var leftovers []Leftover
	entries := managed.Of(live)
	deployers := entries.Others(d.manager).Where(func(e *managed.Entry) bool {
		return e.Subresource == "" && !marks.Covers(o.TakeOver, e.Manager) && d.isDeployer(e, entries, live, o)
	})
	for _, manager := range deployers.Managers() {
		taking := o
		taking.TakeOver = append(slices.Clip(o.TakeOver), manager)
		result, _ := d.Merge(live, taking) // an error is for the take-over to report
		if result.Target == nil {
			continue
		}
		removed := slices.DeleteFunc(removals(target, result.Target), isMark)
		if len(removed) > 0 {
			leftovers = append(leftovers, Leftover{manager, names(removed)})
		}
	}
	return leftovers
}

// isDeployer tells a tool that deployed the whole object from a writer that only adds to it.
func (d *Declaration) isDeployer(e *managed.Entry, all managed.Entries, live tree.Object, o Options) bool {
	switch {
	case o.RespectOwners:
		return false
	case marks.IsDeployTool(e.Manager), marks.EmbedsHelm(e):
		return true
	case !e.Applied:
		return e.Manager == marks.KubectlCreate && !d.IsRecordedIn(live)
	case d.IsRecordedIn(live):
		return e.Manager == marks.Kubectl && d.declaresSameValue(e, all, live)
	}
	return len(all.Others(d.manager)) == 1 || d.declaresSameValue(e, all, live)
}

// declaresSameValue reports whether an entry owns a value that the intent declares too, other than the key of a list entry.
func (d *Declaration) declaresSameValue(e *managed.Entry, all managed.Entries, live tree.Object) bool {
	found := false
	declaredSet(d.root, d.intent, live, all.Owned()).Intersection(e.Fields()).Iterate(func(path fieldpath.Path) {
		last := path[len(path)-1].FieldName
		isKey := last == nil || len(path) > 1 && slices.Contains(managed.KeyFields(path[len(path)-2]), *last)
		found = found || !isKey
	})
	return found
}

func isMark(path Path) bool {
	return len(path) == 3 && path[0].Field == "metadata" && marks.IsMark(path[2].Field)
}
