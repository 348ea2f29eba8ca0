package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// atomic merges a list that is one value.
func (m *merger) atomic(f *schema.Field, live, intent []any, was record.Fields) ([]any, bool) {
	own, wanted, gone := m.ownEntries(f, live, intent, was)
	if covers(f, intent, own) && m.restIsDefaults(f, own, intent, was) {
		return live, false
	}
	merged := intent
	if gone != nil {
		merged = arrange(live, wanted, gone, true)
	}
	// To the server the list may be a set, or keyed by a CRD, and then appliers own parts of it.
	if applied := m.path.in(m.respected); applied.HasMembers() {
		merged = asList(applied.Keep(merged, live))
		return merged, !tree.Equal(merged, live)
	}
	return merged, true
}

// restIsDefaults reports whether what live has beyond the intent may stay. It may
// not if a field may have left the intent, or if another writer has added one.
func (m *merger) restIsDefaults(f *schema.Field, live, intent []any, was record.Fields) bool {
	shape, nested := shapeOf(intent)
	if _, same := was.Lookup(shape); nested && !same {
		return tree.Equal(live, intent)
	}
	return !hasAdditions(f, intent, live) || !m.owners.isForeign(m.path)
}

// hasAdditions reports whether have, which covers want, has a field that the server does not default.
func hasAdditions(f *schema.Field, want, have any) bool {
	if f.Shape == schema.Any || f.Defaulted && f.Shape != schema.List {
		return false
	}
	switch have := have.(type) {
	case tree.Object:
		declared, _ := want.(tree.Object)
		for name, value := range have {
			if isAddition(f.Field(name), declared, name, value) {
				return true
			}
		}
	case []any:
		declared := asList(want)
		return !slices.EqualFunc(declared, withoutAppended(f, have, len(declared)), func(w, h any) bool { return !hasAdditions(f.Elem, w, h) })
	}
	return false
}

// isAddition reports whether a live member is, or holds, something that is neither declared nor a default.
func isAddition(f *schema.Field, declared tree.Object, name string, value any) bool {
	want, isDeclared := declared[name]
	switch {
	case f.Ignored:
		return false
	case isDeclared || f.Shape == schema.Struct && !f.Pointer:
		return hasAdditions(f, want, value)
	}
	return !f.Defaulted && !f.Omits(value) && f.Shape != schema.Any
}

// withoutAppended returns a list less what the server may have put after its declared entries.
func withoutAppended(f *schema.Field, list []any, declared int) []any {
	if f.Appended && declared > 0 && len(list) > declared {
		return list[:declared]
	}
	return list
}

// ownEntries leaves out the entries that others added to a custom resource's
// list. It can tell only where the CRD keys the list, so that managedFields
// names each entry's owner. When there are such entries it also returns how to
// put the intent among them.
func (m *merger) ownEntries(f *schema.Field, live, intent []any, was record.Fields) (own []any, wanted []placed, gone []bool) {
	if f.Shape != schema.Any || f.Opaque || len(live) == 0 {
		return live, nil, nil
	}
	key := m.owners.keyOfSharedList(m.path)
	if key == nil {
		return live, nil, nil
	}
	wanted, gone = make([]placed, len(intent)), make([]bool, len(live))
	for i, entry := range intent {
		wanted[i] = placed{entry, -1}
		at := slices.IndexFunc(live, func(other any) bool { return hasSameKey(key, entry, other) })
		if at >= 0 && !gone[at] {
			wanted[i].at, gone[at] = at, true
		}
	}
	for at, entry := range live {
		if gone[at] = gone[at] || !m.isOthersEntry(entry, was); gone[at] {
			own = append(own, entry)
		}
	}
	if len(own) == len(live) {
		return live, nil, nil
	}
	return own, wanted, gone
}

// hasSameKey compares two entries. A key field that the declared one leaves to its default matches any value.
func hasSameKey(key []string, declared, live any) bool {
	want, _ := declared.(tree.Object)
	have, _ := live.(tree.Object)
	return !slices.ContainsFunc(key, func(name string) bool { return want[name] != nil && !tree.Equal(want[name], have[name]) })
}

// isOthersEntry reports whether an undeclared entry of the list at the current path is another writer's.
func (m *merger) isOthersEntry(entry any, was record.Fields) bool {
	if _, recorded := was.Lookup(entryName(entry)); recorded {
		return false
	}
	return m.path.in(m.respected).Entry(entry).Self || m.owners.hasAddedEntry(m.path, entry)
}

// covers reports whether have holds all that want says. Lists must have the same length, but for what the server appends.
func covers(f *schema.Field, want, have any) bool {
	switch want := want.(type) {
	case tree.Object:
		fields, ok := have.(tree.Object)
		for name, v := range want {
			member := f.Field(name)
			got, present := fields[name]
			isLeftOut := !present && (member.Omits(v) || member.Opaque && tree.IsZero(v))
			if v != nil && !isLeftOut && !covers(member, v, got) {
				return false
			}
		}
		return ok
	case []any:
		entries, ok := have.([]any)
		if !ok && f.Shape == schema.Any {
			return false
		}
		return slices.EqualFunc(want, withoutAppended(f, entries, len(want)), func(w, h any) bool { return covers(f.Elem, w, h) })
	}
	return f.Same(want, have)
}
