package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// condition is an entry of status.conditions, read leniently: custom resources
// follow the convention only roughly. The zero value is an absent condition.
type condition struct {
	kind, status, reason, message string
	since                         time.Time
	// stale is true if the condition is about an earlier generation.
	stale bool
}

func (c condition) isTrue() bool { return strings.EqualFold(c.status, "True") }

func (c condition) finding(v verdict) finding {
	f := v.of(cmp.Or(c.reason, c.kind), c.kind+" is "+cmp.Or(c.status, "Unknown"), c.message)
	f.since = c.since
	return f
}

func conditionsOf(obj *unstructured.Unstructured) map[string]condition {
	conditions := make(map[string]condition)
	for _, fields := range mapsAt(obj.Object, "status", "conditions") {
		c := condition{
			kind: textAt(fields, "type"), status: textAt(fields, "status"),
			reason: textAt(fields, "reason"), message: textAt(fields, "message"),
		}
		if since, err := time.Parse(time.RFC3339, textAt(fields, "lastTransitionTime")); err == nil {
			c.since = since
		}
		observed, ok := numberAt(fields, "observedGeneration")
		c.stale = ok && observed > 0 && observed < obj.GetGeneration()
		conditions[c.kind] = c
	}
	return conditions
}

// custom judges a resource by the conventions that most controllers follow.
func (s *scene) custom(obj *unstructured.Unstructured) Report {
	conditions := conditionsOf(obj)
	health, hasHealth := conditions["Ready"]
	if !hasHealth {
		health, hasHealth = conditions["Available"]
	}
	observed, hasObserved := numberAt(obj.Object, "status", "observedGeneration")
	stalled, reconciling := conditions["Stalled"], conditions["Reconciling"]
	switch {
	case hasObserved && observed < obj.GetGeneration(), health.stale:
		f := progress("NotObserved", "the controller has not finished with the latest change")
		// Some controllers advance the generation only on success.
		if hasHealth && !health.isTrue() && !health.stale {
			return explain("", f, health.finding(verdict{status: Waiting}))
		}
		return explain("", f)
	case stalled.isTrue() && !stalled.stale:
		return explain("", stalled.finding(verdict{Error, ClassStalled}))
	case reconciling.isTrue():
		return explain("", reconciling.finding(verdict{status: Waiting}))
	case hasHealth && !health.isTrue():
		return explain("", health.finding(verdict{status: Waiting}))
	case hasHealth:
		return Report{Status: Active, Message: join(": ", strings.ToLower(health.kind), shorten(health.message)), Since: health.since}
	case !hasStatus(obj) && declaresStatus(s.Definition, obj.GroupVersionKind().Version):
		f := progress("NotObserved", "no controller has reported its status yet")
		f.since = obj.GetCreationTimestamp().Time
		return explain("", f)
	}
	return withoutHealth(s, obj)
}

func hasStatus(obj *unstructured.Unstructured) bool {
	fields, _ := valueAt(obj.Object, "status").(map[string]any)
	for _, value := range fields {
		if list, isList := value.([]any); value != nil && (!isList || len(list) > 0) {
			return true
		}
	}
	return false
}

// declaresStatus reports whether a CRD's schema promises conditions or an
// observed generation. An empty version stands for any.
func declaresStatus(crd *unstructured.Unstructured, version string) bool {
	if crd == nil {
		return false
	}
	for _, v := range mapsAt(crd.Object, "spec", "versions") {
		fields, _ := valueAt(v, "schema", "openAPIV3Schema", "properties", "status", "properties").(map[string]any)
		if (version == "" || textAt(v, "name") == version) && (fields["conditions"] != nil || fields["observedGeneration"] != nil) {
			return true
		}
	}
	return false
}

func (s *scene) definition(crd *unstructured.Unstructured) Report {
	conditions := conditionsOf(crd)
	if names := conditions["NamesAccepted"]; names.status == "False" {
		return explain("", names.finding(verdict{Blocked, ClassStalled}))
	}
	if established := conditions["Established"]; established.isTrue() {
		return Report{Status: Active, Message: "established", Since: established.since}
	}
	return explain("", progress("Installing", "not yet established"))
}

func (s *scene) apiService(service *unstructured.Unstructured) Report {
	available, reported := conditionsOf(service)["Available"]
	switch {
	case !reported:
		return explain("", progress("NotObserved", "its availability has not been checked yet"))
	case available.isTrue():
		return Report{Status: Active, Message: "available", Since: available.since}
	case available.reason == "ServiceNotFound", available.reason == "ServicePortError":
		return explain("", available.finding(verdict{Blocked, ClassMissing}))
	}
	return explain("", available.finding(verdict{status: Waiting}))
}

func valueAt(fields map[string]any, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	return value
}

func textAt(fields map[string]any, path ...string) string {
	if value := valueAt(fields, path...); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// numberAt reads a whole number, which some controllers write as a string.
func numberAt(fields map[string]any, path ...string) (int64, bool) {
	n, err := strconv.ParseFloat(textAt(fields, path...), 64)
	return int64(n), err == nil
}

func mapsAt(fields map[string]any, path ...string) []map[string]any {
	list, _ := valueAt(fields, path...).([]any)
	var maps []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			maps = append(maps, m)
		}
	}
	return maps
}
