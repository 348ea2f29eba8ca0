// Package plan decides what a run does to each object, why, and in which order, and how it is undone.
// It is pure: it is given a [Request] and the answers to its questions, and returns data.
//
// A [Draft] goes through the list of rules in rules.go. A plan is never changed. When a run has read again, it makes a new one.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Plan is all that a run does.
type Plan struct {
	// Objects are in the order of a run's result: the queue's, and then those that the rules have added.
	Objects []Object
	// Operations is nil if the run is refused.
	Operations Graph
	Ordering   Ordering
	// Shape is what the options add to every declaration.
	Shape goal.Options
	// Release is nil without a set.
	Release *Release
	// IsIdle is true if the run is predicted to write nothing. It is worked out only for a set, or on a cache.
	IsIdle bool
	// IsUpgrade is true if its set is installed, or its application runs already.
	IsUpgrade bool
	// Continues is true if the run goes on with the open run of its set.
	Continues bool
	// SkipsHooks is true if the hooks are left out only because no object is predicted to change.
	SkipsHooks bool
	// ChangesHooks is true if the hooks are not those that the set has stored.
	ChangesHooks bool
	// Going is all that may go with a Namespace or a CRD that the run deletes.
	Going Going
	// Workloads are those that stay, and whose pods may use an object that goes.
	Workloads []Workload
	// Emptied is the set whose members a teardown deletes, and which may have none left then. It may be zero.
	Emptied set.Set
	// Successors are the owners that the options name by a UID which they no longer have.
	Successors []Successor
	// Warnings hold from the start, and Advice once the run has succeeded.
	Warnings, Advice []string
}

// ForeseesNoWrite reports whether the plan is wrong if an object has to be written after all.
func (p Plan) ForeseesNoWrite() bool { return p.IsIdle || p.SkipsHooks }

// Key names an operation of the plan, and is the same in another plan of the same run.
func (p Plan) Key(op Operation) string {
	switch {
	case len(op.Objects) > 0:
		return fmt.Sprintf("%s %s +%d", op.Type, p.Objects[op.Objects[0]].Key(), len(op.Objects)-1)
	case op.Outside != meta.ID{}:
		return fmt.Sprintf("%s %q", op.Type, op.Outside.GroupKind().String()+"/"+op.Outside.Namespace+"/"+op.Outside.Name)
	}
	return string(op.Type)
}

// WaitKey names a wait in all calls of a run that does not block. Unlike [Plan.Key], it outlasts the objects that the run deletes.
func (p Plan) WaitKey(op Operation) string {
	names := []string{op.Outside.String()}
	if !slices.Contains([]Type{AwaitActive, AwaitRestarted, AwaitMended, AwaitGone, AwaitFinalizers, AwaitUnused, AwaitStopped}, op.Type) {
		for _, i := range op.Objects {
			names = append(names, p.Objects[i].ID.String()+" "+p.Objects[i].ProgressKey)
		}
	}
	slices.Sort(names)
	return string(op.Type) + " " + record.Digest([]byte(strings.Join(names, ",")))
}

// AwaitedJobs returns the Jobs, and the Pods that run to success, which other writes of the run wait for.
func (p Plan) AwaitedJobs() (objects []int) {
	for _, op := range p.Operations {
		objects = append(objects, where(op.Objects, func(i int) bool {
			return op.Type == AwaitSuccess || op.Type == AwaitOpen && p.Objects[i].ID.Is(meta.JobKind)
		})...)
	}
	return objects
}

// NewSetNamespace returns the index of the object that creates the set's own namespace, which the Lease needs, or -1.
func (p Plan) NewSetNamespace() int {
	i := slices.IndexFunc(p.Objects, func(o Object) bool { return p.Ordering.isSetNamespace(o.ID) && !o.IsLeftAlone() })
	if i < 0 || p.Objects[i].Verb != Apply || p.Objects[i].Live != nil {
		return -1
	}
	return i
}

// WithKinds returns the plan that goes on once some awaited kinds have been installed. Until then their
// objects were taken to be in a namespace, and only now is their scope known.
func (p Plan) WithKinds(installed []meta.Kind) Plan {
	p.Objects = slices.Clone(p.Objects)
	moved := map[meta.ID]meta.ID{}
	for i := range p.Objects {
		o := &p.Objects[i]
		at := slices.IndexFunc(installed, func(kind meta.Kind) bool { return kind.GroupVersionKind == tree.GVK(o.Intent) })
		if at < 0 || !o.AwaitsKind {
			continue
		}
		guessed := o.ID
		o.Kind, o.AwaitsKind = installed[at], false
		o.ID = o.Ref().ID()
		o.Directive.ID, moved[guessed] = o.ID, o.ID
	}
	for i := range p.Objects {
		after := slices.Clone(p.Objects[i].After)
		for n, id := range after {
			after[n] = cmp.Or(moved[id], id)
		}
		p.Objects[i].After = after
	}
	p.Operations = Arrange(p.Objects, p.Ordering)
	return p
}
