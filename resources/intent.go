package resources

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
)

// request works out what the value asks of Apply, from what it holds now and held after its last exchange.
func (c core) request() (write.Request, []schema.Problem) {
	last := c.last
	if last != nil && last.intent != nil && reflect.DeepEqual(c.value, last.filled) {
		return write.Request{Intent: last.intent}, nil
	}
	intent, problems := c.content(c.value)
	r := write.Request{Intent: intent, Precondition: c.precondition()}
	if last == nil && c.bare {
		problems = append(problems, schema.Problem{Message: "holds only a name; Get it before Apply"})
	}
	if last == nil {
		return r, problems
	}
	base, _ := c.content(last.filled)
	switch {
	case last.intent != nil:
		r.Intent = merge.Extend(base, r.Intent, last.intent)
	case c.renamed(): // a copy under a new name declares all that it holds
	case last.read:
		r.Base, r.Read, r.UID = base, last.answer, cmp.Or(r.UID, tree.UID(last.answer))
	default:
		r.Base = base
	}
	return r, problems
}

// own returns an intent that shares nothing with the value, whose maps the caller may hold on to.
func (c core) own(intent tree.Object) tree.Object {
	if _, shares := c.value.(*unstructured.Unstructured); shares {
		return tree.Copy(intent)
	}
	return intent
}

func (c core) renamed() bool {
	return c.value.GetName() != c.last.filled.GetName() || c.value.GetNamespace() != c.last.filled.GetNamespace()
}

// precondition returns the resource version and UID, where the caller set them by hand.
func (c core) precondition() write.Precondition {
	p := write.Precondition{UID: string(c.value.GetUID()), Version: c.value.GetResourceVersion()}
	if c.last != nil && p.Version == tree.Version(c.last.answer) {
		p.Version = ""
	}
	if c.last != nil && p.UID == tree.UID(c.last.answer) {
		p.UID = ""
	}
	return p
}

// content returns the fields that a value of c's kind states.
func (c core) content(value APIObject) (tree.Object, []schema.Problem) {
	if u, ok := value.(*unstructured.Unstructured); ok {
		return schema.Intent(u.Object, schema.Manifest)
	}
	obj, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	if err != nil {
		return tree.Object{}, []schema.Problem{{Message: fmt.Sprintf("a %T cannot be encoded", value)}}
	}
	obj["apiVersion"], obj["kind"] = c.gvk().ToAPIVersionAndKind()
	return schema.Intent(obj, schema.GoValue)
}

func (c core) inspect() Inspection {
	if c.isUnset() {
		return Inspection{}
	}
	request, problems := c.request()
	in := Inspection{Intent: wrap(request.Intent), Observation: request.Base != nil, Base: wrap(request.Base), Source: c.source}
	in.Err = errors.Join(named(c.id(), c.source, c.checkIdentity()), c.refusal(problems, false))
	for _, p := range problems {
		if p.Unknown {
			in.UnknownFields = append(in.UnknownFields, p.Field)
		}
	}
	return in
}

// refusal words the problems. Unknown fields count only when strict.
func (c core) refusal(problems []schema.Problem, strict bool) error {
	var errs []error
	for _, p := range problems {
		if p.Unknown && !strict {
			continue
		}
		where := c.id().String()
		if c.source != nil {
			where = c.source.Locate(p.Field) + ": " + where
		}
		if p.Field != "" {
			where += ": " + p.Field
		}
		errs = append(errs, notValid("%s: %s", where, p.Message))
	}
	return errors.Join(errs...)
}

// asksForStatus reports whether the value has a status that was edited since its last exchange or,
// if it has had none, that says something which live does not.
func (c core) asksForStatus(live tree.Object) bool {
	status := statusOf(c.value)
	switch {
	case status == nil:
		return false
	case c.last != nil:
		return !reflect.DeepEqual(status, statusOf(c.last.filled))
	}
	stated, _ := tree.Plain(status)
	return saysMore(stated, live["status"])
}

// statusOf returns a value's status as it holds it, or nil if that is absent or zero.
func statusOf(value APIObject) any {
	if u, ok := value.(*unstructured.Unstructured); ok {
		return u.Object["status"]
	}
	if fields := reflect.ValueOf(value).Elem(); fields.Kind() == reflect.Struct {
		if status := fields.FieldByName("Status"); status.IsValid() && !status.IsZero() {
			return status.Interface()
		}
	}
	return nil
}

// saysMore reports whether stated has a value, other than a zero one, that actual does not.
func saysMore(stated, actual any) bool {
	members, isObject := stated.(tree.Object)
	if !isObject {
		return !tree.IsZero(stated) && !tree.Equal(stated, actual)
	}
	actualMembers, _ := actual.(tree.Object)
	for name, value := range members {
		if saysMore(value, actualMembers[name]) {
			return true
		}
	}
	return false
}
