package merge

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// merger is the three-way merge of live, intent and the fields that were declared before.
type merger struct {
	path      Path
	owners    owners
	shared    func() (record.Fields, error) // what other managers declare, which a drop leaves in place
	respected managed.Owned                 // the part of that which server-side appliers own

	immutable   []string // the changes that the server would silently ignore
	keepsGrowth bool
	grown       []string // the quantities that stay larger than declared
	err         error
}

// put sets a field, or removes it when the server would not store v.
func put(d *tree.Draft, f *schema.Field, name string, v any) {
	if f.Omits(v) {
		d.Remove(name)
	} else {
		d.Set(name, v)
	}
}

func sortedNames(o tree.Object) []string {
	names := slices.AppendSeq(make([]string, 0, len(o)), maps.Keys(o))
	slices.Sort(names)
	return names
}

func (m *merger) enter(step Step) { m.path = append(m.path, step) }

func (m *merger) leave() { m.path = m.path[:len(m.path)-1] }

// value returns what a declared value should be, and whether live differs. An absent live is nil.
func (m *merger) value(f *schema.Field, live, intent any, was record.Fields) (any, bool) {
	switch intent := intent.(type) {
	case tree.Object:
		liveMap, isMap := live.(tree.Object)
		merged, changed := m.object(f, liveMap, intent, was)
		if merged == nil {
			merged = tree.Object{}
		}
		return merged, changed || !isMap
	case []any:
		liveList, isList := live.([]any)
		merge := m.atomic
		if f.Key != nil {
			merge = m.keyed
		}
		merged, changed := merge(f, liveList, intent, was)
		if merged == nil {
			merged = []any{}
		}
		return merged, changed || !isList
	}
	if f.Same(live, intent) {
		return live, false
	}
	if f.GrowsOnly && m.hasGrown(f, live, intent) {
		m.grown = append(m.grown, m.path.String())
		return live, false
	}
	return intent, true
}

// hasGrown reports whether another writer has raised the quantity at the current path above the declared one.
func (m *merger) hasGrown(f *schema.Field, live, intent any) bool {
	order, ok := f.CompareQuantities(live, intent)
	return ok && order > 0 && (m.keepsGrowth || m.owners.isForeign(m.path))
}

func (m *merger) object(parent *schema.Field, live, intent tree.Object, was record.Fields) (tree.Object, bool) {
	d := tree.Draft{Object: live}
	intent, overruled := withoutOverruled(parent, intent)
	for name, want := range intent {
		m.enter(Step{Field: name})
		m.declare(&d, parent.Field(name), name, want, was)
		m.leave()
	}
	for name, have := range live {
		if _, declared := intent[name]; declared || slices.Contains(overruled, name) {
			continue
		}
		if sub, recorded := was.Lookup(name); recorded {
			m.enter(Step{Field: name})
			m.drop(&d, parent.Field(name), name, have, intent, sub)
			m.leave()
		}
	}
	if d.Changed {
		clearIncompatible(parent.Type, &d, live, intent)
		m.clearStale(parent.Type, &d, live, intent)
	} else {
		clearExclusive(parent.Type, &d, intent)
	}
	return d.Object, d.Changed
}

// declare merges one declared member into d. was is what was declared of d itself.
func (m *merger) declare(d *tree.Draft, f *schema.Field, name string, want any, was record.Fields) {
	sub, recorded := was.Lookup(name)
	have, present := d.Object[name]
	_, wasNull := sub[declaredNull]
	switch {
	case want == nil && (wasNull || present && have == nil):
		// What is there now is the server's default for a null.
	case f.Opaque && recorded && !present && tree.IsZero(want):
		// It was sent, and the server left it out.
	default:
		merged, changed := m.value(f, have, want, sub)
		if !changed && want != nil || !present && f.Omits(merged) {
			return
		}
		put(d, f, name, merged)
		if f.CreateOnly {
			m.immutable = append(m.immutable, m.path.String())
		}
	}
}

func withoutOverruled(parent *schema.Field, intent tree.Object) (rest tree.Object, overruled []string) {
	rest = intent
	for _, rule := range parent.Overruled {
		if rule.When(intent) {
			rest, overruled = tree.Without(rest, rule.Field), append(overruled, rule.Field)
		}
	}
	return rest, overruled
}
