package merge

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// merger is the three-way merge of live, intent and the fields that were declared before.
type merger struct {
	path       Path
	owners     *owners
	manager    string
	autoscaled func() bool
	shared     func() (record.Fields, error) // what the other field managers declare
	err        error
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
	return intent, true
}

func (m *merger) object(parent *schema.Field, live, intent tree.Object, was record.Fields) (tree.Object, bool) {
	d := tree.Draft{Object: live}
	intent, overruled := withoutOverruled(parent, intent)
	for name, want := range intent {
		f := parent.Field(name)
		sub, recorded := was.Lookup(name)
		have, present := live[name]
		if _, wasNull := sub[declaredNull]; want == nil && (wasNull || present && have == nil) {
			continue // what is there now is the server's default for a null
		}
		if f.Opaque && recorded && !present && tree.IsZero(want) {
			continue // it was sent, and the server left it out
		}
		m.path = append(m.path, Step{Field: name})
		if merged, changed := m.value(f, have, want, sub); changed || want == nil {
			put(&d, f, name, merged)
			if f.CreateOnly && d.Changed {
				m.err = &FixedError{Field: m.path.String()}
			}
		}
		m.path = m.path[:len(m.path)-1]
	}
	for name, have := range live {
		if _, declared := intent[name]; declared || slices.Contains(overruled, name) {
			continue
		}
		if sub, recorded := was.Lookup(name); recorded {
			m.path = append(m.path, Step{Field: name})
			m.drop(&d, parent.Field(name), name, have, intent, sub)
			m.path = m.path[:len(m.path)-1]
		}
	}
	if d.Changed {
		settle(parent.Type, &d, live, intent, true)
	} else {
		clearExclusive(parent.Type, &d, intent)
	}
	return d.Object, d.Changed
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

// isShared reports whether another field manager declares what is at the current path.
func (m *merger) isShared() bool {
	fields, err := m.shared()
	if err != nil {
		m.err = err
	}
	for _, step := range m.path {
		var ok bool
		if fields, ok = fields.Lookup(step.Field + step.Key); !ok {
			return false
		}
	}
	return true
}

// drop removes a field that left the intent. siblings is what is still declared beside it.
func (m *merger) drop(d *tree.Draft, f *schema.Field, name string, have any, siblings tree.Object, was record.Fields) {
	if f.Fixed != nil && f.Fixed(d.Object, siblings) {
		m.err = &FixedError{Field: m.path.String()}
	}
	if m.keeps(f, siblings) {
		return
	}
	_, isMap := have.(tree.Object)
	_, isList := have.([]any)
	shared, untyped := m.isShared(), f.Shape == schema.Any && !f.Whole
	switch {
	case shared && !isMap && f.Key == nil:
	case f.Reset != nil && f.Reset(siblings) != nil:
		if reset := f.Reset(siblings); !f.Same(have, reset) {
			d.Set(name, reset)
		}
	case shared || f.Piecewise() || untyped && (isMap || isList):
		var nothing any = []any{}
		if isMap {
			nothing = tree.Object{}
		}
		rest, changed := m.value(f, have, nothing, was)
		if !shared && (tree.IsZero(rest) && (changed || f.Pointer || untyped) || untyped && isMap && !m.holdsForeign(rest)) {
			d.Remove(name)
		} else if changed {
			d.Set(name, rest)
		}
	default:
		d.Remove(name)
	}
}

// keeps reports whether the dropped field at the current path is an exception.
func (m *merger) keeps(f *schema.Field, siblings tree.Object) bool {
	switch f.Keep {
	case schema.KeepAlways:
		return true
	case schema.KeepInjected:
		return m.owners.injected(m.path, siblings, m.manager)
	case schema.KeepAutoscaled:
		return m.owners.injected(m.path, siblings, m.manager) || m.autoscaled != nil && m.autoscaled()
	}
	return false
}

// holdsForeign reports whether another writer put any of what is left of an
// untyped object at the current path. Otherwise the rest is the server's defaults.
func (m *merger) holdsForeign(rest any) bool {
	left, _ := rest.(tree.Object)
	for name := range left {
		if m.owners.unknown() || m.owners.foreign(append(m.path, Step{Field: name}), m.manager) {
			return true
		}
	}
	return false
}
