package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file has the part of an undo that leaves every pod on the settings which hold after it.

// usedSettings returns the written ConfigMaps and Secrets that the old template of a workload names.
// They are restored before any workload, whose pods would otherwise start on the run's settings.
func (u *undoPlanner) usedSettings() []int {
	isUsed := map[meta.ID]bool{}
	for _, o := range where(u.objects, func(o Object) bool { return o.ID.RollsOut() && !o.IsDelete() }) {
		for _, id := range uses.SettingsOf(uses.PodSpec(o.Live), o.ID.Namespace) {
			isUsed[id] = true
		}
	}
	return where(u.written, func(i int) bool { return isUsed[u.objects[i].ID] })
}

// restoreSettings reverts the writes of each object newest first.
func (u *undoPlanner) restoreSettings(settings []int, start int) int {
	latest := map[meta.ID]int{}
	var ends []int
	for _, i := range slices.Backward(settings) {
		after, isWrittenAgain := latest[u.objects[i].ID]
		if !isWrittenAgain {
			after = start
		}
		latest[u.objects[i].ID] = u.graph.add(Revert, []int{i}, after)
		ends = append(ends, latest[u.objects[i].ID])
	}
	return u.graph.join(start, ends)
}

// Restarted returns the workloads for whose pods the run has written settings. Those are
// the forward-only ones, which stay as written, or else the others, which its undo restores.
func (p Plan) Restarted(outcomes []Outcome, forwardOnly bool) []int {
	isWritten := map[meta.ID]bool{}
	for i, o := range p.Objects {
		if (outcomes[i].IsWritten || outcomes[i].MayBeReverted) && o.IsForwardOnly == forwardOnly {
			isWritten[o.ID] = true
		}
	}
	isAmongWritten := func(id meta.ID) bool { return isWritten[id] || isWritten[meta.ID{Kind: id.Kind, Name: id.Name}] }
	return where(indexesOf(p.Objects), func(i int) bool {
		r := p.Objects[i].Restarting
		return r != nil && slices.ContainsFunc(r.Settings, isAmongWritten)
	})
}
