package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
)

// rollbackPurpose is what a rollback says in its Lease, where a later one reads it.
const rollbackPurpose = "rollback to %d"

const (
	reasonUnfinishedRollback = "the target of a rollback that did not finish"
	reasonUnfinishedRun      = "the current one, since a later run did not finish"
)

// Replay chooses a revision and reads it. asked is as [revision.Choice.Asked].
func (s *Store) Replay(ctx context.Context, asked int) (*revision.Replay, error) {
	replay, _, err := s.replayWithHistory(ctx, asked)
	return replay, err
}

// ReplayForRollback is Replay, with the policies of later revisions that hold in a rollback.
func (s *Store) ReplayForRollback(ctx context.Context, asked int) (*revision.Replay, error) {
	replay, all, err := s.replayWithHistory(ctx, asked)
	if err != nil {
		return nil, err
	}
	var content revision.Content
	if current, _ := all.Current(); current.Number == replay.Number {
		content = replay.Content
	} else if whole, err := s.ReadCurrent(ctx, all); err != nil {
		return nil, err
	} else if whole != nil {
		content = whole.Content
	}
	replay.HoldPolicies(all, content)
	return replay, nil
}

// ReadCurrent reads the current one of the set's revisions. It is nil if there is none, or if that is damaged.
func (s *Store) ReadCurrent(ctx context.Context, all revision.History) (*revision.Replay, error) {
	current, hasCurrent := all.Current()
	if !hasCurrent || all.CheckCurrent() != nil {
		return nil, nil
	}
	replay, err := s.open(ctx, all, revision.Choice{Number: current.Number})
	if errors.Is(err, jujuerrors.NotValid) || errors.Is(err, jujuerrors.NotFound) {
		return nil, nil
	}
	return replay, err
}

func (s *Store) replayWithHistory(ctx context.Context, asked int) (*revision.Replay, revision.History, error) {
	all, runs, err := s.readHistory(ctx, s.api.OnlyMetadata())
	if err != nil {
		return nil, nil, err
	}
	if len(all) == 0 {
		return nil, nil, cmp.Or(s.CheckExists(ctx), errkind.NotFound("set %s keeps no history", s))
	}
	choice, err := s.choose(ctx, all, runs, asked)
	if err != nil {
		return nil, nil, err
	}
	replay, err := s.open(ctx, all, choice)
	return replay, all, err
}

func (s *Store) open(ctx context.Context, all revision.History, choice revision.Choice) (*revision.Replay, error) {
	whole, err := s.listRevisions(ctx, s.api, revision.SelectorOf(s.Set, choice.Number))
	if err != nil {
		return nil, err
	}
	target, isKept := whole.Find(choice.Number)
	if !isKept {
		return nil, errkind.NotFound("set %s has no revision %d; it keeps %s", s, choice.Number, all)
	}
	var shares map[string][]byte
	if target.Elsewhere != nil {
		if shares, err = s.readShares(ctx, *target.Elsewhere); err != nil {
			return nil, fmt.Errorf("revision %d of set %s: %w", choice.Number, s, err)
		}
	}
	replay, err := all.Replay(choice, target, shares)
	if err != nil {
		return nil, errkind.NotValid("revision %d of set %s cannot be used: %w", choice.Number, s, err)
	}
	return replay, nil
}

func (s *Store) choose(ctx context.Context, all revision.History, runs set.Runs, asked int) (revision.Choice, error) {
	choice, err := all.Choose(s.Set, asked)
	if asked != 0 {
		return choice, err
	}
	if run, isOpen := runs.Latest(); isOpen && run.Revision == 0 { // The revisions do not show it.
		if current, hasCurrent := all.Current(); run.RollbackTo != 0 {
			choice.Number, choice.Reason = run.RollbackTo, reasonUnfinishedRollback
			return choice, nil
		} else if hasCurrent && all.IsSettled() {
			choice.Number, choice.Reason = current.Number, reasonUnfinishedRun
			return choice, nil
		}
	}
	switch number, reason, leaseErr := s.chooseByLease(ctx, all); {
	case leaseErr != nil && !apierrors.IsForbidden(leaseErr): // A dry run needs no right to the Lease.
		return choice, leaseErr
	case number != 0:
		choice.Number, choice.Reason = number, reason
		return choice, nil
	}
	return choice, err
}

// chooseByLease finds the default target after a run whose interruption shows only in the Lease that it has
// left: one that had yet to store its revision, or that adds none. Otherwise the number is zero.
func (s *Store) chooseByLease(ctx context.Context, all revision.History) (number int, reason string, err error) {
	holder, err := s.lease.Holder(ctx)
	if err != nil || holder == "" {
		return 0, "", err
	}
	current, _ := all.Current()
	if _, err := fmt.Sscanf(lease.PurposeOf(holder), rollbackPurpose, &number); err == nil {
		if _, isKept := all.Find(number); !isKept && current.Holder == holder { // It has trimmed its own target, and stands for it.
			number = current.Number
		}
		return number, reasonUnfinishedRollback, nil
	}
	if !all.IsSettled() || slices.ContainsFunc(all, func(r revision.Revision) bool { return r.Holder == holder }) {
		return 0, "", nil
	}
	if alive, err := s.lease.IsAlive(ctx, holder); alive || err != nil {
		return 0, "", err
	}
	// A holder that has let go meanwhile has finished.
	if still, err := s.lease.Holder(ctx); still != holder || err != nil {
		return 0, "", err
	}
	return current.Number, reasonUnfinishedRun, nil
}
