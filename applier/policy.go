package applier

import (
	"cmp"
	"context"
	"errors"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Policy says when one queued object is written and how it is updated. It is the Go form of the annotations step,
// after, wait, update, ignore and shared under davit-k8s.github.io/. Unlike those, it adds nothing to the object,
// and works for any [resources.Resource]. [resources.Health] is the Go form of the annotations ready and failed.
//
// A field that is zero leaves the annotation, or the default, in force. Several policies may name one object.
// Their After and Ignore add to each other and to the annotations, and the last Step or Update wins. A Policy for
// an object that is not queued is NotValid.
type Policy struct {
	// ID names the object, with its group. Without a namespace it is in that of the [Namespace] option.
	ID resources.ID
	// Step orders the object. Steps run from the lowest number up, and the default is 0. Each is active before the
	// next begins, with or without [Wait]. Deletes go in reverse.
	Step int
	// After is an object that must be active before this one is written. It need not be in the batch. Without a
	// namespace it is in that of ID. To wait for several objects, give one Policy for each.
	After resources.ID
	// NoWait leaves the object out of the wait of its step, and out of the run's [Wait]. An object that names it
	// in After still waits for it.
	NoWait bool
	// Update says what an apply does when the object exists.
	Update Update
	// Ignore lists fields that are declared on create and then left to others, with commas between them, as in
	// "spec.replicas, webhooks[name=a].failurePolicy". Only the types of package resources honour it, also behind
	// a wrapper.
	Ignore string
	// Shared applies the object without making it a member of the [Set]. No prune
	// or undo deletes it, a [Rollback] leaves it as it is, and it gets no [Owner].
	Shared bool
}

func (v Policy) to(o *Options) { o.Policies = append(o.Policies, v) }

// Update says what an apply does to an object that exists. By default the object is changed in place.
type Update string

const (
	// UpdateNever creates the object when it is absent, and then leaves it alone.
	UpdateNever Update = "never"
	// UpdateRecreate is [Recreate] for one object.
	UpdateRecreate Update = "recreate"
	// UpdateRecreateOrphan is UpdateRecreate that keeps the object's pods.
	UpdateRecreateOrphan Update = "recreate-orphan"
	// UpdateOnce runs a Job or a Pod until it has succeeded once with the declared spec, and recreates it for a
	// new spec. It needs a [Set], which remembers the success after the object is gone.
	UpdateOnce Update = "once"
	// UpdateAlways runs a Job or a Pod to success on every run.
	UpdateAlways Update = "always"
)

// isFor reports whether the option names a task's object.
func (v Policy) isFor(t *task, namespace string) bool {
	id, key := meta.ID(v.ID), t.key()
	if id.Namespace == "" && key.Namespace == namespace || key.Namespace == "" {
		id.Namespace = key.Namespace
	}
	return id == key
}

// addTo returns p with what the option says.
func (v Policy) addTo(p policy.Policy, t *task) (_ policy.Policy, err error) {
	if v.Step != 0 {
		p.Step, p.HasStep = v.Step, true
	}
	if v.After != (resources.ID{}) {
		if v.After.Kind == "" || v.After.Name == "" {
			return p, errors.New("After needs a kind and a name") //nolint:staticcheck // the name of a field
		}
		p.After = append(slices.Clone(p.After), policy.Reference{Kind: meta.ID(v.After).GroupKind().String(), Namespace: v.After.Namespace, Name: v.After.Name})
	}
	p.NoWait, p.Shared, p.Update = p.NoWait || v.NoWait, p.Shared || v.Shared, cmp.Or(policy.Update(v.Update), p.Update)
	if v.Ignore != "" {
		paths, err := policy.ParsePaths(v.Ignore, t.key())
		if err != nil {
			return p, err
		}
		p.Ignore = slices.Concat(p.Ignore, paths)
	}
	return p, p.Update.Check(t.key())
}

// readAnnotations reads a declaration's policy. That of a delete only orders it, so a bad value there counts as none.
func (t *task) readAnnotations() error {
	inspection := t.inspection
	if inspection == nil {
		inspection = inspectWrapped(t.resource)
	}
	if inspection == nil || inspection.Observation || inspection.Intent == nil {
		return nil
	}
	var err error
	t.annotated, _, err = policy.Of(inspection.Intent.Object)
	if problem, isBad := errors.AsType[*policy.Problem](err); isBad && t.verb != plan.Delete {
		return t.refuse("metadata.annotations", notValid("%w", problem))
	}
	return nil
}

// gatherPolicies gives each queued task its policy, and lists what is wrong with one.
func (b *batch) gatherPolicies() []error {
	byName := map[string][]int{}
	for i, option := range b.Policies {
		byName[option.ID.Name] = append(byName[option.ID.Name], i)
	}
	var problems []error
	isUsed := make([]bool, len(b.Policies))
	for _, t := range b.queued {
		t.policy = t.annotated
		for _, i := range byName[t.key().Name] {
			if !b.Policies[i].isFor(t, b.Namespace) {
				continue
			}
			var err error
			isUsed[i] = true
			if t.policy, err = b.Policies[i].addTo(t.policy, t); err != nil {
				problems = append(problems, t.refuse("", notValid("its Policy: %w", err)))
			}
		}
		if err := b.checkUpdate(t); err != nil {
			problems = append(problems, t.refuse("", err))
		}
	}
	// The options of an Applier may outlast its queue, as when it deletes its set.
	if unused := slices.Index(isUsed, false); unused >= 0 && b.replay == nil && slices.ContainsFunc(b.queued, (*task).isApply) {
		problems = append(problems, notValid("a Policy names %s, which is not queued", b.Policies[unused].ID))
	}
	return problems
}

func (b *batch) checkUpdate(t *task) error {
	switch update := t.policy.Update; {
	case !t.isApply() || !update.RunsToSuccess():
	case t.intent() == nil || t.object.Observation:
		return notValid("only a declaration of package resources, or a wrapper that is a resources.Inspector, can run %s", update)
	case update == policy.Once && b.Set == "":
		return notValid("it can run once only in a set, which remembers that it has")
	}
	return nil
}

// withPolicy returns the context and the options that carry a task's policy to its Apply.
func (b *batch) withPolicy(ctx context.Context, t *task) (context.Context, []resources.ApplyOption) {
	var opts []resources.ApplyOption
	switch t.update {
	case policy.RecreateOrphan:
		opts = append(opts, resources.Recreate(true), resources.Orphan)
	case policy.Recreate:
		opts = append(opts, resources.Recreate(true))
	}
	if b.mayRecreate(t) && t.update != policy.RecreateOrphan && b.Propagation != "" {
		opts = append(opts, b.Propagation)
	}
	if t.policy.Update == "" && t.update == "" && len(t.policy.Ignore) == 0 && !t.isOutsideSet() {
		return ctx, opts
	}
	r, decided := run.From(ctx), t.policy
	decided.Update = t.update
	r.Policy = &run.Policy{ID: t.key(), Policy: decided}
	if b.set != nil && t.isOutsideSet() {
		r.Amend = b.set.unmarkOutsider
	}
	if t.runsOnce() && t.isOpen {
		r.Amend = refusingCreates(r.Amend)
	}
	return run.With(ctx, r), opts
}

func (b *batch) mayRecreate(t *task) bool {
	return t.update == policy.Recreate || t.update == policy.RecreateOrphan || b.Recreate && t.update == ""
}

// leavesForeignAlone reports whether a resource that shows nothing is never to be updated, and exists.
func (b *batch) leavesForeignAlone(ctx context.Context, t *task) (bool, error) {
	if t.update != policy.Never || t.isInspected() || t.annotated.Update == policy.Never { // Apply honours an annotation by itself
		return false, nil
	}
	err := t.resource.Clone().Get(ctx, b.client, b.getOptions()...)
	if errors.Is(err, jujuerrors.NotFound) || apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (b *batch) getOptions() []resources.GetOption {
	var opts []resources.GetOption
	for _, opt := range b.applies {
		if common, ok := opt.(resources.GetOption); ok {
			opts = append(opts, common)
		}
	}
	return opts
}
