package merge

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// settle clears the fields of a changed struct that can no longer stand beside
// the wanted ones. With tidy it also clears those that are legal and stale, so
// that the result equals a fresh create.
func settle(t *schema.Type, d *tree.Draft, before, wanted tree.Object, tidy bool) {
	clearExclusive(t, d, wanted)
	for _, mode := range t.Modes {
		if tidy || !mode.Tolerated {
			settleMode(mode, d, before, wanted)
		}
	}
	for _, pair := range t.Mirrors {
		for i, name := range pair {
			if _, ok := wanted[pair[1-i]]; !ok && !tree.Equal(before[name], d.Object[name]) {
				d.Remove(pair[1-i])
			}
		}
	}
	for _, rule := range t.Derived {
		_, declared := wanted[rule.Field]
		old := rule.Default(before)
		if tidy && !declared && tree.Equal(before[rule.Field], old) && !tree.Equal(rule.Default(d.Object), old) {
			d.Remove(rule.Field)
		}
	}
}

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

func settleMode(mode schema.Mode, d *tree.Draft, before, wanted tree.Object) {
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
