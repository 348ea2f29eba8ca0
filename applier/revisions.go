package applier

import (
	"context"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// Outcome is how the run of a revision has ended: "running", "succeeded", "undone", "failed" or "interrupted".
// Later releases may add values.
type Outcome string

const (
	// OutcomeRunning means that the run is under way: it is renewing the set's Lease, or waits for its next call.
	OutcomeRunning Outcome = "running"
	// OutcomeSucceeded means that the run left the cluster wholly at this revision.
	OutcomeSucceeded Outcome = "succeeded"
	// OutcomeUndone means that the run failed, and put back all that it had changed.
	OutcomeUndone Outcome = "undone"
	// OutcomeFailed means that the run failed, and that its undo was off or left changes behind.
	OutcomeFailed Outcome = "failed"
	// OutcomeInterrupted means that the run was killed or lost its Lease, so it may have made any part of its changes.
	OutcomeInterrupted Outcome = "interrupted"
)

// Revision is one run in the [History] of a set.
type Revision struct {
	// Number counts from 1.
	Number int
	// Outcome is how the run ended. It is empty if the revision is too damaged to tell.
	Outcome Outcome
	// Current is true for the newest revision that succeeded, unless a later one has lost its outcome.
	Current bool
	// Time is when the run began to write, by the clock of the program that ran it.
	Time time.Time
	// Author and Message are those of the run's [Author] and [Message] options.
	Author, Message string
	// Cause is why the run did not succeed or, if it did, which older failure it has left.
	Cause string
	// RollbackTo is the revision that the run went back to, or 0 if it was no rollback.
	RollbackTo int
	// WasFailing is true if the run that replaced it found its workloads failing. The default target of a [Rollback] is never such a one.
	WasFailing bool
	// Damage says what is wrong with a revision that is half stored, corrupt or deleted, and is empty for one that
	// is whole. [Rollback] refuses a damaged revision.
	Damage string
}

// Revisions returns the revisions of a set, oldest first, and checks each for damage. It returns none for a set
// that keeps no [History]. A set that does not exist is NotFound. It takes the same options as [Members].
//
// If a revision has no outcome yet, the call waits to see whether the set's Lease is still being renewed. That
// takes up to two seconds while the run is under way, and up to ten after it was killed.
func Revisions(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) ([]Revision, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	s, err := openSet(ctx, client, set, opts)
	if err != nil {
		return nil, err
	}
	found, err := s.History(ctx)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, s.CheckExists(ctx)
	}
	revisions := make([]Revision, len(found))
	for i, r := range found {
		r.Damage = r.Verify()
		revisions[i] = revisionOf(found, r)
	}
	return revisions, nil
}

func revisionOf(all revision.History, r revision.Revision) Revision {
	current, _ := all.Current()
	out := Revision{
		Number: r.Number, Outcome: Outcome(r.Outcome), Current: r.Number == current.Number && all.CheckCurrent() == nil,
		Time: r.Time, Author: r.Author, Message: r.Message, Cause: r.Cause, RollbackTo: r.RollbackTo, WasFailing: all.WasFailing(r.Number),
	}
	if r.Damage != nil && r.Outcome != revision.Running { // which may be storing its parts
		out.Damage = r.Damage.Error()
	}
	return out
}

// Declarations returns the objects that a revision of a set declared, in the order queued, as resources that can
// be applied. number is the revision's number, or [CurrentRevision].
//
// The objects lack the labels and owners that the run's options added, and those that a [Rollback] cannot replay
// are left out. Secrets come with their values. An unknown revision is NotFound, and a damaged one is NotValid. It
// takes the same options as [Members].
func Declarations(ctx context.Context, client kubernetes.Interface, set string, number int, opts ...Option) ([]resources.Resource, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	s, err := openSet(ctx, client, set, opts)
	if err != nil {
		return nil, err
	}
	if number == 0 {
		return nil, notValid("set %s: revisions count from 1", s)
	}
	r, err := s.Replay(ctx, number)
	if err != nil {
		return nil, err
	}
	var declared []resources.Resource
	for _, e := range declare.Replay(r) {
		declared = append(declared, e.Resource)
	}
	return declared, nil
}
