package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/write"
	"github.com/davit-k8s/davit/resources"
)

// KeepAnnotation stops a set from ever deleting a member on which it is "true".
const KeepAnnotation = "davit-k8s.github.io/keep"

// addPrunes adds a task for each labelled object that the batch does not name, and decides which of them are kept.
func (s *setRun) addPrunes(ctx context.Context, labelled map[meta.ID]tree.Object) error {
	b := s.b
	if b.disowning != nil {
		return s.addDisowns(ctx, labelled)
	}
	maps.Copy(labelled, b.restOfRelease(ctx))
	for _, t := range b.tasks {
		delete(labelled, t.key())
	}
	for _, id := range sortedIDs(labelled) {
		t, err := b.addPrune(ctx, labelled[id])
		if err != nil {
			return err
		}
		if why := s.whyKept(t); why != "" {
			t.object.Verb = plan.Keep
			t.keep(why)
		}
	}
	var remaining []int
	for i, t := range b.tasks {
		if t.outlivesRun() || t.Action == Kept && b.helm.isRest(t.object.Live) {
			remaining = append(remaining, i)
		}
	}
	for i, why := range plan.KeptHolders(b.withoutDroppedOwners(ctx), remaining, b.planOptions()) {
		b.tasks[i].object.Verb = plan.Keep
		b.tasks[i].keep(why)
	}
	return nil
}

// addPrune adds a task that deletes a live object.
func (b *batch) addPrune(ctx context.Context, live tree.Object) (*task, error) {
	id := meta.IDOf(live)
	kind, err := b.api.Resolve(ctx, tree.GVK(live))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	t := newTask(entry{verb: plan.Prune, resource: identityOf(live)})
	t.inspection = &resources.Inspection{}
	t.object, t.role = plan.Object{ID: id, Verb: plan.Prune, Kind: kind}, plan.Role{Previous: -1, Last: true}
	t.setLive(live)
	b.tasks = append(b.tasks, t)
	return t, nil
}

// whyKept says why an object that has left is not the set's to delete, or is "" if it is.
func (s *setRun) whyKept(t *task) string {
	t.isMember = s.isMember(t.object.Live)
	switch spared := s.b.replay.whySpared(t.key()); {
	case !t.isMember && s.b.helm.isRest(t.object.Live):
		if why := s.b.helm.whyKept(t.object.Live, s.b.TakeOver); why != "" {
			return why
		}
	case !t.isMember && s.Has(t.object.Live):
		return "it is no member: it has the set's marks, and the set does not list it"
	case !t.isMember:
		return "it only inherited the set's label"
	case spared != "":
		return spared
	}
	return plan.WhyKept(t.object.Live, merge.DeclaresController(t.object.Live, cmp.Or(s.b.FieldManager, write.DefaultManager)))
}

func (t *task) keep(why string) { t.Action, t.Message = Kept, why }

// outlivesRun reports whether a task's object is applied, is shared, or is a member that is kept.
func (t *task) outlivesRun() bool {
	return t.isApply() || t.Action == Kept && (t.isMember || t.policy.Shared)
}

// remains reports whether a task's object is a member after the run.
func (t *task) remains() bool { return t.outlivesRun() && !t.isOutsideSet() }

// withoutDroppedOwners returns the objects to plan, each with the owners that it has after its apply.
// An owner that a declaration has dropped then takes nothing along, and need not be kept.
func (b *batch) withoutDroppedOwners(ctx context.Context) []plan.Object {
	objects, isPruned := b.objects(), map[string]bool{}
	for _, o := range objects {
		if o.Verb == plan.Prune {
			isPruned[tree.UID(o.Live)] = true
		}
	}
	for i, t := range b.tasks {
		losesOwner := slices.ContainsFunc(meta.OwnerUIDs(t.object.Live), func(uid string) bool { return isPruned[uid] })
		if !t.isApply() || !losesOwner || !t.canDryRun() {
			continue
		}
		if change, err := b.applyOffline(ctx, t, t.object.Live); err == nil && change.After != nil {
			objects[i].Live = change.After.Object
		}
	}
	return objects
}

// isOwn reports whether obj is a member of the set, its parent, its Lease or a part of a revision.
func (s *setRun) isOwn(obj tree.Object) bool {
	return s.isMember(obj) || s.isBookkeeping(meta.IDOf(obj))
}

func (s *setRun) isBookkeeping(id meta.ID) bool {
	return id == s.parentRef().ID() || id == s.lease.Ref().ID() || revision.IsPart(s.Set, id)
}

// prune deletes a member that left, as it was when it was judged. If someone
// has changed it since, it is judged again.
func (s *setRun) prune(ctx context.Context, t *task) (resources.Change, error) {
	const tries = 5
	live := t.object.Live
	for try := 1; ; try++ {
		change, err := s.b.delete(ctx, t, new(t.liveOption(live)), resources.FailOnConflict)
		if !errors.Is(err, resources.ErrConflict) || change.Undo != nil || try == tries || s.b.Conflicts == resources.FailOnConflict {
			return change, err
		}
		if live, err = s.b.api.Find(ctx, t.object.Ref()); err != nil {
			return resources.Change{}, t.named(err)
		}
		if live != nil && s.keepsAfterAll(t, live) {
			return resources.Change{}, nil
		}
	}
}

// keepsAfterAll judges a prune again by what its object has become.
func (s *setRun) keepsAfterAll(t *task, live tree.Object) bool {
	s.b.update(t, func() {
		isNewer := tree.UID(live) != tree.UID(t.object.Live)
		t.setLive(live)
		if why := s.whyKept(t); isNewer {
			t.keep("it is a newer object of the same name")
		} else if why != "" {
			t.keep(why)
		}
	})
	return t.Action == Kept
}
