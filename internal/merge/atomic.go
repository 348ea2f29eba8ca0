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
	if gone == nil {
		return intent, true
	}
	return arrange(live, wanted, gone, true), true
}

// restIsDefaults reports whether what live has beyond the intent may stay. It may
// not if a field may have left the intent, or if another writer has added one.
func (m *merger) restIsDefaults(f *schema.Field, live, intent []any, was record.Fields) bool {
	shape, nested := shapeOf(intent)
	if _, same := was.Lookup(shape); nested && !same {
		return tree.Equal(live, intent)
	}
	return !hasAdditions(f, intent, live) || !m.owners.foreign(m.path, m.manager)
}

// hasAdditions reports whether have, which covers want, has a field that the server does not default.
func hasAdditions(f *schema.Field, want, have any) bool {
	if f.Shape == schema.Any || f.Defaulted && f.Shape != schema.List {
		return false
	}
	switch have := have.(type) {
	case tree.Object:
		declared, _ := want.(tree.Object)
		for name, v := range have {
			member := f.Field(name)
			_, ok := declared[name]
			inner := ok || member.Shape == schema.Struct && !member.Pointer
			if !member.Ignored && (inner && hasAdditions(member, declared[name], v) ||
				!inner && !member.Defaulted && !member.Omits(v) && member.Shape != schema.Any) {
				return true
			}
		}
	case []any:
		return !slices.EqualFunc(asList(want), have, func(w, h any) bool { return !hasAdditions(f.Elem, w, h) })
	}
	return false
}

// ownEntries leaves out the entries that others added to a custom resource's
// list. It can tell only where the CRD keys the list, so that managedFields
// names each entry's owner. When there are such entries it also returns how to
// put the intent among them.
func (m *merger) ownEntries(f *schema.Field, live, intent []any, was record.Fields) (own []any, wanted []placed, gone []bool) {
	if f.Shape != schema.Any || f.Opaque || len(live) == 0 {
		return live, nil, nil
	}
	key := m.owners.keyOfList(m.path)
	if key == nil {
		return live, nil, nil
	}
	wanted, gone = make([]placed, len(intent)), make([]bool, len(live))
	for i, entry := range intent {
		// A key field that the intent leaves to its default matches any value.
		wanted[i] = placed{entry, slices.IndexFunc(live, func(other any) bool {
			declared, _ := entry.(tree.Object)
			fields, _ := other.(tree.Object)
			return !slices.ContainsFunc(key, func(name string) bool { return declared[name] != nil && !tree.Equal(declared[name], fields[name]) })
		})}
		if at := wanted[i].at; at >= 0 && !gone[at] {
			gone[at] = true
		} else {
			wanted[i].at = -1
		}
	}
	for at, entry := range live {
		_, recorded := was.Lookup(entryName(entry))
		if gone[at] = gone[at] || recorded || !m.owners.addedEntry(m.path, entry, m.manager); gone[at] {
			own = append(own, entry)
		}
	}
	if len(own) == len(live) {
		return live, nil, nil
	}
	return own, wanted, gone
}

// covers reports whether have holds all that want says. Lists must have the same length.
func covers(f *schema.Field, want, have any) bool {
	switch want := want.(type) {
	case tree.Object:
		fields, ok := have.(tree.Object)
		for name, v := range want {
			member := f.Field(name)
			got, present := fields[name]
			absent := !present && (member.Omits(v) || member.Opaque && tree.IsZero(v))
			if v != nil && !absent && !covers(member, v, got) {
				return false
			}
		}
		return ok
	case []any:
		entries, ok := have.([]any)
		return (ok || f.Shape != schema.Any) && slices.EqualFunc(want, entries, func(w, h any) bool { return covers(f.Elem, w, h) })
	}
	return f.Same(want, have)
}
