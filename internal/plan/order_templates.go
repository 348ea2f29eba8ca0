package plan

import (
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/tree"
)

// A wait notices `kubectl rollout undo`. This file makes a run look for that where nothing has watched: after its
// last hooks, and between two of its calls. Any other change is left alone there, since a hook may well patch a workload.

// HaveSameTemplate reports whether two versions of a workload exist, and start the same pods.
func HaveSameTemplate(a, b tree.Object) bool {
	return len(a) > 0 && len(b) > 0 && len(merge.TemplateChanges(a, b)) == 0
}

func (o Object) hasTemplatePutBack() bool {
	return o.HasNewTemplate && HaveSameTemplate(o.Live, o.BeforeOpenRun)
}

func (o Object) mayReplaceTemplate() bool {
	return o.ID.RollsOut() && o.Live != nil && (o.Verb == Apply || o.Verb == Restart)
}

func (p *planner) checkTemplates(match func(Object) bool, after int) int {
	workloads := where(indexesOf(p.objects), func(i int) bool { return match(p.objects[i]) })
	if len(workloads) == 0 {
		return after
	}
	return p.graph.add(CheckTemplates, workloads, after)
}
