package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// setRun is what a run of a set does beyond its batch: the Lease, the parent, the prunes and the history.
type setRun struct {
	set.Set
	b     *batch
	lease *lease.Lease

	existed bool        // the parent was there when the run read it
	found   parentState // in the parent then
	membership
	leftovers leftovers
	history   history
	// hasClusterScopedController is known only when no member is in the set's namespace.
	hasClusterScopedController bool

	parent tree.Object // the latest that is known of it; nil when it is absent
	stored storedParent

	isBusy    bool        // another run has the Lease, so nothing has been read: it may be half of that run's work
	isLocked  atomic.Bool // this run has the Lease
	hasBegun  bool        // it has read under the Lease, and has gone on to write
	committed bool        // the parent is narrowed or gone, and only the set's Namespace is left to delete
}

func (b *batch) newSet() (*setRun, error) {
	id, err := set.New(b.Set, b.Namespace)
	if err != nil {
		return nil, notValid("%w", err)
	}
	return b.setOf(id), nil
}

func (b *batch) setOf(id set.Set) *setRun {
	s := &setRun{Set: id, b: b, lease: lease.New(b.api, id.Namespace, id.Parent)}
	if b.replay != nil {
		s.lease.SetPurpose(fmt.Sprintf(rollbackPurpose, b.replay.Revision))
	}
	return s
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
	if err := b.readLive(ctx, labelled, b.Concurrency); err != nil {
		return err
	}
	problems := []error{b.prepareApplies(ctx), s.checkRivals()}
	if err := s.addPrunes(ctx, labelled); err != nil {
		return errors.Join(append(problems, err)...)
	}
	if err := errors.Join(append(problems, b.prepareDeletes(ctx, &guard.Owners{}), b.scheduleHooks(ctx))...); err != nil {
		return err
	}
	if err := s.findControllerScope(ctx); err != nil {
		return err
	}
	s.findLeftovers(ctx)
	return s.prepareHistory(ctx)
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
		if s.isBookkeeping(t.key()) {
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
func (s *setRun) mark(ref meta.Ref, live, target tree.Object) (tree.Object, error) {
	if s.b.applied[ref.ID()] == nil {
		return target, nil
	}
	target = s.Mark(target)
	s.history.declared.noteTarget(ref.ID(), target)
	return target, s.checkRival(live)
}

// begin takes the Lease, reads again, stores the revision and widens the parent, unless
// there is nothing to change. stop ends the run when the Lease is lost.
func (s *setRun) begin(ctx context.Context, stop context.CancelCauseFunc) error {
	mayWrite := !s.b.DryRun && s.hasWork(ctx)
	err := s.checkHistoryRights(ctx)
	if err == nil && mayWrite {
		err = s.lock(ctx, stop)
	}
	if err == nil { // what the Lease has let the run read may ask for more
		err = s.checkHistoryRights(ctx)
	}
	if err != nil {
		return err
	}
	if s.warnOfWhatWasRead(); !mayWrite {
		return nil
	}
	s.hasBegun = true
	if err := s.beginRevision(ctx); err != nil {
		return err
	}
	return s.widenParent(ctx)
}

// hasWork reports whether the run may have something to write, going by what prepare has read.
func (s *setRun) hasWork(ctx context.Context) bool {
	return s.isBusy || !s.isHistoryCurrent() || !s.isParentCurrent() || !s.b.isIdle(ctx)
}

func (s *setRun) warnOfWhatWasRead() {
	if s.b.DeleteSet && !s.existed {
		s.b.warn(s.errAbsent())
	}
	if s.b.Message != "" && s.history.limit == 0 {
		s.b.warn(fmt.Errorf("set %s keeps no history, so the message is not stored", s))
	}
	s.warnOfLeftovers()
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
	switch err := s.lease.Acquire(ctx, *cmp.Or(b.LeaseTimeout, &b.Timeout), s.waiting, stop); {
	case errors.Is(err, lease.ErrHeld):
		return jujuerrors.WithType(err, ErrBusy)
	case kube.IsNamespaceMissing(err):
		return &caused{fmt.Errorf("set %s: the namespace %s does not exist", s, s.Namespace), err}
	case err != nil:
		return err
	}
	s.isLocked.Store(true)
	return b.prepare(ctx)
}

// newNamespace returns the index of the task that creates the set's own namespace, which the Lease needs, or -1.
func (s *setRun) newNamespace() int {
	t := s.b.applied[s.namespaceID()]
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
func (s *setRun) gate(ctx context.Context, _ meta.Ref) error {
	if !s.isLocked.Load() {
		return nil
	}
	return s.lease.Check(ctx)
}

// gateWithoutRenewal is the gate for reverting the run's own webhooks and policies, which may be refusing the renewal.
func (s *setRun) gateWithoutRenewal(ctx context.Context, _ meta.Ref) error {
	if !s.isLocked.Load() {
		return nil
	}
	return s.lease.CheckByReading(ctx)
}

// renewAfterAdmission renews the Lease as soon as the server has noticed that the run's webhooks and policies are reverted.
// If that fails, the gate says so for each write.
func (s *setRun) renewAfterAdmission(ctx context.Context) {
	backoff := s.b.api.Backoff()
	for err := s.gate(ctx, meta.Ref{}); s.b.journal.Explains(s.lease.Ref(), err, s.b.api.Clock().Now()); err = s.gate(ctx, meta.Ref{}) {
		if backoff.AwaitCache(ctx, err) != nil {
			return
		}
	}
}

// commit narrows the parent, ends the revision and lets go. The members are wholly
// new by now, and the next run mends what is left undone here, so nothing can fail the run.
func (s *setRun) commit(ctx context.Context) {
	if !s.isLocked.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.b.UndoTimeout)
	defer cancel()
	wanted := s.wanted()
	if wanted.History == 0 { // the parent says that there are revisions until the last has gone
		if err := s.trimHistory(ctx, 0); err != nil {
			s.b.warn(err)
			wanted.History = s.found.History
		}
	}
	s.b.warn(s.writeParent(ctx, wanted))
	s.b.warn(s.commitRevision(ctx))
	s.committed = true
	s.release(ctx)
}

// abandon ends the revision of a failed run and lets go. It puts the
// parent back, unless that must go on covering something that the run has left.
func (s *setRun) abandon(ctx context.Context) {
	if s.hasBegun {
		isUndone := !slices.ContainsFunc(s.b.tasks, func(t *task) bool { return t.changed() && !s.createsNamespace(t) })
		s.b.warn(s.abandonRevision(ctx, isUndone))
		if isUndone || s.committed {
			s.b.warn(s.restoreParent(ctx))
		}
	}
	s.release(ctx)
}

// releaseAfterPanic lets go of a Lease that a run still holds as it returns, which only a panic can bring about.
// A controller recovers from that, and the Lease would be renewed for as long as its process lives. s may be nil.
func (s *setRun) releaseAfterPanic(ctx context.Context) {
	if s != nil && s.isLocked.Load() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.CancelGrace)
		defer cancel()
		_ = s.lease.Release(ctx) // it stops renewing in any case
	}
}

func (s *setRun) release(ctx context.Context) {
	s.b.warn(s.lease.Release(ctx))
	s.isLocked.Store(false)
}
