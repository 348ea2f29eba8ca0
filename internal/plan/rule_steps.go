package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/policy"
)

// This file turns the policies step and after into each object's [Order].

// firstStep returns the earliest step in which the run applies something. Hooks come before every step.
func (d *Draft) firstStep() int {
	first := math.MaxInt
	for _, s := range d.subjects {
		if s.isApply() {
			first = min(first, s.policy.Step)
		} else if s.hook != nil && d.HelmHooks && !s.hook.IsOnlyForOtherOperations() {
			return math.MinInt
		}
	}
	return first
}

func askForAppliesTargets(d *Draft) Question { return targetsAmong(d, (*subject).isApply).question() }

// orderApplies gives each apply its place, and refuses a reference to a kind that nothing can install in time.
func orderApplies(d *Draft) {
	targets, first := targetsAmong(d, (*subject).isApply), d.firstStep()
	for _, s := range targets.among {
		p := s.policy
		s.Step, s.HasStep, s.MustSucceed = p.Step, p.HasStep, p.Update.RunsToSuccess()
		s.PrecedesHooks = s.precedesHooks() && !p.HasStep && len(p.After) == 0
		s.NoWait = p.NoWait && p.Update != policy.Once // The set has to see it succeed.
		for _, reference := range p.After {
			id, err := targets.find(s, reference)
			switch isUnknown := errors.Is(err, jujuerrors.NotSupported); {
			case isUnknown && p.Step <= first && len(p.After) == 1 && !definesKindOf(d, reference):
				d.refuse(s, errkind.NotValid("it comes after %s, but %w", reference, err))
			case err != nil && !isUnknown:
				d.haltUnread(s, err)
				return
			}
			s.After = append(s.After, id)
		}
	}
}

func definesKindOf(d *Draft, reference policy.Reference) bool {
	for _, crd := range d.definitions {
		if slices.ContainsFunc(meta.ServedKinds(crd.Intent), func(kind meta.Kind) bool { return reference.Names(kind.GroupKind(), kind.Resource) }) {
			return true
		}
	}
	return false
}

func askForDeletesTargets(d *Draft) Question { return targetsAmong(d, (*subject).IsDelete).question() }

// orderDeletes gives each delete its place.
func orderDeletes(d *Draft) {
	targets := targetsAmong(d, (*subject).IsDelete)
	for _, s := range targets.among {
		p := s.orderingPolicy()
		s.Order = Order{Step: p.Step, HasStep: p.HasStep, NoWait: p.NoWait}
		for _, reference := range p.After {
			if id, err := targets.find(s, reference); err == nil { // A kind that has gone orders nothing.
				s.After = append(s.After, id)
			}
		}
	}
}

// orderingPolicy is the object's own policy. A delete that says nothing of its order goes by the annotations that it has in the cluster.
func (s *subject) orderingPolicy() policy.Policy {
	p := s.policy
	if s.IsDelete() && !p.HasStep && len(p.After) == 0 && !p.NoWait {
		p, _, _ = policy.Of(s.Live)
	}
	return p
}

// targets finds the objects that references name.
type targets struct {
	draft  *Draft
	among  []*subject
	byName map[string][]*subject
}

func targetsAmong(d *Draft, match func(*subject) bool) *targets {
	return &targets{draft: d, among: d.where(match)}
}

// question asks about the kinds that neither the queue nor their own name explains.
func (t *targets) question() Question {
	var names AskKindNames
	for _, s := range t.among {
		for _, reference := range s.orderingPolicy().After {
			_, isQueued := t.findQueued(s, reference)
			_, isKnown := t.kindNamed(reference.Kind)
			if !isQueued && !isKnown && !slices.Contains(names, reference.Kind) {
				names = append(names, reference.Kind)
			}
		}
	}
	return unlessEmpty(names)
}

func (t *targets) kindNamed(name string) (_ Resolution, isKnown bool) {
	if kind, isBuiltin := meta.BuiltinNamed(name); isBuiltin {
		return Resolution{Kind: kind}, true
	}
	found, isKnown := t.draft.facts.KindNames[name]
	return found, isKnown
}

func (t *targets) namespaceOf(from *subject, r policy.Reference) string {
	return cmp.Or(r.Namespace, from.ID.Namespace, t.draft.Namespace)
}

func (t *targets) findQueued(from *subject, r policy.Reference) (meta.ID, bool) {
	if t.byName == nil {
		t.byName = map[string][]*subject{}
		for _, s := range t.among {
			t.byName[s.ID.Name] = append(t.byName[s.ID.Name], s)
		}
	}
	var found *subject
	for _, s := range t.byName[r.Name] {
		isThere := s.ID.Namespace == "" || s.ID.Namespace == t.namespaceOf(from, r)
		if isThere && r.Names(s.ID.GroupKind(), s.Kind.Resource) && (found == nil || s.ID.IsBuiltin()) {
			found = s
		}
	}
	if found == nil {
		return meta.ID{}, false
	}
	return found.ID, true
}

// find returns the object that a reference names. If the server has no such kind, the ID holds the name as it was written.
func (t *targets) find(from *subject, r policy.Reference) (meta.ID, error) {
	if id, isQueued := t.findQueued(from, r); isQueued {
		return id, nil
	}
	found, _ := t.kindNamed(r.Kind)
	if found.Unserved != nil {
		return meta.ID{Kind: r.Kind, Namespace: t.namespaceOf(from, r), Name: r.Name}, found.Unserved
	}
	return found.Kind.Ref(t.namespaceOf(from, r), r.Name).ID(), nil
}

// explainTurns says of each apply in which step it is written, and what it has to wait for.
func explainTurns(d *Draft) {
	for i, turn := range turnsOf(d.objects()) {
		s := d.subjects[i]
		var awaited []string
		if s.Turn = turn.Step; turn.Previous != nil {
			awaited = append(awaited, fmt.Sprint("step ", *turn.Previous))
		}
		for _, id := range s.After {
			awaited = append(awaited, id.String())
		}
		if s.AwaitsKind {
			awaited = append(awaited, "its kind to be installed")
		}
		s.Awaits = strings.Join(awaited, " and ")
	}
}
