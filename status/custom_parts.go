package status

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// part is the status itself, or an object inside it, such as a listener.
type part struct {
	fields map[string]any
	// path names the part in messages, as in "status.listeners[https]".
	path  string
	depth int
	// lists counts the lists on the way to the part.
	lists int
}

func (p part) inList() bool { return p.lists > 0 }

// partDepth bounds how far below the status the rules look.
const partDepth = 2

// parts returns the status and the objects inside it, outermost first.
func (r *resource) parts() []part {
	parts := []part{{fields: r.status, path: "status"}}
	for i := 0; i < len(parts) && parts[i].depth < partDepth; i++ {
		outer := parts[i]
		for _, key := range slices.Sorted(maps.Keys(outer.fields)) {
			if words := wordsOf(key); isAboutSomethingElse(words) || isLastFailure(words) {
				continue
			}
			path := outer.path + "." + key
			if fields := mapAt(outer.fields, key); fields != nil {
				parts = append(parts, part{fields, path, outer.depth + 1, outer.lists})
			}
			for n, fields := range mapsAt(outer.fields, key) {
				parts = append(parts, part{fields, path + "[" + entryName(fields, n) + "]", outer.depth + 1, outer.lists + 1})
			}
		}
	}
	return parts
}

// isAboutSomethingElse reports whether a field of a status, by its name, holds
// something other than the object's present health: the past, a wish, a copy
// of a spec or of a cloud's answer, or a side job such as a backup.
func isAboutSomethingElse(key []string) bool {
	return hasWord(key, "conditions", "history", "previous", "prev", "old", "events", "transitions", "timestamps",
		"desired", "target", "spec", "template", "config", "provider", "outputs", "labels", "annotations", "backup", "backups")
}

// isLastFailure recognises names such as lastFailure and lastFailedRun. What such a part says is always bad, and may be long over.
func isLastFailure(key []string) bool {
	return len(key) > 1 && key[0] == "last" && meaningOf(key) == meansFailure
}

// partConditionFindings reads the conditions that a resource has for each of
// its parents, listeners, routers or the like.
func (r *resource) partConditionFindings(p part) []finding {
	_, isList := p.fields["conditions"].([]any)
	if !isList && len(conditionEntries(p.fields)) == 0 || p.depth == 0 {
		return nil
	}
	conditions := conditionsIn(p.fields, r.GetGeneration())
	findings := r.conditionFindings(conditions, func(condition, meaning) bool { return false })
	switch {
	case allStale(conditions) && (r.isFormerParent(p) || r.isSuperseded(p)):
		return nil
	case allStale(conditions):
		findings = []finding{notFinished()}
	case len(conditions) == 0 && r.wellBecause == "":
		findings = []finding{progress("NotObserved", "no condition has been reported yet")}
	}
	for i := range findings {
		findings[i].what += " in " + p.path
		findings[i].class = "" // a part that is suspended does not hold the whole
	}
	return findings
}

// isFormerParent reports whether a route's status is for a parent that its spec
// no longer names. Controllers leave such entries behind.
func (r *resource) isFormerParent(p part) bool {
	parent := mapAt(p.fields, "parentRef")
	return parent != nil && !slices.ContainsFunc(mapsAt(r.Object, "spec", "parentRefs"), func(ref map[string]any) bool {
		same := func(key, fallback string) bool {
			return cmp.Or(textAt(ref, key), fallback) == cmp.Or(textAt(parent, key), fallback)
		}
		return same("name", "") && same("sectionName", "") && same("port", "") && (r.GetNamespace() == "" || same("namespace", r.GetNamespace()))
	})
}

// isSuperseded reports whether the controller that wrote a route's status for one
// parent has written another's since. It writes all that still apply at once.
func (r *resource) isSuperseded(p part) bool {
	controller := stringAt(p.fields, "controllerName")
	return controller != "" && slices.ContainsFunc(mapsAt(r.status, "parents"), func(other map[string]any) bool {
		conditions := conditionsIn(other, r.GetGeneration())
		return stringAt(other, "controllerName") == controller && len(conditions) > 0 && !allStale(conditions)
	})
}

// entryName names an entry of a list in a status, by its place if it has no name.
func entryName(fields map[string]any, place int) string {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if ref := mapAt(fields, key); strings.HasSuffix(key, "Ref") && textAt(ref, "name") != "" {
			return join("/", textAt(ref, "name"), textAt(ref, "sectionName"))
		}
	}
	return cmp.Or(stringAt(fields, "name"), stringAt(fields, "host"), stringAt(fields, "domain"), stringAt(fields, "clusterName"), strconv.Itoa(place))
}
