package execute

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/juju/clock"
	jujuerrors "github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/declare"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// This file has the waits that other writes come after. Each has one deadline, however many times it looks.

// heldInterval is how often an object is looked at again that has ended a wait without being active.
const heldInterval = time.Second

// limit is the time that an operation may wait.
type limit struct {
	timeout time.Duration
	began   time.Time
	clock   clock.Clock
	// isUntouched is true until some of it has been used.
	isUntouched bool
	// isLook is true if the operation must not block.
	isLook bool
}

// limitOf starts the time of an operation, unless an earlier plan has.
func (w waiter) limitOf(ctx context.Context, op plan.Operation) *limit {
	e := w.run
	if look := lookIn(ctx); look != nil {
		return &limit{timeout: e.Timeout, began: look.Began, clock: e.API.Clock(), isUntouched: true, isLook: true}
	}
	began, hasBegun := e.waitsBegan.LoadOrStore(e.plan.Key(op), e.API.Clock().Now())
	return &limit{timeout: e.Timeout, began: began.(time.Time), clock: e.API.Clock(), isUntouched: !hasBegun}
}

func (l *limit) left() time.Duration { return l.timeout - l.clock.Now().Sub(l.began) }

func (l *limit) timedOut(awaited string) error {
	return jujuerrors.WithType(fmt.Errorf("timed out after %s waiting for %s", l.timeout, awaited), jujuerrors.Timeout)
}

// unfinished returns the error of an operation that stops waiting, which a look does before its time is up.
func (l *limit) unfinished(awaited string) error {
	if l.isLook && l.left() > 0 {
		return errkind.Reworded(errors.New("waiting for "+awaited), errkind.ErrInProgress)
	}
	return l.timedOut(awaited)
}

// awaitOpen waits until objects are active. An ordinary wait also ends on one that is held, such as a suspended Job.
func (w waiter) awaitOpen(ctx context.Context, op plan.Operation, items []*item) error {
	return w.awaitUntil(ctx, w.limitOf(ctx, op), items, nil)
}

// awaitUntil waits until objects are active and pass a test, which may be nil.
func (w waiter) awaitUntil(ctx context.Context, l *limit, items []*item, passes func(*item) (bool, error)) error {
	for pending := w.notYetOpen(items); len(pending) > 0; {
		if err := w.waitWithin(ctx, l, pending); err != nil {
			return err
		}
		if w.run.hasWaited.Store(true); w.run.hasWritten.Load() {
			w.run.isReadOutdated.Store(true)
		}
		for _, it := range pending {
			if err := w.open(it, passes); err != nil {
				return it.named(err)
			}
		}
		if pending = w.notYetOpen(pending); len(pending) == 0 {
			break
		}
		if l.left() <= 0 || l.isLook {
			return l.unfinished(w.describe(pending))
		}
		if err := w.run.API.Sleep(ctx, min(heldInterval, l.left())); err != nil {
			return err
		}
	}
	return nil
}

// waitWithin is one wait until active, for what is left of a limit.
func (w waiter) waitWithin(ctx context.Context, l *limit, items []*item) error {
	if l.isUntouched || l.isLook {
		l.isUntouched = false
		return w.wait(ctx, resources.WaitActive, items)
	}
	err := w.wait(ctx, resources.WaitActive, items, resources.Timeout(max(l.left(), time.Nanosecond)))
	if failed, ok := errors.AsType[*resources.WaitError](err); ok && ctx.Err() == nil && errors.Is(failed.Err, jujuerrors.Timeout) {
		unfinished := make([]*item, len(failed.Unfinished))
		for i, p := range failed.Unfinished {
			unfinished[i] = items[p.Index]
		}
		return errkind.Reworded(l.timedOut(w.describe(unfinished)), err) // Its own text gives only the time that was left.
	}
	return err
}

