package main

import (
	"fmt"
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

// replacesPods is true for a new template that a controller rolls out by itself.
func replacesPods(i applier.Item) bool {
	isWorkload := i.ID.Group == "apps" && slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet"}, i.ID.Kind)
	if !isWorkload || i.Change.Before == nil || i.Change.After == nil {
		return false
	}
	inSpec := func(obj *unstructured.Unstructured, path ...string) any {
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, append([]string{"spec"}, path...)...)
		return value
	}
	before, after := i.Change.Before, i.Change.After
	isHeld := inSpec(after, "paused") == true || inSpec(after, "updateStrategy", "type") == "OnDelete"
	return !isHeld && !reflect.DeepEqual(inSpec(before, "template"), inSpec(after, "template"))
}

// diffSummary returns the counts, and then a line for each object that is not unchanged, the weightiest first.
// Each line is a comment, which a program that reads a unified diff passes over.
func (a *app) diffSummary(items []applier.Item) []string {
	counts, byEffect := map[resources.Action]int{}, map[resources.Action][]applier.Item{}
	for _, i := range items {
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
