package wait

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/hold"
	"github.com/davit-k8s/davit/status"
)

// causes returns the report's causes, with a class for two states that have none.
func (a *awaited) causes() []status.Cause {
	switch report := a.Report; {
	case a.Done:
		return nil
	case report.Status == status.Terminated: // only a successor can become active
		return []status.Cause{{Status: report.Status, Class: status.ClassMissing}}
	case report.Status == status.Error && len(report.Causes) == 0: // from a rule, or a target that is asked
		return []status.Cause{{Status: report.Status, Class: status.ClassStalled, Message: report.Message, Since: report.Since}}
	}
	return a.earlier.withDoubts(a.Report.Causes)
}

// countedCauses returns the causes whose grace is running. It leaves out what
// another target may yet supply, and what failed before the run and has not been tried since.
func (a *awaited) countedCauses(supplierPending bool) []status.Cause {
	var counted, deadlines []status.Cause
	excused := false
	for _, cause := range a.causes() {
		if cause.Reason == reasonDeadline {
			deadlines = append(deadlines, cause)
			continue
		}
		recent, counts := a.earlier.without(cause)
		if counts = counts && (!supplierPending || !canBeSupplied(cause)); counts {
			counted = append(counted, recent)
		}
		excused = excused || !counts || cause.Reason == reasonRetrying
	}
	for _, deadline := range deadlines {
		if !a.earlier.excusesDeadline(deadline, excused) {
			counted = append(counted, deadline)
		}
	}
	if a.Done {
		return counted
	}
	return append(counted, a.unsteady...)
}

// These two are reasons of package status.
const (
	reasonDeadline = "ProgressDeadlineExceeded"
	reasonRetrying = "Retrying" // what was missing now exists
)

// canBeSupplied reports whether a cause is the lack of something that another
// object may bring about: a Secret, an account, a volume's driver, the pods' network.
func canBeSupplied(cause status.Cause) bool {
	switch cause.Class {
	case status.ClassMissing, status.ClassStorage, status.ClassNetwork:
		return true
	case status.ClassImage:
		return strings.Contains(cause.Message, "image pull secret")
	}
	return false
}

// maySupply reports whether a is still on its way, and may yet make what another
// target lacks: a Job, a custom resource, or a workload whose programs have not
// run yet. One that lacks something itself does not count, or two could wait for each other.
func (a *awaited) maySupply() bool {
	if a.Done || slices.ContainsFunc(a.causes(), canBeSupplied) {
		return false
	}
	if !a.isBuiltin() || a.isJob() {
		return true
	}
	// A program that runs and is not ready is more likely to wait for the other one.
	return runsPods(a.seen.Object) && !slices.ContainsFunc(a.Report.Causes, RunsUnready)
}

// RunsUnready reports whether a cause is a program that runs, and is not ready.
func RunsUnready(c status.Cause) bool {
	return c.Reason == "Unhealthy" || c.Reason == "ContainersNotReady"
}

// FailsByOutdatedPods reports whether all that is wrong with a workload is in the pods that its hold leaves in place.
func FailsByOutdatedPods(report status.Report) bool {
	return slices.ContainsFunc(report.Causes, func(c status.Cause) bool { return c.Reason == hold.ReasonOutdatedPodUnwell })
}
