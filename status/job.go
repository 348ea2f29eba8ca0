package status

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func (s *scene) job(job *batchv1.Job) Report {
	pods := controlledBy(job, s.Pods)
	if c, ok := jobCondition(job, batchv1.JobFailed, batchv1.JobFailureTarget); ok {
		return s.failedJob(c, pods)
	}
	if c, ok := jobCondition(job, batchv1.JobComplete); ok {
		return Report{Status: Active, Message: "completed", Since: c.LastTransitionTime.Time}
	}
	if job.Spec.Suspend != nil && *job.Spec.Suspend {
		return explain("", outdated("JobSuspended", "the job is suspended", true))
	}
	if orOne(job.Spec.Parallelism) == 0 {
		return explain("", outdated("JobPaused", "the job has a parallelism of zero", true))
	}
	summary := fmt.Sprintf("%d of %s succeeded, %d running", job.Status.Succeeded, plural(orOne(job.Spec.Completions), "pod"), job.Status.Active)
	if job.Status.Failed > 0 {
		summary += fmt.Sprintf(", %d failed", job.Status.Failed)
	}
	report := explain(summary, s.runningJob(job, pods)...)
	if len(report.Causes) == 0 && job.Status.StartTime != nil {
		report.Since = job.Status.StartTime.Time
	}
	return report
}

// runningJob says what holds up a Job. Its own back-off limit decides when it
// has crashed too often, so crashes have no class here.
func (s *scene) runningJob(job *batchv1.Job, pods []*corev1.Pod) []finding {
	live := filter(pods, isLive)
	findings := s.podsFindings(live)
	if job.Status.Active == 0 && len(live) == 0 {
		findings = s.refusedPods(job, pods, job.CreationTimestamp.Time)
		for _, f := range s.lastFailure(pods) {
			f.status, f.class = Waiting, ""
			findings = append(findings, f)
		}
	}
	for i := range findings {
		if f := &findings[i]; f.class == ClassCrash && countsAsRetry(f.reason) {
			f.class = ""
		}
	}
	return findings
}

// countsAsRetry is false for a container that is never created: that uses up
// none of a Job's retries, so the Job would never fail.
func countsAsRetry(reason string) bool {
	return !containsAny(reason, "CreateContainer", "PreCreateHook", "FailedValidation")
}

func (s *scene) failedJob(c batchv1.JobCondition, pods []*corev1.Pod) Report {
	f := verdict{Error, ClassFailed}.of(cmp.Or(c.Reason, "Failed"), "", c.Message)
	f.since = c.LastTransitionTime.Time
	report := explain("", append(s.lastFailure(pods), f)...)
	report.Since = f.since
	return report
}

// lastFailure says why the newest failed pod failed.
func (s *scene) lastFailure(pods []*corev1.Pod) []finding {
	failed := filter(pods, isFailed)
	if len(failed) == 0 {
		return nil
	}
	return s.podFindings(slices.MaxFunc(failed, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}))
}

func jobCondition(job *batchv1.Job, kinds ...batchv1.JobConditionType) (batchv1.JobCondition, bool) {
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(kinds, c.Type) {
			return c, true
		}
	}
	return batchv1.JobCondition{}, false
}

// cronJob is active whatever became of its runs, which may be of an older spec.
func (s *scene) cronJob(cron *batchv1.CronJob) Report {
	message := fmt.Sprintf("scheduled for %q", cron.Spec.Schedule)
	if cron.Spec.Suspend != nil && *cron.Spec.Suspend {
		message = "suspended"
	}
	switch st := cron.Status; {
	case len(st.Active) > 0:
		message += "; " + plural(len(st.Active), "job") + " running"
	case st.LastScheduleTime != nil && (st.LastSuccessfulTime == nil || st.LastSuccessfulTime.Before(st.LastScheduleTime)):
		message += "; its last run did not succeed"
	}
	return Report{Status: Active, Message: message, Since: cron.CreationTimestamp.Time}
}
