package status

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// basic judges a resource by the few conventions whose meaning is agreed on.
// It is all of [Judge.BasicRules], and the rules in custom.go build on it.
func (s *scene) basic(obj *unstructured.Unstructured) Report {
	switch summary, hasSummary := summaryOf(conditionsOf(obj)); {
	case !statusIsBehind(obj) && !summary.stale:
		return s.byAgreedConditions(obj)
	case hasSummary && !summary.isTrue() && !summary.stale: // Some controllers advance the generation only on success.
		return explain("", notFinished(), summary.finding(verdict{status: Waiting}))
	}
	return explain("", notFinished())
}

// byAgreedConditions is basic for a status that is known not to be out of date.
func (s *scene) byAgreedConditions(obj *unstructured.Unstructured) Report {
	conditions := conditionsOf(obj)
	summary, hasSummary := summaryOf(conditions)
	stalled, reconciling := conditions["Stalled"], conditions["Reconciling"]
	switch {
	case stalled.isTrue() && !stalled.stale:
		return explain("", stalled.finding(verdict{Error, ClassStalled}))
	case reconciling.isTrue():
		return explain("", reconciling.finding(verdict{status: Waiting}))
	case hasSummary && !summary.isTrue():
		return explain("", summary.finding(verdict{status: Waiting}))
	case hasSummary:
		return Report{Status: Active, Message: join(": ", strings.ToLower(summary.kind), shorten(summary.message)), Since: summary.since}
	case !hasStatus(obj) && s.declaresStatus(obj, "conditions", "observedGeneration"):
		return explain("", notReported(obj))
	}
	return withoutHealth(s, obj)
}

// summaryOf returns the condition that sums up the others.
func summaryOf(conditions map[string]condition) (condition, bool) {
	if ready, ok := conditions["Ready"]; ok {
		return ready, true
	}
	available, ok := conditions["Available"]
	return available, ok
}

func statusIsBehind(obj *unstructured.Unstructured) bool {
	observed, ok := numberAt(obj.Object, "status", "observedGeneration")
	return ok && observed < obj.GetGeneration()
}

// isOfPresentSpec reports whether a condition, which may be the zero value, is known to be about obj's latest generation.
func isOfPresentSpec(obj *unstructured.Unstructured, c condition) bool {
	_, observed := numberAt(obj.Object, "status", "observedGeneration")
	return c.current || !c.stale && !statusIsBehind(obj) && (observed || obj.GetGeneration() == 1)
}

func notFinished() finding {
	return progress("NotObserved", "the controller has not finished with the latest change")
}

func notReported(obj *unstructured.Unstructured) finding {
	f := progress("NotObserved", "no controller has reported its status yet")
	f.since = obj.GetCreationTimestamp().Time
	return f
}

func hasStatus(obj *unstructured.Unstructured) bool {
	for _, value := range mapAt(obj.Object, "status") {
		if list, isList := value.([]any); value != nil && (!isList || len(list) > 0) {
			return true
		}
	}
	return false
}

// declaresStatus reports whether the schema in obj's CRD promises one of the
// given fields of the status. An object without a version may be of any.
func (s *scene) declaresStatus(obj *unstructured.Unstructured, names ...string) bool {
	if s.Definition == nil {
		return false
	}
	version := obj.GroupVersionKind().Version
	for _, v := range mapsAt(s.Definition.Object, "spec", "versions") {
		fields := mapAt(v, "schema", "openAPIV3Schema", "properties", "status", "properties")
		declared := slices.ContainsFunc(names, func(name string) bool { return fields[name] != nil })
		if declared && (version == "" || textAt(v, "name") == version) {
			return true
		}
	}
	return false
}
