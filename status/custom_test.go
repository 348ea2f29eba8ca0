package status_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/status"
)

// conditions writes a list of conditions, each given as "Type=Status" or "Type=Status, more: fields".
func conditions(each ...string) string {
	for i, c := range each {
		head, more, _ := strings.Cut(c, ",")
		kind, value, _ := strings.Cut(head, "=")
		each[i] = `{type: "` + kind + `", status: "` + value + `",` + more + "}"
	}
	return "conditions: [" + strings.Join(each, ", ") + "]"
}

func statusOf(fields ...string) string { return "status: {" + strings.Join(fields, ", ") + "}" }

func checkAll(t *testing.T, head string, tests map[string]want) {
	t.Helper()
	for text, want := range tests {
		t.Run(text, func(t *testing.T) { want.check(t, status.Compute(parse(t, head+text), status.Related{}, now)) })
	}
}

const (
	earlier = ` lastTransitionTime: "2026-01-01T10:00:00Z"`
	lately  = ` lastTransitionTime: "2026-01-01T11:00:00Z"`
)

func TestConditionsOfEitherPolarity(t *testing.T) {
	tests := make(map[string]want)
	for _, c := range []struct {
		conditions string
		want       want
	}{
		{conditions("Ready=True", "Synced=False, reason: ReconcileError, message: refused"), is(status.Error, "", "Synced is False", "refused")},
		{conditions("Accepted=True", "Programmed=False, reason: AddressNotAssigned"), is(status.Waiting, "", "Programmed is False")},
		{conditions("NotReady=True, reason: Creating"), is(status.Waiting, "", "NotReady is True")},
		{conditions("Available=True", "Degraded=True, message: 1 of 3 down"), is(status.Error, "", "1 of 3 down")},
		{conditions("Ready=False, reason: UpdateFailed"), is(status.Error, "", "UpdateFailed")},
		{conditions("Ready=False", "RoutesReady=Unknown"), is(status.Waiting, "", "!RoutesReady")},
		{conditions("example.com/app-ready=False"), is(status.Waiting, "", "app-ready")},
		{conditions("Available=True", "Progressing=True, reason: Upgrading"), is(status.Waiting, "", "Progressing")},
		{conditions("Available=True", "Progressing=False, reason: ProgressDeadlineExceeded"), is(status.Error, "")},
		{conditions("Succeeded=Unknown, reason: Running"), is(status.Waiting, "")},
		{conditions("Complete=True, reason: JobFailed"), is(status.Error, "")},
		{conditions("Advertised=False"), is(status.Waiting, "")},
		{conditions("Running=True, reason: Running, message: Running reconciliation"), is(status.Waiting, "")},
		{conditions("Accepted=True, observedGeneration: 1"), is(status.Waiting, "", "latest change")},
		{conditions("Ready=True,"+lately, "Degraded=True,"+earlier), is(status.Error, "")},
		{conditions("Ready=True,"+earlier, "Failed=True,"+lately), is(status.Error, "")},
		{"conditions: [{type: ComparisonError, message: no such path}]", is(status.Error, "", "no such path")},
		{"conditions: []", is(status.Waiting, "")},

		{conditions("Synced=True", "Degraded=False", "Upgrading=False"), is(status.Active, "", "Synced is True")},
		{conditions("Ready=True", "Active=False", "Fallback=Unknown", "Paused=Unknown"), is(status.Active, "")},
		{conditions("Ready=True", "Warning=True, reason: UnknownFields"), is(status.Active, "")},
		{conditions("Ready=True", "LastBackupSucceeded=False, reason: LastBackupFailed", "BackupFailed=True"), is(status.Active, "")},
		{conditions("ClusterAvailable=True", "NoWarnings=False", "NoErrors=True", "UpgradeAvailable=False"), is(status.Active, "")},
		{conditions("Deployed=True", "TLSReady=False, reason: NotRequired", "Running=False"), is(status.Active, "")},
		{conditions("Available=True", "Progressing=True, reason: NewReplicaSetAvailable"), is(status.Active, "")},
		{conditions("FailureDomainsReady=True", "ScalingActive=True", "ScalingLimited=True", "ProvisioningEnabled=True"), is(status.Active, "")},
		{conditions("Running=True, reason: Successful, message: Awaiting next reconciliation"), is(status.Active, "")},
		{conditions("Initialized=True, observedGeneration: 1", "Synced=True, observedGeneration: 2"), is(status.Active, "")},
		{conditions("Ready=True,"+lately, "Failed=True,"+earlier), is(status.Active, "")},
		{"state: ready, " + conditions("error=True,"+earlier, "initializing=True,"+lately, "ready=True,"+lately), is(status.Active, "")},
		{"phase: Succeeded, conditions: [{phase: Pending, reason: RequirementsUnknown}]", is(status.Active, "")},
		{"observedGeneration: 2, conditions: []", is(status.Active, "")},
	} {
		tests[statusOf(c.conditions)] = c.want
	}
	checkAll(t, widget, tests)
}

