package wait

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/status"
)

// awaited is what a wait knows of one target.
type awaited struct {
	Target
	State
	index int

	heard    bool                // it has been read at least once
	seen     observe.Observation // the last in which it existed
	mayLapse bool                // it can stop being done while the wait lasts
	failures int                 // reads that failed in a row
	unsteady []status.Cause
	troubles Troubles
	earlier  earlierFailures
	jobLog   jobLog
	crashLog crashLog

	// These two are for a target that is asked.
	latest       observe.Observation
	answersAlone bool // its last answer did not rest on that
}

// verdict is a report with what it means for the wait.
type verdict struct {
	report status.Report
	done   bool
}

func (a *awaited) isPending() bool { return !a.Done }

func (a *awaited) isStuck() bool { return a.Stuck }

func (a *awaited) isUnobserved() bool { return a.Ask != nil && a.Ref.Name == "" }

func (a *awaited) isPolled() bool { return a.isUnobserved() || a.answersAlone }

func (a *awaited) isWatched() bool { return !a.isUnobserved() && (!a.Done || a.mayLapse) }

func (a *awaited) isJob() bool { return a.Ref.Group == batchv1.GroupName && a.Ref.Kind.Kind == "Job" }

// isBuiltin is false for a custom resource, and for a target that can only be asked.
func (a *awaited) isBuiltin() bool {
	_, builtin := meta.Builtin(a.Ref.GroupVersionKind)
	return builtin
}

// canRecover reports whether a has a controller that tries again, as a Job or a Pod that has failed has not.
func (a *awaited) canRecover() bool { return !a.isBuiltin() || a.Ref.Group == appsv1.GroupName }

// needsCheck reports whether an ending takes a fresh read of a. A Job's failure is final, and the Job may be gone by now.
func (a *awaited) needsCheck() bool {
	hasFailed := a.isJob() && hasClass(a.Report, status.ClassFailed)
	return a.isWatched() && !hasFailed
}

func hasClass(report status.Report, class status.Class) bool {
	return slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Class == class })
}

// errorOf returns why an object could not be read. One whose CRD has gone has gone with it.
func (w *objects) errorOf(a *awaited, seen observe.Observation) error {
	if kube.IsKindAbsent(seen.Err) && (w.UntilGone || a.heard) {
		return nil
	}
	return seen.Err
}

// absorb takes in an observation. unwatched is as for [Steadiness.Causes]. Its error ends the wait.
func (w *objects) absorb(ctx context.Context, a *awaited, seen observe.Observation, now time.Time, unwatched bool) error {
	if a.Ask == nil {
		return w.absorbObservation(ctx, a, seen, now, unwatched)
	}
	if a.latest = seen; a.answersAlone {
		return nil
	}
	return w.absorbAnswer(ctx, a, a.Ask(ctx, now, seen), now, unwatched)
}

func (w *objects) absorbObservation(ctx context.Context, a *awaited, seen observe.Observation, now time.Time, unwatched bool) error {
	if err := w.errorOf(a, seen); err != nil {
		return w.absorbError(ctx, a, err, now)
	}
	if !w.UntilGone && a.wasRemovedWhenDone(seen) {
		a.mayLapse = false
		return nil
	}
	a.failures, a.Absent, a.unsteady = 0, nil, nil
	if w.UntilGone {
		w.update(a, a.towardsGone(seen), now)
		return nil
	}
	if err := a.checkTemplate(seen.Tree); err != nil {
		return err
	}
	w.Mask.Learn(seen)
	seen.Report = w.Mask.Report(seen)
	if seen.Object != nil {
		w.remember(ctx, a, seen, now, unwatched)
	}
	w.update(a, w.towardsActive(ctx, a, seen, now), now)
	return nil
}

// wasRemovedWhenDone reports whether a custom resource has gone after it was done, as one that runs a task may.
func (a *awaited) wasRemovedWhenDone(seen observe.Observation) bool {
	isGoing := seen.Object == nil || seen.Object.GetDeletionTimestamp() != nil
	return a.Done && isGoing && !a.isBuiltin()
}

// absorbAnswer is absorb for a target that is asked.
func (w *objects) absorbAnswer(ctx context.Context, a *awaited, answer Answer, now time.Time, unwatched bool) error {
	seen, report, err := a.latest, answer.Report, answer.Err
	absent := errors.Is(err, jujuerrors.NotFound) || apierrors.IsNotFound(err) || w.UntilGone && kube.IsKindAbsent(err)
	agreesOnExistence := seen.Object != nil && err == nil || seen.Object == nil && absent || seen.Err != nil && errors.Is(err, seen.Err)
	if a.answersAlone = !answer.UsesObservation; answer.UsesObservation && agreesOnExistence {
		if !reflect.DeepEqual(report, seen.Report) {
			seen.Report = w.Mask.ForeignReport(report)
		}
		return w.absorbObservation(ctx, a, seen, now, unwatched)
	}
	a.unsteady, a.mayLapse = nil, false
	if err != nil && !absent {
		return w.absorbError(ctx, a, err, now)
	}
	a.failures, a.Absent, report = 0, err, w.Mask.ForeignReport(report)
	switch {
	case w.UntilGone && absent:
		w.update(a, gone(), now)
	case w.UntilGone:
		w.update(a, verdict{report: report}, now)
	case absent:
		w.update(a, doesNotExist(), now)
	default:
		w.update(a, verdictOn(report), now)
	}
	return nil
}

