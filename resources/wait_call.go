package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/wait"
	"github.com/davit-k8s/davit/status"
)

// waitCall is one call of WaitActive or WaitGone. It turns resources into the
// targets of package wait, and that package's ending into an error.
type waitCall struct {
	waitOptions
	StatusOptions
	client    kubernetes.Interface
	untilGone bool
	ids       []ID
}

func newWaitCall(client kubernetes.Interface, untilGone bool, opts []WaitOption) *waitCall {
	w := &waitCall{waitOptions: waitOptions{steady: wait.DefaultSteady, graces: wait.DefaultGraces()}, client: client, untilGone: untilGone}
	for _, opt := range opts {
		if opt != nil {
			opt.toWait(&w.waitOptions)
		}
	}
	w.StatusOptions, w.timeout = ResolveStatus(w.status...), cmp.Or(w.timeout, defaultWaitTimeout)
	return w
}

func (w *waitCall) run(ctx context.Context, rs []Resource) ([]status.Report, error) {
	if run.From(ctx).Look == nil { // A look may rest on the cache of its run, which then acts on no ending.
		ctx = run.Begin(ctx, kube.ServerOf(w.client))
	}
	o := w.options(ctx)
	states := make([]wait.State, len(rs))
	w.ids = make([]ID, len(rs))
	for i, r := range rs {
		if states[i].Report = wait.Unread(o.Clock.Now()); !run.IsNil(r) {
			w.ids[i] = r.ID()
		}
	}
	targets, err := w.targetsOf(ctx, rs, &o)
	if err == nil {
		states, err = wait.Objects(ctx, targets, o)
	}
	reports := make([]status.Report, len(states))
	for i, state := range states {
		reports[i] = state.Report
	}
	return reports, w.errorOf(ctx, states, err)
}

func (w *waitCall) options(ctx context.Context) wait.Options {
	mask := &observe.Mask{Scrub: secret.Scrubber(run.From(ctx).Secrets...), ReadSecret: observe.SecretsThrough(ctx, w.client)}
	o := wait.Options{
		Observer: observe.Observer{Judge: w.Judge, OnlyDeletion: w.untilGone}, Client: w.client, Clock: w.Clock, UntilGone: w.untilGone,
		Timeout: w.timeout, Graces: w.graces, Steady: w.steady, Mask: mask, Logs: w.logReader(w.client, mask),
		RunBegan: run.From(ctx).Began, Look: run.From(ctx).Look,
		OnChange: func(i int, state wait.State) {
			for _, tell := range w.onProgress {
				tell(w.progressOf(i, state))
			}
		},
	}
	if o.Clock == nil {
		o.Clock = clock.WallClock
	}
	return o
}

