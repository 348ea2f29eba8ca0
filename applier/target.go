package applier

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/resources"
)

// CurrentRevision may be given in place of a revision's number, and stands for the newest revision that succeeded.
// A [Rollback] to it mends drift, and with [DryRun] it shows the drift.
const CurrentRevision = -1

// RollbackTarget is the revision that a [Rollback] went to.
type RollbackTarget struct {
	// Revision is its number.
	Revision int
	// Reason says why that one was chosen. It is empty if the caller gave its number.
	Reason string
}

// choice is a rollback's target, and how it was found.
type choice struct {
	RollbackTarget
	asked int // what the caller gave for the revision
	// byHistory is the target going by the revisions alone, or 0. When it changes, another run has come between.
	byHistory int
}

// rollbackPurpose is what a rollback says in its Lease, where a later one reads it.
const rollbackPurpose = "rollback to %d"

func (s *setRun) choose(ctx context.Context, all revision.History, asked int) (choice, error) {
	target, err := s.chooseByHistory(all, asked)
	c := choice{RollbackTarget: target, asked: asked, byHistory: target.Revision}
	if asked != 0 {
		return c, err
	}
	switch byLease, leaseErr := s.chooseByLease(ctx, all); {
	case leaseErr != nil && !apierrors.IsForbidden(leaseErr): // a dry run needs no right to the Lease
		return c, leaseErr
	case byLease.Revision != 0:
		c.RollbackTarget = byLease
		return c, nil
	}
	return c, err
}

func (s *setRun) chooseByHistory(all revision.History, asked int) (target RollbackTarget, err error) {
	switch current, hasCurrent := all.Current(); {
	case asked > 0:
		return RollbackTarget{Revision: asked}, nil
	case asked == CurrentRevision && all.CheckCurrent() != nil:
		return target, notValid("set %s: %w", s, all.CheckCurrent())
	case asked == CurrentRevision && hasCurrent:
		return RollbackTarget{Revision: current.Number, Reason: "the current one"}, nil
	case asked == CurrentRevision:
		return target, notFound("set %s has no current revision, since none has succeeded", s)
	case asked < 0:
		return target, notValid("set %s: the revision %d is negative", s, asked)
	}
	if target.Revision, target.Reason, err = all.Target(); err != nil {
		return target, notFound("set %s: %w", s, err)
	}
	return target, nil
}

// chooseByLease finds the default target after a run whose interruption shows only in the Lease that it has
// left: one that had yet to store its revision, or that adds none. Otherwise the target is zero.
func (s *setRun) chooseByLease(ctx context.Context, all revision.History) (RollbackTarget, error) {
	holder, err := s.lease.Holder(ctx)
	if err != nil || holder == "" {
		return RollbackTarget{}, err
	}
	var to int
	if _, err := fmt.Sscanf(lease.PurposeOf(holder), rollbackPurpose, &to); err == nil {
		current, _ := all.Current()
		if _, isKept := all.Find(to); !isKept && current.Holder == holder { // it has trimmed its own target, and stands for it
			to = current.Number
		}
		return RollbackTarget{Revision: to, Reason: "the target of a rollback that did not finish"}, nil
	}
	if !all.IsSettled() || slices.ContainsFunc(all, func(r revision.Revision) bool { return r.Holder == holder }) {
		return RollbackTarget{}, nil
	}
	if alive, err := s.lease.IsAlive(ctx, holder); alive || err != nil {
		return RollbackTarget{}, err
	}
	// A holder that has let go meanwhile has finished.
	if still, err := s.lease.Holder(ctx); still != holder || err != nil {
		return RollbackTarget{}, err
	}
	current, _ := all.Current()
	return RollbackTarget{Revision: current.Number, Reason: "the current one, since a later run did not finish"}, nil
}

// checkTarget refuses a rollback whose choice another run has outdated. r may be nil.
func (r *replay) checkTarget(s *setRun) error {
	switch {
	case r == nil:
		return nil
	case len(s.history.revisions) == 0:
		return fmt.Errorf("%w: another run has deleted the set or its history since this revision was chosen", resources.ErrConflict)
	case !s.history.adds:
		return nil
	}
	if now, _ := s.chooseByHistory(s.history.revisions, r.asked); now.Revision != r.byHistory && now.Revision != r.Revision {
		return fmt.Errorf("%w: another run has changed the history since this revision was chosen; look at it, and roll back again", resources.ErrConflict)
	}
	return nil
}