func (w waiter) describe(items []*item) string {
	lines := make([]string, len(items))
	w.run.Reporter.locked(func() {
		for i, it := range items {
			lines[i] = fmt.Sprintf("%s: %s: %s", it.ID, it.Report.Status, it.Report.Message)
		}
	})
	return strings.Join(lines, "\n")
}

// open marks an item as open if it is active and passes.
func (w waiter) open(it *item, passes func(*item) (bool, error)) (err error) {
	var isOpen bool
	w.run.Reporter.locked(func() { isOpen = it.Report.Status == status.Active })
	if isOpen && passes != nil {
		isOpen, err = passes(it)
	}
	w.run.Reporter.locked(func() { it.isOpen = it.isOpen || isOpen && err == nil })
	return err
}

func (w waiter) notYetOpen(items []*item) (pending []*item) {
	w.run.Reporter.locked(func() { pending = where(items, func(it *item) bool { return !it.isOpen }) })
	return pending
}

// awaitSuccess waits until a Job or a Pod has succeeded. A Pod is active long before that.
func (w waiter) awaitSuccess(ctx context.Context, op plan.Operation, items []*item) error {
	err := w.awaitUntil(ctx, w.limitOf(ctx, op), items, func(it *item) (bool, error) {
		live, err := w.run.API.Find(ctx, it.planned.Ref())
		return meta.HasSucceeded(live) || live == nil && it.planned.MayExpire, err
	})
	if err != nil {
		return err
	}
	return setKeeper(w).remember(ctx, items[0])
}

// awaitOutside is awaitOpen for an object that the run does not apply. Its kind may still have to be installed.
func (w waiter) awaitOutside(ctx context.Context, op plan.Operation, _ []*item) error {
	id, l := op.Outside, w.limitOf(ctx, op)
	it := &item{planned: &plan.Object{ID: id}, Item: Item{ID: resources.ID(id), Action: Waiting, Message: id.String() + " is outside the batch, and has to be active"}}
	kind, isBuiltin := meta.BuiltinNamed(id.GroupKind().String())
	if !isBuiltin {
		var err error
		if kind, err = w.pollForKind(ctx, l, func() (meta.Kind, error) { return w.run.API.KindNamed(ctx, id.GroupKind().String()) }); err != nil {
			return it.named(err)
		}
	}
	ref := kind.Ref(id.Namespace, id.Name)
	it.value.Resource = declare.Identity(tree.Object{
		"apiVersion": ref.GroupVersion().String(), "kind": ref.Kind.Kind, "metadata": tree.Object{"namespace": ref.Namespace, "name": ref.Name},
	})
	return w.awaitUntil(ctx, l, []*item{it}, nil)
}

// awaitKind waits until a controller has installed the kind of an item's object.
func (w waiter) awaitKind(ctx context.Context, op plan.Operation, items []*item) (err error) {
	it := items[0]
	it.installed, err = w.pollForKind(ctx, w.limitOf(ctx, op), func() (meta.Kind, error) { return w.run.API.Resolve(ctx, tree.GVK(it.planned.Intent)) })
	return w.failOn(ctx, it, it.named(err))
}

// pollForKind calls resolve until its error is no longer that a kind is not served.
func (w waiter) pollForKind(ctx context.Context, l *limit, resolve func() (meta.Kind, error)) (kind meta.Kind, err error) {
	var unserved error
	patience := max(l.left(), 0)
	if l.isLook {
		patience = 0
	}
	isServed, err := w.run.API.Poll(ctx, patience, func() (bool, error) {
		// Discovery and the handlers disagree for a moment when a CRD comes.
		if kind, unserved = resolve(); errors.Is(unserved, jujuerrors.NotSupported) || apierrors.IsServiceUnavailable(unserved) {
			l.isUntouched = false
			return false, nil
		}
		return true, unserved
	})
	if err == nil && !isServed {
		if err = l.unfinished("its kind: " + unserved.Error()); !isInProgress(err) {
			err = errkind.Reworded(err, unserved)
		}
	}
	return kind, err
}
