package meta

import (
	"slices"

	"github.com/davit-k8s/davit/internal/tree"
)

// HasSucceeded reports whether obj is a Job or a Pod that has run to success. A Job's pods may still be stopping.
func HasSucceeded(obj tree.Object) bool {
	return hasEnded(obj, "Succeeded", "Complete", "SuccessCriteriaMet")
}

// HasFailed reports whether obj is a Job or a Pod that has failed for good.
func HasFailed(obj tree.Object) bool { return hasEnded(obj, "Failed", "Failed", "FailureTarget") }

func hasEnded(obj tree.Object, podPhase string, jobConditions ...string) bool {
	id := IDOf(obj)
	if id.Is("Pod") {
		return tree.String(obj, "status", "phase") == podPhase
	}
	return id.Is(JobKind) && slices.ContainsFunc(jobConditions, func(condition string) bool { return tree.Condition(obj, condition)["status"] == "True" })
}

// IsAtWork reports whether obj is a Job or a CronJob whose pods may be running. One
// without a status has none, and may be in a cluster that has no controllers.
func IsAtWork(obj tree.Object) bool {
	status := tree.Map(obj, "status")
	if !IDOf(obj).Is(JobKind) {
		return IDOf(obj).Is("CronJob.batch") && len(tree.List(status, "active")) > 0
	}
	hasPods := tree.Int(status, "active")+tree.Int(status, "terminating") > 0
	return hasPods || status["startTime"] != nil && !HasSucceeded(obj) && !HasFailed(obj)
}
