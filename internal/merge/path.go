package merge

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/managed"
)

// Step is a field or, when Field is empty, an entry of a list.
type Step struct {
	Field string
	Key   string
	Entry any
}

// Path leads from an object to one of its values.
type Path []Step

// Field returns the path of a member of the value at p.
func (p Path) Field(name string) Path { return append(slices.Clip(p), Step{Field: name}) }

// FieldNames returns the name of each step, or nil if the path leads through a list.
func (p Path) FieldNames() (names []string) {
	for _, step := range p {
		if step.Field == "" {
			return nil
		}
		names = append(names, step.Field)
	}
	return names
}

// String gives a form such as spec.containers[name=app].image.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if step.Field == "" {
			text.WriteString("[" + strings.TrimPrefix(step.Key, "=") + "]")
		} else {
			text.WriteString(managed.FieldStep(step.Field))
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Within reports whether path is parent or lies below it.
func Within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// in returns what is owned at the path.
func (p Path) in(owned managed.Owned) managed.Owned {
	for _, step := range p {
		if step.Field != "" {
			owned = owned.Field(step.Field)
		} else {
			owned = owned.Entry(step.Entry)
		}
	}
	return owned
}
