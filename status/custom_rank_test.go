package status_test

import (
	"testing"

	"github.com/davit-k8s/davit/status"
)

// The statuses below are model-labelled. Each belongs to an object of generation 2.

func TestTheWordForTheWholeBeatsAGuessFromAPart(t *testing.T) {
	const current = "Ready=True, observedGeneration: 2"
	for fields, want := range map[string]string{
		// The conditions are a log.
		"phase: Ready, " + conditions("ProvisioningStarted=True, observedGeneration: 2", current):     "",
		"phase: Ready, " + conditions("Provisioning=True", "Ready=True"):                              "",
		"phase: Running, " + conditions("ProvisioningStarted=True"):                                   "",
		"phase: Running, " + conditions("Unschedulable=True,"+earlier, "Scheduled=True,"+lately):      "",
		"phase: Running, " + conditions("Unschedulable=True,"+lately, "Scheduled=True,"+earlier):      "Unschedulable",
		"phase: Running, " + conditions("ReconcileFailed=True,"+earlier, "MetricsReady=True,"+lately): "ReconcileFailed",
		conditions("ProvisioningStarted=True"):                                                        "ProvisioningStarted",

		// A feature is off or fails.
		conditions("Available=True", "MetricsAvailable=False, reason: Forbidden"): "",
		conditions("Succeeded=True", "NotificationFailed=True"):                   "",
		conditions("DatabaseReady=True", "DashboardReady=False"):                  "",
		conditions("Deployed=True", "MirrorSynced=False, reason: Disabled"):       "",
		"phase: Ready, exporterStatus: Failed, exporter: {state: Failed}":         "",
		"ready: true, " + conditions("DashboardReady=False"):                      "",
		"phase: Running, " + conditions("DashboardReady=False"):                   "DashboardReady",
		"phase: Ready, " + conditions("Ready=False"):                              "Ready is False",
		conditions("Ready=True", "DatabaseDegraded=True"):                         "DatabaseDegraded",
		"phase: Ready, " + conditions(current, "Synced=False"):                    "Synced",
		"phase: Ready, " + conditions(current, "Reconciling=True"):                "Reconciling",

		// The status's own generation lags.
		"observedGeneration: 1, " + conditions(current):                  "",
		"observedGeneration: 1, " + conditions(current, "Degraded=True"): "Degraded",
		"observedGeneration: 1, " + conditions(current, "Stalled=True"):  "Stalled",
		"observedGeneration: 1, " + conditions("Ready=True"):             "latest change",
	} {
		expectObjection(t, fields, want)
	}
}

func TestAContainersStateInTheStatus(t *testing.T) {
	for fields, want := range map[string]string{
		"containerState: {waiting: {reason: ImagePullBackOff, message: no such image}}": "no such image",
		"containerState: {terminated: {exitCode: 137, reason: OOMKilled}}":              "code 137",
		"containers: [{name: db, state: {waiting: {reason: ContainerCreating}}}]":       "status.containers[db].state is waiting",
		"containerState: {terminated: {exitCode: 0, reason: Completed}}":                "",
		"container: {state: {running: {}}, lastState: {terminated: {exitCode: 1}}}":     "",
		"phase: Succeeded, steps: [{terminated: {exitCode: 1}}]":                        "",
	} {
		expectObjection(t, fields, want)
	}
}

func TestAGuessAgainstTheOperatorSaysWhatWouldSettleIt(t *testing.T) {
	for fields, want := range map[string]string{
		conditions("Ready=True, observedGeneration: 2", "Degraded=True"):         "condition=Ready",
		"observedGeneration: 2, phase: Tuning, " + conditions("Available=True"):  "condition=Available",
		"observedGeneration: 2, " + conditions("Ready=True"):                     "",
		"observedGeneration: 2, " + conditions("Ready=False", "Available=True"):  "",
		"observedGeneration: 2, " + conditions("Ready=True", "Reconciling=True"): "",
		"observedGeneration: 2, " + conditions("Ready=True", "Stalled=True"):     "",
		"observedGeneration: 2, " + conditions("Ready=True", "Paused=True"):      "",
		"observedGeneration: 1, " + conditions("Ready=True", "Degraded=True"):    "",
		conditions("Ready=True", "Degraded=True"):                                "",
	} {
		obj := parse(t, widget+statusOf(fields))
		if got := status.Compute(obj, status.Related{}, now); got.SettledBy != want {
			t.Errorf("%s\nis settled by %q, want %q", fields, got.SettledBy, want)
		}
		if want != "" {
			obj.SetAnnotations(map[string]string{readyKey: want})
			is(status.Active, "").check(t, status.Compute(obj, status.Related{}, now))
		}
	}
}