func TestConditionsOfEachParentOrListener(t *testing.T) {
	parent := func(name, controller string, each ...string) string {
		return "{parentRef: {name: " + name + "}, controllerName: " + controller + ", " + conditions(each...) + "}"
	}
	const accepted, stale = "Accepted=True, observedGeneration: 2", "Accepted=False, observedGeneration: 1"
	parents := func(each ...string) string { return statusOf("parents: [" + strings.Join(each, ", ") + "]") }
	checkAll(t, widget+"spec: {parentRefs: [{name: a}, {name: b}]}, ", map[string]want{
		parents(parent("a", "x", accepted), parent("b", "x", accepted)):                              is(status.Active, ""),
		parents(parent("a", "x", accepted), parent("b", "x", "ResolvedRefs=False, message: no svc")): is(status.Waiting, "", "status.parents[b]", "no svc"),
		parents(parent("a", "x", accepted), parent("b", "other", stale)):                             is(status.Waiting, "", "latest change"),
		parents(parent("a", "x", accepted), parent("b", "x", stale)):                                 is(status.Active, ""),
		parents(parent("a", "x", accepted), parent("former", "other", stale)):                        is(status.Active, ""),
		parents(parent("a", "x")): is(status.Waiting, ""),
		parents():                 is(status.Waiting, ""),
		statusOf(conditions(accepted), "listeners: [{name: tls, "+conditions("Conflicted=True")+"}]"): is(status.Error, "", "status.listeners[tls]"),
	})
}

func TestPhasesStatesAndErrorFields(t *testing.T) {
	checkAll(t, widget, map[string]want{
		statusOf("phase: Failed, message: disk full"):               is(status.Error, "", "status.phase is Failed", "disk full"),
		statusOf("phase: Degraded", conditions("Available=True")):   is(status.Error, "", "status.phase"),
		statusOf("state: UPDATE_FAILED"):                            is(status.Error, ""),
		statusOf(`status: "ERROR, no such key"`):                    is(status.Error, "", "no such key"),
		statusOf("clusterStatus: Rebalancing"):                      is(status.Waiting, "", "status.clusterStatus"),
		statusOf("phase: Waiting for the instances to be active"):   is(status.Waiting, ""),
		statusOf("phase: NotReady"):                                 is(status.Waiting, ""),
		statusOf("phase: Unknown"):                                  is(status.Waiting, ""),
		statusOf("phase: Ready, health: red"):                       is(status.Error, "", "status.health"),
		statusOf("state: Created, store: {health: HEALTH_WARN}"):    is(status.Waiting, "", "status.store.health"),
		statusOf("sync: {status: OutOfSync}"):                       is(status.Waiting, ""),
		statusOf("members: [{name: m, state: Crashed}]"):            is(status.Error, "", "status.members[m].state"),
		statusOf("readyToUse: false, error: {message: no driver}"):  is(status.Error, "", "status.error", "no driver"),
		statusOf("phase: Running, failureMessage: lost its disk"):   is(status.Error, "", "lost its disk"),
		statusOf("validationErrors: [a is bad, b is bad]"):          is(status.Error, "", "a is bad; b is bad"),
		statusOf("ready: false"):                                    is(status.Waiting, "", "status.ready is false"),
		statusOf("observedGeneration: 1, phase: Failed"):            is(status.Waiting, "", "latest change"),
		statusOf("phase: Running"):                                  is(status.Active, "", "status.phase is Running"),
		statusOf("phase: Cluster in healthy state"):                 is(status.Active, ""),
		statusOf("state: ProvisioningSucceeded"):                    is(status.Active, ""),
		statusOf("state: AtLatestKnown, errors: 3, error: ''"):      is(status.Active, ""),
		statusOf("phase: Ready, lastError: it was down"):            is(status.Active, ""),
		statusOf("phase: Succeeded, steps: [{phase: Failed}]"):      is(status.Active, ""),
		statusOf("history: [{state: Failed}], desiredState: Down"):  is(status.Active, ""),
		statusOf("atProvider: {state: stopping}"):                   is(status.Active, ""),
		statusOf("phase: 7, state: {}, conditions: 3, error: null"): is(status.Active, ""),

		statusOf("phase: pending", conditions("Ready=True, observedGeneration: 2")): is(status.Active, ""),
	})
	checkAll(t, "apiVersion: example.com/v1, ", map[string]want{
		"kind: TestRun, " + statusOf("phase: Running"):                                  is(status.Waiting, ""),
		"kind: TestRun, " + statusOf("phase: Running, nodes: {try-1: {phase: Failed}}"): is(status.Waiting, "", "!Failed"),
		"kind: TestRun, " + statusOf("phase: Completed"):                                is(status.Active, ""),
		"kind: TrainingJob, " + statusOf(conditions("Running=True")):                    is(status.Waiting, ""),
		"kind: ScheduledBackup, " + statusOf("phase: Running"):                          is(status.Active, ""),
		"kind: Backup, " + statusOf("phase: Completed", conditions("Bound=No")):         is(status.Active, ""),
	})
}

