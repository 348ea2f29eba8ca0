package schema_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func TestIntent(t *testing.T) {
	for name, c := range map[string]struct {
		origin   schema.Origin
		in, want string
	}{
		"what an export carries along": {schema.Manifest,
			`{apiVersion: v1, kind: ConfigMap, status: {a: 1}, metadata: {name: a, uid: u, resourceVersion: "1", creationTimestamp: null, managedFields: [{}],
   labels: {applyset.kubernetes.io/part-of: x}, annotations: {record.davit-k8s.github.io/davit: x, kubectl.kubernetes.io/last-applied-configuration: x}}}`,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`},
		"stringData wins over data": {schema.Manifest,
			`{apiVersion: v1, kind: Secret, data: {a: eA==, b: eA==}, stringData: {a: z, c: null}}`, `{apiVersion: v1, kind: Secret, data: {a: eg==, b: eA==, c: ""}}`},
		"a manifest means its zeros": {schema.Manifest,
			`{apiVersion: v1, kind: Pod, spec: {hostNetwork: false, dnsPolicy: "", nodeSelector: null, volumes: [{name: v, emptyDir: {}}]}}`,
			`{apiVersion: v1, kind: Pod, spec: {hostNetwork: false, volumes: [{name: v, emptyDir: {}}]}}`},
		"a Go value means only those behind a pointer": {schema.GoValue,
			`{apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, serviceName: "", selector: null, updateStrategy: {}, template: {spec: {volumes: [{name: v, emptyDir: {}}]}}}}`,
			`{apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, template: {spec: {volumes: [{name: v, emptyDir: {}}]}}}}`},
		"a custom resource is taken as it is": {schema.Manifest,
			`{apiVersion: a.test/v1, kind: A, spec: {a: null, b: false, c: [], d: 9007199254740993}}`, `{apiVersion: a.test/v1, kind: A, spec: {a: null, b: false, c: [], d: 9007199254740993}}`},
	} {
		got, problems := schema.Intent(treetest.Parse(t, c.in), c.origin)
		if diff := cmp.Diff(treetest.Parse(t, c.want), got); diff != "" || problems != nil {
			t.Errorf("%s: %v\n%s", name, problems, diff)
		}
	}
}

func TestCheckNamesEachProblemAndNoValue(t *testing.T) {
	got := schema.Check(treetest.Parse(t, `{apiVersion: v1, kind: Pod, metadata: {labels: {a.test/b: 1}}, spec: {hostPID: "yes", priority: 5000000000, volume: [],
   containers: [{args: x, command: [null], resources: {limits: {cpu: 1e-999999999x, memory: 1GB}}}]}}`))
	want := []schema.Problem{
		{Field: "metadata.labels[a.test/b]", Message: "must be a string, not a number; put it in quotes"},
		{Field: "spec.containers[0].args", Message: "must be a list, not a string"},
		{Field: "spec.containers[0].command[0]", Message: "must be a string, not null"},
		{Field: "spec.containers[0].resources.limits[cpu]", Message: "must be a quantity such as 100m or 2Gi"},
		{Field: "spec.containers[0].resources.limits[memory]", Message: "must be a quantity such as 100m or 2Gi"},
		{Field: "spec.hostPID", Message: "must be true or false, not a string"},
		{Field: "spec.priority", Message: "must be a 32-bit integer"},
		{Field: "spec.volume", Message: "unknown field; did you mean volumes?", Unknown: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
