package merge

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// keysOf names each entry of a list, as in "port=53,protocol=UDP". A repeat
// gets its count, as in "name=MODE#2". Records store these names.
func keysOf(key *schema.Key, list []any) []string {
	keys := make([]string, len(list))
	seen := make(map[string]int, len(list))
	for i, entry := range list {
		name := keyOf(key, entry)
		if seen[name]++; seen[name] > 1 {
			name += "#" + strconv.Itoa(seen[name])
		}
		keys[i] = name
	}
	return keys
}

func keyOf(key *schema.Key, entry any) string {
	fields, ok := entry.(tree.Object)
	if !ok {
		return "=" + keyText(entry)
	}
	var name string
	for i, field := range key.Fields {
		v := fields[field]
		if tree.IsZero(v) {
			v = key.Defaults[field]
		}
		if i > 0 {
			name += ","
		}
		name += field + "=" + keyText(v)
	}
	return name
}

func keyText(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		if strings.ContainsAny(v, `#,"`) {
			return strconv.Quote(v)
		}
		return v
	}
	return fmt.Sprint(v)
}

func indexOf(keys []string) map[string]int {
	index := make(map[string]int, len(keys))
	for i, key := range keys {
		index[key] = i
	}
	return index
}

// placed is an entry that belongs in a list, and the index it has there now, or -1.
type placed struct {
	entry any
	at    int
}

// arrange puts the wanted entries into a list. Entries that are neither wanted
// nor gone keep their place. With ordered, the wanted ones fill their places in
// the order given. A new entry follows the wanted one before it.
func arrange(list []any, wanted []placed, gone []bool, ordered bool) []any {
	var leading []any
	var groups [][]any // each entry that has a place, with the new ones after it
	var places []int
	for _, w := range wanted {
		switch {
		case w.at >= 0:
			groups, places = append(groups, []any{w.entry}), append(places, w.at)
		case groups == nil:
			leading = append(leading, w.entry)
		default:
			groups[len(groups)-1] = append(groups[len(groups)-1], w.entry)
		}
	}
	if ordered {
		slices.Sort(places)
	}
	filled := make([][]any, len(list))
	for i, at := range places {
		filled[at] = groups[i]
	}
	out := make([]any, 0, len(list)+len(wanted))
	for i, entry := range list {
		if filled[i] == nil && !gone[i] {
			out = append(out, entry)
			continue
		}
		out, leading = append(append(out, leading...), filled[i]...), nil
	}
	return append(out, leading...)
}

// keyed merges a list entry by entry.
func (m *merger) keyed(f *schema.Field, live, intent []any, was record.Fields) ([]any, bool) {
	liveKeys, keys := keysOf(f.Key, live), keysOf(f.Key, intent)
	wanted, taken := match(f.Key, live, intent, liveKeys, keys)
	changed, last := false, -1
	for i, w := range wanted {
		if w.at < 0 {
			changed = true
			continue
		}
		before, _ := was.Lookup(liveKeys[w.at])
		if liveKeys[w.at] != keys[i] { // found by its alternate, so the key itself is put right
			own, _ := was.Lookup(keys[i])
			before = before.Union(own)
			for _, name := range f.Key.Fields {
				before = before.Union(only([]string{name}))
			}
		}
		m.path = append(m.path, Step{Key: keys[i], Entry: live[w.at]})
		merged, differs := m.value(f.Elem, live[w.at], w.entry, before)
		m.path = m.path[:len(m.path)-1]
		wanted[i].entry = merged
		changed, last = changed || differs || w.at < last && !f.Key.Unordered, w.at
	}
	gone := make([]bool, len(live))
	for i, key := range liveKeys {
		if !taken[i] {
			_, recorded := was.Lookup(key)
			gone[i] = recorded || f.Key.LastWins && slices.Contains(keys, keyOf(f.Key, live[i]))
			changed = changed || gone[i]
		}
	}
	if !changed {
		return live, false
	}
	return arrange(live, wanted, gone, !f.Key.Unordered), true
}

// match finds the live entry of each declared one, by key or else by its alternate.
func match(key *schema.Key, live, intent []any, liveKeys, keys []string) (wanted []placed, taken []bool) {
	wanted, taken = make([]placed, len(intent)), make([]bool, len(live))
	index := indexOf(liveKeys)
	for i, name := range keys {
		wanted[i] = placed{intent[i], -1}
		if at, ok := index[name]; ok {
			wanted[i].at, taken[at] = at, true
		}
	}
	alternate := func(entry any) string {
		fields, _ := entry.(tree.Object)
		return tree.String(fields, key.Alternate)
	}
	for i, w := range wanted {
		if w.at >= 0 || key.Alternate == "" || alternate(w.entry) == "" && !key.BlankAlternate {
			continue
		}
		for at, entry := range live {
			if !taken[at] && alternate(entry) == alternate(w.entry) {
				wanted[i].at, taken[at] = at, true
				break
			}
		}
	}
	return wanted, taken
}

// atomic merges a list that is one value.
func (m *merger) atomic(f *schema.Field, live, intent []any, was record.Fields) ([]any, bool) {
	own, wanted, gone := m.ownEntries(f, live, intent, was)
	shape, _ := shapeOf(intent)
	_, sameShape := was.Lookup(shape)
	if covers(f, intent, own) && (sameShape || covers(f, own, intent)) {
		return live, false
	}
	if wanted == nil {
		return intent, true
	}
	return arrange(live, wanted, gone, true), true
}

// ownEntries leaves out the entries that others added to a custom resource's
// list. It can tell only where the CRD keys the list, so that managedFields
// names each entry's owner, and where entries have names for the record to hold.
// When there are such entries it also returns how to put the intent among them.
func (m *merger) ownEntries(f *schema.Field, live, intent []any, was record.Fields) (own []any, wanted []placed, gone []bool) {
	if f.Shape != schema.Any || f.Opaque || len(live) == 0 {
		return live, nil, nil
	}
	declared := make(map[string]int, len(intent))
	for i, entry := range intent {
		declared[entryName(entry)] = i
		wanted = append(wanted, placed{entry, -1})
	}
	gone = make([]bool, len(live))
	for at, entry := range live {
		name := entryName(entry)
		i, isDeclared := declared[name]
		_, recorded := was.Lookup(name)
		if name != "" && !isDeclared && !recorded && m.owners.foreign(append(m.path, Step{Entry: entry}), m.manager) {
			continue
		}
		own, gone[at] = append(own, entry), true
		if isDeclared {
			wanted[i].at = at
		}
	}
	if len(own) == len(live) {
		return live, nil, nil
	}
	return own, append([]placed{}, wanted...), gone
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
		entries, _ := have.([]any)
		return slices.EqualFunc(want, entries, func(w, h any) bool { return covers(f.Elem, w, h) })
	}
	return f.Same(want, have)
}
