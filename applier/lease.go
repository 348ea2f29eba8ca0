package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/lease"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/resources"
)

// This file has the steps that only the run of a set takes.

func (d *driver) openSet() (problems []error) {
	id, err := set.New(d.Set, d.Namespace)
	if err != nil {
		return []error{notValid("%w", err)}
	}
	d.request.Set, d.shared.Set = id, release.NewRun(release.NewStore(d.shared.API, id, d.Concurrency), d.shared.Reporter.Warn)
	return nil
}

// planUnderLease makes the plan that the run carries out. If that of a set has something to write, it takes the Lease
// and plans anew, since another run may have come between. stop ends the run when the Lease is lost.
func (d *driver) planUnderLease(ctx context.Context, stop context.CancelCauseFunc) error {
	err := d.plan(ctx)
	if !errors.Is(err, survey.ErrBusy) {
		if err != nil || d.Set == "" {
			return err
		}
		if d.execution.Plan().IsIdle {
			return nil
		}
		if err := d.checkRights(ctx); err != nil || d.DryRun {
			return err
		}
		if err := d.makeNamespace(ctx); err != nil {
			return err
		}
	}
	if err := d.takeLease(ctx, stop); err != nil {
		return err
	}
	if err := d.plan(ctx); err != nil {
		return err
	}
	return d.checkRights(ctx) // What the Lease has let the run read may ask for more.
}

// makeNamespace creates the set's own namespace, if the plan does, since the Lease needs it.
func (d *driver) makeNamespace(ctx context.Context) error {
	namespace := d.execution.Plan().NewSetNamespace()
	if namespace < 0 {
		return nil
	}
	if err := d.holdToExpected(ctx); err != nil {
		return err
	}
	d.request.HasMadeNamespace = true
	return d.execution.RunAhead(ctx, namespace)
}

func (d *driver) takeLease(ctx context.Context, stop context.CancelCauseFunc) error {
	store, reporter := d.shared.Set.Store, d.shared.Reporter
	waiting := func(holder string) {
		reporter.Tell(execute.Item{ID: resources.ID(store.LeaseID()), Action: Waiting, Message: fmt.Sprintf("set %s is held by %s", store, holder)})
		reporter.Logger().Info("waiting for another run", "set", store.String(), "holder", holder)
	}
	var rollbackTo int
	if d.request.Replay != nil {
		rollbackTo = d.request.Replay.Number
	}
	err := d.shared.Set.Lock.Take(ctx, *cmp.Or(d.LeaseTimeout, &d.Timeout), rollbackTo, waiting, stop)
	if d.request.HoldsLease = err == nil; errors.Is(err, lease.ErrHeld) {
		return jujuerrors.WithType(err, ErrBusy)
	}
	return err
}

// checkRights fails a run, before its first write, that could not store or delete its revisions. It finds their author meanwhile.
func (d *driver) checkRights(ctx context.Context) error {
	planned := d.execution.Plan().Release
	asksInDryRun := d.DryRun && d.History != nil && planned.History > 0
	if d.hasCheckedRights || d.execution.Plan().Continues || planned.LeavesHistoryAlone() && !asksInDryRun {
		return nil
	}
	d.hasCheckedRights = true
	var finding sync.WaitGroup
	defer finding.Wait()
	if d.Author == "" && planned.Revision != nil && d.shared.API.Real() {
		finding.Go(func() { d.shared.Set.History.FindAuthor(ctx, d.shared.Client) })
	}
	return d.shared.Set.History.CheckRights(ctx)
}

// letGo releases a Lease that a call still holds as it ends, as after a panic in its undo. A
// controller recovers from that, and the Lease would be renewed for as long as its process lives.
func (d *driver) letGo(ctx context.Context) {
	if set := d.shared.Set; set != nil && set.Lock.IsHeld() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.CancelGrace)
		defer cancel()
		set.LetGo(ctx)
	}
}
