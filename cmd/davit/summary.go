package main

import (
	"fmt"
	"strings"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

// mostUnchanged is the number of objects up to which a terminal gets a line for each that is unchanged.
const mostUnchanged = 10

// isPlainlyUnchanged is true for an item whose line would say nothing more.
func isPlainlyUnchanged(i applier.Item) bool {
	isWell := i.Report.Status == "" || i.Report.Status == status.Active
	return i.Action == resources.Unchanged && i.Message == "" && i.Change.Before != nil && isWell
}

// actionsByWeight puts first what a reader must not miss.
var actionsByWeight = []resources.Action{
	applier.Failed, applier.Undone, resources.Deleted, resources.Recreated, restarted, notCompared, resources.Created, resources.Configured,
	applier.Disowned, applier.Kept, applier.Skipped, resources.Unchanged,
}

// summaryOf counts what a run has done, and names its revision.
func summaryOf(result applier.Result) string {
	counts := map[resources.Action]int{}
	for _, i := range result.Items {
		counts[i.Action]++
	}
	if result.Revision == 0 {
		return describeCounts(counts)
	}
	return fmt.Sprintf("%s; revision %d", describeCounts(counts), result.Revision)
}

func describeCounts(counts map[resources.Action]int) string {
	var parts []string
	for _, action := range actionsByWeight {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprint(counts[action], " ", action))
		}
	}
	return strings.Join(parts, ", ")
}