func TestReplicaCounters(t *testing.T) {
	checkAll(t, widget, map[string]want{
		statusOf("replicas: 3, readyReplicas: 1"):                             is(status.Waiting, "", "status.readyReplicas is 1, and status.replicas is 3"),
		"spec: {replicas: 5}, " + statusOf("replicas: 3, readyReplicas: 3"):   is(status.Waiting, "", "spec.replicas is 5"),
		"spec: {replicas: 3}, " + statusOf("replicas: 4, updatedReplicas: 3"): is(status.Waiting, "", "status.replicas is 4"),
		statusOf("desiredNumberScheduled: 2, numberReady: 1"):                 is(status.Waiting, ""),
		statusOf("unavailableReplicas: 1"):                                    is(status.Waiting, ""),
		statusOf("expectedNodes: 2"):                                          is(status.Waiting, ""),
		statusOf("racks: {a: {members: 3, readyMembers: 2}}"):                 is(status.Waiting, "", "status.racks.a.readyMembers"),
		statusOf("scale: {statusReplicas: 1/3}"):                              is(status.Waiting, "", "1/3"),
		statusOf("replicas: 3, readyReplicas: 3, updatedReplicas: 3"):         is(status.Active, ""),
		statusOf("replicas: 3"):                                               is(status.Active, ""),
		statusOf("addresses: 9, availableAddresses: 2"):                       is(status.Active, ""),

		"spec: {replicas: 4, updateStrategy: {partition: 50%}}, " + statusOf("readyReplicas: 4, updatedReplicas: 2"): is(status.Waiting, status.ClassHeld),
		"spec: {replicas: 4, updateStrategy: {partition: 2}}, " + statusOf("readyReplicas: 4, updatedReplicas: 1"):   is(status.Waiting, ""),
		"spec: {replicas: 4, updateStrategy: {type: OnDelete}}, " + statusOf("readyReplicas: 3, updatedReplicas: 1"): is(status.Waiting, ""),
	})
}

func TestWhatTheCRDDeclaresIsAwaited(t *testing.T) {
	judge := func(j status.Judge, field, text string) status.Report {
		definition := parse(t, crd+"spec: {versions: [{name: v1, schema: {openAPIV3Schema: {properties: {status: {properties: {"+field+": {}}}}}}}]}")
		return j.Compute(parse(t, widget+text), status.Related{Definition: definition}, now)
	}
	is(status.Waiting, "", "no controller").check(t, judge(status.Judge{}, "phase", ""))
	is(status.Waiting, "", "no controller").check(t, judge(status.Judge{}, "parents", ""))
	is(status.Waiting, "", "readyReplicas is 0").check(t, judge(status.Judge{}, "readyReplicas", statusOf("replicas: 2")))
	is(status.Active, "").check(t, judge(status.Judge{}, "readyReplicas", statusOf("replicas: 0")))
	is(status.Active, "").check(t, judge(status.Judge{BasicRules: true}, "phase", ""))
}

func TestASuspendedResourceIsHeld(t *testing.T) {
	held := func(words ...string) want { return is(status.Waiting, status.ClassHeld, words...) }
	checkAll(t, widget, map[string]want{
		"spec: {suspend: true}, " + statusOf("observedGeneration: 1", conditions("Ready=True")): held("spec.suspend is true"),
		"spec: {paused: true}": held("spec.paused"),
		statusOf("phase: Paused, replicas: 3, readyReplicas: 0"):         held("status.phase is Paused", "!Replicas"),
		statusOf(conditions("Ready=False", "ReconciliationPaused=True")): held("ReconciliationPaused"),
		statusOf(conditions("Synced=False, reason: ReconcilePaused")):    held(),

		"spec: {suspend: true}, " + statusOf(conditions("Stalled=True")): is(status.Error, status.ClassStalled),
		"spec: {paused: false}, " + statusOf("phase: Paused"):            is(status.Waiting, ""),
		statusOf("observedGeneration: 1, phase: Paused"):                 is(status.Waiting, ""),
		statusOf("phase: Paused", conditions("Degraded=True")):           is(status.Error, ""),
		statusOf("members: [{state: Paused}]"):                           is(status.Waiting, ""),
		statusOf("phase: Stopped"):                                       is(status.Waiting, ""),
	})
}

