// Package declare turns queued values into declarations that never change, each with its policy.
// Of a run's packages, only this one knows of wrappers.
package declare

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/health"
	"github.com/davit-k8s/davit/internal/layers"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// Entry is one queued write.
type Entry struct {
	// Verb is Apply or Delete.
	Verb     plan.Verb
	Resource resources.Resource
}

// Value is what a run keeps of a queued resource, beside its declaration.
type Value struct {
	// Resource is what the run calls.
	Resource resources.Resource
	// Source is where it was written down, or nil.
	Source resources.Source
	// CanDryRun is true if it honours a dry run.
	CanDryRun bool
	// Err is why it cannot be run. It names the object.
	Err error
}

// Batch is a queue that has been read. It has a declaration and a value for each entry that is not nil.
type Batch struct {
	Declarations []plan.Declaration
	Values       []Value
}

// Read reads a queue, and lists every problem that shows without a request.
func Read(entries []Entry) (Batch, []error) {
	var problems []error
	var usable []Entry
	for i, e := range entries {
		if run.IsNil(e.Resource) {
			problems = append(problems, errkind.NotValid("resource %d of the queue is nil", i+1))
		} else {
			usable = append(usable, e)
		}
	}
	b := Batch{make([]plan.Declaration, len(usable)), make([]Value, len(usable))}
	parallel.Each(usable, runtime.GOMAXPROCS(0), func(i int, e Entry) { b.Declarations[i], b.Values[i] = read(e) })
	for _, v := range b.Values {
		if v.Err != nil {
			problems = append(problems, v.Err)
		}
	}
	return b, problems
}

func read(e Entry) (plan.Declaration, Value) {
	r, isSynced := unmarked(e.Resource)
	d, v := plan.Declaration{ID: meta.ID(r.ID()), Verb: e.Verb, IsSynced: isSynced && e.Verb == plan.Delete}, Value{Resource: r}
	if runner, ok := r.(resources.DryRunner); ok {
		v.CanDryRun = runner.CanDryRun(r)
		d.CanDryRun = v.CanDryRun
	}
	inspection := inspect(r)
	if inspection.Intent == nil {
		d.Origin, v.Err = plan.Foreign, inspection.Err
		return d, v
	}
	d.Content, d.UnknownFields, d.Err, v.Source = contentOf(r, inspection), inspection.UnknownFields, inspection.Err, inspection.Source
	if needsOnlyIdentity := e.Verb == plan.Delete && d.ID.Name != "" && d.ID.Kind != ""; !needsOnlyIdentity {
		v.Err = d.Err
	}
	var err error
	// The policy of a delete only orders it, so a bad value there counts as none.
	if d.Policy, err = policyOf(d.Content); err != nil && e.Verb == plan.Apply {
		v.Err = errors.Join(v.Err, v.Refusal(d.ID, "metadata.annotations", errkind.NotValid("%w", err)))
	}
	return d, v
}

// inspect returns what the outermost layer of a resource shows that shows anything. A layer
// for another object ends the search, since the wrapper is then no wrapper of that object.
func inspect(r resources.Resource) resources.Inspection {
	for layer := range layers.Of(r) {
		inspector, ok := layer.(resources.Inspector)
		if !ok {
			continue
		}
		if inspection := inspector.Inspect(); inspection.Intent != nil || inspection.Err != nil {
			if layer.ID() != r.ID() {
				break
			}
			return inspection
		}
	}
	return resources.Inspection{}
}

func contentOf(r resources.Resource, inspection resources.Inspection) plan.Content {
	content := plan.Content{Intent: inspection.Intent.Object, Observation: inspection.Observation}
	if inspection.Base != nil {
		content.Base = inspection.Base.Object
	}
	if !layers.IsDefinedBeside(r) {
		content.Origin, content.Intent = plan.Wrapped, tree.Copy(content.Intent) // The wrapper may go on to change its value.
	}
	return content
}

func policyOf(content plan.Content) (p policy.Policy, err error) {
	if !content.Observation {
		p, _, err = policy.Of(content.Intent)
	}
	annotations := (&unstructured.Unstructured{Object: content.Intent}).GetAnnotations()
	return p, cmp.Or(health.CheckAnnotations(annotations), err)
}

// Intent returns what the value declares now, or nil. A wrapper may have edited it in its Apply.
func (v Value) Intent() tree.Object {
	if inspection := inspect(v.Resource); inspection.Intent != nil && inspection.Err == nil {
		return inspection.Intent.Object
	}
	return nil
}

// Copy returns a clone of a wrapper, unless that has lost the wrapper, as the Clone of an embedded type does.
func (v Value) Copy() (_ resources.Resource, isWhole bool) {
	clone := v.Resource.Clone()
	return clone, reflect.TypeOf(clone) == reflect.TypeOf(v.Resource)
}

// Refusal puts the object, the field and where they were written down before an error. field may be empty.
func (v Value) Refusal(id meta.ID, field string, cause error) error {
	prefix := id.String() + ": "
	if strings.HasPrefix(cause.Error(), prefix) {
		prefix = ""
	}
	if field != "" {
		prefix += field + ": "
	}
	if v.Source != nil {
		prefix = v.Source.Locate(field) + ": " + prefix
	}
	return fmt.Errorf("%s%w", prefix, cause)
}

// WithCopiesOfWrappers returns the queue of a batch for a run that has to start again. A wrapper
// may have edited its value by then, and must not make that edit twice.
func (b Batch) WithCopiesOfWrappers(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i, d := range b.Declarations {
		if d.Origin != plan.Wrapped || d.Verb != plan.Apply {
			continue
		}
		if clone, isWhole := b.Values[i].Copy(); isWhole {
			entries[i].Resource = clone
		}
	}
	return entries
}

// RefuseUnknownFields refuses every field that the compiled types lack. It is for a batch that has
// other faults, and so never comes to ask a server which may know them.
func (b Batch) RefuseUnknownFields() (problems []error) {
	for i, d := range b.Declarations {
		if d.Verb != plan.Apply || len(d.UnknownFields) == 0 {
			continue
		}
		for _, p := range schema.Check(d.Intent) {
			if v := &b.Values[i]; p.Unknown {
				err := v.Refusal(d.ID, p.Field, errkind.NotValid("%s", p.Message))
				v.Err, problems = errors.Join(v.Err, err), append(problems, err)
			}
		}
	}
	return problems
}

// Resource returns a resource that declares an intent.
func Resource(intent tree.Object) resources.Resource {
	return resources.New(&unstructured.Unstructured{Object: intent})
}

// Identity returns a resource that holds only the name and the kind of an object.
func Identity(obj tree.Object) resources.Resource {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(tree.GVK(obj))
	stub.SetNamespace(tree.Namespace(obj))
	stub.SetName(tree.Name(obj))
	return resources.New(stub)
}

// Replay returns the queue that runs a revision again.
func Replay(r *revision.Replay) []Entry {
	var entries []Entry
	for _, e := range r.Replayable() {
		entries = append(entries, Entry{plan.Apply, Resource(e.Intent)})
	}
	return entries
}
