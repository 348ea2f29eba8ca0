package status

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// counterFindings compares the counters of one part of a status with the number
// that is wanted, as in "readyReplicas: 1" beside "replicas: 3".
func (r *resource) counterFindings(p part) []finding {
	// A condition other than the summary may be about one part only, and does not speak for the others.
	isOverruled := p.depth > 1 && r.wellBecause != "" || p.depth == 1 && r.wellState() != ""
	if isOverruled || r.runsToCompletion() || r.hasCompleted() {
		return nil
	}
	for _, key := range r.counterNames(p) {
		words := wordsOf(key)
		have, isNumber := countAt(p.fields, key)
		want, total := r.wanted(p, key)
		var what string
		switch {
		case !isNumber:
			if have, want, ok := ratio(p.fields[key]); ok && have < want && hasWord(words, "ready", "replicas", "available") {
				what = fmt.Sprintf("%s.%s is %d/%d", p.path, key, have, want)
			}
		case hasWord(words, "updated") && r.updateIsHeld():
		case have > 0 && r.countsTrouble(key):
			what = fmt.Sprintf("%s.%s is %d", p.path, key, have)
		case have+inUse(p, key) < want:
			what = fmt.Sprintf("%s.%s is %d, and %s is %d", p.path, key, have, total, want)
		case key == "updatedReplicas":
			if existing, _ := countAt(p.fields, "replicas"); existing > have {
				what = fmt.Sprintf("%s.%s is %d, and %s.replicas is %d", p.path, key, have, p.path, existing)
			}
		}
		if what != "" {
			return []finding{progress("ReplicasNotReady", what)} // the other counters would say the same
		}
	}
	return nil
}

// countsTrouble reports whether a counter should be zero.
func (r *resource) countsTrouble(key string) bool {
	if words := wordsOf(key); hasWord(words, "unavailable") {
		return !hasWord(words, "max")
	}
	// Pods that have failed are counted long after they were replaced.
	return !r.summary.isTrue() && key != "failedPods" && slices.ContainsFunc([]string{"failed", "degraded", "unhealthy", "unready", "notReady"}, func(prefix string) bool {
		things, found := strings.CutPrefix(key, prefix)
		return found && slices.Contains(countable(), things)
	})
}

// inUse counts the replicas of a pool that are no longer ready because they have been handed out.
func inUse(p part, key string) int64 {
	if key != "readyReplicas" {
		return 0
	}
	allocated, _ := numberAt(p.fields, "allocatedReplicas")
	reserved, _ := numberAt(p.fields, "reservedReplicas")
	return allocated + reserved
}

// counterNames returns a part's fields. Go leaves a counter out while it is zero,
// so one is added that the CRD tells of, or that an expected number calls for.
func (r *resource) counterNames(p part) []string {
	names := slices.Sorted(maps.Keys(p.fields))
	if p.depth > 0 || r.wellBecause != "" {
		return names
	}
	for _, things := range countable() {
		counters := filter(names, func(name string) bool { return strings.HasSuffix(name, things) })
		isOnlyExpected := slices.Equal(counters, []string{"expected" + things})
		if ready := "ready" + things; isOnlyExpected || p.fields[ready] == nil && r.scene.declaresStatus(r.Unstructured, ready) {
			names = append(names, ready)
		}
	}
	return names
}

// countable lists what a resource needs all of. Other things, such as the
// addresses in a pool, are available only until they are used.
func countable() []string {
	return []string{"Replicas", "Pods", "Instances", "Members", "Nodes", "MachineCount", "Brokers", "Shards", "Clusters", "WorkerReplicas"}
}

// countAt reads a counter. One that is absent is zero.
func countAt(fields map[string]any, key string) (int64, bool) {
	if _, has := fields[key]; !has {
		return 0, true
	}
	return numberAt(fields, key)
}

