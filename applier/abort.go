package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/run"
	sets "github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/survey"
)

var errAborted = errors.New("it was aborted")

// Abort undoes the open run of a set from its journal, as the run's own process would have. If that run had
// replaced others that were open, it undoes those too. The Result lists what it has put back.
//
// If something cannot be put back, the error is [ErrPartial], and the run stays open unless all of that is forward-only.
// A set with no open run is NotFound.
// Abort waits for the Lease as a run does, and with [Wait] until what was active is active again. Options that shape
// declarations are NotValid, and so are [DryRun], [Expect], [NoRollback] and [NoBlock].
func Abort(ctx context.Context, client kubernetes.Interface, set string, opts ...Option) (Result, error) {
	ctx = run.Begin(ctx, kube.ServerOf(client))
	store, err := openSet(ctx, client, set, opts)
	if err != nil {
		return Result{}, err
	}
	o := Resolve(append(slices.Clone(opts), Set(set))...)
	const why = "an abort only undoes"
	isDry := o.DryRun || run.From(ctx).DryRun
	if err := errors.Join(o.refuseDeclaring(why), refuseOptions(why, map[string]bool{"DryRun": isDry, "NoRollback": o.NoRollback, "NoBlock": o.NoBlock, "Expect": o.Expects})); err != nil {
		return Result{}, err
	}
	if found, err := store.ReadParent(ctx); err != nil {
		return Result{}, err
	} else if len(found.Runs.Open) == 0 {
		return Result{}, tidyAfterClosedRun(ctx, client, o)
	}
	d := newDriver(ctx, job{client: client, options: o})
	if problems := d.openSet(); len(problems) > 0 {
		return Result{}, problems[0]
	}
	return d.abort(ctx)
}

func (d *driver) abort(ctx context.Context) (result Result, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer d.letGo(ctx)
	var left []execute.Left
	for first := true; err == nil && !hasIncompleteUndo(left) && (first || d.shared.KeepsLease); first = false {
		var more []execute.Left
		if more, err = d.abortLatest(ctx, stop); err != nil && !first && !errors.Is(err, ErrPartial) {
			err = errors.Join(err, d.stillOpen("only the later ones are undone"))
		}
		left, result.Items = append(left, more...), withLater(result.Items, d.result().Items)
	}
	result.Warnings = d.shared.Reporter.Warnings()
	return result, errors.Join(partial(left), err)
}

// hasIncompleteUndo is false if all that is left changed was meant to be.
func hasIncompleteUndo(left []execute.Left) bool {
	return slices.ContainsFunc(left, func(l execute.Left) bool { return !l.IsForwardOnly() })
}

// abortLatest undoes the newest open run. It keeps the Lease if there is an earlier one.
func (d *driver) abortLatest(ctx context.Context, stop context.CancelCauseFunc) ([]execute.Left, error) {
	store := d.shared.Set.Store
	open, isOpen, err := d.findOpenRunUnderLease(ctx, stop)
	if err != nil || !isOpen {
		return nil, cmp.Or(err, errNoOpenRun(store))
	}
	journals, err := survey.ReadJournals(ctx, store, open.Journals)
	if err != nil {
		return nil, err
	}
	open.Wait = d.Wait
	opening := &plan.Opening{Run: open, Continues: true}
	for _, address := range open.Journals {
		if opening.Earlier = append(opening.Earlier, journals[address.Name]); journals[address.Name].Journal != nil {
			opening.Head = journals[address.Name].Journal.Head
		}
	}
	d.shared.KeepsLease = len(d.shared.Set.Runs().Open) > 1
	d.execution = execute.NewAbort(ctx, opening, d.shared)
	left, whyNotUndone := d.execution.Undo(ctx, errAborted)
	switch {
	case whyNotUndone != nil:
		err = d.stillOpen("that cannot be undone, since " + whyNotUndone.Error())
	case !hasIncompleteUndo(left) && d.shared.Set.IsUnsure():
		err = d.stillOpen("though its objects are as they were, it could not be closed")
	}
	return left, err
}

// findOpenRunUnderLease takes the Lease unless the run holds it, and reads the set's bookkeeping.
func (d *driver) findOpenRunUnderLease(ctx context.Context, stop context.CancelCauseFunc) (_ sets.Run, isOpen bool, err error) {
	store := d.shared.Set.Store
	if !d.shared.Set.Lock.IsHeld() {
		if err := d.takeLease(ctx, stop); err != nil {
			return sets.Run{}, false, err
		}
	}
	found, err := store.ReadParent(ctx)
	var revisions revision.History
	if err == nil && found.History > 0 {
		revisions, err = store.Headers(ctx)
	}
	if err != nil {
		return sets.Run{}, false, fmt.Errorf("set %s: %w", store, err)
	}
	d.shared.Set.StartFrom(found, revisions, found.History)
	open, isOpen := found.Runs.Latest()
	return open, isOpen, nil
}

// withLater adds to some items those of an undo that came after theirs, so that each object has one.
func withLater(items, later []Item) []Item {
	isLater := make(map[string]bool, len(later))
	for _, item := range later {
		isLater[item.ID.String()] = true
	}
	return append(slices.DeleteFunc(items, func(item Item) bool { return isLater[item.ID.String()] }), later...)
}
