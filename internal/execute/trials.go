package execute

import (
	"context"
	"errors"
	"slices"
	"sync"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// checker sends as dry runs the writes that are still to come, before one that restarts pods or cannot be undone.
type checker struct{ run *Execution }

// trials is what the dry runs of a run have shown so far.
type trials struct {
	mu sync.Mutex
	// copy has its own values, since a real write may be under way.
	copy  *Execution
	lifts func() plan.Lifts
	// open holds the objects that have yet to pass, each with the writes that it waits for.
	open map[int][]int
	err  error
}

// checkFirst comes before all writes.
func (c checker) checkFirst(ctx context.Context, op plan.Operation, _ []*item) error {
	e, t := c.run, &c.run.trials
	if t.copy != nil { // An earlier plan of the run has.
		return nil
	}
	t.copy = &Execution{Options: e.AsDryRun(), plan: e.plan, journal: e.journal, items: make([]*item, len(e.items)), isTrial: true}
	t.open, t.lifts = map[int][]int{}, sync.OnceValue(func() plan.Lifts { return plan.NewLifts(t.copy.plan) })
	for i, it := range e.items {
		t.copy.items[i] = &item{planned: it.planned, Item: Item{ID: it.ID}}
		if !it.planned.NeedsTrial || !it.value.CanDryRun {
			continue
		}
		if clone, isWhole := it.value.Copy(); isWhole {
			t.copy.items[i].value, t.open[i] = declare.Value{Resource: clone}, nil
		}
	}
	return c.try(ctx, slices.DeleteFunc(slices.Clone(op.Objects), func(i int) bool { return t.copy.items[i].value.Resource == nil }))
}

// checkBefore tries what has not been tried, and what an earlier write may have set right by now, if an item's write disrupts.
func (c checker) checkBefore(ctx context.Context, it *item) error {
	t := &c.run.trials
	if !it.planned.Disrupts || t.copy == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return errRefusedElsewhere
	}
	var due []int
	for i, awaited := range t.open {
		if c.isDone(i) {
			delete(t.open, i)
		} else if t.open[i] = slices.DeleteFunc(awaited, c.isDone); len(t.open[i]) == 0 && c.run.items[i] != it {
			due = append(due, i)
		}
	}
	slices.Sort(due)
	t.err = c.try(ctx, due)
	return t.err
}

// errRefusedElsewhere ends a write whose run has failed a trial. That error is reported once.
var errRefusedElsewhere = errors.New("a trial has failed")

// isDone reports whether an object has had all its effect on the others.
func (c checker) isDone(object int) (isDone bool) {
	it := c.run.items[object]
	c.run.Reporter.locked(func() { isDone = it.wasCalled() && (it.isOpen || !it.planned.MustSucceed) })
	return isDone
}

func (c checker) try(ctx context.Context, objects []int) error {
	e, t := c.run, &c.run.trials
	ctx, errs := run.With(ctx, run.Run{DryRun: true, IsTrial: true}), make([]error, len(objects))
	parallel.Each(objects, e.Concurrency, func(n, i int) {
		w, it := writer{t.copy}, t.copy.items[i]
		if it.planned.IsDelete() || it.planned.IsSuperseded {
			_, errs[n] = w.delete(ctx, it, w.knownLive(it))
		} else {
			_, errs[n] = w.applyOnce(ctx, it)
		}
	})
	var refusals []error
	for n, i := range objects {
		delete(t.open, i)
		if err := c.judge(ctx, i, errs[n]); err != nil {
			it := e.items[i]
			e.Reporter.update(it, func() { it.Action, it.Err = Failed, err })
			refusals = append(refusals, err)
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	return JoinSome(refusals)
}

// judge returns the error of a trial if the real write is bound to get it too. Otherwise it notes what another trial has to wait for.
func (c checker) judge(ctx context.Context, object int, err error) error {
	e, t := c.run, &c.run.trials
	it := t.copy.items[object]
	isRace := errors.Is(err, errkind.ErrConflict) && e.hasWritten.Load()
	mayGetRoom := it.planned.IsSecret && kube.SaysQuotaIsUsedUp(err) && e.Set != nil
	if !isVerdict(err) || isRace || mayGetRoom || c.isDone(object) {
		return nil
	}
	holder := writer{t.copy}.departingHolder(it, err, nil)
	if holder != nil && it.planned.MayRecreate {
		return nil
	}
	isOver := func(i int) bool { return !t.copy.plan.Objects[i].Changes || c.isDone(i) }
	refusal := e.refusalOf(ctx, it, err)
	for _, lifters := range []func(int, plan.Refusal) []int{t.lifts().Likely, t.lifts().Possible} {
		if awaited := slices.DeleteFunc(lifters(object, refusal), isOver); len(awaited) > 0 {
			t.open[object] = awaited
			return nil
		}
	}
	return withHolder(err, holder)
}

// isVerdict is false for an error that only says that the server could not check a write.
func isVerdict(err error) bool {
	isOwn := errors.Is(err, errkind.ErrConflict) || errors.Is(err, errkind.ErrHoldsData) || errors.Is(err, jujuerrors.NotValid)
	return (isOwn || kube.RefuserOf(err) != errkind.UnknownRefuser || kube.IsNamespaceMissing(err)) && !kube.SaysNoDryRun(err)
}

func (e *Execution) refusalOf(ctx context.Context, it *item, err error) plan.Refusal {
	r := plan.Refusal{By: kube.RefuserOf(err), Webhook: kube.WebhookOf(err), Missing: kube.MissingName(err), IsImmutable: errors.Is(err, errkind.ErrImmutable)}
	r.Names = func(id meta.ID) bool { return id.Name == r.Missing || kube.NamesRival(err, id, it.planned.ID) }
	if name := kube.PolicyBindingOf(err); name != "" {
		binding, err := e.API.Find(ctx, meta.MustBuiltin(meta.AdmissionGroup, "ValidatingAdmissionPolicyBinding").Ref("", name))
		if r.Parameters = tree.Map(binding, "spec", "paramRef"); err != nil {
			r.Parameters = tree.Object{}
		}
	}
	return r
}

// AsDryRun returns the options for a dry run within a run, which reports nothing.
func (o Options) AsDryRun() Options {
	o.DryRun, o.Reporter = true, NewReporter(nil, nil)
	o.Applies, o.Deletes = append(slices.Clip(o.Applies), resources.DryRun(true)), append(slices.Clip(o.Deletes), resources.DryRun(true))
	return o
}
