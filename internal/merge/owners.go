package merge

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/tree"
)

// Step is a field or, when Field is empty, an entry of a list.
type Step struct {
	Field string
	Key   string
	Entry any
}

// Path leads from an object to one of its values.
type Path []Step

// String gives a form such as spec.containers[name=app].image.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch {
		case step.Field == "":
			text.WriteString("[" + strings.TrimPrefix(step.Key, "=") + "]")
		case strings.ContainsAny(step.Field, "./[]"):
			text.WriteString("[" + step.Field + "]")
		default:
			text.WriteString("." + step.Field)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// owners answers from an object's managedFields who wrote a field.
type owners struct{ live tree.Object }

func ownersOf(live tree.Object) *owners { return &owners{live} }

func (o *owners) entries() []tree.Object { return tree.Maps(o.live, "metadata", "managedFields") }

func (o *owners) unknown() bool { return len(o.entries()) == 0 }

// foreign reports whether another writer wrote at or below path. What kubectl
// apply owns of an adopted object was declared to it, or defaulted.
func (o *owners) foreign(path Path, manager string) bool {
	return slices.ContainsFunc(o.entries(), func(entry tree.Object) bool {
		return entry["manager"] != manager && entry["manager"] != clientSideApply && ownedAt(entry, path) != nil
	})
}

const clientSideApply = "kubectl-client-side-apply"

// keyOfList returns the key fields of the list at path, or nil if it has none.
func (o *owners) keyOfList(path Path) []string {
	for _, entry := range o.entries() {
		for name := range ownedAt(entry, path) {
			if key := entryKey(name); key != nil {
				return sortedNames(key)
			}
		}
	}
	return nil
}

// addedEntry reports whether another writer added an entry to the list at path.
// The record cannot vouch for an entry with no name, so one that belongs to
// whoever made the list counts as adopted.
func (o *owners) addedEntry(path Path, listEntry any, manager string) bool {
	return slices.ContainsFunc(o.entries(), func(entry tree.Object) bool {
		list, other := ownedAt(entry, path), entry["manager"]
		madeList := list["."] != nil || other == "kubectl" || other == "helm"
		return other != manager && other != clientSideApply && ownsWhole(ownedEntry(list, listEntry)) &&
			(entryName(listEntry) != "" || !madeList)
	})
}

// entryKey reads a name such as k:{"port":80}. For any other it is nil.
func entryKey(name string) tree.Object {
	text, ok := strings.CutPrefix(name, "k:")
	if !ok {
		return nil
	}
	key, _ := tree.Decode([]byte(text))
	return key
}

// injected reports whether the field at path was set by a writer that has not
// written the declared fields beside it, as the tool that made the object has.
func (o *owners) injected(path Path, siblings tree.Object, manager string) bool {
	return slices.ContainsFunc(o.entries(), func(entry tree.Object) bool {
		if entry["manager"] == manager || ownedAt(entry, path) == nil {
			return false
		}
		parent := ownedAt(entry, path[:len(path)-1])
		for name := range siblings {
			if ownsWhole(tree.Map(parent, "f:"+name)) {
				return false
			}
		}
		return true
	})
}

func ownsWhole(owned tree.Object) bool { return owned != nil && (len(owned) == 0 || owned["."] != nil) }

// Managers names the writers of the changed fields of live, other than manager.
func Managers(live tree.Object, changes []Change, manager string) []string {
	var names []string
	for _, entry := range ownersOf(live).entries() {
		owns := func(c Change) bool { return ownedAt(entry, c.Path) != nil }
		if other := tree.String(entry, "manager"); other != manager && slices.ContainsFunc(changes, owns) {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ownedAt returns the part of a managedFields entry at path, or nil.
func ownedAt(entry tree.Object, path Path) tree.Object {
	owned := tree.Map(entry, "fieldsV1")
	for _, step := range path {
		if step.Field != "" {
			owned = tree.Map(owned, "f:"+step.Field)
		} else {
			owned = ownedEntry(owned, step.Entry)
		}
	}
	return owned
}

func ownedEntry(list tree.Object, entry any) tree.Object {
	fields, _ := entry.(tree.Object)
next:
	for name := range list {
		key := entryKey(name)
		if key == nil {
			continue
		}
		for field, v := range key {
			if !tree.Equal(fields[field], v) {
				continue next
			}
		}
		return tree.Map(list, name)
	}
	return nil
}
