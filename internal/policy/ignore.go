package policy

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// WithoutIgnored returns an intent less the fields that are left to others. That is what the record holds.
func (p Policy) WithoutIgnored(intent tree.Object) tree.Object {
	for _, path := range p.Ignore {
		intent, _ = path.remove(intent).(tree.Object)
	}
	return intent
}

// KeepIgnored returns target with each ignored field as live has it. Where live lacks
// the object or the list entry that holds one, that is being created, and the field is as intent declares it.
func (p Policy) KeepIgnored(target, live, intent tree.Object) tree.Object {
	kept := target
	if live == nil {
		live = intent
	}
	for _, path := range p.Ignore {
		kept, _ = path.copy(kept, live, intent).(tree.Object)
	}
	for key, value := range tree.Map(target, "metadata", "annotations") { // in case all annotations are ignored
		if record.IsKey(key) && tree.At(kept, "metadata", "annotations", key) != value {
			kept = tree.With(kept, value, "metadata", "annotations", key)
		}
	}
	return kept
}

// The functions below take and return values of a tree, where nil is an absent one.

func (s segment) picks(at int, entry any) bool {
	fields, _ := entry.(tree.Object)
	for key, want := range s.Keys {
		if fields[key] == nil || fmt.Sprint(fields[key]) != want {
			return false
		}
	}
	return s.Keys != nil || s.Index == everyEntry || s.Index == at
}

// counterpart returns the entry of another list that stands for one that s has picked, or nil.
func (s segment) counterpart(at int, entry, other any) any {
	list, _ := other.([]any)
	if s.Index == everyEntry {
		s = segment{Index: at}
		if fields, _ := entry.(tree.Object); fields["name"] != nil {
			s.Keys = map[string]string{"name": fmt.Sprint(fields["name"])}
		}
	}
	for i, candidate := range list {
		if s.picks(i, candidate) {
			return candidate
		}
	}
	return nil
}

func withField(parent tree.Object, name string, value any) any {
	d := tree.Draft{Object: parent}
	if value == nil {
		d.Remove(name)
	} else {
		d.Set(name, value)
	}
	if d.Object == nil {
		return nil
	}
	return d.Object
}

// remove leaves emptied parents in place, since a parent that is dropped takes others' fields along.
func (p Path) remove(value any) any {
	if len(p) == 0 || value == nil {
		return nil
	}
	if parent, ok := value.(tree.Object); ok && p[0].Field != "" {
		return withField(parent, p[0].Field, p[1:].remove(parent[p[0].Field]))
	}
	list, ok := value.([]any)
	if !ok || p[0].Field != "" {
		return value
	}
	rest := make([]any, 0, len(list))
	for i, entry := range list {
		if !p[0].picks(i, entry) {
			rest = append(rest, entry)
		} else if len(p) > 1 {
			rest = append(rest, p[1:].remove(entry))
		}
	}
	return rest
}

// copy returns target with what source has at the path, or else what fallback has in a list entry that source lacks.
func (p Path) copy(target, source, fallback any) any {
	if len(p) == 0 {
		return source
	}
	if name := p[0].Field; name != "" {
		parent, isObject := target.(tree.Object)
		if !isObject && target != nil {
			return target
		}
		from, _ := source.(tree.Object)
		declared, _ := fallback.(tree.Object)
		return withField(parent, name, p[1:].copy(parent[name], from[name], declared[name]))
	}
	list, isList := target.([]any)
	if len(p) == 1 && (isList || target == nil) {
		return p[0].copyEntries(list, source)
	}
	if !isList {
		return target
	}
	list = slices.Clone(list)
	for i, entry := range list {
		if !p[0].picks(i, entry) {
			continue
		}
		from, declared := p[0].counterpart(i, entry, source), p[0].counterpart(i, entry, fallback)
		if from == nil {
			from = declared
		}
		list[i] = p[1:].copy(entry, from, declared)
	}
	return list
}

// copyEntries returns a list in which the entries that s picks are those of source, each in its place there.
func (s segment) copyEntries(target []any, source any) any {
	var list []any
	for i, entry := range target {
		if !s.picks(i, entry) {
			list = append(list, entry)
		}
	}
	from, _ := source.([]any)
	for i, entry := range from {
		if s.picks(i, entry) {
			list = slices.Insert(list, min(i, len(list)), entry)
		}
	}
	if len(list) == 0 {
		return nil
	}
	return list
}
