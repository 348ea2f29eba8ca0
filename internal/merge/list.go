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
		m.enter(Step{Key: keys[i], Entry: live[w.at]})
		have, reassigned := withoutReassigned(f.Key, live[w.at], w.entry, intent)
		merged, differs := m.value(f.Elem, have, w.entry, entryFields(f.Key, was, liveKeys[w.at], keys[i]))
		m.leave()
		wanted[i].entry = merged
		outOfOrder := w.at < last && !f.Key.Unordered
		changed, last = changed || differs || reassigned || outOfOrder, w.at
	}
	gone, rest := make([]bool, len(live)), live
	for i, key := range liveKeys {
		if taken[i] || !wasDeclared(f.Key, live[i], key, keys, was) {
			continue
		}
		m.enter(Step{Key: key, Entry: live[i]})
		if gone[i] = !m.isShared(); gone[i] {
			changed = true
		} else if entry, ok := live[i].(tree.Object); ok {
			if left, differs := m.object(f.Elem, entry, nil, entryFields(f.Key, was, key, key)); differs {
				rest, changed = slices.Clone(rest), true
				rest[i] = left
			}
		}
		m.leave()
	}
	if !changed {
		return live, false
	}
	return arrange(rest, wanted, gone, !f.Key.Unordered), true
}

// entryFields returns what was declared of an entry. Of one that was found by
// its alternate, the key is among it, so that it is put right.
func entryFields(key *schema.Key, was record.Fields, liveKey, declaredKey string) record.Fields {
	fields, _ := was.Lookup(liveKey)
	if liveKey == declaredKey {
		return fields
	}
	own, _ := was.Lookup(declaredKey)
	return fields.Union(withKey(key, own))
}

// wasDeclared reports whether a live entry that the intent lacks was declared, perhaps
// under a key that has been edited since, or overrides one that is or was.
func wasDeclared(key *schema.Key, entry any, name string, declared []string, was record.Fields) bool {
	recorded := func(name string) bool {
		_, ok := was.Lookup(name)
		return ok
	}
	if first := keyOf(key, entry); key.LastWins && (recorded(first) || slices.Contains(declared, first)) {
		return true
	}
	return recorded(name) || key.Alternate != "" && recorded(alternateMark+alternateOf(key, entry))
}

// withoutReassigned returns a live entry less an allocation that another entry of the intent declares.
func withoutReassigned(key *schema.Key, live, declared any, intent []any) (any, bool) {
	allocation := func(entry any) any {
		fields, _ := entry.(tree.Object)
		return fields[key.Allocated]
	}
	claims := func(other any) bool { return allocation(other) == allocation(live) }
	isLeftToServer := key.Allocated != "" && allocation(live) != nil && allocation(declared) == nil
	if !isLeftToServer || !slices.ContainsFunc(intent, claims) {
		return live, false
	}
	return tree.Without(live.(tree.Object), key.Allocated), true
}

func alternateOf(key *schema.Key, entry any) string {
	fields, _ := entry.(tree.Object)
	return tree.String(fields, key.Alternate)
}

// hasAlternate reports whether an entry can be found by something other than its key.
func hasAlternate(key *schema.Key, entry any) bool {
	return key.Alternate != "" && (key.BlankAlternate || alternateOf(key, entry) != "")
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
	for i, w := range wanted {
		if w.at >= 0 || !hasAlternate(key, w.entry) {
			continue
		}
		for at, entry := range live {
			if !taken[at] && alternateOf(key, entry) == alternateOf(key, w.entry) {
				wanted[i].at, taken[at] = at, true
				break
			}
		}
	}
	return wanted, taken
}
