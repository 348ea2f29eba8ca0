package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file keeps a run from being undone for a workload that was failing before it, and that it leaves as it is.

func (s *subject) isRunningWorkload() bool {
	return s.isApply() && s.Live != nil && uses.RunsPods(s.ID) && len(tree.Map(s.Live, "status")) > 0
}

// askForOldFailures asks nothing beside an open run, whose writes may be the cause. That run has noted the answer.
func askForOldFailures(d *Draft) Question {
	if mayWait := d.Wait || d.NoBlock; !mayWait || d.DryRun || d.hasSet() && !d.HoldsLease || hasOpenRun(d) {
		return nil
	}
	var workloads AskHealth
	for _, s := range d.where((*subject).isRunningWorkload) {
		workloads = append(workloads, s.Live)
	}
	if len(workloads) == 0 || d.changesNoObject() {
		return nil
	}
	return workloads
}

func findOldFailures(d *Draft) {
	open, _ := d.runs().Latest()
	for _, s := range d.where((*subject).isRunningWorkload) {
		s.WasFailing = d.facts.Troubles[s.ID] != "" || slices.Contains(open.Failing, set.KeyOf(s.ID, ""))
		s.IsUntouched = s.WasFailing && !d.has(func(other *subject) bool { return isUsedBy(other.ID, s) && !d.isUnchanged(other) })
	}
}

// isUsedBy is also true for the workload itself, and so for its restart.
func isUsedBy(id meta.ID, workload *subject) bool {
	if id.Namespace != workload.ID.Namespace && id.Namespace != "" {
		return false
	}
	podSpec := uses.PodSpec(workload.Live)
	used := slices.Concat(uses.RequiredBy(podSpec, id.Namespace), uses.SettingsOf(podSpec, id.Namespace), []meta.ID{workload.ID})
	return slices.Contains(used, id) || slices.Contains(uses.NamedBy(workload.Live), meta.ID{Group: id.Group, Kind: id.Kind, Name: id.Name})
}

// noteOldFailures leaves a run that goes on with the note that it has.
func noteOldFailures(d *Draft, run *set.Run) {
	if d.open.continued != nil {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return s.IsUntouched }) {
		run.Failing = append(run.Failing, set.KeyOf(s.ID, ""))
	}
}
