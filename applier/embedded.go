package applier

import (
	"reflect"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// inspectEmbedded returns what a wrapper's resource shows, or nil. A type that embeds the interface
// Resource hides the Inspect of its value, and would lose that object's step and its data guard.
func inspectEmbedded(r resources.Resource) *resources.Inspection {
	inner := r
	for range wrapperDepth {
		if inner = embeddedIn(inner); run.IsNil(inner) {
			return nil
		}
		if inspector, ok := inner.(resources.Inspector); ok && inner.ID() == r.ID() {
			return new(inspector.Inspect())
		}
	}
	return nil
}

// embeddedIn returns the Resource that a struct embeds, or nil.
func embeddedIn(r resources.Resource) resources.Resource {
	v := reflect.Indirect(reflect.ValueOf(r))
	if v.Kind() != reflect.Struct {
		return nil
	}
	field, has := v.Type().FieldByName("Resource")
	if !has || !field.Anonymous {
		return nil
	}
	value, err := v.FieldByIndexErr(field.Index)
	if err != nil || !value.CanInterface() {
		return nil
	}
	embedded, _ := value.Interface().(resources.Resource)
	return embedded
}