// absorbError ends the wait on a first read that fails, and on a refusal that
// stands. Other errors pass, as they do while the server restarts.
func (w *objects) absorbError(ctx context.Context, a *awaited, err error, now time.Time) error {
	const refusalsTolerated = 3
	if ctx.Err() != nil {
		return ctx.Err() // the last report says more than this error
	}
	if a.failures++; !a.heard {
		return &ReadError{a.index, err}
	}
	text := strconv.Quote(strings.TrimPrefix(err.Error(), a.Name+": "))
	message := "could not be read: " + strings.ReplaceAll(text[1:len(text)-1], `\"`, `"`)
	w.update(a, verdict{report: status.Report{Status: status.Unknown, Message: message}}, now)
	if a.failures > refusalsTolerated && observe.IsRefusal(kube.Classify(err)) {
		return &ReadError{a.index, err}
	}
	return nil
}

func gone() verdict {
	return verdict{status.Report{Status: status.Terminated, Message: "gone"}, true}
}

func doesNotExist() verdict {
	const message = "the object does not exist"
	cause := status.Cause{Reason: "NotFound", Message: message, Status: status.Blocked, Class: status.ClassMissing}
	return verdict{report: status.Report{Status: status.Blocked, Message: message, Causes: []status.Cause{cause}}}
}

// verdictOn says what a report means for a wait until active.
func verdictOn(report status.Report) verdict {
	return verdict{report, report.Status == status.Active || isHeld(report)}
}

func isHeld(report status.Report) bool {
	return report.Status == status.Waiting && hasClass(report, status.ClassHeld)
}

func (a *awaited) towardsGone(seen observe.Observation) verdict {
	if seen.Object == nil {
		return gone()
	}
	// The caller's UID may be out of date, so an object on its way out wins.
	if !a.Deleted && !a.heard && (a.UID == "" || seen.Object.GetDeletionTimestamp() != nil) {
		a.UID = seen.Object.GetUID()
	}
	switch a.seen = seen; {
	case seen.Object.GetUID() != a.UID:
		return verdict{status.Report{Status: status.Terminated, Message: "gone; a new object has taken its name"}, true}
	case seen.Object.GetDeletionTimestamp() == nil:
		return verdict{report: status.Report{Status: status.Waiting, Message: "exists, and is not being deleted"}}
	}
	return verdict{report: seen.Report}
}

// remember keeps what later judgements need of an object that exists.
func (w *objects) remember(ctx context.Context, a *awaited, seen observe.Observation, now time.Time, unwatched bool) {
	job, isJob := seen.Object.(*batchv1.Job)
	a.seen, a.UID, a.Expires = seen, seen.Object.GetUID(), isJob && job.Spec.TTLSecondsAfterFinished != nil
	// A built-in object without pods that was done at the first read is not worth a watch.
	a.mayLapse = !runsToCompletion(seen.Object) && (a.heard || runsPods(seen.Object) || !a.isBuiltin())
	if isJob {
		a.jobLog.keep(ctx, w.Logs, seen)
	} else {
		a.unsteady = w.steadiness.Causes(seen.Pods, now, unwatched)
		w.keepCrashLog(ctx, a, seen)
	}
}

func runsPods(obj status.Object) bool {
	_, isPod := obj.(*corev1.Pod)
	_, isWorkload := observe.PodSelector(obj)
	return isPod || isWorkload
}

// runsToCompletion reports whether obj is a Job or a pod that has succeeded. Either may be removed when it is done.
func runsToCompletion(obj status.Object) bool {
	_, isJob := obj.(*batchv1.Job)
	pod, isPod := obj.(*corev1.Pod)
	return isJob || isPod && pod.Status.Phase == corev1.PodSucceeded
}

func (w *objects) towardsActive(ctx context.Context, a *awaited, seen observe.Observation, now time.Time) verdict {
	if report, ok := w.endOfJob(seen, now); ok {
		return verdictOn(report)
	}
	if a.Expected.ExcusesOutdatedPods && FailsByOutdatedPods(seen.Report) {
		return verdict{seen.Report, true}
	}
	if seen.Object != nil {
		v := a.unlessUndeclaredHold(verdictOn(seen.Report), seen.Tree)
		return a.unlessUnsteady(a.unlessBelowMinimum(v, seen.Tree))
	}
	if a.Expires && seen.Final == nil {
		if v, ok := w.expiredJob(ctx, a); ok {
			return v
		}
	}
	a.Absent = observe.Absent(a.Ref)
	return doesNotExist()
}

// unlessUnsteady takes back a verdict of done while a container has yet to stay up.
func (a *awaited) unlessUnsteady(v verdict) verdict {
	if !v.done || len(a.unsteady) == 0 {
		return v
	}
	first := a.unsteady[0]
	message := fmt.Sprintf("%s; %s: %s", v.report.Message, first.Reason, first.Message)
	return verdict{report: status.Report{Status: status.Waiting, Message: message, Since: v.report.Since, Causes: a.unsteady, Pods: v.report.Pods}}
}

// update records a new verdict, and tells the caller if it differs.
func (w *objects) update(a *awaited, v verdict, now time.Time) {
	changed := !a.heard || v.report.Status != a.Report.Status || v.report.Message != a.Report.Message || v.done != a.Done
	if v.report.Since.IsZero() {
		v.report.Since = now
	}
	a.Report, a.Done = v.report, v.done
	if !a.heard && a.canRecover() {
		a.earlier.doubt(a.seen.Object, a.Report.Causes)
	}
	a.earlier.note(a.seen, a.causes(), !a.heard)
	if a.heard = true; changed && w.OnChange != nil {
		w.OnChange(a.index, a.State)
	}
}