func TestOperatorsThatBreakTheHabits(t *testing.T) {
	const rollout = "apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {generation: 2}, "
	aborted := conditions("Available=True", "Progressing=False, reason: RolloutAborted")
	atStep := func(pause string) string {
		return rollout + "spec: {strategy: {canary: {steps: [{setWeight: 5}, {pause: " + pause + "}]}}}, " +
			statusOf(`observedGeneration: "2", phase: Paused, currentStepIndex: 1, pauseConditions: [{reason: CanaryPauseStep}]`)
	}
	checkAll(t, "", map[string]want{
		rollout + statusOf(`observedGeneration: "2", message: analysis failed`, aborted): is(status.Error, status.ClassStalled, "analysis failed"),
		rollout + statusOf(`observedGeneration: "1"`, aborted):                           is(status.Waiting, ""),
		atStep("{}"):             is(status.Waiting, status.ClassHeld),
		atStep("{duration: 1m}"): is(status.Waiting, ""),

		"apiVersion: gloo.solo.io/v1, kind: Upstream, " + statusOf("state: 2, reason: no such host"): is(status.Error, "", "Rejected", "no such host"),
		"apiVersion: gloo.solo.io/v1, kind: Upstream, " + statusOf("state: 1"):                       is(status.Active, ""),
		"apiVersion: gloo.solo.io/v1, kind: Upstream, " + statusOf("state: 9"):                       is(status.Active, ""),
		"apiVersion: s3.services.k8s.aws/v1, kind: Bucket, " + statusOf("location: x"):               is(status.Waiting, "", "ACK.ResourceSynced"),
		"apiVersion: flink.apache.org/v1, kind: FlinkSessionJob, " + statusOf("state: RUNNING"):      is(status.Active, ""),
		"apiVersion: numaflow.numaproj.io/v1, kind: Pipeline, " + statusOf("phase: Paused"):          is(status.Active, "", "Paused"),

		"apiVersion: s3.aws.upbound.io/v1, kind: Bucket, spec: {forProvider: {}}, " + statusOf(conditions("Synced=True")):        is(status.Waiting, "", "Ready"),
		"apiVersion: aws.upbound.io/v1, kind: ProviderConfig, " + statusOf("users: 1"):                                           is(status.Active, ""),
		"apiVersion: kubevirt.io/v1, kind: VirtualMachine, spec: {runStrategy: Halted}, " + statusOf("printableStatus: Stopped"): is(status.Waiting, status.ClassHeld),
		"apiVersion: kubevirt.io/v1, kind: VirtualMachine, spec: {runStrategy: Always}, " + statusOf("printableStatus: Stopped"): is(status.Waiting, ""),
	})
}

func TestBasicRulesAndNodesReadOnlyTheAgreedConditions(t *testing.T) {
	troubled := "spec: {suspend: true}, " + statusOf("phase: Failed", conditions("Ready=True", "Synced=False"))
	is(status.Active, "").check(t, status.Judge{BasicRules: true}.Compute(parse(t, widget+troubled), status.Related{}, now))
	is(status.Active, "").check(t, status.Compute(parse(t, "apiVersion: v1, kind: Node, "+troubled), status.Related{}, now))
}

// Gadget is an embedder's own type.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            map[string]string `json:"status"`
}

func (g *Gadget) DeepCopyObject() runtime.Object { return new(*g) }

func TestAGroupInTheGlobalSchemeIsJudgedLikeAnyOther(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "registered.example.com", Version: "v1", Kind: "Gadget"}
	scheme.Scheme.AddKnownTypeWithName(kind, &Gadget{})
	typed := &Gadget{Status: map[string]string{"phase": "Failed"}}
	untyped := parse(t, "apiVersion: registered.example.com/v1, kind: Gadget, "+statusOf(conditions("Ready=False")))
	is(status.Error, "").check(t, status.Compute(typed, status.Related{}, now))
	is(status.Waiting, "").check(t, status.Compute(untyped, status.Related{}, now))

	own := func(*unstructured.Unstructured, time.Time) status.Report {
		return status.Report{Status: status.Blocked}
	}
	judge := status.Judge{Rules: map[schema.GroupKind]status.Rule{kind.GroupKind(): own}}
	is(status.Blocked, "").check(t, judge.Compute(typed, status.Related{}, now))
}
