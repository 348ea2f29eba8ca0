package managed

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/tree"
)

// Loss names the fields that a write takes from other managers, and those managers.
type Loss struct{ Fields, Managers []string }

// IsEmpty reports whether nothing is taken.
func (l Loss) IsEmpty() bool { return len(l.Fields) == 0 }

// lossOf gathers what lost says of each applier. It names a list entry or an object, and not what is in it.
func lossOf(appliers Entries, lost func(*Entry) *fieldpath.Set) Loss {
	all := fieldpath.NewSet()
	losers := appliers.Where(func(e *Entry) bool {
		fields := lost(e)
		all = all.Union(fields)
		return !fields.Empty()
	})
	loss := Loss{Managers: losers.Managers()}
	for path := range all.All() {
		if !hasAncestor(all, path) {
			loss.Fields = append(loss.Fields, Name(path))
		}
	}
	slices.Sort(loss.Fields)
	return loss
}

func hasAncestor(set *fieldpath.Set, path fieldpath.Path) bool {
	for i := 1; i < len(path); i++ {
		if set.Has(path[:i]) {
			return true
		}
	}
	return false
}

// Lost returns what the appliers owned in live and do not own in the server's answer to a write.
func Lost(appliers Entries, live, answer tree.Object) Loss {
	all, after := Of(live).Owned(), Of(answer)
	return lossOf(appliers, func(e *Entry) *fieldpath.Set {
		return filter(e.Fields().Difference(after.FieldsOf(e.ID)), func(path fieldpath.Path) bool {
			// An applier that declares an empty map, as in "labels: {}", loses nothing when others empty it.
			isOthersMap := path[len(path)-1].FieldName != nil && e.Owned().along(path).IsLeaf() && all.along(path).HasMembers()
			return !isOthersMap
		})
	})
}

// Hidden returns the fields that someone has come to own between two reads of an object, and that the later read does not show.
// That is how a write looks whose fields a newer schema prunes from the answer.
func Hidden(earlier, later tree.Object) Loss {
	known := Of(earlier)
	inSameVersion := Of(later).Where(func(e *Entry) bool { return !e.IsStatus() && e.APIVersion == later["apiVersion"] })
	return lossOf(inSameVersion, func(e *Entry) *fieldpath.Set {
		return filter(e.Fields().Difference(known.FieldsOf(e.ID)), func(path fieldpath.Path) bool {
			_, isShown := valueAt(later, path)
			return !isShown
		})
	})
}

// Released returns an updater's fields less those that it shares with appliers and does not declare. That
// includes its defaults in their list entries, and the lists and maps around their fields, which they
// could otherwise not remove.
func Released(own, declared *fieldpath.Set, appliers Entries) *fieldpath.Set {
	theirs, wanted := appliers.Owned(), Owned{below: declared}
	return filter(own, func(path fieldpath.Path) bool {
		for i, element := range path {
			isEntryOrField := element.FieldName == nil || i == len(path)-1
			if isEntryOrField && theirs.along(path[:i+1]).Any() && !wanted.along(path[:i+1]).Any() {
				return false
			}
		}
		return true
	})
}

// AtRisk returns what a write from live to target may take from the appliers. It can name too much,
// since it knows neither the server's defaults nor which objects are one value. Lost is exact.
func AtRisk(appliers Entries, live, target tree.Object) Loss {
	return lossOf(appliers, func(e *Entry) *fieldpath.Set {
		leaves := e.Fields().Leaves()
		return filter(e.Fields(), func(path fieldpath.Path) bool {
			have, had := valueAt(live, path)
			want, stays := valueAt(target, path)
			isValue := leaves.Has(path) && path[len(path)-1].FieldName != nil
			return had && (!stays || isValue && !tree.Equal(have, want))
		})
	})
}

func filter(set *fieldpath.Set, keep func(fieldpath.Path) bool) *fieldpath.Set {
	out := fieldpath.NewSet()
	for path := range set.All() {
		if keep(path) {
			out.Insert(path.Copy())
		}
	}
	return out
}

// Returned gives the managedFields that live should have once manager's write from before to after
// has been reverted, and whether they differ from live's. Writing an old value back makes the writer
// its owner, so the earlier owners need their fields back in a write of its own. after is nil when the
// write was a delete. A field that someone else has changed or claimed since stays as it is.
func Returned(before, after, live tree.Object, manager string) (Entries, bool) {
	was, then, now := Of(before), Of(after), Of(live)
	hadApplier := slices.ContainsFunc(was, func(e *Entry) bool { return e.Applied && !e.IsStatus() }) // It may have had the manager's own name.
	if isShared := hadApplier || len(was.Others(manager))+len(then.Others(manager)) > 0; !isShared || len(now) == 0 {
		return now, false
	}
	claimed := fieldpath.NewSet()
	for _, e := range now.Others(manager) {
		claimed = claimed.Union(e.Fields().Difference(was.FieldsOf(e.ID)).Difference(then.FieldsOf(e.ID)))
	}
	isAsBefore := func(path fieldpath.Path) bool { return holdsSame(before, live, path) }
	out := now
	for _, e := range was.Where(func(e *Entry) bool { return !e.IsStatus() }) {
		lost := e.Fields().Difference(then.FieldsOf(e.ID))
		out = out.Add(e.ID, filter(lost.Difference(claimed), isAsBefore))
	}
	for _, e := range now.Where(func(e *Entry) bool { return !e.IsStatus() }) {
		gained := then.FieldsOf(e.ID).Difference(was.FieldsOf(e.ID))
		if e.Manager == manager { // the revert has given it more
			gained = e.Fields().Difference(was.FieldsOf(e.ID))
		}
		out = out.With(e.ID, out.FieldsOf(e.ID).Difference(filter(gained, isAsBefore)))
	}
	return out, !out.Same(now)
}

// holdsSame reports whether two versions of an object agree at a path. For an object or a list it is
// enough to be in both: either its members have owners of their own, or a change has claimed it whole.
func holdsSame(a, b tree.Object, path fieldpath.Path) bool {
	inA, presentInA := valueAt(a, path)
	inB, presentInB := valueAt(b, path)
	switch inA.(type) {
	case tree.Object, []any:
		return presentInB
	}
	return presentInA == presentInB && tree.Equal(inA, inB)
}
