package merge

import (
	"slices"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file finds out what the server made of a write.

// NotStored lists the fields that a server's answer does not hold as they are declared.
func (d *Declaration) NotStored(answer tree.Object, o Options) []string {
	result, err := d.Merge(answer, Options{RespectOwners: o.RespectOwners})
	if err != nil || !result.Changed {
		return nil
	}
	return Fields(Changes(answer, result.Target))
}

// NotEdited lists the values that were set between base and edited, and that a server's answer lacks.
func NotEdited(base, edited, answer tree.Object) []string {
	missing := Effective(Changes(answer, Replay(base, edited, answer)))
	return Fields(slices.DeleteFunc(missing, func(c Change) bool { return c.to == nil }))
}

// NotRemoved lists the fields that a write from before to target removed, and that the server's answer
// still has as they were. Defaults come back and are left out. So are custom resources, whose defaults are unknown.
func NotRemoved(before, target, answer tree.Object) []string {
	if before == nil || schema.For(tree.GVK(before)).Shape == schema.Any {
		return nil
	}
	removed := names(removals(before, target))
	if len(removed) == 0 {
		return nil
	}
	back, changed := names(removals(answer, target)), Fields(Changes(before, answer))
	return slices.DeleteFunc(removed, func(field string) bool {
		return !slices.Contains(back, field) || Overlaps(field, changed)
	})
}

// AsAdmitted returns the declaration with the values that the server gave to a new object made from it,
// if that only explains differences from live. A webhook that changes an object when it is created
// leaves values that no update can put right, and that need not be.
func (d *Declaration) AsAdmitted(admitted, live tree.Object, o Options) (*Declaration, bool) {
	nobodyElses := func(Path, any, record.Fields) bool { return false }
	other := *d
	other.intent = recordedValues(nil, d.root, admitted, d.fields, nobodyElses).(tree.Object)
	other.intent = tree.Without(other.intent, "metadata", "generateName")
	declared, errDeclared := d.Merge(live, o)
	explained, errExplained := other.Merge(live, o)
	if errDeclared != nil || errExplained != nil {
		return nil, false
	}
	differences, remaining := Changes(declared.Target, explained.Target), Fields(Changes(live, explained.Target))
	isNewValue := func(c Change) bool { return Overlaps(c.Path.String(), remaining) }
	return &other, len(differences) > 0 && !slices.ContainsFunc(differences, isNewValue)
}

// removals lists what from has and to lacks, other than defaults. It names a list entry
// or an optional struct once, and not each field in it.
func removals(from, to tree.Object) []Path {
	var r remover
	r.members(nil, schema.For(tree.GVK(from)), schema.Content(from), schema.Content(to))
	return r.paths
}

type remover struct{ paths []Path }

func (r *remover) members(path Path, parent *schema.Field, from, to tree.Object) {
	for _, name := range sortedNames(from) {
		f := parent.Field(name)
		switch _, stays := to[name]; {
		case stays || f.Piecewise():
			r.value(path.Field(name), f, from[name], to[name])
		case !parent.IsDefault(from, name) && !isMirror(parent, name):
			r.paths = append(r.paths, path.Field(name))
		}
	}
}

func (r *remover) value(path Path, f *schema.Field, from, to any) {
	if tree.Equal(from, to) {
		return // most of an object is unchanged, and comparing it allocates nothing
	}
	switch from := from.(type) {
	case tree.Object:
		members, _ := to.(tree.Object)
		r.members(path, f, from, members)
	case []any:
		if f.Key == nil {
			if len(asList(to)) < len(from) {
				r.paths = append(r.paths, path)
			}
			return
		}
		remaining := indexOf(keysOf(f.Key, asList(to)))
		for i, key := range keysOf(f.Key, from) {
			entryPath := append(slices.Clip(path), Step{Key: key, Entry: from[i]})
			if entry := entryAt(asList(to), remaining, key); entry != nil {
				r.value(entryPath, f.Elem, from[i], entry)
			} else {
				r.paths = append(r.paths, entryPath)
			}
		}
	}
}

// isMirror reports whether the server copies another field into this one.
func isMirror(parent *schema.Field, name string) bool {
	return slices.ContainsFunc(parent.Mirrors, func(pair [2]string) bool { return pair[1] == name })
}

func names(paths []Path) []string {
	var fields []string
	for _, path := range paths {
		fields = append(fields, path.String())
	}
	return fields
}
