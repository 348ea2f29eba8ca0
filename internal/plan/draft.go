package plan

import (
	"fmt"
	"slices"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// Draft is a plan in the making. It applies the rules in turn, and pauses before each that has a question.
type Draft struct {
	Request
	facts *Snapshot

	next      int  // the index of the rule whose turn it is
	hasAsked  bool // that rule's question has been put
	isHalted  bool // no later rule could decide anything
	isDecided bool

	subjects    []*subject
	applied     map[meta.ID]*subject                 // the first apply of each object
	definitions map[runtimeschema.GroupKind]*subject // the CRD that the run applies, by the kind that it defines
	hooks       hookRun
	helm        helmTakeOver
	open        openRuns
	installed   set.Installed
	// isPart is true if the run declares only a part of its set, and rest then holds the other members.
	isPart bool
	rest   []*subject
	// ownSet is the set whose members the run may delete. It is zero if there is none.
	ownSet set.Set
	// departed holds the workloads that the continued run has deleted, and whose pods it still has to wait for.
	departed []meta.ID
	// succeeded is what the set remembers, and unseen the part of it that has yet to be stored.
	succeeded set.Succeeded
	unseen    []set.Success

	plan     Plan
	problems []problem
}

// subject is an object that the rules are deciding on.
type subject struct {
	Object
	declared Declaration
	role     role
	// policy is what its annotations and the Policy options say.
	policy policy.Policy
	// hook is nil unless it is one of Helm's hooks, and no ordinary object.
	hook *policy.Hook
	// event is the one for which a hook is scheduled, and firstRun is nil unless this is its second.
	event    string
	firstRun *subject
	// isOfOtherDeclaration is true for a Job that has run once, and whose live object has another spec.
	isOfOtherDeclaration bool
	// unserved is why the server lacks its kind, for now.
	unserved error
	// isImplied is true if the caller has not queued it, but an option needs it.
	isImplied bool
	// isMember is true if it is in the set now, and has not only inherited the label.
	isMember bool
	// isMemberOfSource is true if the run takes it from another of davit's sets, and it is no mere copy of a member of that.
	isMemberOfSource bool
	// isProtected is true if it was to be deleted and has to stay, so that nothing may take it along either.
	isProtected bool
	// isNoOp is true if the server has shown that its apply changes nothing.
	isNoOp bool
	// narrowings is, for a CRD, how its schemas get narrower.
	narrowings []schema.Narrowing
	prediction *prediction
}

// NewDraft begins a plan.
func NewDraft(r Request) *Draft {
	d := &Draft{Request: r, ownSet: r.Set, facts: newSnapshot(), subjects: make([]*subject, len(r.Declarations))}
	for i, declared := range r.Declarations {
		d.subjects[i] = newSubject(declared, i)
	}
	return d
}

// Snapshot returns where the answers to the draft's questions go.
func (d *Draft) Snapshot() *Snapshot { return d.facts }

func newSubject(declared Declaration, entry int) *subject {
	return &subject{
		Object:   Object{ID: declared.ID, Verb: declared.Verb, Entry: entry, Content: declared.Content},
		declared: declared, policy: declared.Policy, role: role{Previous: -1, Last: true},
	}
}

// Next applies rules until one has a question, and returns that. Call it again once the snapshot has the answer.
// It returns nil when there is no more to decide.
func (d *Draft) Next() Question {
	for ; d.next < len(rules) && !d.isHalted; d.next++ {
		r := rules[d.next]
		if r.asks != nil && !d.hasAsked {
			if question := r.asks(d); question != nil {
				d.hasAsked = true
				return question
			}
		}
		d.hasAsked = false
		r.decides(d)
	}
	d.isDecided = !d.isHalted
	return nil
}

// Plan returns what has been decided. It has operations only if every rule has had its turn, and there is no problem.
func (d *Draft) Plan() (Plan, []Problem) {
	p := d.plan
	p.Objects, p.Ordering, p.Shape = d.objects(), d.ordering(), d.shape()
	if d.isDecided && len(d.problems) == 0 {
		p.Operations = Arrange(p.Objects, p.Ordering)
	}
	return p, d.listProblems()
}

func (d *Draft) objects() []Object { return objectsOf(d.subjects) }

func objectsOf(subjects []*subject) []Object {
	objects := make([]Object, len(subjects))
	for i, s := range subjects {
		objects[i] = s.Object
	}
	return objects
}

func (d *Draft) ordering() Ordering {
	o := Ordering{InOrder: d.InOrder, Wait: d.Wait, SetNamespace: d.Set.Namespace, PreHooks: d.hooks.pre, PostHooks: d.hooks.post, Departed: d.departed}
	for _, owner := range d.Declaring.Owners {
		o.Owners = append(o.Owners, goal.Owner(owner).ID())
	}
	return o
}

func (d *Draft) where(match func(*subject) bool) []*subject { return where(d.subjects, match) }

func (d *Draft) has(match func(*subject) bool) bool { return slices.ContainsFunc(d.subjects, match) }

// add adds an object that exists and is not queued.
func (d *Draft) add(verb Verb, live tree.Object, kind meta.Kind) *subject {
	s := newSubject(Declaration{ID: meta.IDOf(live), Verb: verb}, NotQueued)
	s.Kind, s.Live, s.WasRead = kind, live, true
	d.subjects = append(d.subjects, s)
	return s
}

func (d *Draft) warn(format string, args ...any) {
	d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf(format, args...))
}

func (s *subject) isApply() bool { return s.Verb == Apply }

func (s *subject) isForeign() bool { return s.Origin == Foreign }

// isDeclaration is true for an object that is written as its intent says.
func (s *subject) isDeclaration() bool { return s.Intent != nil && !s.Observation }

func (s *subject) keep(why string) { s.Verb, s.Reason = Keep, why }
