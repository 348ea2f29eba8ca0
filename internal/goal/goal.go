// Package goal works out what an Apply makes of a live object. It is pure, so the
// write engine and the planner go by the same answer.
package goal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// DefaultManager is the field manager of a write that names none.
const DefaultManager = "davit"

// Options is all that shapes a stored object, beside its intent. Its zero value is the default.
type Options struct {
	Manager string
	Labels  map[string]string
	Owners  []Owner
	Sharing
	Directive Directive
}

// Goal is what one Apply asks for: a declaration, or the edits made to an observation.
type Goal struct {
	Options
	ID meta.ID
	// Intent has what the options add, and lacks the fields that the policy leaves to others.
	Intent tree.Object
	// Base is an observation before its edits. It is nil for a declaration.
	Base tree.Object
	// Policy is what the directive or the annotations say.
	Policy policy.Policy
	// Warnings name what the annotations and the options ask for in vain.
	Warnings []string
	// Declaration is nil for an observation, and until [Goal.Declaring] has been called.
	Declaration *merge.Declaration

	withIgnored tree.Object
}

// New returns the goal of applying an intent to the object with an ID. base is as [Goal.Base].
func New(id meta.ID, intent, base tree.Object, o Options) (g Goal, err error) {
	g = Goal{Options: o, ID: id, Base: base}
	g.Manager = cmp.Or(o.Manager, DefaultManager)
	if base == nil { // The edits of an observation are meant as they are.
		g.Policy, g.Warnings, err = o.Directive.policyFor(intent)
	} else if o.Directive.Policy != nil {
		g.Policy.Keep, g.Policy.ForwardOnly, g.Policy.Restart = o.Directive.Policy.Keep, o.Directive.Policy.ForwardOnly, o.Directive.Policy.Restart
	}
	if err = cmp.Or(err, o.Adopt.Check()); err != nil {
		return Goal{}, err
	}
	g.withIgnored = g.decorate(intent)
	g.Intent = g.Policy.WithoutIgnored(g.withIgnored)
	return g, nil
}

// Declaring returns the goal ready to be merged, with intent in place of its own.
func (g Goal) Declaring(intent tree.Object) Goal {
	if g.Intent = intent; g.Base == nil {
		g.Declaration = merge.Declare(intent, g.Manager)
	}
	return g
}

// Facts is what only some merges need to know of the cluster. Its zero value will do for most.
type Facts struct {
	// Revisions are those of a workload that kubectl may have rolled back.
	Revisions []tree.Object
	// Predecessor is the object that a recreate deletes.
	Predecessor tree.Object
}

// Target is what a live object should become.
type Target struct {
	Object tree.Object
	// Changed is true if Object differs from the live object.
	Changed bool
	// TakenOver names the field managers whose ownership ends.
	TakenOver []string
	// NeedsFacts is true for a prediction that the revisions of a workload could alter.
	NeedsFacts bool
	Warnings   []string
}

// Target returns what the goal makes of live, which is nil when the object is absent.
func (g Goal) Target(live tree.Object, facts Facts) (Target, error) {
	target, err := g.merged(live, facts)
	if err != nil {
		return target, err
	}
	merged := target.Object
	target.Object, err = g.Directive.amend(g.ID, live, g.protected(live, g.withOthersFields(live, merged, facts)))
	if err != nil {
		return target, err
	}
	target.Object = g.withDeferredStrategy(merged, target.Object)
	if isAmended := !tree.Identical(merged, target.Object); isAmended {
		target.Changed = !tree.Equal(live, target.Object)
	}
	return target, nil
}

// CheckLive refuses an object that is being deleted. A write to it would succeed, and be lost.
func CheckLive(live tree.Object) error {
	if tree.Terminating(live) {
		return fmt.Errorf("is being deleted%s; apply it again when it is gone", meta.HeldBy(live))
	}
	return nil
}

func (g Goal) merged(live tree.Object, facts Facts) (Target, error) {
	switch {
	case g.Declaration == nil && live == nil:
		return Target{Object: schema.Creatable(g.Intent), Changed: true}, nil
	case g.Declaration == nil:
		replayed := merge.Replay(g.Base, g.Intent, live)
		return Target{Object: replayed, Changed: !tree.Equal(live, replayed)}, nil
	case live == nil:
		return Target{Object: g.Declaration.WithTakeOverNoted(g.Declaration.Fresh(), g.TakeOver), Changed: true}, nil
	}
	warnings, err := g.CheckAdoption(g.ID, live, g.Intent)
	if err != nil || g.Policy.Update == policy.Never {
		return Target{Object: live, Warnings: warnings}, err
	}
	target, err := g.mergedInto(live, facts)
	target.Warnings = append(warnings, target.Warnings...)
	return target, err
}

func (g Goal) mergedInto(live tree.Object, facts Facts) (Target, error) {
	options := g.MergeOptions()
	options.Revisions, options.KeepsGrowth = facts.Revisions, g.Directive.KeepsGrowth
	result, err := g.Declaration.Merge(live, options)
	if fixed, ok := errors.AsType[*merge.FixedError](err); ok {
		return Target{}, &errkind.ImmutableError{ID: g.ID, Fields: fixed.Fields, Detail: "the server would keep the old value"}
	} else if err != nil {
		return Target{}, errkind.NotValid("%w", err)
	}
	target := Target{Object: result.Target, Changed: result.Changed, TakenOver: result.TakenOver}
	for _, field := range result.Grown {
		why := "another writer has raised it and it cannot shrink"
		if g.Directive.KeepsGrowth {
			why = "it cannot shrink"
		}
		target.Warnings = append(target.Warnings, field+" stays larger than declared, since "+why)
	}
	for _, left := range g.Declaration.Leftovers(live, result.Target, options) {
		target.Warnings = append(target.Warnings, fmt.Sprintf(
			"%s declared %s, which davit does not declare and leaves in place; --take-over %[1]s removes that", left.Manager, errkind.SomeOf(left.Fields)))
	}
	return target, nil
}

// withOthersFields returns target with what is left to others, which a recreate takes over from the old object.
// That includes undeclared replicas, since the default of one would scale the workload down.
func (g Goal) withOthersFields(live, target tree.Object, facts Facts) tree.Object {
	from := live
	if live == nil && facts.Predecessor == nil {
		facts.Predecessor = g.Directive.Predecessor
	}
	if live == nil {
		from = facts.Predecessor
	}
	if len(g.Policy.Ignore) > 0 {
		target = g.Policy.KeepIgnored(target, from, g.withIgnored)
	}
	if g.Base == nil {
		target = WithRestartMark(withKappLabels(live, target), RestartMark(from))
	}
	replicas, isCount := tree.At(from, "spec", "replicas").(int64)
	if _, isDeclared := tree.Map(target, "spec")["replicas"]; live == nil && isCount && !isDeclared {
		return tree.With(target, replicas, "spec", "replicas")
	}
	return target
}

// Predict returns what an Apply would send for live, without asking the server. It cannot know
// what admission will change or refuse, nor whether a field can be changed in place.
func Predict(id meta.ID, intent, base, live tree.Object, o Options) (Target, error) {
	g, err := New(id, intent, base, o)
	switch {
	case err != nil:
		return Target{}, err
	case g.Policy.Update == policy.Always:
		live = nil
	}
	if err := CheckLive(live); err != nil {
		return Target{}, err
	}
	g = g.Declaring(g.Intent)
	target, err := g.Target(live, Facts{})
	target.NeedsFacts = g.Declaration != nil && g.Declaration.RevisionKind(live) != ""
	target.Warnings = slices.Concat(g.Warnings, target.Warnings)
	return target, err
}
