package merge

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// Change is one value that differs between two versions of an object.
type Change struct {
	Path     Path
	field    *schema.Field
	from, to any // nil when absent
}

// Values returns the value before and after the change. Each is nil where it is absent.
func (c Change) Values() (from, to any) { return c.from, c.to }

// HasSameValues reports whether two changes of one field lead from the same value to the same value.
func (c Change) HasSameValues(other Change) bool {
	return c.field.Same(c.from, other.from) && c.field.Same(c.to, other.to)
}

// IsReordering reports whether the change is to the order of a list's entries.
func (c Change) IsReordering() bool {
	last := c.Path[len(c.Path)-1]
	return last.Key == orderKey && last.Entry == nil
}

const orderKey = "order"

// Changes lists the differences, in a fixed order, down to single values and
// lists that are one value. It leaves out status, server metadata and records.
func Changes(from, to tree.Object) []Change {
	var d differ
	root := schema.For(tree.GVK(to))
	d.walk(root, schema.Writable(from), schema.Writable(to))
	return slices.DeleteFunc(d.changes, func(c Change) bool { return record.IsKey(c.Path[len(c.Path)-1].Field) })
}

// Fields returns the path of each change.
func Fields(changes []Change) []string {
	var fields []string
	for _, c := range changes {
		fields = append(fields, c.Path.String())
	}
	return fields
}

// Effective leaves out the changes that only send a list again without the server's defaults.
func Effective(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return c.to != nil && covers(c.field, c.to, c.from) })
}

// Conflicts returns the changes from fresh to target that overwrite what
// someone else has done since read. A nil read means that the object was absent.
func Conflicts(read, fresh, target tree.Object) []Change {
	theirs := Fields(Changes(read, fresh))
	return slices.DeleteFunc(Effective(Changes(fresh, target)), func(mine Change) bool {
		return !Overlaps(mine.Path.String(), theirs)
	})
}

// Overlaps reports whether a path is one of the fields, or lies above or below one.
func Overlaps(path string, fields []string) bool {
	return slices.ContainsFunc(fields, func(other string) bool { return Within(path, other) || Within(other, path) })
}

// Landed reports whether live shows a patch from before to target that got no
// answer. If so it returns the write as Revert needs it, with what the server
// made of it and without what others have written since.
func Landed(before, target, live tree.Object, manager string) (from, to tree.Object, landed bool) {
	return landedWrite(before, target, live, manager, false)
}

// Recalled is [Landed] for a patch that may be long past, so that a removal which it did not intend is someone
// else's. isUnforeseeable says that it may have done more than target shows, and all that no other manager owns is then its work.
func Recalled(before, target, live tree.Object, manager string, isUnforeseeable bool) (from, to tree.Object, landed bool) {
	key := record.Key(manager)
	hasOldRecord := tree.Annotation(live, key) == tree.Annotation(before, key)
	from, to, landed = landedWrite(before, target, live, manager, !isUnforeseeable)
	if isUnforeseeable {
		return from, to, !hasOldRecord || len(SetBy(manager, before, live, live)) > 0
	}
	return from, to, landed && (!hasOldRecord || tree.Annotation(target, key) == tree.Annotation(before, key))
}

// SetBy returns the fields that have got a value between two versions of an object, and that in live no other manager owns.
func SetBy(manager string, from, to, live tree.Object) []string {
	return Fields(slices.DeleteFunc(Changes(from, to), func(c Change) bool { return c.to == nil || len(Managers(live, []Change{c}, manager)) > 0 }))
}

