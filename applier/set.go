package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/plan"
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

	parent     tree.Object // nil when the set does not exist
	listed     set.Scope   // in the parent
	unreadable []error     // why each kind in unread cannot be listed
	unread     set.Scope   // where members may be that could not be listed
	isBusy     bool        // another run has the Lease, so nothing has been read: it may be half of that run's work
	isLocked   atomic.Bool // this run has the Lease
	widened    resources.Change
	committed  bool // the parent is narrowed or gone, and only the set's Namespace is left to delete
}

func (b *batch) newSet() (*setRun, error) {
	id, err := set.New(b.Set, b.Namespace)
	if err != nil {
		return nil, notValid("%w", err)
	}
	return &setRun{Set: id, b: b, lease: lease.New(b.api, id.Namespace, id.Parent)}, nil
}

// prepareSet is the rest of prepare for a set. It reads the members and the batch, and adds a task for each object that has left.
func (b *batch) prepareSet(ctx context.Context) (err error) {
	if b.set == nil {
		if b.set, err = b.checkSet(); err != nil {
			return err
		}
	}
	s := b.set
	if s.isBusy = false; !b.DryRun && !s.isLocked.Load() {
		if s.isBusy, err = s.lease.Taken(ctx); err != nil || s.isBusy {
			return err
		}
	}
	labelled, err := s.readMembers(ctx)
	if err != nil {
		return err
	}
	if err := b.readLive(ctx, labelled); err != nil {
		return err
	}
	problems := []error{b.preflight(ctx), s.checkRivals()}
	if err := s.addPrunes(ctx, labelled); err != nil {
		return errors.Join(append(problems, err)...)
	}
	return errors.Join(append(problems, b.guardData(ctx))...)
}

// checkSet returns the batch's set, unless the queue does not suit it.
func (b *batch) checkSet() (*setRun, error) {
	s, err := b.newSet()
	switch {
	case err != nil:
		return nil, err
	case b.DeleteSet && len(b.tasks) > 0:
		return nil, notValid("set %s: a run that deletes the set needs an empty queue", s)
	case len(b.applied) == 0 && !b.DeleteSet && !b.AllowEmpty:
		return nil, notValid("set %s: there is nothing to apply, and an empty run would prune every member", s)
	}
	for _, t := range b.tasks {
		if t.key() == s.parentID() || t.key() == s.lease.Ref().ID() {
			return nil, t.refuse("", notValid("is the set's own bookkeeping"))
		}
	}
	return s, nil
}

func (s *setRun) checkRivals() error {
	var problems []error
	for _, t := range s.b.tasks {
		if err := s.checkRival(t.object.Live); err != nil && s.b.applied[t.key()] != nil {
			problems = append(problems, t.refuse("", err))
		}
	}
	return errors.Join(problems...)
}

func (s *setRun) checkRival(live tree.Object) error {
	if rival := s.Rival(live); rival != "" {
		return fmt.Errorf("%w: it belongs to set %s; to move it, remove its label %s", resources.ErrConflict, rival, stored.PartOfLabel)
	}
	return nil
}

// mark makes each applied object a member, in the same write.
func (s *setRun) mark(ref kube.Ref, live, target tree.Object) (tree.Object, error) {
	if s.b.applied[ref.ID()] == nil {
		return target, nil
	}
	return s.Mark(target), s.checkRival(live)
}

// begin takes the Lease, reads again and widens the parent, unless there is
// nothing to change. stop ends the run when the Lease is lost.
func (s *setRun) begin(ctx context.Context, stop context.CancelCauseFunc) error {
	b := s.b
	mayWrite := !b.DryRun && s.hasWork(ctx)
	if mayWrite {
		if err := s.lock(ctx, stop); err != nil {
			return err
		}
	}
	s.warnOfWhatWasRead()
	if !mayWrite {
		return nil
	}
	return s.widenParent(ctx)
}

// hasWork reports whether the run may have something to write, going by what prepare has read.
func (s *setRun) hasWork(ctx context.Context) bool {
	return s.isBusy || !s.isParentCurrent() || !s.b.isIdle(ctx)
}

func (s *setRun) warnOfWhatWasRead() {
	if s.b.DeleteSet && s.parent == nil {
		s.b.warn(fmt.Errorf("set %s does not exist", s))
	}
	for _, why := range s.unreadable {
		s.b.warn(fmt.Errorf("set %s may have members that it can neither see nor prune: %w", s, why))
	}
}

func (s *setRun) lock(ctx context.Context, stop context.CancelCauseFunc) error {
	b := s.b
	if i := s.newNamespace(); i >= 0 {
		if err := b.execute(ctx, plan.Graph{{Action: plan.Write, Objects: []int{i}}}); err != nil {
			return err
		}
	}
	if err := s.lease.Acquire(ctx, *cmp.Or(b.LeaseTimeout, &b.Timeout), s.waiting, stop); errors.Is(err, lease.ErrHeld) {
		return jujuerrors.WithType(err, ErrBusy)
	} else if err != nil {
		return err
	}
	s.isLocked.Store(true)
	return b.prepare(ctx)
}

// newNamespace returns the index of the task that creates the set's own namespace, which the Lease needs, or -1.
func (s *setRun) newNamespace() int {
	t := s.b.applied[kube.ID{Kind: kube.NamespaceKind, Name: s.Namespace}]
	if t == nil || s.isBusy || t.object.Live != nil || t.role.Previous >= 0 {
		return -1
	}
	return slices.Index(s.b.tasks, t)
}

func (s *setRun) waiting(holder string) {
	t := &task{Item: Item{ID: resources.ID(s.lease.Ref().ID()), Action: Waiting, Message: fmt.Sprintf("set %s is held by %s", s, holder)}}
	s.b.update(t, func() {})
	s.b.Logger.Info("waiting for another run", "set", s.String(), "holder", holder)
}

// gate lets the run write while nobody else can have taken its Lease.
func (s *setRun) gate(ctx context.Context, _ kube.Ref) error {
	if !s.isLocked.Load() {
		return nil
	}
	return s.lease.Check(ctx)
}

// gateWithoutRenewal is the gate for reverting the run's own webhooks and policies, which may be refusing the renewal.
func (s *setRun) gateWithoutRenewal(ctx context.Context, _ kube.Ref) error {
	if !s.isLocked.Load() {
		return nil
	}
	return s.lease.CheckByReading(ctx)
}

// renewAfterAdmission renews the Lease as soon as the server has noticed that the run's webhooks and policies are reverted.
// If that fails, the gate says so for each write.
func (s *setRun) renewAfterAdmission(ctx context.Context) {
	backoff := s.b.api.Backoff()
	for err := s.gate(ctx, kube.Ref{}); s.b.journal.Explains(s.lease.Ref(), err, s.b.api.Clock().Now()); err = s.gate(ctx, kube.Ref{}) {
		if backoff.AwaitCache(ctx, err) != nil {
			return
		}
	}
}

// commit narrows the parent and lets go. The members are wholly new by now, and
// a parent that stays wide only costs the next run a list, so neither can fail the run.
func (s *setRun) commit(ctx context.Context) {
	if !s.isLocked.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.b.UndoTimeout)
	defer cancel()
	s.b.warn(s.narrowParent(ctx))
	s.committed = true
	s.release(ctx)
}

// abandon puts the parent back after a failed run, and lets go.
func (s *setRun) abandon(ctx context.Context) {
	s.b.warn(s.restoreParent(ctx))
	s.release(ctx)
}

func (s *setRun) release(ctx context.Context) {
	s.b.warn(s.lease.Release(ctx))
	s.isLocked.Store(false)
}
