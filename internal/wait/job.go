package wait

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/events"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/status"
)

// endOfJob reports how a Job ended that is being deleted or was seen to go. Its
// time to live may be zero, and that deletion is no failure.
func (w *objects) endOfJob(seen observe.Observation, now time.Time) (status.Report, bool) {
	job, ok := seen.Object.(*batchv1.Job)
	if seen.Object == nil {
		job, ok = seen.Final.(*batchv1.Job)
	} else if ok && job.DeletionTimestamp == nil {
		return status.Report{}, false
	}
	if !ok {
		return status.Report{}, false
	}
	undeleted := *job
	undeleted.DeletionTimestamp = nil
	report := w.Observer.Judge.Compute(&undeleted, status.Related{}, now)
	return report, report.Status == status.Active || report.Status == status.Error
}

// expiredJob finds out from its events, which outlive it, how a Job ended that
// went unseen. It is false if they show a Job that never ended.
func (w *objects) expiredJob(ctx context.Context, a *awaited) (verdict, bool) {
	list, _ := events.List(ctx, w.Client, events.Query{Kind: "Job", Namespace: a.Ref.Namespace, Name: a.Ref.Name, UID: a.UID, Clock: w.Clock})
	job := &batchv1.Job{}
	for _, e := range list {
		condition := batchv1.JobCondition{Status: corev1.ConditionTrue, Reason: e.Reason, Message: e.Message, LastTransitionTime: e.LastTimestamp}
		switch e.Reason {
		case "Completed":
			condition.Type = batchv1.JobComplete
		case batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded, batchv1.JobReasonPodFailurePolicy,
			batchv1.JobReasonFailedIndexes, batchv1.JobReasonMaxFailedIndexesExceeded:
			condition.Type = batchv1.JobFailed
		default:
			continue
		}
		job.Status.Conditions = append(job.Status.Conditions, condition)
	}
	if len(job.Status.Conditions) > 0 {
		return verdictOn(status.Compute(job, status.Related{}, w.Clock.Now())), true
	}
	const message = "removed by its time to live; no event could be read to tell how it ended"
	cause := status.Cause{Reason: "Expired", Message: message, Status: status.Unknown, Class: status.ClassHeld}
	unknown := status.Report{Status: status.Unknown, Message: message, Causes: []status.Cause{cause}}
	return verdict{unknown, true}, len(list) == 0 && ctx.Err() == nil
}
