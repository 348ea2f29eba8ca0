package release

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
)

// OpenRun is the newest open run of a set, as someone who only reads finds it.
type OpenRun struct {
	set.Run
	// IsInterrupted is true if the process that drove it has died.
	IsInterrupted bool
}

// OpenRun returns the newest open run of the set, or nil. It may wait to see whether the Lease is being renewed.
func (s *Store) OpenRun(ctx context.Context) (*OpenRun, error) {
	found, err := s.ReadParent(ctx)
	if err != nil {
		return nil, err
	}
	return s.openRunOf(ctx, found.Runs)
}

func (s *Store) openRunOf(ctx context.Context, runs set.Runs) (*OpenRun, error) {
	run, isOpen := runs.Latest()
	if !isOpen || run.State != set.Running {
		return openRunOrNil(run, isOpen, false), nil
	}
	isAlive, err := s.isAnyoneAlive(ctx)
	if isAlive || err != nil {
		return &OpenRun{Run: run}, ignoreForbidden(err)
	}
	found, err := s.ReadParent(ctx) // It may have ended while it was being watched.
	now, isOpen := found.Runs.Latest()
	return openRunOrNil(now, isOpen, now.State == set.Running && now.Began.Equal(run.Began)), err
}

// ignoreForbidden lets someone who may not read the Lease see the run as it says it is.
func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func openRunOrNil(run set.Run, isOpen, isInterrupted bool) *OpenRun {
	if !isOpen {
		return nil
	}
	return &OpenRun{run, isInterrupted}
}

func (s *Store) isAnyoneAlive(ctx context.Context) (bool, error) {
	holder, err := s.lease.Holder(ctx)
	if holder == "" || err != nil {
		return false, err
	}
	return s.lease.IsAlive(ctx, holder)
}

// isUnderWay reports whether the run of a revision that has no outcome yet is being driven, or waits for its next call.
func (s *Store) isUnderWay(ctx context.Context, r revision.Revision, runs set.Runs) (bool, error) {
	run, isOpen := runs.Latest()
	switch {
	case !isOpen || run.Revision != r.Number:
		return s.lease.IsAlive(ctx, r.Holder)
	case run.State == set.Suspended:
		return true, nil
	}
	return s.isAnyoneAlive(ctx) // Another process may have gone on with it.
}
