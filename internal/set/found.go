package set

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// Found is a set as one read has found it.
type Found struct {
	Set
	// Object is the parent, and nil if the set does not exist.
	Object tree.Object
	State
	// Labelled holds all that has the set's label within its scope: members, and copies of them.
	Labelled map[meta.ID]tree.Object
	// Versions holds the version in which each kind was listed.
	Versions map[schema.GroupKind]meta.Kind
	// Unreadable names the kinds that are not served, and whose members may exist all the same.
	Unreadable []UnreadableKind
	// Denied are the kinds that the user of a dry run may not list.
	Denied []UnreadableKind
}

// UnreadableKind is a kind whose CRD serves no version, or whose CRD may not be looked for.
type UnreadableKind struct {
	Kind        schema.GroupKind
	Err         error
	IsForbidden bool
}

// Exists reports whether the set has a parent.
func (f Found) Exists() bool { return f.Object != nil }

// HasMember reports whether an object is a member.
func (f Found) HasMember(obj tree.Object) bool { return f.IsMember(f.List, obj) }

// Members lists the members that exist.
func (f Found) Members() List {
	members := make(List, len(f.Labelled))
	for id, obj := range f.Labelled {
		if f.HasMember(obj) {
			members[id] = StandingOf(id, obj)
		}
	}
	return members
}

// Unread returns where members may be that could not be listed.
func (f Found) Unread() Scope {
	unread := NewScope()
	for _, unreadable := range f.Unreadable {
		for _, namespace := range f.Namespaces(f.Scope) {
			f.Add(unread, unreadable.Kind, namespace)
		}
	}
	return unread
}

// Unseen returns the objects that a list expects, and that are not among the members.
func (f Found) Unseen(list List) []meta.ID {
	rest := maps.Clone(list)
	for id := range f.Members() {
		rest.Remove(id)
	}
	return rest.Where(func(standing Standing) bool { return standing == Expected })
}
