package set

import (
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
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
	return list.Of(meta.IDOf(obj)).IsMember() || s.HasJoinedUnlisted(list, obj)
}

// IsLabelled reports whether obj has the set's label, as a member or as a copy of one.
func (s Set) IsLabelled(obj tree.Object) bool { return tree.Label(obj, stored.PartOfLabel) == s.ID }

// HasJoinedUnlisted reports whether a run has made obj a member without listing it.
// The first release of davit does that, since it leaves a parent alone while the scope stays the same.
func (s Set) HasJoinedUnlisted(list List, obj tree.Object) bool {
	return list.Of(meta.IDOf(obj)) == Unlisted && s.WasMarkedByARun(obj)
}

// WasMarkedByARun tells an object that davit has marked from a copy of one. A copy has
// the same label, annotation and records, but the server gives them to whoever created it.
func (s Set) WasMarkedByARun(obj tree.Object) bool {
	if !s.Has(obj) {
		return false
	}
	declarers := managed.Of(obj).Where(func(e *managed.Entry) bool {
		return !e.Applied && tree.Annotation(obj, record.Key(e.Manager)) != ""
	})
	return declarers.Owned().At("metadata", "labels", stored.PartOfLabel).Any()
}

// StandingOf returns how to list a member, given whichever versions of it are known.
func StandingOf(id meta.ID, versions ...tree.Object) Standing {
	for _, obj := range versions {
		if id.Is(meta.JobKind) && tree.At(obj, "spec", "ttlSecondsAfterFinished") != nil {
			return Optional
		}
	}
	return Expected
}
