package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// Disown ends a set and leaves its members running, so that another tool can manage them. It deletes the set's
// parent and revisions, and removes davit's labels and annotations from each member.
//
// The fields that davit declared pass to the field manager named by to, such as "kubectl" or "helm", as if that
// manager had applied them. If to is empty they belong to nobody, so any tool can change them and none removes
// them.
//
// Like any run of the set it takes the Lease, and is undone if it fails. A set that does not exist is NotFound,
// and a member with a canary in progress is [resources.ErrConflict]. It takes the options [Namespace], [DryRun],
// [NoRollback], [Concurrency], [Timeout], [LeaseTimeout], [UndoTimeout], [OnProgress], [WithClock] and
// [WithLogger].
func Disown(ctx context.Context, client kubernetes.Interface, set, to string, opts ...Option) (Result, error) {
	if faults := metav1validation.ValidateFieldManager(to, field.NewPath("manager")); len(faults) > 0 {
		return Result{}, notValid("%q is not the name of a field manager: %s", to, faults[0].Detail)
	}
	if set == "" {
		return Result{}, notValid("there is no set to disown: none is named")
	}
	given := Resolve(opts...)
	ctx = run.Begin(ctx)
	b := newBatch(ctx, client, Options{
		Set: set, DeleteSet: true, Namespace: given.Namespace, DryRun: given.DryRun, NoRollback: given.NoRollback,
		Concurrency: given.Concurrency, Timeout: given.Timeout, UndoTimeout: given.UndoTimeout, LeaseTimeout: given.LeaseTimeout,
		OnProgress: given.OnProgress, Clock: given.Clock, Logger: given.Logger,
	})
	b.disowning = &disowning{heir: to, manager: cmp.Or(given.FieldManager, write.DefaultManager)}
	return b.run(ctx, nil)
}

// disowning turns a run that deletes a set into one that frees its members in place of deleting them.
type disowning struct {
	heir    string
	manager string // of a member whose managedFields do not say who applied it
}

// managerOf returns the field manager that made live a member.
func (d *disowning) managerOf(live tree.Object) string {
	for _, e := range managed.Of(live) {
		if e.Owned().At("metadata", "labels", stored.PartOfLabel).Self && tree.Annotation(live, record.Key(e.Manager)) != "" {
			return e.Manager
		}
	}
	return d.manager
}

// addDisowns adds a task for each member. It applies an observation with no edits, and unmark makes the change.
func (s *setRun) addDisowns(ctx context.Context, labelled map[meta.ID]tree.Object) error {
	if !s.existed {
		return s.errAbsent()
	}
	b := s.b
	var problems []error
	for _, id := range sortedIDs(labelled) {
		live := labelled[id]
		if !s.isMember(live) || tree.Terminating(live) {
			continue
		}
		kind, err := b.api.Resolve(ctx, tree.GVK(live))
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		t := newTask(entry{verb: plan.Apply, resource: &disownedMember{identityOf(live), b.disowning.managerOf(live)}})
		t.object, t.role = plan.Object{ID: id, Verb: plan.Apply, Kind: kind}, plan.Role{Previous: -1, Last: true}
		t.setLive(live)
		if err := t.resource.Get(ctx, b.client, t.liveOption(live)); err != nil {
			return err
		}
		if _, err := b.unmark(t.object.Ref(), live, live); err != nil {
			problems = append(problems, t.refuse("", err))
		}
		b.tasks = append(b.tasks, t)
	}
	return errors.Join(problems...)
}

// unmark returns a member without the marks of its set and of davit.
func (b *batch) unmark(_ meta.Ref, live, target tree.Object) (tree.Object, error) {
	if !b.set.IsLabelled(live) {
		return target, nil // an earlier try has landed, or someone has freed it
	}
	if tree.Annotation(live, stored.CanaryAnnotation) != "" {
		return nil, fmt.Errorf("%w: a canary is in progress; promote or abort it first", resources.ErrConflict)
	}
	target, err := merge.Disowned(target, b.disowning.managerOf(live), b.disowning.heir)
	if err != nil {
		return nil, notValid("%w", err)
	}
	target = tree.Without(target, "metadata", "labels", stored.PartOfLabel)
	return tree.Without(target, "metadata", "annotations", stored.MemberAnnotation), nil
}

// disownedMember writes as the member's own field manager, so that an undo gives the fields back to that one.
// It shows no intent, so the set does not count it among the members that stay.
type disownedMember struct {
	resources.Resource
	manager string
}

func (m *disownedMember) Apply(ctx context.Context, client kubernetes.Interface, opts ...resources.ApplyOption) (resources.Change, error) {
	return m.Resource.Apply(ctx, client, append(slices.Clone(opts), resources.FieldManager(m.manager))...)
}

func (*disownedMember) CanDryRun(resources.Resource) bool { return true }
