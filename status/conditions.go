package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// condition is an entry of status.conditions, read leniently: custom resources
// follow the convention only roughly. The zero value is an absent condition.
type condition struct {
	kind, status, reason, message string
	since                         time.Time
	// stale is true if the condition is about an earlier generation, and
	// current if it says that it is about this one. Many say neither.
	stale, current bool
}

func (c condition) isTrue() bool { return strings.EqualFold(c.status, "True") }

func (c condition) isFalse() bool { return strings.EqualFold(c.status, "False") }

func (c condition) finding(v verdict) finding {
	f := v.of(cmp.Or(c.reason, c.kind), c.kind+" is "+cmp.Or(c.status, "Unknown"), c.message)
	f.since = c.since
	return f
}

// conditionsOf reads the conditions that follow the convention, and are a list.
func conditionsOf(obj *unstructured.Unstructured) map[string]condition {
	return readConditions(mapsAt(obj.Object, "status", "conditions"), obj.GetGeneration())
}

// conditionsIn reads the conditions of a status, or of a part of one, by type and in whatever shape they are kept.
func conditionsIn(part map[string]any, generation int64) map[string]condition {
	return readConditions(conditionEntries(part), generation)
}

// conditionEntries returns conditions as the list that they should be. Some
// operators keep a single one, or a map from each type to its fields or to its status.
func conditionEntries(part map[string]any) []map[string]any {
	byType := mapAt(part, "conditions")
	switch {
	case byType == nil:
		return mapsAt(part, "conditions")
	case stringAt(byType, "type") != "":
		return []map[string]any{byType}
	}
	var entries []map[string]any
	for _, key := range slices.Sorted(maps.Keys(byType)) {
		fields := maps.Clone(mapAt(byType, key))
		if state := (condition{status: textAt(byType, key)}); state.isTrue() || state.isFalse() || state.status == "Unknown" {
			fields = map[string]any{"status": state.status}
		}
		if fields == nil {
			continue
		}
		if first, size := utf8.DecodeRuneInString(key); stringAt(fields, "type") == "" {
			fields["type"] = string(unicode.ToUpper(first)) + key[size:]
		}
		entries = append(entries, fields)
	}
	return entries
}

func readConditions(entries []map[string]any, generation int64) map[string]condition {
	conditions := make(map[string]condition)
	for _, fields := range entries {
		c := condition{
			kind: textAt(fields, "type"), status: textAt(fields, "status"),
			reason: textAt(fields, "reason"), message: textAt(fields, "message"),
		}
		if since, err := time.Parse(time.RFC3339, textAt(fields, "lastTransitionTime")); err == nil {
			c.since = since
		}
		observed, ok := numberAt(fields, "observedGeneration")
		c.stale = ok && observed > 0 && observed < generation
		c.current = ok && observed > 0 && !c.stale
		conditions[c.kind] = c
	}
	return conditions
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

func mapAt(fields map[string]any, path ...string) map[string]any {
	m, _ := valueAt(fields, path...).(map[string]any)
	return m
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