// wanted finds the number that a counter of ready, available or updated things
// should reach, and the field that holds it. It is zero for any other field.
func (r *resource) wanted(p part, key string) (int64, string) {
	var totals []string
	switch things := countedThings(key); {
	case key == "numberReady", key == "numberAvailable", key == "updatedNumberScheduled":
		totals = []string{"desiredNumberScheduled"}
	case key == "ready":
		totals = []string{"size", "desired", "total", "replicas"}
	case key == "readyCount":
		totals = []string{"desiredCount", "expectedCount"}
	case key == "replicas" && p.depth == 0 && r.wellBecause == "":
		totals = []string{"replicas"}
	case things != "":
		totals = []string{"desired" + things, "desiredReady" + things, "expected" + things, strings.ToLower(things[:1]) + things[1:], "total" + things}
		if p.depth == 0 && (things == "Replicas" || things == "Nodes") && !r.summary.isTrue() {
			totals = append(totals, "size", "count")
		}
	}
	for _, total := range totals {
		// The spec is ahead of the status when it has just been scaled.
		if n, ok := numberAt(r.Object, "spec", total); ok && p.depth == 0 {
			return n, "spec." + total
		}
		if n, ok := numberAt(p.fields, total); ok {
			return n, p.path + "." + total
		}
	}
	return 0, ""
}

// countedThings returns "Replicas" for readyReplicas, availableReplicas, updatedReplicas and so on.
func countedThings(key string) string {
	for _, prefix := range []string{"updatedReady", "updatedAvailable", "ready", "available", "healthy", "updated", "upToDate"} {
		things, _ := strings.CutPrefix(key, prefix)
		if things != key && slices.Contains(countable(), things) {
			return things
		}
	}
	if key == "replicasReady" {
		return "Replicas"
	}
	return ""
}

// ratio reads a count that is written for a table's column, such as "1/3".
func ratio(value any) (have, want int64, ok bool) {
	text, _ := value.(string)
	left, right, _ := strings.Cut(text, "/")
	have, errLeft := strconv.ParseInt(left, 10, 64)
	want, errRight := strconv.ParseInt(right, 10, 64)
	return have, want, errLeft == nil && errRight == nil
}

// updateIsHeld reports whether the spec's strategy leaves outdated pods in place.
func (r *resource) updateIsHeld() bool {
	strategy := mapAt(r.Object, "spec", "updateStrategy")
	for _, fields := range []map[string]any{strategy, mapAt(strategy, "rollingUpdate")} {
		partitioned := !slices.Contains([]string{"", "0", "0%"}, textAt(fields, "partition"))
		if partitioned || fields["paused"] == true || fields["type"] == "OnDelete" {
			return true
		}
	}
	return false
}

// heldUpdate is the finding for a resource with which nothing is wrong but the
// outdated pods that its strategy leaves in place.
func (r *resource) heldUpdate() []finding {
	if !r.updateIsHeld() {
		return nil
	}
	for _, key := range []string{"updatedReplicas", "updatedNumberScheduled"} {
		have, counted := numberAt(r.status, key)
		if want, total := r.wanted(part{fields: r.status, path: "status"}, key); counted && have < want {
			what := fmt.Sprintf("status.%s is %d, and %s is %d; spec.updateStrategy holds back the rest", key, have, total, want)
			return []finding{outdated("UpdateStrategy", what, have >= r.updatesDue(want))}
		}
	}
	return nil
}

// updatesDue returns how many of the wanted pods a held strategy still updates.
// A partition is the number, or the share, of pods that stay as they are.
func (r *resource) updatesDue(want int64) int64 {
	strategy := mapAt(r.Object, "spec", "updateStrategy")
	for _, fields := range []map[string]any{strategy, mapAt(strategy, "rollingUpdate")} {
		if fields["paused"] == true || fields["type"] == "OnDelete" {
			return 0
		}
		number, isShare := strings.CutSuffix(textAt(fields, "partition"), "%")
		if kept, err := strconv.ParseInt(number, 10, 64); err == nil && isShare {
			return want - (want*kept+99)/100
		} else if err == nil {
			return want - kept
		}
	}
	return want
}
