package resources

import (
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/status"
)

// Grace sets how long a cause of one class may last before it ends a wait. It
// is counted for each pod, on the injected clock, from when the wait first sees
// the cause. The defaults are:
//
//	failed                     none
//	stalled                    15 seconds
//	image                      20 seconds
//	missing, admission         30 seconds
//	crash                      45 seconds
//	quota                      1 minute
//	storage, network           2 minutes
//	capacity, and any other    Forever
//
// A missing Secret or ConfigMap gets up to four times its grace while another
// workload of the wait is starting, since that one may be about to create it.
//
// An empty Class sets the grace of every class that ends a wait by default.
type Grace struct {
	Class    status.Class
	Duration time.Duration
}

func (g Grace) toWait(o *waitOptions) {
	if o.graces == nil {
		o.graces = defaultGraces()
	}
	if g.Class != "" {
		o.graces[g.Class] = g.Duration
		return
	}
	for class := range defaultGraces() {
		o.graces[class] = g.Duration
	}
}

// defaultGraces lets each cause be retried at least once. The kubelet retries
// a pull after 10 seconds, and a container at once and then after 10 and 20 more.
func defaultGraces() map[status.Class]time.Duration {
	return map[status.Class]time.Duration{
		status.ClassFailed:    0,
		status.ClassStalled:   15 * time.Second,
		status.ClassImage:     20 * time.Second,
		status.ClassMissing:   30 * time.Second,
		status.ClassAdmission: 30 * time.Second,
		status.ClassCrash:     45 * time.Second,
		status.ClassQuota:     time.Minute,
		status.ClassStorage:   2 * time.Minute,
		status.ClassNetwork:   2 * time.Minute,
	}
}

// trouble is what a grace is counted for. Counting by pod keeps a rollout in
// which each pod stumbles once from adding up to a failure.
type trouble struct {
	class status.Class
	pod   string
}

// causes returns the report's causes, with a class for two states that have none.
func (a *awaited) causes() []status.Cause {
	switch report := a.Report; {
	case report.Status == status.Terminated: // only a successor can become active
		return []status.Cause{{Status: report.Status, Class: status.ClassMissing}}
	case report.Status == status.Error && len(report.Causes) == 0: // from a rule, or someone else's Resource
		return []status.Cause{{Status: report.Status, Class: status.ClassStalled}}
	}
	return a.Report.Causes
}

func troublesOf(cause status.Cause) []trouble {
	troubles := make([]trouble, max(len(cause.Pods), 1))
	for i := range troubles {
		if troubles[i].class = cause.Class; len(cause.Pods) > 0 {
			troubles[i].pod = cause.Pods[i]
		}
	}
	return troubles
}

// track notes when each trouble was first seen, and forgets those that are over.
func (a *awaited) track(now time.Time) {
	before := a.troubles
	a.troubles = make(map[trouble]time.Time)
	for _, cause := range a.causes() {
		if cause.Class == "" {
			continue
		}
		for _, t := range troublesOf(cause) {
			since, known := before[t]
			if !known {
				since = now
			}
			a.troubles[t] = since
		}
	}
}

// supplyFactor stretches the grace of a missing Secret or ConfigMap while other
// workloads of the wait are starting. Many applications have one workload create
// it for another, and the first may still be pulling its image.
const supplyFactor = 4

func maybeSupplied(cause status.Cause) bool {
	kind, _, _ := strings.Cut(cause.Object, "/")
	return cause.Class == status.ClassMissing && (kind == "Secret" || kind == "ConfigMap")
}

// isStarting reports whether a is a workload whose programs may not have run yet.
func (a *awaited) isStarting() bool {
	running := func(c status.Cause) bool { return c.Reason == "Unhealthy" || c.Reason == "ContainersNotReady" }
	return (a.mayLapse || a.isJob()) && !a.Done && a.Report.Status == status.Waiting && !slices.ContainsFunc(a.Report.Causes, running)
}

// overdue reports whether a trouble has outlasted its grace. While a pull or a
// container is being tried again its time runs on, but the attempt may finish.
func (w *wait) overdue(a *awaited, now time.Time) bool {
	return slices.ContainsFunc(a.causes(), func(cause status.Cause) bool {
		grace, ends := w.graces[cause.Class]
		if maybeSupplied(cause) && now.Sub(w.lastStarting) < grace {
			grace = max(grace, min(grace, Forever/supplyFactor)*supplyFactor)
		}
		retrying := cause.Status == status.Waiting || cause.Reason == "Restarting"
		return ends && !retrying && slices.ContainsFunc(troublesOf(cause), func(t trouble) bool {
			since, tracked := a.troubles[t]
			return tracked && now.Sub(since) >= grace
		})
	})
}
