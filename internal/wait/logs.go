package wait

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/status"
)

// jobLog is the log of a Job's latest failure. It is read while the wait goes
// on, since a Job that fails deletes the pods that it restarts in place, and
// its time to live may take the others.
type jobLog struct {
	failure  string // tells one failure from the next
	text     string
	hopeless bool // a read has failed, and the next would hold up the wait as long
}

func (j *jobLog) keep(ctx context.Context, logs *observe.LogReader, seen observe.Observation) {
	if logs == nil || j.hopeless {
		return
	}
	for _, cause := range seen.Report.Causes {
		run, ok := observe.FailedRun(cause, seen.Pods)
		if failure := fmt.Sprint(run.Pod, run.Container, run.Number); ok && failure != j.failure {
			text, err := logs.Read(ctx, run)
			if j.failure, j.hopeless = failure, observe.IsRefusal(err) || observe.IsUnanswered(err); text != "" {
				j.text = text
			}
		}
		if ok {
			return
		}
	}
}

// crashLog is the log of one crash of a workload's container. It is read while the wait goes on, since the
// kubelet may have none to give at the end. One log for each workload bounds the cost.
type crashLog struct {
	run  observe.Run
	text string
}

func (c crashLog) explains(cause status.Cause) bool {
	return c.text != "" && cause.Class == status.ClassCrash && cause.Container == c.run.Container && slices.Contains(cause.Pods, c.run.Pod)
}

func (w *objects) keepCrashLog(ctx context.Context, a *awaited, seen observe.Observation) {
	if w.Logs == nil || w.Look != nil || w.areLogsHopeless || slices.ContainsFunc(seen.Report.Causes, a.crashLog.explains) {
		return
	}
	for _, cause := range seen.Report.Causes {
		run, ok := observe.FailedRun(cause, seen.Pods)
		if !ok || cause.Class != status.ClassCrash {
			continue
		}
		if isTried := run.Pod == a.crashLog.run.Pod && run.Number == a.crashLog.run.Number; !isTried {
			text, err := w.Logs.Read(ctx, run)
			a.crashLog, w.areLogsHopeless = crashLog{run, text}, apierrors.IsForbidden(err) || observe.IsUnanswered(err)
		}
		return
	}
}

// fillLogs gives the causes of the unfinished targets their logs.
func (w *objects) fillLogs(ctx context.Context) {
	if w.Logs == nil || w.UntilGone {
		return
	}
	pending := w.where((*awaited).isPending)
	seen := make([]observe.Observation, len(pending))
	for i, a := range pending {
		seen[i] = observe.Observation{Report: a.Report, Pods: a.seen.Pods}
	}
	w.Logs.Fill(ctx, seen)
	for i, a := range pending {
		a.Report = seen[i].Report
		for n, cause := range a.Report.Causes {
			if cause.Log == "" && a.crashLog.explains(cause) {
				a.Report.Causes[n].Log = w.Logs.Present(a.crashLog.text)
			}
		}
		hasLog := slices.ContainsFunc(a.Report.Causes, func(c status.Cause) bool { return c.Log != "" })
		if !hasLog && a.jobLog.text != "" && len(a.Report.Causes) > 0 {
			a.Report.Causes[0].Log = w.Logs.Present(a.jobLog.text)
		}
	}
}
