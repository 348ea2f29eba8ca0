package observe

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/tree"
)

// state is what became of one name at one resource version. obj is nil if it was deleted.
type state struct {
	name, version string
	obj           tree.Object
}

func newState(obj tree.Object, deleted bool) state {
	s := state{name: tree.Name(obj), version: tree.Version(obj)}
	if !deleted {
		s.obj = obj
	}
	return s
}

// keptSelection is the objects that one read asked for. The lock of its collection guards it.
type keptSelection struct {
	scope   Scope
	byLabel labels.Selector
	byField fields.Selector
	// name is set if the selection asks for one name and nothing else.
	name     string
	lastUsed time.Time
	views    map[*View]bool

	// filled is false while the selection is being listed. Until then, missed holds the changes that come in.
	filled bool
	missed []state
	// listedAt is the version of that list. The watch may still bring older changes.
	listedAt string
	objects  map[string]tree.Object
}

// newSelection returns nil for a selector that does not parse.
func newSelection(scope Scope) *keptSelection {
	byLabel, labelErr := labels.Parse(scope.Labels)
	byField, fieldErr := fields.ParseSelector(scope.Fields)
	if labelErr != nil || fieldErr != nil {
		return nil
	}
	s := &keptSelection{scope: scope, byLabel: byLabel, byField: byField, views: map[*View]bool{}, objects: map[string]tree.Object{}}
	if byLabel.Empty() && len(byField.Requirements()) == 1 {
		s.name, _ = byField.RequiresExactMatch(metav1.ObjectNameField)
	}
	return s
}

func (s *keptSelection) matches(obj tree.Object) bool {
	return obj != nil && tree.Matches(obj, s.byLabel, s.byField)
}

func (s *keptSelection) fill(listed []tree.Object, version string) {
	for _, obj := range listed {
		if s.matches(obj) { // client-go's fake ignores field selectors
			s.objects[tree.Name(obj)] = obj
		}
	}
	s.filled, s.listedAt = true, version
	for _, next := range s.missed {
		s.take(next)
	}
	s.missed = nil
}

func (s *keptSelection) take(next state) {
	switch {
	case !s.filled:
		s.missed = append(s.missed, next)
	case isOlder(next.version, s.listedAt):
	case s.matches(next.obj):
		s.objects[next.name] = next.obj
		for view := range s.views {
			view.record(s.scope, next.obj)
		}
		s.signal()
	case s.objects[next.name] != nil:
		delete(s.objects, next.name)
		s.signal()
	}
}

// list returns the objects by name, as a server does.
func (s *keptSelection) list() []tree.Object {
	objects := make([]tree.Object, 0, len(s.objects))
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		objects = append(objects, s.objects[name])
	}
	return objects
}

func (s *keptSelection) signal() {
	for view := range s.views {
		view.signal()
	}
}

// Precedes reports whether one state of an object is known to be older than another.
func Precedes(obj, other tree.Object) bool { return isOlder(tree.Version(obj), tree.Version(other)) }
