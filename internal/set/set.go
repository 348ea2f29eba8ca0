// Package set is the stored form of a set: its parent object and the marks on
// its members, by the ApplySet convention (KEP-3659). It is pure.
package set

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	idLabel              = "applyset.kubernetes.io/id"
	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"

	// tooling carries the version of this format.
	tooling = "davit/v1"
	prefix  = "davit-set-"
)

// Set identifies a set.
type Set struct {
	Name, Namespace string
	// Parent is the name of its parent, a ConfigMap, and of its Lease.
	Parent string
	// ID is the value of its members' label.
	ID string
}

// New checks a set's name.
func New(name, namespace string) (Set, error) {
	s := Set{Name: name, Namespace: namespace, Parent: prefix + name}
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsDNS1123Subdomain(s.Parent)) > 0 {
		return s, fmt.Errorf("the set name %q must be at most 243 lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	s.ID = idOf(s.Parent, namespace, "ConfigMap")
	return s, nil
}

const idPrefix, idSuffix = "applyset-", "-v1"

// idOf returns the ID of the ApplySet with a parent of the core group.
func idOf(parent, namespace, kind string) string {
	sum := sha256.Sum256([]byte(parent + "." + namespace + "." + kind + "."))
	return idPrefix + base64.RawURLEncoding.EncodeToString(sum[:]) + idSuffix
}

func (s Set) String() string { return s.Namespace + "/" + s.Name }

// Selector matches the members, and whatever has inherited their label.
func (s Set) Selector() string { return stored.PartOfLabel + "=" + s.ID }

// Has reports whether obj is a member.
func (s Set) Has(obj tree.Object) bool {
	return tree.Label(obj, stored.PartOfLabel) == s.ID && tree.Annotation(obj, stored.MemberAnnotation) == s.String()
}

// Mark returns obj as a member.
func (s Set) Mark(obj tree.Object) tree.Object {
	if s.Has(obj) {
		return obj
	}
	obj = tree.With(obj, s.ID, "metadata", "labels", stored.PartOfLabel)
	return tree.With(obj, s.String(), "metadata", "annotations", stored.MemberAnnotation)
}

// Unmark returns obj as no member.
func (s Set) Unmark(obj tree.Object) tree.Object {
	if !s.IsLabelled(obj) {
		return obj
	}
	obj = tree.Without(obj, "metadata", "labels", stored.PartOfLabel)
	obj = tree.Without(obj, "metadata", "annotations", stored.TakenFromAnnotation)
	return tree.Without(obj, "metadata", "annotations", stored.MemberAnnotation)
}

// IsParent reports whether obj is the parent of any ApplySet.
func IsParent(obj tree.Object) bool { return tree.Label(obj, idLabel) != "" }

// IsParentOf reports whether obj is this set's parent.
func (s Set) IsParentOf(obj tree.Object) bool {
	return IsParent(obj) && tree.Label(obj, idLabel) == s.ID
}

// Rival names the other set that obj belongs to, or is "".
func (s Set) Rival(obj tree.Object) string {
	id := tree.Label(obj, stored.PartOfLabel)
	if id == "" || id == s.ID {
		return ""
	}
	if name := tree.Annotation(obj, stored.MemberAnnotation); name != "" {
		return name
	}
	return id
}

// Scope is where members may be: the kinds, and the namespaces beyond the set's own.
type Scope struct{ KindNames, OtherNamespaces sets.Set[string] }

// NewScope returns an empty scope.
func NewScope() Scope { return Scope{sets.New[string](), sets.New[string]()} }

// Add widens a scope to an object. namespace is empty for a cluster-scoped one.
func (s Set) Add(scope Scope, kind schema.GroupKind, namespace string) {
	scope.KindNames.Insert(kind.String())
	if namespace != "" && namespace != s.Namespace {
		scope.OtherNamespaces.Insert(namespace)
	}
}

// Union returns a scope that covers both.
func (c Scope) Union(other Scope) Scope {
	return Scope{c.KindNames.Union(other.KindNames), c.OtherNamespaces.Union(other.OtherNamespaces)}
}

// Equal reports whether two scopes are the same.
func (c Scope) Equal(other Scope) bool {
	return c.KindNames.Equal(other.KindNames) && c.OtherNamespaces.Equal(other.OtherNamespaces)
}

// Kinds lists the kinds in a scope.
func (c Scope) Kinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, kind := range sets.List(c.KindNames) {
		kinds = append(kinds, schema.ParseGroupKind(kind))
	}
	return kinds
}

// Namespaces lists the namespaces in a scope, with the set's own.
func (s Set) Namespaces(scope Scope) []string {
	return sets.List(scope.OtherNamespaces.Clone().Insert(s.Namespace))
}

// Encode returns the parent that holds a scope.
func (s Set) Encode(scope Scope) tree.Object {
	return tree.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": tree.Object{
		"name": s.Parent, "namespace": s.Namespace,
		"labels": tree.Object{idLabel: s.ID},
		"annotations": tree.Object{
			toolingAnnotation:    tooling,
			kindsAnnotation:      strings.Join(sets.List(scope.KindNames), ","),
			namespacesAnnotation: strings.Join(sets.List(scope.OtherNamespaces), ","),
		},
	}}
}

// Decode returns the scope in a parent, which is nil for a set that does not exist.
func (s Set) Decode(parent tree.Object) (Scope, error) {
	if parent == nil {
		return NewScope(), nil
	}
	_, listed := tree.Map(parent, "metadata", "annotations")[kindsAnnotation]
	switch tool := tree.Annotation(parent, toolingAnnotation); {
	case tool != tooling && strings.HasPrefix(tool, "davit/"):
		return Scope{}, fmt.Errorf("written by a newer davit (format %q; this one reads %q)", tool, tooling)
	case tool != tooling || tree.Label(parent, idLabel) != s.ID:
		return Scope{}, fmt.Errorf("exists and is not the parent of davit's set %s", s)
	case !listed:
		return Scope{}, fmt.Errorf("is damaged: annotation %s is missing", kindsAnnotation)
	}
	return Scope{split(tree.Annotation(parent, kindsAnnotation)), split(tree.Annotation(parent, namespacesAnnotation))}, nil
}

func split(list string) sets.Set[string] {
	return sets.New(slices.Collect(strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }))...)
}
