package applier

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// setRun is what a run of a set does beyond its batch: the Lease, the parent and the prunes.
type setRun struct {
	set.Set
	b     *batch
	lease *lease.Lease

	parent  tree.Object // nil when the set does not exist
	listed  set.Scope   // in the parent
	wanted  set.Scope   // of the members that remain
	busy    bool        // another run has the Lease, so what was read may be half of its work
	locked  bool
	emptied bool // the parent is gone, and only the namespace is left to delete
	home    *op  // the set's own namespace, when this run creates or deletes it
	widened resources.Change
}

func (b *batch) newSet() (*setRun, error) {
	id, err := set.New(b.Set, b.Namespace)
	if err != nil {
		return nil, notValid("%w", err)
	}
	return &setRun{Set: id, b: b, lease: lease.New(b.api, id.Namespace, id.Parent)}, nil
}

// planSet is the read of a set's run, before it has the Lease.
func (b *batch) planSet(ctx context.Context) error {
	s, err := b.newSet()
	switch {
	case err != nil:
		return err
	case b.DeleteSet && len(b.ops) > 0:
		return notValid("set %s: a run that deletes the set needs an empty queue", s)
	case len(b.applied) == 0 && !b.DeleteSet && !b.AllowEmpty:
		return notValid("set %s: there is nothing to apply, and an empty run would prune every member", s)
	}
	for _, o := range b.ops {
		if o.key == s.parentID() || o.key == idOf(s.lease.Ref()) {
			return o.refuse("", notValid("is the set's own bookkeeping"))
		}
	}
	b.set, b.hooks.Amend = s, s.mark
	if !b.DryRun {
		if s.busy, err = s.lease.Taken(ctx); err != nil || s.busy {
			return err
		}
	}
	return s.plan(ctx)
}

func (s *setRun) parentID() resources.ID {
	return resources.ID{Kind: "ConfigMap", Namespace: s.Namespace, Name: s.Parent}
}

// plan reads the set and the batch, and adds an op for each object that has left.
func (s *setRun) plan(ctx context.Context) error {
	b := s.b
	b.ops = slices.DeleteFunc(b.ops, func(o *op) bool { return o.verb == prune })
	labelled, err := s.readMembers(ctx)
	if err != nil {
		return err
	}
	if err := b.read(ctx, labelled, nil); err != nil {
		return err
	}
	var problems []error
	for _, o := range b.ops {
		if err := s.checkRival(o.liveObject()); err != nil && b.applied[o.key] != nil {
			problems = append(problems, o.refuse("", err))
		}
	}
	more, err := s.planPrunes(ctx, labelled)
	return errors.Join(append(slices.Concat(problems, more), err)...)
}

func (s *setRun) checkRival(live tree.Object) error {
	if rival := s.Rival(live); rival != "" {
		return fmt.Errorf("%w: it belongs to set %s; to move it, remove its label %s", resources.ErrConflict, rival, stored.PartOfLabel)
	}
	return nil
}

// mark makes each applied object a member, in the same write.
func (s *setRun) mark(ref kube.Ref, live, target tree.Object) (tree.Object, error) {
	if s.b.applied[idOf(ref)] == nil {
		return target, nil
	}
	return s.Mark(target), s.checkRival(live)
}

// begin takes the Lease and widens the parent, unless there is nothing to change.
// stop ends the run when the Lease is lost.
func (s *setRun) begin(ctx context.Context, stop context.CancelCauseFunc) error {
	b := s.b
	if b.DeleteSet && s.parent == nil && !s.busy {
		b.warn(fmt.Errorf("set %s does not exist", s))
	}
	if b.DryRun || !s.busy && s.isIdle(ctx) {
		return nil
	}
	if home := b.applied[resources.ID{Kind: namespaceKind, Name: s.Namespace}]; home != nil && !s.busy && home.liveObject() == nil && !home.follows {
		s.home = home
		if err := b.runStep(ctx, []*op{home}); err != nil {
			return err
		}
	}
	if err := s.lease.Acquire(ctx, b.Timeout, s.waiting, stop); err != nil {
		return err
	}
	s.locked, b.hooks.Gate = true, func(ctx context.Context, _ kube.Ref) error { return s.lease.Check(ctx) }
	if s.busy { // the other run may have installed a CRD
		if err := b.resolve(ctx); err != nil {
			return err
		}
	}
	err := s.plan(ctx)
	if wide := s.listed.Union(s.wanted); err == nil && !wide.Equal(s.listed) {
		s.widened, err = s.writeParent(ctx, wide)
	}
	return err
}

func (s *setRun) isIdle(ctx context.Context) bool {
	var changes atomic.Bool
	changes.Store(!s.listed.Equal(s.wanted) || s.parent != nil && len(s.wanted.Kinds()) == 0)
	each(s.b.ops, runtime.GOMAXPROCS(0), func(o *op) bool {
		if !changes.Load() && o.Action != Kept && !s.b.isUnchanged(ctx, o) {
			changes.Store(true)
		}
		return !changes.Load()
	})
	return !changes.Load()
}

func (s *setRun) waiting(holder string) {
	o := &op{Item: Item{ID: idOf(s.lease.Ref()), Action: Waiting, Message: fmt.Sprintf("set %s is held by %s", s, holder)}}
	s.b.update(o, func() {})
	s.b.Logger.Info("waiting for another run", "set", s.String(), "holder", holder)
}

// writeParent stores a scope. An empty one deletes the parent.
func (s *setRun) writeParent(ctx context.Context, scope set.Scope) (resources.Change, error) {
	ctx = run.With(ctx, run.Run{Gate: s.b.hooks.Gate})
	parent, clock := resources.New(&unstructured.Unstructured{Object: s.Encode(scope)}), resources.WithClock(s.b.Clock)
	if len(scope.Kinds()) == 0 {
		return parent.Delete(ctx, s.b.client, clock)
	}
	return parent.Apply(ctx, s.b.client, clock)
}

// commit narrows the parent and lets go. The members are wholly new by now, and
// a parent that stays wide only costs the next run a list, so neither can fail the run.
func (s *setRun) commit(ctx context.Context) error {
	b := s.b
	if s.locked {
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), b.UndoTimeout)
		defer cancel()
		s.wanted = s.remaining()
		if !s.wanted.Equal(s.listed.Union(s.wanted)) || len(s.wanted.Kinds()) == 0 {
			_, err := s.writeParent(tidy, s.wanted)
			b.warn(err)
		}
		s.release(tidy)
	}
	if s.home == nil || s.home.verb != prune {
		return nil
	}
	s.emptied = true
	if err := b.runStep(ctx, []*op{s.home}); err != nil || !b.Wait {
		return err
	}
	return b.awaitGone(ctx, []*op{s.home})
}

func (s *setRun) release(ctx context.Context) {
	s.b.warn(s.lease.Release(ctx))
	s.locked, s.b.hooks.Gate = false, nil
}

// abandon puts the parent back after a failed run, unless it must go on covering something, and lets go.
func (s *setRun) abandon(ctx context.Context) {
	var err error
	switch left := where(s.b.ops, func(o *op) bool { return o.changed() && o != s.home }); {
	case s.emptied: // the members are back, and need their parent
		_, err = s.writeParent(ctx, s.listed)
	case s.widened.Undo != nil && len(left) == 0:
		err = s.widened.Undo(run.With(ctx, s.b.hooks), s.b.client)
	}
	s.b.warn(err)
	s.widened, s.emptied = resources.Change{}, false
	s.release(ctx)
}
