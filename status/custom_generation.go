package status

import (
	"maps"
	"slices"
	"strings"
)

// isBehindElsewhere finds an observed generation that is behind, where the status has none in the usual place.
func (r *resource) isBehindElsewhere() bool {
	if r.status["observedGeneration"] != nil || r.summary.current {
		return false
	}
	return r.isBehindByAnotherName() || r.isBehindFurtherDown()
}

func (r *resource) isBehindByAnotherName() bool {
	names := []string{"lastObservedGeneration", "reconciledGeneration", "lastReconciledGeneration", "lastEvaluatedGeneration", "lastGeneration"}
	return slices.ContainsFunc(names, func(name string) bool {
		observed, _ := numberAt(r.status, name)
		return observed > 0 && observed < r.GetGeneration()
	})
}

// isBehindFurtherDown reports whether the parts of a status that name a generation of the
// resource all name an earlier one. One that is behind the others is merely no longer rewritten.
func (r *resource) isBehindFurtherDown() bool {
	if slices.ContainsFunc(inOrder(r.conditions), func(c condition) bool { return c.current }) {
		return false
	}
	var newest int64
	var others []string // the paths of the parts that describe another object
	for _, p := range r.parts()[1:] {
		if p.describesAnotherObject() || slices.ContainsFunc(others, func(path string) bool { return strings.HasPrefix(p.path, path+".") }) {
			others = append(others, p.path)
			continue
		}
		observed, _ := numberAt(p.fields, "observedGeneration")
		newest = max(newest, observed)
	}
	return newest > 0 && newest < r.GetGeneration()
}

// describesAnotherObject reports whether a part names an object or copies a workload's status. Its generation is then that object's.
func (p part) describesAnotherObject() bool {
	if hasWord(wordsOf(p.path[strings.LastIndex(p.path, ".")+1:]), "deployment", "statefulset", "stateful", "daemonset", "daemon", "workload", "ref") {
		return true
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(p.fields)), func(key string) bool {
		return hasWord(wordsOf(key), "kind", "name", "ref", "replicas", "scheduled") || key == "generation"
	})
}
