package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/resources"
)

// driver takes one run through its steps.
type driver struct {
	Options // with their defaults
	// entries is the queue and, once that has been called, the queue for another attempt.
	entries []declare.Entry
	// makesPlan is true for a dry run that the caller has asked for, and has not only inherited.
	makesPlan bool

	batch   declare.Batch
	request plan.Request
	// shared is what the executions of the run's plans have in common.
	shared execute.Options
	// execution is that of the latest plan.
	execution *execute.Execution

	rights survey.Rights
	// sources are the sets that the run may take members from. They join the shared options once their Leases are needed.
	sources []*release.Run
	// retryAt is zero unless the declarations have failed, and are not tried again before then.
	retryAt time.Time
}

// newDriver needs a context in which a run has begun.
func newDriver(ctx context.Context, j job) *driver {
	o := j.options
	o.DryRun = o.DryRun || run.From(ctx).DryRun
	d := &driver{Options: o.withDefaults(), entries: j.entries, makesPlan: j.options.DryRun, shared: o.forExecutor()}
	d.shared.Client, d.shared.API = j.client, o.api(ctx, j.client)
	var onProgress func(execute.Item)
	if o.OnProgress != nil {
		onProgress = func(item execute.Item) { o.OnProgress(Item(item)) }
	}
	d.shared.Reporter = execute.NewReporter(o.Logger, onProgress)
	d.request = d.forPlanner(d.shared.API)
	d.request.Replay, d.request.Heir, d.request.ExpectsChanges, d.request.Server.Exists = j.replay, j.heir, j.expectsChanges, j.client != nil
	d.request.OnlyIfEmptied = j.onlyIfEmptied
	d.request.MayLackRights, d.shared.MayLackRights = d.makesPlan, d.makesPlan
	d.shared.Reporter.WarnOf(j.warnings...)
	if d.request.Resumes, d.request.Settings.Heir = j.resumes, j.heir; j.replay != nil {
		d.request.Settings.RollbackTo = j.replay.Number
	}
	d.execution = execute.New(ctx, plan.Plan{}, nil, d.shared)
	return d
}

// run is the path of a run.
func (d *driver) run(ctx context.Context) (Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return d.finish(ctx, func(ctx context.Context) error {
		if err := d.declare(ctx); err != nil {
			return err
		}
		if err := d.planUnderLease(ctx, stop); err != nil {
			return err
		}
		if err := d.holdToExpected(ctx); err != nil {
			return err
		}
		return d.carryOut(ctx)
	})
}

// finish takes some steps, undoes the run if they fail or panic, and returns its result.
func (d *driver) finish(ctx context.Context, steps func(context.Context) error) (Result, error) {
	defer d.letGo(ctx)
	hasReturned := false
	defer func() {
		if !hasReturned {
			if err := d.undo(ctx, execute.ErrPanicked); errors.Is(err, ErrPartial) {
				d.shared.Reporter.Warn(err)
			}
		}
	}()
	err := steps(ctx)
	if hasReturned = true; err != nil {
		err = d.end(ctx, err)
	} else if old := d.execution.OldFailure(); old != nil {
		err = errors.Join(old, errkind.Reworded(errors.New("that was failing before the run, which neither replaces its pods nor changes what they use, so the run is not undone"), ErrPartial))
	}
	result := d.result()
	if d.makesPlan && err == nil {
		result.Plan = d.describe(d.execution, sealOf(survey.FindWitness(ctx, d.shared.API, d.Namespace), d.shared.API))
	}
	return result, err
}

// declare reads the queue, and lists every problem that shows without a request.
func (d *driver) declare(ctx context.Context) error {
	batch, problems := declare.Read(d.entries)
	d.batch, d.request.Declarations = batch, batch.Declarations
	problems = append(d.check(), problems...)
	isShown := func(declared plan.Declaration) bool { return declared.Origin != plan.Foreign }
	if d.shared.Client == nil && (d.Set != "" || slices.ContainsFunc(batch.Declarations, isShown)) {
		problems = append(problems, notValid("the client is nil"))
	}
	if d.Set != "" && len(problems) == 0 {
		problems = d.openSet()
	}
	if len(problems) == 0 {
		return nil
	}
	problems = append(problems, batch.RefuseUnknownFields()...)
	unplanned, _ := plan.NewDraft(d.request).Plan()
	d.execution = execute.New(ctx, unplanned, batch.Values, d.shared)
	for i, value := range batch.Values {
		if value.Err != nil {
			d.execution.Refuse(i, value.Err)
		}
	}
	return errors.Join(problems...)
}

