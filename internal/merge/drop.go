package merge

import (
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// drop removes a field that left the intent. siblings is what is still declared beside it.
func (m *merger) drop(d *tree.Draft, f *schema.Field, name string, have any, siblings tree.Object, was record.Fields) {
	if f.Fixed != nil && f.Fixed(d.Object, siblings) {
		m.immutable = append(m.immutable, m.path.String())
	}
	switch {
	case m.keeps(f, have, siblings):
	case f.CreateOnly:
		m.immutable = append(m.immutable, m.path.String())
	case m.isShared():
		m.dropShared(d, f, name, have, was)
	case f.Piecewise() || isUntypedCollection(f, have):
		m.dropMembers(d, f, name, have, was)
	default:
		reset(d, f, name, siblings)
	}
}

// keeps reports whether the dropped field at the current path is an exception.
func (m *merger) keeps(f *schema.Field, have any, siblings tree.Object) bool {
	switch f.Keep {
	case schema.KeepAlways:
		return true
	case schema.KeepInjected:
		return m.owners.isInjected(m.path, siblings)
	}
	return m.isReplicaCount(f, have, m.path)
}

// isReplicaCount reports whether a value is a workload's number of replicas. A custom resource may
// keep that in any field, which shows in managedFields once its scale subresource has been written.
func (m *merger) isReplicaCount(f *schema.Field, value any, path Path) bool {
	_, isInteger := value.(int64)
	return isInteger && (f.Keep == schema.KeepCount || m.owners.isScaled(path))
}

// holdsReplicaCount reports whether the object at path has a number of replicas in it, at any depth.
func (m *merger) holdsReplicaCount(f *schema.Field, members tree.Object, path Path) bool {
	for name, value := range members {
		nested, _ := value.(tree.Object)
		if m.isReplicaCount(f.Field(name), value, path.Field(name)) || m.holdsReplicaCount(f.Field(name), nested, path.Field(name)) {
			return true
		}
	}
	return false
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

// dropShared removes the members that this manager alone declared, and leaves the field itself.
func (m *merger) dropShared(d *tree.Draft, f *schema.Field, name string, have any, was record.Fields) {
	_, isMap := have.(tree.Object)
	if !isMap && f.Key == nil && !m.path.in(m.respected).HasMembers() {
		return // it is one value
	}
	if rest, changed := m.withoutDeclared(f, have, was); changed {
		d.Set(name, rest)
	}
}

// dropMembers removes the members that were declared, and the field itself if nobody else has a use for it.
func (m *merger) dropMembers(d *tree.Draft, f *schema.Field, name string, have any, was record.Fields) {
	rest, changed := m.withoutDeclared(f, have, was)
	untyped := isUntypedCollection(f, have)
	members, isMap := rest.(tree.Object)
	isEmptied := tree.IsZero(rest) && (changed || f.Pointer || untyped)
	hasOnlyDefaults := untyped && isMap && !m.holdsForeign(members) && !m.holdsReplicaCount(f, members, m.path)
	if isEmptied || hasOnlyDefaults {
		d.Remove(name)
	} else if changed {
		d.Set(name, rest)
	}
}

// withoutDeclared merges an empty intent into an object or a list.
func (m *merger) withoutDeclared(f *schema.Field, have any, was record.Fields) (any, bool) {
	if _, isMap := have.(tree.Object); isMap {
		return m.value(f, have, tree.Object{}, was)
	}
	return m.value(f, have, []any{}, was)
}

// isUntypedCollection reports whether a value is an object or a list that no type describes, so that others may have added to it.
func isUntypedCollection(f *schema.Field, value any) bool {
	switch value.(type) {
	case tree.Object, []any:
		return f.Shape == schema.Any && !f.Whole
	}
	return false
}

// holdsForeign reports whether another writer put any of what is left of an
// untyped object at the current path. Otherwise the rest is the server's defaults.
func (m *merger) holdsForeign(rest tree.Object) bool {
	for name := range rest {
		if m.owners.areUnknown() || m.owners.isForeign(m.path.Field(name)) {
			return true
		}
	}
	return false
}
