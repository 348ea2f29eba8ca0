package wait

import (
	"slices"
	"time"

	"github.com/davit-k8s/davit/status"
)

// Forever is a timeout or a grace that never runs out.
const Forever time.Duration = 1<<63 - 1

// Graces says how long a cause of each class may last. A class without one never ends a wait.
type Graces map[status.Class]time.Duration

// DefaultGraces lets each cause be retried at least once. The kubelet retries
// a pull after 10 seconds, and a container at once and then after 10 and 20 more.
func DefaultGraces() Graces {
	return Graces{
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

// Of returns the grace of a class.
func (g Graces) Of(class status.Class) time.Duration {
	if grace, ends := g[class]; ends {
		return grace
	}
	return Forever
}

// trouble is what a grace is counted for.
type trouble struct {
	class status.Class
	pod   string // empty for a cause of the workload as a whole
}

// Troubles counts how long the causes of one workload have lasted. Its zero value counts for each pod,
// which keeps a rollout in which each pod stumbles once from adding up to a failure.
type Troubles struct {
	// ByClass counts across pods, for a few nodes whose pods may be replaced as fast as they fail.
	ByClass bool

	since map[trouble]time.Time
	// began tells when an earlier call first saw a trouble, or is zero. It may be nil.
	began func(trouble, status.Cause) time.Time
}

func (t *Troubles) of(cause status.Cause) []trouble {
	if t.ByClass || len(cause.Pods) == 0 {
		return []trouble{{class: cause.Class}}
	}
	troubles := make([]trouble, len(cause.Pods))
	for i, pod := range cause.Pods {
		troubles[i] = trouble{cause.Class, pod}
	}
	return troubles
}

// Lasting takes note of the present causes, forgets those that are over, and
// returns the ones that have outlasted their grace. While a pull or a container
// is being tried again its time runs on, but the attempt may finish.
func (t *Troubles) Lasting(causes []status.Cause, graceOf func(status.Class) time.Duration, now time.Time) []status.Cause {
	before := t.since
	t.since = make(map[trouble]time.Time, len(before))
	var lasting []status.Cause
	for _, cause := range causes {
		if cause.Class == "" {
			continue
		}
		troubles := t.of(cause)
		for _, each := range troubles {
			since, known := before[each]
			if !known && t.began != nil {
				since = t.began(each, cause)
			}
			if since.IsZero() {
				since = now
			}
			t.since[each] = since
		}
		isOverdue := func(each trouble) bool { return now.Sub(t.since[each]) >= graceOf(cause.Class) }
		if !isBeingRetried(cause) && slices.ContainsFunc(troubles, isOverdue) {
			lasting = append(lasting, cause)
		}
	}
	return lasting
}

func isBeingRetried(cause status.Cause) bool {
	return cause.Status == status.Waiting || cause.Reason == "Restarting"
}
