package resources

import (
	"time"

	"github.com/davit-k8s/davit/internal/wait"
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
// No grace runs for a missing object, a volume or the pods' network while another
// resource of the wait may yet supply it: a Job, a custom resource, or a workload
// that is starting. In a batch, a failure from before the run counts only once
// it has been tried again.
//
// An empty Class sets the grace of every class that ends a wait by default.
//
// [WaitActive] takes it.
type Grace struct {
	Class    status.Class
	Duration time.Duration
}

func (g Grace) toWait(o *waitOptions) {
	if g.Class != "" {
		o.graces[g.Class] = g.Duration
		return
	}
	for class := range wait.DefaultGraces() {
		o.graces[class] = g.Duration
	}
}

// Steady is how long a container with no readiness or startup probe must stay up before a wait calls its pod
// active. Kubernetes calls such a container ready from the moment that it starts, even if it is about to crash.
// One that has exited before must stay up for at least ten seconds, and for twice its last run.
//
// The default is five seconds, and zero turns the rule off. Pods with a probe, and pods that have already been up
// for that long, cost no extra time.
//
// [WaitActive] takes it.
type Steady time.Duration

func (s Steady) toWait(o *waitOptions) { o.steady = time.Duration(s) }
