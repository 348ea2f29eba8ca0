package tree

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// Matches reports whether an object fits a label selector and a field selector.
// It takes any field's name for its path, where a server knows a few for each kind.
func Matches(o Object, byLabel labels.Selector, byField fields.Selector) bool {
	if !byLabel.Matches(labelSet(Map(o, "metadata", "labels"))) {
		return false
	}
	values := fields.Set{}
	for _, requirement := range byField.Requirements() {
		if value := At(o, strings.Split(requirement.Field, ".")...); value != nil {
			values[requirement.Field] = fmt.Sprint(value)
		}
	}
	return byField.Matches(values)
}

// labelSet lets a selector read an object's labels in place.
type labelSet Object

func (s labelSet) Lookup(key string) (string, bool) {
	value, ok := s[key].(string)
	return value, ok
}

func (s labelSet) Has(key string) bool { return s[key] != nil }

func (s labelSet) Get(key string) string { return String(s, key) }
