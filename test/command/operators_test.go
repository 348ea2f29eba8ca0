package command_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// operated is a custom resource whose operator the test plays.
type operated struct {
	*Story
	manifest, name string
}

// operate defines a kind with a status, and creates one object of it.
func operate(t *testing.T, group, kind string) operated {
	t.Helper()
	s, plural := New(t), strings.ToLower(kind)+"s"
	s.Apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in for a test"}},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: %[4]s}}]}}`, plural, group, kind, AnySpec))
	o := operated{s, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: demo}, spec: {replicas: 1}}", group, kind), plural + "." + group + "/demo"}
	s.Apply(o.manifest)
	return o
}

func (o operated) report(status string) {
	o.Patch(o.name, types.MergePatchType, "status: "+status, "status")
}

func TestAWaitFailsWhileAnOperatorReportsTrouble(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ group, kind, bad, good, words string }{
		"a managed resource whose change was refused": {
			"s3.aws.upbound.io", "Bucket",
			`{conditions: [{type: Ready, status: "True"}, {type: Synced, status: "False", reason: ReconcileError, message: update refused}]}`,
			`{conditions: [{type: Ready, status: "True"}, {type: Synced, status: "True", reason: ReconcileSuccess}]}`,
			"Synced is False: update refused",
		},
		"a gateway that is not programmed": {
			"gateway.networking.k8s.io", "Gateway",
			`{conditions: [{type: Accepted, status: "True", observedGeneration: 1}, {type: Programmed, status: "False", reason: AddressNotAssigned, observedGeneration: 1}]}`,
			`{conditions: [{type: Accepted, status: "True", observedGeneration: 1}, {type: Programmed, status: "True", observedGeneration: 1}]}`,
			"AddressNotAssigned: Programmed is False",
		},
		"an aborted rollout whose old pods are available": {
			"argoproj.io", "Rollout",
			`{observedGeneration: "1", phase: Degraded, message: the update was aborted, conditions: [{type: Available, status: "True"},
  {type: Healthy, status: "False", reason: RolloutHealthy}, {type: Progressing, status: "False", reason: RolloutAborted}]}`,
			`{phase: Healthy, message: null, conditions: [{type: Available, status: "True"},
  {type: Healthy, status: "True", reason: RolloutHealthy}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`,
			"the update was aborted",
		},
		"a Kafka whose only condition is NotReady": {
			"kafka.strimzi.io", "Kafka",
			`{observedGeneration: 1, conditions: [{type: NotReady, status: "True", reason: Creating}]}`,
			`{conditions: [{type: Ready, status: "True", reason: Ready}]}`,
			"Creating: NotReady is True",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := operate(t, c.group, c.kind)
			path := file(t, o.Story, o.manifest)
			o.report(c.bad)
			if r := davit(t, o.Story, 1, "status", "-f", path); !strings.Contains(r.Stdout, c.words) {
				t.Errorf("want %q:\n%s", c.words, r)
			}
			davit(t, o.Story, 1, "apply", "-f", path, "--wait", "--timeout", "2s")
			davit(t, o.Story, 0, "apply", "-f", path, "--wait", "--basic-rules")
			davit(t, o.Story, 0, "status", "-f", path, "--basic-rules")
			o.report(c.good)
			davit(t, o.Story, 0, "apply", "-f", path, "--wait")
		})
	}
}

func TestAGuessNeverEndsAWaitButADeclaredFailureDoes(t *testing.T) {
	t.Parallel()
	o := operate(t, "$NS.test", "Engine")
	o.report(`{phase: Failed, message: out of fuel, conditions: [{type: Degraded, status: "True"}]}`)
	_, err := o.Try(o.manifest, applier.Wait(true), applier.Timeout(2*time.Second), applier.WithWaitOption(resources.Grace{}))
	if !jujuerrors.Is(err, jujuerrors.Timeout) {
		t.Errorf("with no grace at all, want a timeout; got %v", err)
	}

	engine := resources.ID{Group: o.Expand("$NS.test"), Kind: "Engine", Name: "demo"}
	o.Quietly(func() {
		_, err = o.Try(o.manifest, applier.Wait(true), applier.WithWaitOption(resources.Health{ID: engine, Ready: "condition=Degraded"}))
		Must(t, err)
	})

	annotated := WithMetadata(o.manifest, `annotations: {davit-k8s.github.io/failed: "jsonpath={.status.phase}=Failed"}`)
	_, err = o.Try(annotated, applier.Wait(true), applier.Timeout(harness.Timeout), applier.WithWaitOption(resources.Grace{}))
	if !jujuerrors.Is(err, resources.ErrStuck) {
		t.Errorf("want a wait that is stuck; got %v", err)
	}
	Mentions(t, err, "status.phase is Failed")
}

func TestASuspendedResourceEndsItsWaitWithANote(t *testing.T) {
	t.Parallel()
	o := operate(t, "$NS.test", "Mirror")
	o.report(`{observedGeneration: 1, conditions: [{type: Ready, status: "False"}]}`)
	r := davit(t, o.Story, 0, "apply", "--wait", "-f", file(t, o.Story, strings.Replace(o.manifest, "replicas: 1", "suspend: true", 1)))
	if !strings.Contains(r.Stdout+r.Stderr, "spec.suspend is true") {
		t.Error(r)
	}
}

func TestABadTestOfHealthIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Quietly(func() {
		_, err := s.Try(Join(ConfigMap("a", ""), WithMetadata(ConfigMap("b", ""), "annotations: {davit-k8s.github.io/ready: Synced}")))
		Mentions(t, err, "ConfigMap", "b: ", "davit-k8s.github.io/ready", "condition=TYPE")
		_, err = s.Try(ConfigMap("a", ""), applier.WithWaitOption(resources.Health{ID: resources.ID{Kind: "ConfigMap", Name: "a"}, Failed: "jsonpath={.a"}))
		Mentions(t, err, "ConfigMap a", "failed", "malformed")
	})
}
