package merge

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file clears the fields of a struct that depend on fields that have changed.
// before is the struct as it was, and wanted holds the members that must stay.

// clearIncompatible removes what the server would refuse beside the wanted fields, or would use to undo their change.
func clearIncompatible(t *schema.Type, d *tree.Draft, before, wanted tree.Object) {
	clearExclusive(t, d, wanted)
	for _, mode := range t.Modes {
		if !mode.Tolerated {
			clearLeftMode(mode, d, before, wanted)
		}
	}
	hasChanged := func(name string) bool { return !tree.Equal(before[name], d.Object[name]) }
	removeUnwanted := func(names ...string) {
		for _, name := range names {
			if _, ok := wanted[name]; !ok {
				d.Remove(name)
			}
		}
	}
	for _, pair := range t.Mirrors {
		for i, name := range pair {
			if hasChanged(name) {
				removeUnwanted(pair[1-i])
			}
		}
	}
	for _, rule := range t.Resolved {
		if slices.ContainsFunc(rule.From, hasChanged) {
			removeUnwanted(rule.Fields...)
		}
	}
}

// clearExclusive removes the other members of each exclusive group that has a wanted one.
func clearExclusive(t *schema.Type, d *tree.Draft, wanted tree.Object) {
	isWanted := func(name string) bool { return wanted[name] != nil }
	for _, group := range t.Exclusive {
		if !slices.ContainsFunc(group, isWanted) {
			continue
		}
		for _, name := range group {
			if !isWanted(name) {
				d.Remove(name)
			}
		}
	}
}

// clearLeftMode removes the parameters of a mode that was left, or a mode that forbids wanted parameters.
func clearLeftMode(mode schema.Mode, d *tree.Draft, before, wanted tree.Object) {
	now := cmp.Or(tree.String(d.Object, mode.Field), mode.Default)
	switch {
	case now == mode.Allows:
	case wanted[mode.Member] == nil:
		if now != cmp.Or(tree.String(before, mode.Field), mode.Default) {
			d.Remove(mode.Member)
		}
	case wanted[mode.Field] == nil && mode.Default == mode.Allows && !mode.Tolerated:
		d.Remove(mode.Field) // another writer chose a mode that forbids the wanted member
	}
}

// clearStale removes what is still legal and would not be there after a fresh create.
func (m *merger) clearStale(t *schema.Type, d *tree.Draft, before, intent tree.Object) {
	for _, mode := range t.Modes {
		if mode.Tolerated {
			clearLeftMode(mode, d, before, intent)
		}
	}
	for _, rule := range t.Derived {
		_, declared := intent[rule.Field]
		if !declared && isStale(rule, before, d.Object) && !m.owners.isApplied(m.path.Field(rule.Field)) {
			reset(d, t.Field(rule.Field), rule.Field, d.Object)
		}
	}
}

// isStale reports whether a field held the default that went with before, and after has another.
func isStale(rule schema.Derived, before, after tree.Object) bool {
	old := rule.Default(before)
	return old != nil && tree.Equal(before[rule.Field], old) && !tree.Equal(rule.Default(after), old)
}

// reset returns a field to its default. Most are removed, and the server fills them in again.
func reset(d *tree.Draft, f *schema.Field, name string, siblings tree.Object) {
	if f.Reset == nil || f.Reset(siblings) == nil {
		d.Remove(name)
	} else if value := f.Reset(siblings); !f.Same(d.Object[name], value) {
		d.Set(name, value)
	}
}

// withoutStaleLabels removes the labels that the server copied from the template of an object
// that had none, once the intent has labels of its own or the template has others.
func withoutStaleLabels(root *schema.Field, live, intent, target tree.Object) tree.Object {
	if root.LabelsFrom == nil {
		return target
	}
	copied, declared := tree.Map(live, root.LabelsFrom...), tree.Map(intent, "metadata", "labels")
	wereCopied := tree.Equal(copied, tree.Without(tree.Map(live, "metadata", "labels"), stored.PartOfLabel))
	stillFollow := len(declared) == 0 && tree.Equal(copied, tree.Map(target, root.LabelsFrom...))
	if !wereCopied || stillFollow {
		return target
	}
	for key := range copied {
		if _, ok := declared[key]; !ok {
			target = tree.Without(target, "metadata", "labels", key)
		}
	}
	return target
}