// plan surveys the cluster and makes a new plan, which takes the place of any earlier one. It changes nothing.
func (d *driver) plan(ctx context.Context) error {
	d.request.Now = d.shared.API.Clock().Now()
	draft, s := plan.NewDraft(d.request), survey.Survey{API: d.shared.API, Concurrency: d.Concurrency, Rights: &d.rights, MayLackRights: d.request.MayLackRights}
	s.Rehearse = func(ctx context.Context, o plan.Object) (goal.Target, bool) {
		return d.shared.Rehearse(ctx, o, d.batch.Values[o.Entry])
	}
	if set := d.shared.Set; set != nil {
		s.Set, s.YieldsToLease = set.Store, !d.DryRun && !d.request.HoldsLease
	}
	err := s.Complete(ctx, draft)
	p, problems := draft.Plan()
	if errors.Is(err, survey.ErrBusy) && len(problems) > 0 { // Waiting would not mend those.
		err = nil
	}
	next := execute.New(ctx, p, d.batch.Values, d.shared)
	err = errors.Join(d.refuse(next, problems), err)
	if next.TakeOverFrom(d.execution) {
		d.execution = next
	}
	if found := draft.Snapshot().Set; found.Set == d.request.Set && d.shared.Set != nil { // A run that is refused still says whether another is open.
		d.shared.Set.StartFrom(found, draft.Snapshot().Revisions, cmp.Or(p.Release, &plan.Release{}).History)
	}
	return err
}

// carryOut executes the latest plan.
func (d *driver) carryOut(ctx context.Context) error {
	if d.execution.Plan().ForeseesNoWrite() {
		d.entries = d.batch.WithCopiesOfWrappers(d.entries)
	}
	d.shared.Reporter.WarnOf(d.execution.Plan().Warnings...)
	if err := d.execution.Run(ctx); err != nil {
		return err
	}
	d.execution.WarnOfDetached()
	d.shared.Reporter.WarnOf(d.execution.Plan().Advice...)
	return nil
}

// refuse marks the objects that keep a plan from starting, and returns all its problems.
func (d *driver) refuse(e *execute.Execution, problems []plan.Problem) error {
	objects, items := e.Plan().Objects, []execute.Item(nil)
	valueOf := func(object int) declare.Value {
		if entry := objects[object].Entry; entry != plan.NotQueued {
			return d.batch.Values[entry]
		}
		return declare.Value{}
	}
	if len(problems) > 0 {
		items = e.Items()
	}
	errs := make([]error, len(problems))
	for i, p := range problems {
		if errs[i] = p.Err; p.Object < 0 {
			continue
		}
		id, value := items[p.Object].ID, valueOf(p.Object)
		if p.First >= 0 && valueOf(p.First).Source != nil {
			p.Err = fmt.Errorf("%w; first at %s", p.Err, valueOf(p.First).Source.Locate(""))
		}
		if errors.Is(p.Err, resources.ErrConflict) {
			p.Err = errkind.Reworded(p.Err, &resources.ConflictError{ID: id})
		}
		if p.IsUnread {
			value.Source = nil
		}
		errs[i] = value.Refusal(meta.ID(id), p.Field, p.Err)
		e.Refuse(p.Object, errs[i])
	}
	return errors.Join(errs...)
}

// hasToStartAgain reports whether the run has ended, with nothing left changed, only because it had not foreseen a write.
func (d *driver) hasToStartAgain(err error) bool {
	return err != nil && d.execution.HasMetUnforeseenWrite() && !errors.Is(err, ErrPartial)
}

func (d *driver) result() Result {
	items := execute.Listing(d.execution.Items(), d.execution.Plan().Ordering)
	r := Result{Items: make([]Item, len(items)), Warnings: d.shared.Reporter.Warnings(), RetryAt: d.retryAt}
	r.ChangesHooks = d.execution.Plan().ChangesHooks
	for i, item := range items {
		r.Items[i] = Item(item)
	}
	if p := d.execution.Plan(); p.Release != nil && p.Operations != nil {
		r.Revision = d.shared.Set.History.Number(p.Release.Revision != nil)
	}
	return r
}
