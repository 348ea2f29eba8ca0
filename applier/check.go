package applier

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

func notValid(format string, args ...any) error {
	return jujuerrors.WithType(fmt.Errorf(format, args...), jujuerrors.NotValid)
}

// refuse marks an op as the reason why the batch does not start. field may be empty.
func (o *op) refuse(field string, cause error) error {
	prefix := o.ID.String() + ": "
	if field != "" {
		prefix += field + ": "
	}
	if o.inspection != nil && o.inspection.Source != nil {
		prefix = o.inspection.Source.Locate(field) + ": " + prefix
	}
	err := fmt.Errorf("%s%w", prefix, cause)
	o.Action, o.Err = Failed, errors.Join(o.Err, err)
	return err
}

// check turns the queue into ops and lists every problem that needs no object
// to be read. The error is for what stops the check itself.
func (b *batch) check(ctx context.Context, entries []entry) ([]error, error) {
	problems := append(b.Options.check(), b.inspect(entries)...)
	if b.client == nil && (b.Set != "" || slices.ContainsFunc(b.ops, func(o *op) bool { return o.inspection != nil })) {
		problems = append(problems, notValid("the client is nil"))
	}
	if len(problems) > 0 {
		return nil, errors.Join(append(problems, refuseUnknownFields(b.ops)...)...)
	}
	if err := b.resolve(ctx); err != nil {
		return nil, err
	}
	return slices.Concat(b.checkRepeats(), b.checkHolders()), nil
}

func (o Options) check() []error {
	var problems []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			problems = append(problems, notValid(format, args...))
		}
	}
	refuse(len(validation.IsDNS1123Label(o.Namespace)) > 0, "%q is not the name of a namespace", o.Namespace)
	refuse(!slices.Contains([]resources.ConflictPolicy{"", resources.MergeConflicts, resources.FailOnConflict, resources.ForceConflicts}, o.Conflicts),
		"the conflict policy %q is not merge, fail or force", o.Conflicts)
	refuse(!slices.Contains([]resources.Propagation{"", resources.Background, resources.Foreground, resources.Orphan}, o.Propagation),
		"the propagation %q is not background, foreground or orphan", o.Propagation)
	refuse(o.Concurrency < 0, "the concurrency %d is negative", o.Concurrency)
	refuse(o.Timeout < 0 || o.UndoTimeout < 0, "a timeout is negative")
	refuse(o.DeleteSet && o.Set == "", "there is no set to delete: none is named")
	for _, label := range o.Labels {
		faults := append(validation.IsQualifiedName(label.Key), validation.IsValidLabelValue(label.Value)...)
		refuse(len(faults) > 0, "the label %q=%q: %s", label.Key, label.Value, strings.Join(faults, "; "))
	}
	for _, owner := range o.Owners {
		refuse(owner.APIVersion == "" || owner.Kind == "" || owner.Name == "" || owner.UID == "",
			"the owner %q needs an API version, a kind, a name and a UID", owner.Name)
	}
	return problems
}

func (b *batch) inspect(entries []entry) []error {
	var problems []error
	for i, e := range entries {
		if run.IsNil(e.resource) {
			problems = append(problems, notValid("resource %d of the queue is nil", i+1))
			continue
		}
		b.ops = append(b.ops, &op{entry: e, Item: Item{ID: e.resource.ID(), Action: Skipped}})
	}
	each(b.ops, runtime.GOMAXPROCS(0), func(o *op) bool {
		if inspector, ok := o.resource.(resources.Inspector); ok {
			inspection := inspector.Inspect()
			o.inspection = &inspection
		}
		return true
	})
	for _, o := range b.ops {
		// A delete needs only the object's identity.
		if o.inspection != nil && o.inspection.Err != nil && (o.verb == apply || o.ID.Name == "" || o.ID.Kind == "") {
			o.Action, o.Err = Failed, o.inspection.Err
			problems = append(problems, o.Err)
		}
	}
	return problems
}

// checkRepeats judges the ops that name one object.
func (b *batch) checkRepeats() []error {
	b.applied = make(map[resources.ID]*op, len(b.ops))
	for _, o := range slices.Backward(b.ops) {
		if o.verb == apply {
			b.applied[o.key] = o
		}
	}
	b.ops = slices.DeleteFunc(b.ops, func(o *op) bool { return o.verb == deleteUnlessApplied && b.applied[o.key] != nil })
	var problems []error
	latest := make(map[resources.ID]*op, len(b.ops))
	for _, o := range b.ops {
		earlier := latest[o.key]
		latest[o.key], o.follows = o, earlier != nil
		if earlier == nil {
			continue
		}
		earlier.followed = true
		switch {
		case earlier.verb != apply && o.verb == apply:
			earlier.replaces, o.replaces = true, true
		case b.InOrder || earlier.verb != apply:
		case o.verb != apply:
			problems = append(problems, o.refuse("", notValid("is applied and then deleted in one batch")))
		case declaresOtherwise(earlier, o):
			problems = append(problems, o.refuse("", notValid("is declared twice, differently%s", firstAt(earlier))))
		}
	}
	return problems
}

func declaresOtherwise(a, b *op) bool {
	if a.intent() == nil || b.intent() == nil || a.inspection.Observation || b.inspection.Observation {
		return false
	}
	return !tree.Equal(tree.Without(a.intent(), "metadata", "namespace"), tree.Without(b.intent(), "metadata", "namespace"))
}

func firstAt(o *op) string {
	if o.inspection.Source == nil {
		return ""
	}
	return "; first at " + o.inspection.Source.Locate("")
}

// checkHolders refuses the delete of a Namespace or CRD that would take an applied object along.
func (b *batch) checkHolders() []error {
	var problems []error
	applies := where(b.ops, isApply)
	for _, o := range b.ops {
		if o.verb == apply || b.applied[o.key] != nil || b.InOrder || stageOf(o.key) != foundations {
			continue
		}
		if held := heldBy(o.key, applies); held != nil {
			problems = append(problems, o.refuse("", notValid("cannot be deleted, since the batch applies %s", held.ID)))
		}
	}
	return problems
}

// heldBy returns one of ops whose object goes when a Namespace or CRD does, or nil.
func heldBy(holder resources.ID, ops []*op) *op {
	for _, o := range ops {
		switch kindOf(holder).String() {
		case namespaceKind:
			if o.key.Namespace == holder.Name {
				return o
			}
		case crdKind:
			if o.kind.Resource+"."+o.key.Group == holder.Name {
				return o
			}
		}
	}
	return nil
}

func isApply(o *op) bool { return o.verb == apply }
