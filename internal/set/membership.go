package set

import (
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// IsMember reports whether obj is a member: labelled, and on the list. Without a list the marks decide.
func (s Set) IsMember(list List, obj tree.Object) bool {
	switch {
	case !s.IsLabelled(obj):
		return false
	case list == nil:
		return s.Has(obj)
	}
	return list.Of(meta.IDOf(obj)).IsMember()
}

// IsLabelled reports whether obj has the set's label, as a member or as a copy of one.
func (s Set) IsLabelled(obj tree.Object) bool { return tree.Label(obj, stored.PartOfLabel) == s.ID }

// StandingOf returns how to list a member, given whichever versions of it are known.
func StandingOf(id meta.ID, versions ...tree.Object) Standing {
	for _, obj := range versions {
		if id.Is(meta.JobKind) && tree.At(obj, "spec", "ttlSecondsAfterFinished") != nil {
			return Optional
		}
	}
	return Expected
}
