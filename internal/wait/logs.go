package wait

import (
	"context"
	"fmt"
	"slices"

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
		hasLog := slices.ContainsFunc(a.Report.Causes, func(c status.Cause) bool { return c.Log != "" })
		if !hasLog && a.jobLog.text != "" && len(a.Report.Causes) > 0 {
			a.Report.Causes[0].Log = w.Logs.Present(a.jobLog.text)
		}
	}
}
