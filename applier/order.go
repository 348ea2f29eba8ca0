package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/resources"
)

// This file turns step and after into what the planner takes, and tells the embedder about the order.

// findAwaitedKinds marks the applies whose kind the server lacks, and that come after something that may install it.
// Until its scope is known, such an object counts as being in the run's namespace.
func (b *batch) findAwaitedKinds() {
	first := b.firstStep()
	for _, t := range b.queued {
		isLacking := t.isApply() && t.unserved != nil && t.object.Kind.Resource == "" && b.api.HasDiscovery()
		isCustom := isLacking && strings.Contains(t.key().Group, ".") && !t.key().IsBuiltin()
		if t.awaitsKind = isCustom && (t.policy.Step > first || len(t.policy.After) > 0); t.awaitsKind && kube.IsKindAbsent(t.unserved) {
			t.object.ID.Namespace = cmp.Or(t.declared.Namespace, b.Namespace)
		}
	}
}

// firstStep returns the earliest step in which the batch applies something. Hooks come before every step.
func (b *batch) firstStep() int {
	first := math.MaxInt
	for _, t := range b.queued {
		if t.isApply() {
			first = min(first, t.policy.Step)
		} else if t.hook != nil && b.HelmHooks && !t.hook.IsOnlyForOtherOperations() {
			return math.MinInt
		}
	}
	return first
}

// orderApplies gives each apply its place in the plan. It lists the references that name no kind.
func (b *batch) orderApplies(ctx context.Context) (problems []error, err error) {
	applies := where(b.tasks, (*task).isApply)
	targets := &targets{b: b, among: applies, kinds: map[string]meta.Kind{}}
	first := b.firstStep()
	for _, t := range applies {
		p := t.policy
		t.update = p.Update
		t.object.Order = plan.Order{
			Step: p.Step, HasStep: p.HasStep, MustSucceed: p.Update.RunsToSuccess(), AwaitsKind: t.awaitsKind && !b.DryRun,
			NoWait: p.NoWait && p.Update != policy.Once, // the set has to see it succeed
		}
		for _, reference := range p.After {
			id, err := targets.find(ctx, t, reference)
			switch isUnknown := errors.Is(err, jujuerrors.NotSupported); {
			case isUnknown && p.Step <= first && len(p.After) == 1 && !b.definesKindNamed(reference.Kind):
				problems = append(problems, t.refuse("", notValid("it comes after %s, but %w", reference, err)))
			case err != nil && !isUnknown:
				return problems, t.named(err)
			}
			t.object.After = append(t.object.After, id)
		}
	}
	return problems, nil
}

func (b *batch) definesKindNamed(name string) bool {
	for _, crd := range b.definitions {
		if slices.ContainsFunc(meta.ServedKinds(crd.intent()), func(kind meta.Kind) bool { return isNamed(kind.GroupKind(), kind.Resource, name) }) {
			return true
		}
	}
	return false
}

// orderDeletes gives each delete its place, going by the annotations that its object has in the cluster.
func (b *batch) orderDeletes(ctx context.Context) {
	deletes := where(b.tasks, func(t *task) bool { return t.object.Verb == plan.Delete || t.object.Verb == plan.Prune })
	targets := &targets{b: b, among: deletes, kinds: map[string]meta.Kind{}}
	for _, t := range deletes {
		p := t.policy
		if !p.HasStep && len(p.After) == 0 && !p.NoWait {
			p, _, _ = policy.Of(t.object.Live)
		}
		t.object.Order = plan.Order{Step: p.Step, HasStep: p.HasStep, NoWait: p.NoWait}
		for _, reference := range p.After {
			if id, err := targets.find(ctx, t, reference); err == nil { // a kind that has gone orders nothing
				t.object.After = append(t.object.After, id)
			}
		}
	}
}

// targets finds the objects that references name.
type targets struct {
	b      *batch
	among  []*task
	byName map[string][]*task
	kinds  map[string]meta.Kind // as the server has explained them
}

func (f *targets) namespaceOf(from *task, r policy.Reference) string {
	return cmp.Or(r.Namespace, from.key().Namespace, f.b.Namespace)
}

// findQueued looks among the tasks, which needs no request.
func (f *targets) findQueued(from *task, r policy.Reference) (meta.ID, bool) {
	if f.byName == nil {
		f.byName = map[string][]*task{}
		for _, t := range f.among {
			f.byName[t.key().Name] = append(f.byName[t.key().Name], t)
		}
	}
	var found *task
	for _, t := range f.byName[r.Name] {
		isThere := t.key().Namespace == "" || t.key().Namespace == f.namespaceOf(from, r)
		if isThere && isNamed(t.key().GroupKind(), t.object.Kind.Resource, r.Kind) && (found == nil || t.key().IsBuiltin()) {
			found = t
		}
	}
	if found == nil {
		return meta.ID{}, false
	}
	return found.key(), true
}

// find also asks the server about the kind. If that has none of the name, the ID holds the name as it was written.
func (f *targets) find(ctx context.Context, from *task, r policy.Reference) (_ meta.ID, err error) {
	if id, found := f.findQueued(from, r); found {
		return id, nil
	}
	kind, known := f.kinds[r.Kind]
	if !known {
		if kind, err = f.b.kindNamed(ctx, r.Kind); err != nil {
			return meta.ID{Kind: r.Kind, Namespace: f.namespaceOf(from, r), Name: r.Name}, err
		}
		f.kinds[r.Kind] = kind
	}
	return kind.Ref(f.namespaceOf(from, r), r.Name).ID(), nil
}

// kindNamed takes a kind as kubectl does. A built-in one that is written in full needs no request.
func (b *batch) kindNamed(ctx context.Context, name string) (meta.Kind, error) {
	if kind, isBuiltin := meta.Builtin(schema.ParseGroupKind(name).WithVersion("v1")); isBuiltin {
		return kind, nil
	}
	return b.api.KindNamed(ctx, name)
}

// isNamed reports whether name is a kind or its resource, with or without the group.
func isNamed(kind schema.GroupKind, resource, name string) bool {
	name, group, hasGroup := strings.Cut(name, ".")
	return (strings.EqualFold(name, kind.Kind) || name == resource) && (!hasGroup || group == kind.Group)
}

// noteOrder puts each object's turn in its Item and, in a real run, tells the embedder what it has to wait for.
func (b *batch) noteOrder() {
	turns := plan.Turns(b.objects())
	for i, t := range b.tasks {
		turn, hasTurn := turns[i]
		if !hasTurn {
			continue
		}
		var awaited []string
		if t.Step = turn.Step; turn.Previous != nil {
			awaited = append(awaited, fmt.Sprint("step ", *turn.Previous))
		}
		for _, id := range t.object.After {
			t.After, awaited = append(t.After, resources.ID(id)), append(awaited, id.String())
		}
		if t.awaitsKind {
			awaited = append(awaited, "its kind to be installed")
		}
		if len(awaited) > 0 && !b.DryRun {
			item := t.Item
			item.Action, item.Message = Waiting, t.ID.String()+" waits for "+strings.Join(awaited, " and ")
			b.update(&task{Item: item}, func() {})
		}
	}
}
