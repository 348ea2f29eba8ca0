package applier

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/openrun"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	sets "github.com/davit-k8s/davit/internal/set"
)

// Resume goes on with the open run of a set, from its journal: it makes the writes that are still to be made, and
// runs the hooks, waits and prunes that are pending. If that fails, all of the run is undone.
//
// The run keeps the options that say what it does. Of opts, those count that say how: such as [Timeout], [Wait],
// [NoBlock], [NoRollback], [DryRun] and [OnProgress]. One that would change its declarations is NotValid.
// A run that was held to a plan needs its [Expect] again.
//
// A set with no open run is NotFound. A run without a journal is NotValid, and so is one with a wrapper, an observation
// or a foreign resource, which only its program can apply. Running the same declarations again goes on with any run.
func Resume(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) (Result, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	store, err := openSet(ctx, client, set, opts)
	if err != nil {
		return Result{}, err
	}
	given := Resolve(append(slices.Clone(opts), Set(set))...)
	if err := given.refuseDeclaring("an open run keeps the options that it began with"); err != nil {
		return Result{}, err
	}
	found, err := store.ReadParent(ctx)
	if err != nil {
		return Result{}, err
	}
	open, isOpen := found.Runs.Latest()
	if !isOpen {
		return Result{}, tidyAfterClosedRun(ctx, client, given)
	}
	j := job{client: client, resumes: true}
	journal, err := declarationsOf(ctx, store, open)
	if err == nil {
		j.options, j.heir = given.withSettings(journal.Settings), journal.Settings.Heir
		j.entries, err = declare.Resume(journal)
	}
	if err == nil && journal.Settings.Waits.HasRules && !given.settings().Waits.HasRules {
		err = notValid("its program judges a kind by a rule of its own, and Resume was given none")
	}
	if err == nil && journal.Settings.HasPlan && !given.Expects {
		err = notValid("it is held to a saved plan, and Resume was given none")
	}
	if err != nil {
		return Result{}, fmt.Errorf("the open run of set %s cannot be resumed: %w; run the same declarations again, or abort it", store, err)
	}
	if open.RollbackTo == 0 {
		return j.run(ctx)
	}
	return j.rollBack(ctx, store, open.RollbackTo)
}

// declarationsOf returns the newest journal of a run that has all its declarations or, failing that, the first.
func declarationsOf(ctx context.Context, store *release.Store, open sets.Run) (*openrun.Journal, error) {
	var first *openrun.Journal
	for _, address := range open.Journals {
		j, why, err := store.ReadJournal(ctx, address)
		switch {
		case err != nil:
			return nil, err
		case j == nil:
			return nil, notValid("its journal cannot be read: %s", why)
		case len(j.Declarations) > 0 && !slices.ContainsFunc(j.Declarations, func(d openrun.Declaration) bool { return d.IsElsewhere }):
			return j, nil
		}
		first = cmp.Or(first, j)
	}
	if first == nil {
		return nil, notValid("it has no journal")
	}
	return first, nil
}

// refuseDeclaring refuses the options that shape what a run does.
func (o Options) refuseDeclaring(why string) error {
	return refuseOptions(why, map[string]bool{
		"FieldManager": o.FieldManager != "", "Label": len(o.Labels) > 0, "Owner": len(o.Owners) > 0, "Policy": len(o.Policies) > 0,
		"RespectOwners": o.RespectOwners, "TakeOver": len(o.TakeOver) > 0, "Adopt": o.Adopt != "", "HelmHooks": o.HelmHooks || o.SkipsHelmHooks,
		"DeleteSet": o.DeleteSet, "InOrder": o.InOrder, "History": o.History != nil, "TakeFrom": len(o.TakeFrom) > 0, "Teardown": o.Teardown,
		"NoPrune": o.NoPrune,
	})
}

// tidyAfterClosedRun returns the error for a set with no open run. A process that was killed just before it opened its
// run, or just after it closed it, has left its Lease and perhaps a journal. Those are deleted first.
func tidyAfterClosedRun(ctx context.Context, client kubernetes.Interface, o Options) error {
	d := newDriver(ctx, job{client: client, options: o})
	if problems := d.openSet(); len(problems) > 0 {
		return problems[0]
	}
	store := d.shared.Set.Store
	if isTaken, err := store.IsTaken(ctx); err != nil || !isTaken || d.DryRun {
		return cmp.Or(err, errNoOpenRun(store))
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer d.letGo(ctx)
	_, isOpen, err := d.findOpenRunUnderLease(ctx, stop)
	if err == nil && isOpen {
		return fmt.Errorf("%w: set %s has opened a run meanwhile", errkind.ErrConflict, store)
	}
	return cmp.Or(err, errNoOpenRun(store))
}

func errNoOpenRun(store *release.Store) error {
	return errkind.NotFound("set %s has no open run", store)
}
