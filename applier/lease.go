package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	d.request.Set, d.shared.Set, d.request.Sources, d.sources = id, d.bookkeepingOf(id), nil, nil
	for _, name := range d.TakeFrom {
		switch source, err := set.ParseSource(name, d.Namespace); {
		case err != nil:
			problems = append(problems, notValid("TakeFrom: %w", err))
		case source.Set == id:
			problems = append(problems, notValid("set %s cannot take members from itself", id))
		case !slices.ContainsFunc(d.request.Sources, func(known set.Source) bool { return slices.Equal(known.Foreign, source.Foreign) }):
			if d.request.Sources = append(d.request.Sources, source); source.Set.Name != "" {
				d.sources = append(d.sources, d.bookkeepingOf(source.Set))
			}
		}
	}
	return problems
}

func (d *driver) bookkeepingOf(id set.Set) *release.Run {
	return release.NewRun(release.NewStore(d.shared.API, id, d.Concurrency), d.shared.Reporter.Warn)
}

// planUnderLease makes the plan that the run carries out. If that of a set has something to write, it takes the Lease
// and plans anew, since another run may have come between. stop ends the run when the Lease is lost.
func (d *driver) planUnderLease(ctx context.Context, stop context.CancelCauseFunc) error {
	err := d.plan(ctx)
	if !errors.Is(err, survey.ErrBusy) {
		if err != nil || d.Set == "" || d.DryRun || d.execution.Plan().IsIdle {
			return err
		}
		if err := d.makeNamespace(ctx); err != nil {
			return err
		}
	}
	var finding sync.WaitGroup
	defer finding.Wait()
	findAuthor := sync.OnceFunc(func() { d.shared.Set.History.FindAuthor(ctx, d.shared.Client) })
	if d.needsAuthor() {
		finding.Go(findAuthor)
	}
	if err := d.takeLease(ctx, stop); err != nil {
		return err
	}
	if err = d.plan(ctx); err == nil && d.needsAuthor() {
		findAuthor()
	}
	return err
}

func (d *driver) needsAuthor() bool {
	p := d.execution.Plan()
	return d.Author == "" && p.Release != nil && p.Release.Revision != nil && !p.Continues && d.shared.API.Real()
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

// takeLease takes that of the run's set, and those of the sets that it takes members from. All runs take them in one order, so that no two wait for each other.
func (d *driver) takeLease(ctx context.Context, stop context.CancelCauseFunc) error {
	for _, source := range d.sources {
		if found, err := source.Store.ReadParent(ctx); err != nil {
			return err
		} else if found.Exists() {
			d.shared.Sources = append(d.shared.Sources, source)
			at := slices.IndexFunc(d.request.Sources, func(named set.Source) bool { return named.Set == found.Set })
			d.request.Sources[at].List = found.List
		}
	}
	for _, s := range slices.SortedFunc(slices.Values(d.leased()), func(a, b *release.Run) int { return cmp.Compare(a.Store.ID, b.Store.ID) }) {
		if err := d.takeLeaseOf(ctx, s, stop); errors.Is(err, lease.ErrHeld) {
			return jujuerrors.WithType(err, ErrBusy)
		} else if err != nil {
			return err
		}
	}
	d.request.HoldsLease = true
	return nil
}

func (d *driver) leased() []*release.Run {
	if d.shared.Set == nil {
		return nil
	}
	return append(slices.Clone(d.shared.Sources), d.shared.Set)
}

func (d *driver) takeLeaseOf(ctx context.Context, s *release.Run, stop context.CancelCauseFunc) error {
	store, reporter := s.Store, d.shared.Reporter
	waiting := func(holder string) {
		reporter.Tell(execute.Item{ID: resources.ID(store.LeaseID()), Action: Waiting, Message: fmt.Sprintf("set %s is held by %s", store, holder)})
		reporter.Logger().Info("waiting for another run", "set", store.String(), "holder", holder)
	}
	var rollbackTo int
	if d.request.Replay != nil && s == d.shared.Set {
		rollbackTo = d.request.Replay.Number
	}
	return s.Lock.Take(ctx, *cmp.Or(d.LeaseTimeout, &d.Timeout), rollbackTo, waiting, stop)
}

// letGo releases each Lease that a call still holds as it ends, also after a panic in its undo. A
// controller recovers from that, and the Lease would be renewed for as long as its process lives.
func (d *driver) letGo(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.CancelGrace)
	defer cancel()
	for _, s := range d.leased() {
		if s.Lock.IsHeld() {
			s.LetGo(ctx)
		}
	}
}
