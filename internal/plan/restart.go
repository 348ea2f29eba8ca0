package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// Restarting is how a workload's pods come to have the settings that a run writes. Admission or a wrapper
// may write those otherwise than predicted, so the run asks [Object.CauseOfRestart] again once they are written.
type Restarting struct {
	// Settings are the ConfigMaps and Secrets that its pods use, and that the run may change.
	Settings []meta.ID
	// WithMounts is true if all their mounted keys count.
	WithMounts bool
	// Owed is the cause of a restart that an open run has not come to make, or "".
	Owed string
	// Token tells the mark from all that the workload has had.
	Token string
	// Starts is as [StartsOf] gives it before the run. It is nil if the pods were not listed.
	Starts map[string]int64
	// FollowsDeletes is true if the run deletes one of the settings.
	FollowsDeletes bool
}

// CauseOfRestart names the keys for which the object's pods have to restart, or is "".
// written returns one of its settings before and after the run's writes.
func (o Object) CauseOfRestart(written func(meta.ID) (before, after tree.Object)) string {
	var causes []string
	for _, id := range o.Restarting.Settings {
		before, after := written(id)
		if keys := uses.StaleKeys(uses.PodSpec(o.Live), id, before, after, o.Restarting.WithMounts); len(keys) > 0 {
			causes = append(causes, fmt.Sprintf("%s of %s %s", errkind.SomeOf(keys), id.Kind, id.Name))
		}
	}
	return cmp.Or(errkind.SomeOf(causes), o.Restarting.Owed)
}

// Mark returns the mark of a restart with a cause, and "" for none.
func (r *Restarting) Mark(cause string) string {
	if cause == "" {
		return ""
	}
	return goal.NewRestartMark(cause, r.Token)
}

// ReasonToRestart words a cause, which may be empty.
func ReasonToRestart(cause string) string {
	if cause == "" {
		return ""
	}
	return "its pods restart for " + cause
}

// unforeseenCause stands in where only the write of a wrapper will show the keys.
const unforeseenCause = "changed settings"

// ForeseenMark returns the mark that the workload gets as far as its plan can tell, if it is restarted at all.
func (o Object) ForeseenMark() string {
	return cmp.Or(o.Directive.RestartMark, o.Restarting.Mark(unforeseenCause))
}

// StartsOf returns how often the containers of each pod have started, by its UID. No two clocks have to agree for that to show a later start.
func StartsOf(pods []Pod) map[string]int64 {
	starts := make(map[string]int64, len(pods))
	for _, pod := range pods {
		uid := tree.UID(pod.Live)
		starts[uid] = 0
		for _, container := range slices.Concat(tree.Maps(pod.Live, "status", "initContainerStatuses"), tree.Maps(pod.Live, "status", "containerStatuses")) {
			if starts[uid] += tree.Int(container, "restartCount"); tree.At(container, "state", "running") != nil || container["containerID"] != nil {
				starts[uid]++
			}
		}
	}
	return starts
}

// StartedSince returns the pods that are new since the run began, or in which a container has started.
func (r *Restarting) StartedSince(pods []Pod) []Pod {
	now := StartsOf(pods)
	return where(pods, func(pod Pod) bool {
		before, isKnown := r.Starts[tree.UID(pod.Live)]
		return !isKnown || now[tree.UID(pod.Live)] != before
	})
}

// IsReplacedAnyway reports whether a pod is going, or is of another restart than its workload, whose controller then replaces it.
func (p Pod) IsReplacedAnyway(workload tree.Object) bool {
	isOfOtherRestart := tree.Annotation(p.Live, stored.RestartMarkAnnotation) != goal.RestartMark(workload)
	return tree.Terminating(p.Live) || isOfOtherRestart && replacesAllPods(workload)
}

// IsReady is false for a pod that is going.
func (p Pod) IsReady() bool {
	return tree.Condition(p.Live, "Ready")["status"] == "True" && !tree.Terminating(p.Live)
}
