package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
)

// ChangedByOthers returns the fields that someone other than manager has changed between two states of an
// object that follow each other, and those writers where managedFields names them. An empty manager stands for every
// one that has a record on the object. What a controller writes through the status subresource does not count, and
// neither does what happens to an object on its way out, such as the finalizer of its delete.
func ChangedByOthers(before, after tree.Object, manager string) (fields, managers []string) {
	changes := Changes(before, after)
	if len(changes) == 0 || tree.Terminating(after) {
		return nil, nil
	}
	isOwn := func(e *managed.Entry) bool {
		return e.Manager == manager || manager == "" && tree.Annotation(after, record.Key(e.Manager)) != ""
	}
	entries := managed.Of(after)
	isOthers := func(e *managed.Entry) bool { return !isOwn(e) && !e.IsStatus() }
	// A removal, or a default that the server has added, names no writer. It goes with the rest of the write.
	isOwnRecreate := tree.UID(before) != tree.UID(after) && slices.ContainsFunc(entries, isOwn)
	isOwnWrite := isOwnRecreate || hasNewRecord(before, after, manager) ||
		slices.ContainsFunc(changes, func(c Change) bool { return slices.ContainsFunc(c.writers(entries), isOwn) })
	var others managed.Entries
	for _, c := range changes {
		writers := c.writers(entries)
		if len(writers) == 0 && !isOwnWrite || len(writers.Where(isOthers)) > 0 && !slices.ContainsFunc(writers, isOwn) {
			fields, others = append(fields, c.Path.String()), append(others, writers.Where(isOthers)...)
		}
	}
	return fields, others.Managers()
}

// writers returns the entries that own the new value or, if none does, a value that holds it as a whole. A removal has none.
func (c Change) writers(entries managed.Entries) managed.Entries {
	if c.to == nil {
		return nil
	}
	found := entries.Where(func(e *managed.Entry) bool { return c.Path.in(e.Owned()).Any() })
	for end := len(c.Path) - 1; len(found) == 0 && end > 0 && !c.Path[:end].in(entries.Owned()).HasMembers(); end-- {
		found = entries.Where(func(e *managed.Entry) bool { return c.Path[:end].in(e.Owned()).Self })
	}
	return found
}

// hasNewRecord reports whether the manager, or any if it is empty, has changed what it declares.
func hasNewRecord(before, after tree.Object, manager string) bool {
	for key := range tree.Map(after, "metadata", "annotations") {
		if record.IsKey(key) && (manager == "" || key == record.Key(manager)) && tree.Annotation(before, key) != tree.Annotation(after, key) {
			return true
		}
	}
	return false
}
