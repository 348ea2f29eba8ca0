package applier

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// This file keeps a wrapper that is no Inspector from losing what its resource declares.

// inspectWrapped returns what the resource inside a wrapper shows. It is nil
// if there is none with the wrapper's ID, or if there are several that differ.
func inspectWrapped(r resources.Resource) *resources.Inspection {
	var found *resources.Inspection
	for _, inner := range resourcesIn(r) {
		inspector, ok := inner.(resources.Inspector)
		if !ok || inner.ID() != r.ID() {
			continue
		}
		inspection := inspector.Inspect()
		if found != nil && !reflect.DeepEqual(found.Intent, inspection.Intent) {
			return nil
		}
		found = &inspection
	}
	return found
}

// resourcesIn returns the resources in a wrapper's fields, and in theirs. It does not look inside an Inspector.
func resourcesIn(wrapper resources.Resource) []resources.Resource {
	var found []resources.Resource
	var visit func(v reflect.Value, depth int)
	visit = func(v reflect.Value, depth int) {
		for _, field := range fieldsOf(v) {
			inner, isResource := resourceIn(field)
			if isResource {
				found = append(found, inner)
			}
			// The count ends the search where wrappers point at each other.
			if _, isInspector := inner.(resources.Inspector); isInspector || depth == 0 || len(found) > wrapperDepth {
				continue
			}
			if isResource {
				visit(reflect.ValueOf(inner), depth-1)
			} else if field.Kind() == reflect.Struct {
				visit(field, depth-1)
			}
		}
	}
	visit(reflect.ValueOf(wrapper), wrapperDepth)
	return found
}

// resourceIn reads a field only if its type is a Resource, since other goroutines may be writing the rest.
func resourceIn(field reflect.Value) (resources.Resource, bool) {
	if !field.Type().Implements(reflect.TypeFor[resources.Resource]()) {
		return nil, false
	}
	r, _ := reflect.TypeAssert[resources.Resource](field)
	if run.IsNil(r) {
		return nil, false
	}
	return r, true
}

// fieldsOf returns the fields of a struct, or of the one that v points to, such that the unexported ones can be read too.
func fieldsOf(v reflect.Value) []reflect.Value {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return nil
	}
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	var fields []reflect.Value
	for _, field := range v.Fields() {
		fields = append(fields, reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
	}
	return fields
}

// refusingHiddenPolicy returns the context for the Apply of a task. Where the batch could not see a
// declaration, it is checked as it is applied, and refused if it asks for what the plan lacks.
func (b *batch) refusingHiddenPolicy(ctx context.Context, t *task) context.Context {
	if t.isInspected() {
		return ctx
	}
	r := run.From(ctx)
	r.CheckIntent = func(id meta.ID, intent tree.Object) error {
		isOwnObject := id.GroupKind() == t.key().GroupKind() && id.Name == t.key().Name && slices.Contains([]string{"", id.Namespace}, t.key().Namespace)
		if annotation := b.overlooked(ctx, t, intent); isOwnObject && annotation != "" {
			return notValid("its wrapper hides the annotation %s from the batch; make the wrapper a resources.Inspector", annotation)
		}
		return nil
	}
	return run.With(ctx, r)
}

// overlooked names an annotation of a declaration that the plan should have gone by, or is "". A Policy option stands in for one.
func (b *batch) overlooked(ctx context.Context, t *task, intent tree.Object) string {
	declared, _, _ := policy.Of(intent) // Apply refuses a bad value by itself
	isUnplanned := func(reference policy.Reference) bool {
		return !slices.ContainsFunc(t.policy.After, func(planned policy.Reference) bool { return b.isSameTarget(ctx, t, planned, reference) })
	}
	switch hook := policy.HookOf(intent); {
	case declared.Step != 0 && !t.policy.HasStep:
		return policy.Prefix + "step"
	case slices.ContainsFunc(declared.After, isUnplanned):
		return policy.Prefix + "after"
	case declared.Shared && !t.policy.Shared:
		return policy.Prefix + "shared"
	case hook != nil && (b.HelmHooks || hook.IsOnlyForOtherOperations()):
		return policy.HookAnnotation
	}
	return ""
}

// isSameTarget reports whether two references of a task name one object, however they spell its kind.
func (b *batch) isSameTarget(ctx context.Context, t *task, x, y policy.Reference) bool {
	if x == y || x.Name != y.Name {
		return x == y
	}
	targets := &targets{b: b, kinds: map[string]meta.Kind{}}
	if isNamed(schema.ParseGroupKind(x.Kind), "", y.Kind) && targets.namespaceOf(t, x) == targets.namespaceOf(t, y) { // which needs no request
		return true
	}
	first, unknown := targets.find(ctx, t, x)
	if unknown != nil { // A dry run does not install the kind, so only the names can be compared.
		return b.DryRun
	}
	second, err := targets.find(ctx, t, y)
	return err == nil && first == second
}
