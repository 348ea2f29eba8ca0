package resources

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	jujuerrors "github.com/juju/errors"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/status"
)

// awaited is what a wait knows of one resource.
type awaited struct {
	Progress
	resource Resource
	ref      kube.Ref
	watched  bool // read by the wait, not asked through ComputeStatus

	heard    bool      // it has been read at least once
	uid      types.UID // of the object awaited; for WaitActive, of the last one seen
	knowsUID bool
	selector string
	expires  bool  // a Job with a time to live
	mayLapse bool  // a workload, which can stop being active
	missing  error // the NotFound, while it is absent
	failures int   // reads that failed in a row
	troubles map[trouble]time.Time
}

// standing is a report with what it means for the wait.
type standing struct {
	report status.Report
	done   bool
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

func (a *awaited) isPending() bool { return !a.Done }

func (a *awaited) isWatched() bool { return a.watched && (!a.Done || a.mayLapse) }

func (a *awaited) has(class status.Class) bool { return hasClass(a.Report, class) }

func hasClass(report status.Report, class status.Class) bool {
	return slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Class == class })
}

// remember takes from the value what the cluster may no longer be able to tell.
func (a *awaited) remember(c core, untilGone bool) {
	if c.last != nil && c.renamed() {
		return
	}
	a.uid = c.value.GetUID()
	a.expires = a.isJob() && c.last != nil && tree.Map(c.last.answer, "spec")["ttlSecondsAfterFinished"] != nil
	if d := c.deleted; untilGone && d != nil && d.after == c.last && d.id == c.id() {
		a.uid, a.knowsUID = d.uid, true
	}
}

func (a *awaited) isJob() bool { return a.ref.Group == batchv1.GroupName && a.ref.Kind.Kind == "Job" }

// absorb takes in an observation. Its error ends the wait.
func (w *wait) absorb(ctx context.Context, a *awaited, seen observe.Observation, now time.Time) error {
	if kube.IsKindAbsent(seen.Err) && (w.untilGone || a.heard) {
		seen.Err = nil // its objects went with the CRD
	}
	if seen.Err != nil {
		return w.absorbError(ctx, a, named(a.ID, nil, seen.Err), now)
	}
	a.failures, a.missing = 0, nil
	if w.untilGone {
		w.update(a, a.towardsGone(seen), now)
	} else {
		w.update(a, w.towardsActive(ctx, a, seen, now), now)
	}
	return nil
}

// absorbAnswer is absorb for someone else's Resource.
func (w *wait) absorbAnswer(ctx context.Context, a *awaited, answer StatusResult, now time.Time) error {
	notFound := errors.Is(answer.Err, jujuerrors.NotFound) || apierrors.IsNotFound(answer.Err)
	if answer.Err != nil && !notFound && (!w.untilGone || !kube.IsKindAbsent(answer.Err)) {
		return w.absorbError(ctx, a, named(a.ID, nil, answer.Err), now)
	}
	a.failures, a.missing = 0, answer.Err
	switch {
	case w.untilGone && answer.Err != nil:
		w.update(a, gone(), now)
	case w.untilGone:
		w.update(a, standing{report: answer.Report}, now)
	case notFound:
		w.update(a, lacking(), now)
	default:
		w.update(a, judged(answer.Report), now)
	}
	return nil
}

// absorbError ends the wait on a first read that fails, and on a refusal that
// stands. Other errors pass, as they do while the server restarts.
func (w *wait) absorbError(ctx context.Context, a *awaited, err error, now time.Time) error {
	const refusalsTolerated = 3
	if ctx.Err() != nil {
		return ctx.Err() // the last report says more than this error
	}
	a.failures++
	if !a.heard {
		return err
	}
	text := strconv.Quote(strings.TrimPrefix(err.Error(), a.ID.String()+": "))
	message := "could not be read: " + strings.ReplaceAll(text[1:len(text)-1], `\"`, `"`)
	w.update(a, standing{report: status.Report{Status: status.Unknown, Message: message}}, now)
	if a.failures > refusalsTolerated && observe.IsRefusal(kube.Classify(err)) {
		return err
	}
	return nil
}

func gone() standing {
	return standing{status.Report{Status: status.Terminated, Message: "gone"}, true}
}

func lacking() standing {
	const message = "the object does not exist"
	cause := status.Cause{Reason: "NotFound", Message: message, Status: status.Blocked, Class: status.ClassMissing}
	return standing{report: status.Report{Status: status.Blocked, Message: message, Causes: []status.Cause{cause}}}
}

// judged says what a report means for WaitActive.
func judged(report status.Report) standing {
	held := report.Status == status.Waiting && hasClass(report, status.ClassHeld)
	return standing{report, report.Status == status.Active || held}
}

func (a *awaited) towardsGone(seen observe.Observation) standing {
	if seen.Object == nil {
		return gone()
	}
	// The value's own UID may be out of date, so an object on its way out wins.
	if !a.knowsUID && (a.uid == "" || seen.Object.GetDeletionTimestamp() != nil) {
		a.uid = seen.Object.GetUID()
	}
	a.knowsUID = true
	switch {
	case seen.Object.GetUID() != a.uid:
		return standing{status.Report{Status: status.Terminated, Message: "gone; a new object has taken its name"}, true}
	case seen.Object.GetDeletionTimestamp() == nil:
		return standing{report: status.Report{Status: status.Waiting, Message: "exists, and is not being deleted"}}
	}
	return standing{report: seen.Report}
}

func (w *wait) towardsActive(ctx context.Context, a *awaited, seen observe.Observation, now time.Time) standing {
	if report, ok := w.endOfJob(seen, now); ok {
		return judged(report)
	}
	if seen.Object != nil {
		job, isJob := seen.Object.(*batchv1.Job)
		selector, hasPods := observe.PodSelector(seen.Object)
		a.selector = selector
		a.uid, a.mayLapse = seen.Object.GetUID(), hasPods && !isJob
		a.expires = isJob && job.Spec.TTLSecondsAfterFinished != nil
		return judged(seen.Report)
	}
	if a.expires && seen.Final == nil {
		if s, ok := w.expiredJob(ctx, a); ok {
			return s
		}
	}
	a.missing = absent(a.ref)
	return lacking()
}

// update records a new standing, and tells the callbacks if it differs.
func (w *wait) update(a *awaited, s standing, now time.Time) {
	before, first := a.Progress, !a.heard
	changed := first || s.report.Status != before.Report.Status || s.report.Message != before.Report.Message || s.done != before.Done
	if s.report.Since.IsZero() {
		s.report.Since = now
	}
	a.Report, a.Done, a.heard = s.report, s.done, true
	if !w.untilGone && a.failures == 0 {
		a.track(now)
	}
	if changed {
		for _, tell := range w.onProgress {
			tell(a.Progress)
		}
	}
}