func landedWrite(before, target, live tree.Object, manager string, disownsRemovals bool) (from, to tree.Object, landed bool) {
	mine, key := Fields(Changes(before, target)), record.Key(manager)
	hasNewRecord := tree.Annotation(before, key) != tree.Annotation(target, key) && tree.Annotation(live, key) == tree.Annotation(target, key)
	landed = hasNewRecord || movedOwnership(before, target, live)
	var foreign, overwritten bool
	for _, c := range Changes(before, live) {
		theirs := c.to != nil && len(Managers(live, []Change{c}, manager)) > 0
		isIntended := Overlaps(c.Path.String(), mine)
		if foreign = foreign || theirs || disownsRemovals && c.to == nil && !isIntended; isIntended {
			landed, overwritten = landed || !theirs, overwritten || theirs
		}
	}
	switch {
	case overwritten:
		return before, managed.Of(live).Store(target), landed
	case foreign:
		return ownersWithoutWrite(before, target, live, manager).Store(Replay(target, before, live)), live, landed
	}
	return before, live, landed
}

// ownersWithoutWrite returns the managedFields of before, with all that other managers have come to own by themselves since.
func ownersWithoutWrite(before, target, live tree.Object, manager string) managed.Entries {
	entries, intended := managed.Of(before), managed.Of(target)
	for _, e := range managed.Of(live).Others(manager) {
		entries = entries.Add(e.ID, e.Fields().Difference(intended.FieldsOf(e.ID)))
	}
	return entries
}

// movedOwnership reports whether a write set out to change managedFields, and live has them as it wanted.
func movedOwnership(before, target, live tree.Object) bool {
	wanted := managed.Of(target)
	return !wanted.Same(managed.Of(before)) && wanted.Same(managed.Of(live))
}

type differ struct {
	path    Path
	changes []Change
}

func (d *differ) add(f *schema.Field, from, to any, more ...Step) {
	d.changes = append(d.changes, Change{slices.Concat(d.path, more), f, from, to})
}

func (d *differ) descend(step Step, f *schema.Field, from, to any) {
	d.path = append(d.path, step)
	d.walk(f, from, to)
	d.path = d.path[:len(d.path)-1]
}

func (d *differ) walk(f *schema.Field, from, to any) {
	if f.Same(from, to) || f.Omits(from) && f.Omits(to) {
		return
	}
	fromMap, fromOK := asMap(from)
	toMap, toOK := asMap(to)
	switch {
	case fromOK && toOK && len(fromMap)+len(toMap) > 0:
		both := maps.Clone(fromMap)
		if both == nil {
			both = toMap
		} else {
			maps.Copy(both, toMap)
		}
		for _, name := range sortedNames(both) {
			d.descend(Step{Field: name}, f.Field(name), fromMap[name], toMap[name])
		}
	case f.Key != nil:
		d.keyed(f, asList(from), asList(to))
	case !differOnlyInNulls(f, from, to):
		d.add(f, from, to)
	}
}

// differOnlyInNulls reports whether two values are the same, where a null member is as good as an absent one.
func differOnlyInNulls(f *schema.Field, a, b any) bool {
	return a != nil && b != nil && covers(f, a, b) && covers(f, b, a)
}

func (d *differ) keyed(f *schema.Field, from, to []any) {
	fromKeys, toKeys := keysOf(f.Key, from), keysOf(f.Key, to)
	inFrom, inTo := indexOf(fromKeys), indexOf(toKeys)
	for i, key := range fromKeys {
		var now any
		if at, ok := inTo[key]; ok {
			now = to[at]
		}
		d.descend(Step{Key: key, Entry: from[i]}, f.Elem, from[i], now)
	}
	for i, key := range toKeys {
		if _, ok := inFrom[key]; !ok {
			d.descend(Step{Key: key, Entry: to[i]}, f.Elem, nil, to[i])
		}
	}
	if !f.Key.Unordered && reordered(inFrom, toKeys) {
		d.add(f, from, nil, Step{Key: orderKey})
	}
}

// reordered reports whether the entries that two lists share come in another order.
func reordered(before map[string]int, keys []string) bool {
	last := -1
	for _, key := range keys {
		if at, ok := before[key]; ok {
			if at < last {
				return true
			}
			last = at
		}
	}
	return false
}

// asMap is true for an object and for an absent value.
func asMap(v any) (tree.Object, bool) {
	m, ok := v.(tree.Object)
	return m, ok || v == nil
}

func asList(v any) []any {
	list, _ := v.([]any)
	return list
}
