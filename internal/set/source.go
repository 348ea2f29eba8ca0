package set

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// Source is a set whose members another may take.
type Source struct {
	// Set is zero if it is known only by its ID.
	Set Set
	// Foreign holds the IDs that the name stands for among the ApplySets of other tools.
	Foreign []string
	// List is nil until the parent of Set has been read.
	List List
}

// ParseSource reads NAME or NAMESPACE/NAME, which stands for a set of davit's and for kubectl's ApplySet with such
// a parent. It also takes an ApplySet's ID.
func ParseSource(text, defaultNamespace string) (Source, error) {
	if strings.HasPrefix(text, idPrefix) && strings.HasSuffix(text, idSuffix) && len(text) == len(idOf("", "", "")) {
		return Source{Foreign: []string{text}}, nil
	}
	namespace, name, isQualified := strings.Cut(text, "/")
	if !isQualified {
		namespace, name = defaultNamespace, text
	}
	s, err := New(name, namespace)
	if err != nil || len(validation.IsDNS1123Label(namespace)) > 0 {
		return Source{}, fmt.Errorf("%q is not a set's NAME or NAMESPACE/NAME", text)
	}
	return Source{Set: s, Foreign: []string{idOf(name, namespace, "Secret"), idOf(name, namespace, "ConfigMap")}}, nil
}

// Has reports whether obj has the label of the source.
func (s Source) Has(obj tree.Object) bool {
	return s.Set.ID != "" && s.Set.IsLabelled(obj) || s.HasForeign(obj)
}

// HasForeign reports whether obj is a member of an ApplySet of the source's name that is not davit's.
func (s Source) HasForeign(obj tree.Object) bool {
	return slices.Contains(s.Foreign, tree.Label(obj, stored.PartOfLabel)) && Of(obj).Name == ""
}

// Of returns the set whose label obj has. It has only an ID unless it is davit's, and is zero if there is none.
func Of(obj tree.Object) Set {
	namespace, name, _ := strings.Cut(tree.Annotation(obj, stored.MemberAnnotation), "/")
	if s, err := New(name, namespace); err == nil && s.IsLabelled(obj) {
		return s
	}
	return Set{ID: tree.Label(obj, stored.PartOfLabel)}
}