// targetsOf gives each resource its address, unless it is to be asked itself.
func (w *waitCall) targetsOf(ctx context.Context, rs []Resource, o *wait.Options) ([]wait.Target, error) {
	switch {
	case w.timeout < 0:
		return nil, notValid("the timeout %s is negative", w.timeout)
	case w.steady < 0:
		return nil, notValid("the time %s that a container must stay up is negative", w.steady)
	}
	targets := make([]wait.Target, len(rs))
	for i, r := range rs {
		if run.IsNil(r) {
			return nil, notValid("resource %d is nil", i)
		}
		var err error
		if c, isOwn := coreOf(r); isOwn {
			targets[i], err = w.targetOf(ctx, i, c, o)
		} else {
			targets[i] = w.askedTarget(ctx, i, r, o)
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (w *waitCall) targetOf(ctx context.Context, i int, c core, o *wait.Options) (wait.Target, error) {
	api, ref, err := c.locate(ctx, w.client, w.CommonOptions)
	if unserved, ok := errors.AsType[*kube.UnservedError](err); ok && w.untilGone {
		if len(unserved.Served) == 0 {
			return wait.Target{Gone: true}, nil
		}
		ref, err = c.ref(unserved.Served[0], w.CommonOptions), nil // any version is the same object
	}
	if err != nil {
		return wait.Target{}, c.named(ref, err)
	}
	o.Observer.API, w.ids[i] = api, idOf(ref)
	target := c.target(ref, w.untilGone)
	target.Expected = run.From(ctx).Expected[ref.ID()]
	return target, nil
}

// askedTarget is for a resource of another package, whose ComputeStatus has the last word. Where it wraps
// one of this package, the wait watches that object like any other, and lends the wrapper what it sees.
func (w *waitCall) askedTarget(ctx context.Context, i int, r Resource, o *wait.Options) wait.Target {
	target := wait.Target{Name: w.ids[i].String()}
	if c, isWrapper := coreBehind(r); isWrapper && w.client != nil {
		if watched, err := w.targetOf(ctx, i, c, o); err == nil && !watched.Gone { // Otherwise its own answer says what is wrong.
			target = watched
		}
	}
	target.Ask = func(ctx context.Context, now time.Time, seen observe.Observation) wait.Answer {
		lent := &loan{server: kube.ServerOf(w.client), id: target.Ref.ID(), seen: seen}
		report, err := r.ComputeStatus(context.WithValue(ctx, loanKey{}, lent), w.client, now, w.status...)
		return wait.Answer{Report: report, Err: err, UsesObservation: lent.isUsed.Load()}
	}
	return target
}

// deletion is what a value's last Delete found.
type deletion struct {
	id    ID
	uid   types.UID
	after *exchange // a later exchange makes the value stand for another object
}

// noteDeletion lets WaitGone tell the object that was deleted from its successor.
func (c core) noteDeletion(change Change) {
	c.deleted = &deletion{id: c.id(), uid: "absent", after: c.last}
	if change.Before != nil {
		c.deleted.uid = change.Before.GetUID()
	}
}

// target takes from the value what the cluster may no longer be able to tell.
func (c core) target(ref meta.Ref, untilGone bool) wait.Target {
	t := wait.Target{Name: idOf(ref).String(), Ref: ref}
	if c.last != nil && c.renamed() {
		return t
	}
	isJob := ref.Group == batchv1.GroupName && ref.Kind.Kind == "Job"
	if t.UID = c.value.GetUID(); c.last != nil {
		t.Intent = c.last.intent
	}
	t.Expires = isJob && c.last != nil && tree.At(c.last.answer, "spec", "ttlSecondsAfterFinished") != nil
	if d := c.deleted; untilGone && d != nil && d.after == c.last && d.id == c.id() {
		t.UID, t.Deleted = d.uid, true
	}
	return t
}

func (w *waitCall) progressOf(i int, state wait.State) Progress {
	return Progress{Index: i, ID: w.ids[i], Report: state.Report, Done: state.Done}
}

func (w *waitCall) errorOf(ctx context.Context, states []wait.State, err error) error {
	if overruled, ok := errors.AsType[*wait.OverruledError](err); ok {
		return named(w.ids[overruled.Target], nil, overruled.Conflict)
	}
	var unfinished, stuck []Progress
	var kinds []error
	for i, state := range states {
		if !state.Done {
			unfinished = append(unfinished, w.progressOf(i, state))
		}
		if state.Stuck {
			stuck = append(stuck, w.progressOf(i, state))
		}
		if state.Stuck && state.Absent != nil {
			kinds = append(kinds, state.Absent)
		}
	}
	ended := func(heading string, kinds ...error) error {
		return &WaitError{Err: kinds[0], Unfinished: unfinished, text: describeProgress(heading, unfinished), causes: kinds[1:]}
	}
	switch failed, unreadable := errors.AsType[*wait.ReadError](err); {
	case err == nil:
		return nil
	case unreadable:
		return named(w.ids[failed.Target], nil, failed.Err)
	case errors.Is(err, wait.ErrStuck):
		return &WaitError{Err: ErrStuck, Unfinished: unfinished, text: describeProgress("", stuck), causes: kinds}
	case errors.Is(err, errkind.ErrInProgress):
		return ended("waiting", err)
	case errors.Is(err, wait.ErrTimedOut):
		return ended(fmt.Sprintf("timed out after %s waiting", w.timeout), jujuerrors.Timeout)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return ended("timed out waiting", jujuerrors.Timeout, ctx.Err(), context.Cause(ctx))
	case ctx.Err() != nil:
		return ended("cancelled while waiting", ctx.Err(), context.Cause(ctx))
	}
	return err
}
