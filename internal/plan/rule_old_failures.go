package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file keeps a run from being undone for a workload that was failing before it, and that it leaves as it is.
// That includes the failing pods that a hold such as OnDelete leaves in place, when the run changes only their workload.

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
		wasHeld := slices.Contains(open.Failing, set.KeyOf(s.ID, heldEvent))
		if s.WasFailing = d.facts.Troubles[s.ID] != "" || wasHeld || slices.Contains(open.Failing, set.KeyOf(s.ID, "")); !s.WasFailing {
			continue
		}
		isUsed := usedBy(s)
		changesUnderPods := func(other *subject) bool { // What is in use is deleted only once its pods have gone.
			return isUsed(other.ID) && !other.IsInUse && !d.isUnchanged(other)
		}
		if d.has(changesUnderPods) {
			continue
		}
		s.IsUntouched = !wasHeld && !d.has(func(other *subject) bool { return other.ID == s.ID && !d.isUnchanged(other) }) // That may be its restart.
		s.LeavesOutdatedPods = !s.IsUntouched && s.ID.RollsOut() && s.isDeclaration() && !replacesAllPods(s.Intent)
	}
}

// usedBy returns the test for what a live workload and its pods name.
func usedBy(workload *subject) func(meta.ID) bool {
	namespace := workload.ID.Namespace
	inNamespace, named := uses.UsedBy(uses.PodSpec(workload.Live), namespace), uses.NamedBy(workload.Live)
	return func(id meta.ID) bool {
		isInReach := id.Namespace == namespace || id.Namespace == ""
		return isInReach && (slices.Contains(inNamespace, meta.ID{Group: id.Group, Kind: id.Kind, Namespace: namespace, Name: id.Name}) ||
			slices.Contains(named, meta.ID{Group: id.Group, Kind: id.Kind, Name: id.Name}))
	}
}

// heldEvent tells the key of a workload whose outdated pods the run leaves from that of one which it leaves altogether.
const heldEvent = "held"

// noteOldFailures leaves a run that goes on with the note that it has.
func noteOldFailures(d *Draft, run *set.Run) {
	if d.open.continued != nil {
		return
	}
	for _, s := range d.where(func(s *subject) bool { return s.IsUntouched }) {
		run.Failing = append(run.Failing, set.KeyOf(s.ID, ""))
	}
	for _, s := range d.where(func(s *subject) bool { return s.LeavesOutdatedPods }) {
		run.Failing = append(run.Failing, set.KeyOf(s.ID, heldEvent))
	}
}
