package main

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
)

// These stand in a summary in place of an object's action.
const (
	restarted   resources.Action = "restarted"
	notCompared resources.Action = "not compared"
)

// effectOf is an item's action, unless there is something weightier to say.
func effectOf(i applier.Item) resources.Action {
	switch {
	case isNotCompared(i):
		return notCompared
	case i.Action == resources.Configured && replacesPods(i):
		return restarted
	}
	return i.Action
}

func isNotCompared(i applier.Item) bool { return i.Change.Unchecked && i.Action == applier.Skipped }

// replacesPods is true for a new template that a controller rolls out by itself, and for the end of a hold on an earlier one.
func replacesPods(i applier.Item) bool {
	before, after := i.Change.Before, i.Change.After
	isWorkload := i.ID.Group == "apps" && slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet"}, i.ID.Kind)
	if !isWorkload || before == nil || after == nil {
		return false
	}
	pods := max(numberAt(before, "status", "replicas"), numberAt(before, "status", "currentNumberScheduled"))
	updated := max(numberAt(before, "status", "updatedReplicas"), numberAt(before, "status", "updatedNumberScheduled"))
	if !reflect.DeepEqual(valueAt(before, "spec", "template"), valueAt(after, "spec", "template")) {
		return heldPods(after) < max(pods, 1)
	}
	return heldPods(after) < min(heldPods(before), pods-updated)
}

// heldPods is how many of a workload's pods its spec keeps as they are.
func heldPods(workload *unstructured.Unstructured) int64 {
	if valueAt(workload, "spec", "paused") == true || valueAt(workload, "spec", "updateStrategy", "type") == "OnDelete" {
		return math.MaxInt64
	}
	return numberAt(workload, "spec", "updateStrategy", "rollingUpdate", "partition")
}

func valueAt(obj *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return value
}

func numberAt(obj *unstructured.Unstructured, path ...string) int64 {
	number, _ := valueAt(obj, path...).(int64)
	return number
}

// diffSummary returns the counts, and then a line for each object that is not unchanged, the weightiest first.
// Each line is a comment, which a program that reads a unified diff passes over.
func (a *app) diffSummary(result applier.Result) []string {
	counts, byEffect := map[resources.Action]int{}, map[resources.Action][]applier.Item{}
	for _, i := range result.Items {
		effect := effectOf(i)
		counts[effect], byEffect[effect] = counts[effect]+1, append(byEffect[effect], i)
	}
	delete(byEffect, resources.Unchanged)
	colours := map[resources.Action]colour{applier.Failed: red, resources.Deleted: red, resources.Recreated: red, restarted: yellow, notCompared: yellow}
	lines := []string{"# " + describeCounts(counts)}
	for _, effect := range actionsByWeight {
		for _, i := range byEffect[effect] {
			line := fmt.Sprintf("#   %s %s", a.out.paint(colours[effect], fmt.Sprintf("%-12s", effect)), escape(i.ID.String()))
			if i.Message != "" {
				line += ": " + escape(i.Message)
			}
			if i.Change.Unchecked && effect != notCompared {
				line += " (not checked by the server)"
			}
			lines = append(lines, line)
		}
	}
	if result.ChangesHooks {
		lines = append(lines, "# The hooks differ from those that the set has stored.")
	}
	return lines
}

// printWarningsOnce is printWarnings, with one line for a warning that many objects share.
func (a *app) printWarningsOnce(result applier.Result) {
	const most = 3
	var warnings []string
	objects := map[string][]string{}
	for _, i := range result.Items {
		for _, warning := range i.Change.Warnings {
			if objects[warning] == nil {
				warnings = append(warnings, warning)
			}
			objects[warning] = append(objects[warning], i.ID.String())
		}
	}
	for _, warning := range warnings {
		names := objects[warning]
		if len(names) > most {
			names = []string{fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)}
		}
		for _, name := range names {
			a.warn(name + ": " + warning)
		}
	}
	a.printWarnings(applier.Result{Warnings: result.Warnings})
}
