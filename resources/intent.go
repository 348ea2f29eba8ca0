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
)

// wish is what a value asks of Apply.
type wish struct {
	intent   tree.Object // of a declaration; for an observation, the value as it is now
	base     tree.Object // of an observation: the value before its edits
	read     tree.Object // what Get returned, when this write must not overwrite later ones
	version  string      // a resource version that the caller set by hand
	uid      string      // the one object that the caller means
	problems []schema.Problem
}

// wish works out what the value declares, from what it holds now and held after its last exchange.
func (c core) wish() wish {
	var w wish
	last := c.last
	if last != nil && last.intent != nil && reflect.DeepEqual(c.value, last.filled) {
		return wish{intent: last.intent}
	}
	w.version, w.uid = c.preconditions()
	w.intent, w.problems = c.content(c.value)
	if last == nil && c.bare {
		w.problems = append(w.problems, schema.Problem{Message: "holds only a name; Get it before Apply"})
	}
	if last == nil {
		return w
	}
	base, _ := c.content(last.filled)
	switch {
	case last.intent != nil:
		w.intent = merge.Extend(base, w.intent, last.intent)
	case c.renamed(): // a copy under a new name declares all that it holds
	case last.read:
		w.base, w.read, w.uid = base, last.answer, cmp.Or(w.uid, tree.UID(last.answer))
	default:
		w.base = base
	}
	return w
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

// preconditions returns the resource version and UID, where the caller set them by hand.
func (c core) preconditions() (version, uid string) {
	version, uid = c.value.GetResourceVersion(), string(c.value.GetUID())
	if c.last != nil && version == tree.Version(c.last.answer) {
		version = ""
	}
	if c.last != nil && uid == tree.UID(c.last.answer) {
		uid = ""
	}
	return version, uid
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
	w := c.wish()
	in := Inspection{Intent: wrap(w.intent), Observation: w.base != nil, Source: c.source}
	in.Err = errors.Join(named(c.id(), c.source, c.checkIdentity()), c.refusal(w.problems, false))
	for _, p := range w.problems {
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
