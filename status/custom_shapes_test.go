package status_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/status"
)

// The statuses below are model-labelled. Each belongs to an object of generation 2.

func TestConditionsThatAreNoList(t *testing.T) {
	for fields, want := range map[string]string{
		"conditions: {Ready: {status: 'False', message: no disk}}":                 "no disk",
		"conditions: {ready: {type: Ready, status: 'False'}}":                      "Ready is False",
		"conditions: {ready: false}":                                               "Ready is false",
		"conditions: {Ready: 'True', Degraded: 'True'}":                            "Degraded is True",
		"conditions: {type: Ready, status: 'False', reason: Failed}":               "Ready is False",
		"conditions: {Ready: {status: 'True', observedGeneration: 1}}":             "latest change",
		"phase: Running, db: {conditions: {Healthy: {status: 'False'}}}":           "Healthy is False in status.db",
		"conditions: {Ready: {status: 'True'}, Degraded: {status: 'False'}}":       "",
		"conditions: {type: Ready, status: 'True', reason: Done, message: failed}": "",
		"conditions: {ready: true, lastUpdated: yesterday}":                        "",
	} {
		expectObjection(t, fields, want)
	}
	unready := parse(t, widget+statusOf("conditions: {Ready: {status: 'False'}}"))
	is(status.Active, "").check(t, status.Judge{BasicRules: true}.Compute(unready, status.Related{}, now))
}

func TestAnObservedGenerationFurtherDown(t *testing.T) {
	for fields, want := range map[string]string{
		"phase: Ready, sync: {observedGeneration: 1}":                                  "latest change",
		conditions("Ready=True") + ", operator: {last: {observedGeneration: 1}}":       "latest change",
		"created: true, byPod: [{observedGeneration: 1}, {observedGeneration: 1}]":     "latest change",
		"phase: Ready, lastEvaluatedGeneration: 1":                                     "latest change",
		"phase: Ready, sync: {observedGeneration: 2}":                                  "",
		"created: true, byPod: [{observedGeneration: 1}, {observedGeneration: 2}]":     "",
		"phase: Ready, observedGeneration: 2, sync: {observedGeneration: 1}":           "",
		"phase: Ready, history: [{observedGeneration: 1}]":                             "",
		"phase: Ready, server: {replicas: 1, readyReplicas: 1, observedGeneration: 1}": "",
		"phase: Ready, children: [{kind: Secret, name: a, observedGeneration: 1}]":     "",
		"phase: Ready, source: {name: repository, observedGeneration: 1}":              "",
		"phase: Ready, deploymentStatus: {observedGeneration: 1}":                      "",
	} {
		expectObjection(t, fields, want)
	}
}

// expectObjection wants a resource to be active if words is empty, and otherwise to be awaited with those words.
func expectObjection(t *testing.T, fields, words string) {
	t.Helper()
	got := judgedByHabits(t, "Database "+fields)
	if (got.Status == status.Active) != (words == "") || !strings.Contains(got.Message, words) {
		t.Errorf("%s\nis %s: %s; want %q", fields, got.Status, got.Message, words)
	}
}
