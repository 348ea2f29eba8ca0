package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/marks"
	"github.com/davit-k8s/davit/internal/tree"
)

// owners answers from an object's managedFields what writers other than one manager have done.
type owners struct {
	all, others managed.Entries
}

func ownersOf(entries managed.Entries, manager string) owners {
	return owners{all: entries, others: entries.Others(manager)}
}

// areUnknown reports whether the server does not track the object's writers.
func (o owners) areUnknown() bool { return len(o.all) == 0 }

// isForeign reports whether another writer wrote at or below path. What client-side
// kubectl owns of an adopted object was declared to it, or defaulted.
func (o owners) isForeign(path Path) bool {
	return slices.ContainsFunc(o.others, func(e *managed.Entry) bool {
		return e.Manager != marks.ClientSideApply && path.in(e.Owned()).Any()
	})
}

// isApplied reports whether a server-side applier declares anything at or below path.
func (o owners) isApplied(path Path) bool {
	return slices.ContainsFunc(o.others, func(e *managed.Entry) bool { return e.Applied && path.in(e.Owned()).Any() })
}

// isScaled reports whether the field at path was last written through the scale subresource.
func (o owners) isScaled(path Path) bool {
	return slices.ContainsFunc(o.all, func(e *managed.Entry) bool { return e.Subresource == "scale" && path.in(e.Owned()).Self })
}

// keyOfSharedList returns the key fields of the list at path, if other writers own entries of it.
func (o owners) keyOfSharedList(path Path) []string {
	for _, e := range o.others {
		if key := path.in(e.Owned()).ListKey(); key != nil {
			return key
		}
	}
	return nil
}

// hasAddedEntry reports whether another writer added an entry to the list at path.
// The record cannot vouch for an entry with no name, so one that belongs to
// whoever made the list counts as adopted.
func (o owners) hasAddedEntry(path Path, entry any) bool {
	return slices.ContainsFunc(o.others, func(e *managed.Entry) bool {
		list := path.in(e.Owned())
		madeList := list.Self || e.Manager == marks.Kubectl || e.Manager == marks.Helm
		isAdopted := e.Manager == marks.ClientSideApply || madeList && entryName(entry) == ""
		return list.Entry(entry).Self && !isAdopted
	})
}

// isInjected reports whether the field at path was set by a writer that has not
// written the declared fields beside it, as the tool that made the object has.
func (o owners) isInjected(path Path, siblings tree.Object) bool {
	return slices.ContainsFunc(o.others, func(e *managed.Entry) bool {
		parent := path[:len(path)-1].in(e.Owned())
		for name := range siblings {
			if parent.Field(name).Self {
				return false
			}
		}
		return path.in(e.Owned()).Any()
	})
}

// Managers names the writers of the changed fields of live, other than manager.
func Managers(live tree.Object, changes []Change, manager string) []string {
	return managed.Of(live).Others(manager).Where(func(e *managed.Entry) bool {
		return slices.ContainsFunc(changes, func(c Change) bool { return c.Path.in(e.Owned()).Any() })
	}).Managers()
}

// IsManaged reports whether any field manager owns the value that a change concerns.
func IsManaged(live tree.Object, c Change) bool { return len(Managers(live, []Change{c}, "")) > 0 }
