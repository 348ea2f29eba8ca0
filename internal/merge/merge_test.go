package merge_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

// container returns a pod template with the fields of its one container.
func container(t *testing.T, fields string) tree.Object {
	t.Helper()
	return treetest.Parse(t, "{apiVersion: v1, kind: PodTemplate, metadata: {name: p}, template: {spec: {containers: [{name: app, "+fields+"}]}}}")
}

// The names in a record are a stored format: a change here makes later releases miss what earlier ones declared.
func TestRecordNamesAreGolden(t *testing.T) {
	for intent, want := range map[string]string{
		`{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ns, labels: {a: b}, finalizers: [a.test/f]}, spec: {containers: [{name: app, args: [x],
          env: [{name: A, value: secret}, {name: A}, {name: "a,#"}], ports: [{containerPort: 53, name: dns}, {containerPort: 53, protocol: UDP}], envFrom: [{prefix: x}]}]}}`: `{"v":1,"fields":{"metadata":{"finalizers":{"=a.test/f":{}},"labels":{"a":{}}},"spec":{"containers":{"name=app":{"args":{},` +
			`"env":{"name=\"a,#\"":{},"name=A":{"value":{}},"name=A#2":{}},"envFrom":{"#8P5i0JMrN_Y":{}},` +
			`"ports":{"#=dns":{},"containerPort=53,protocol=TCP":{"name":{}},"containerPort=53,protocol=UDP":{}}}}}}}`,
		`{apiVersion: a.test/v1, kind: A, metadata: {name: a}, spec: {none: null, list: [{name: one, b: [1, null]}]}}`: `{"v":1,"fields":{"spec":{"list":{"#S1faZIJ3pXJ":{},"name=one":{}},"none":{"#null":{}}}}}`,
	} {
		if got := tree.Annotation(merge.Declare(treetest.Parse(t, intent), "davit").Fresh(), record.Key("davit")); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestFieldsNewerThanTheTypesSurvive(t *testing.T) {
	first := merge.Declare(container(t, "image: a, future: {a: 1, b: 1}, quiet: false"), "davit")
	live := container(t, "image: a, future: {a: 1, b: 1, theirs: 1}, alien: [{x: 1}]")
	live["metadata"] = first.Fresh()["metadata"]
	if result, err := first.Merge(live, merge.Options{}); result.Changed || err != nil {
		t.Errorf("a repeat: changed %t, %v", result.Changed, err)
	}
	result, err := merge.Declare(container(t, "image: b, future: {a: 2}"), "davit").Merge(live, merge.Options{})
	if diff := cmp.Diff(container(t, "image: b, future: {a: 2, theirs: 1}, alien: [{x: 1}]")["template"], result.Target["template"]); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestReplaying(t *testing.T) {
	const a, b, f = "{name: A}", "{name: B}", "{name: F}"
	env := func(entries string) string { return "env: [" + entries + "]" }
	for name, c := range map[string]struct {
		replay                   func(x, y, z tree.Object) tree.Object
		base, edited, onto, want string
	}{
		"an edit leaves others' entries":      {merge.Replay, env(a), env(a + "," + b), env(f + "," + a), env(f + "," + a + "," + b)},
		"an edit keeps others' order":         {merge.Replay, env(a + "," + b), "image: x, " + env(a+","+b), env(b + "," + a), "image: x, " + env(b+","+a)},
		"an edit leaves others' removals":     {merge.Replay, env(a + "," + b), env(a + "," + b + "," + f), env(b), env(b + "," + f)},
		"the last entry leaves":               {merge.Replay, env(a), "image: x", env(a + "," + f), "image: x, " + env(f)},
		"defaults do not become intent":       {merge.Extend, "image: a, tty: true, readinessProbe: {periodSeconds: 1, timeoutSeconds: 1}", "image: a, tty: true, readinessProbe: {periodSeconds: 2, timeoutSeconds: 1}", "image: a", "image: a, readinessProbe: {periodSeconds: 2}"},
		"nor do others' entries":              {merge.Extend, env(a + "," + f), env(a + "," + f + "," + b), env(a), env(a + "," + b)},
		"a revert restores order":             {merge.Revert, env(a + "," + b), env(b + "," + a), env(b + "," + f + "," + a), env(a + "," + f + "," + b)},
		"a revert restores a removed entry":   {merge.Revert, env(a + "," + b), env(b), env(b + "," + f), env(a + "," + b + "," + f)},
		"a revert yields to a later value":    {merge.Revert, "image: a, tty: true", "image: b", "image: c", "image: c, tty: true"},
		"a revert yields to a later removal":  {merge.Revert, "image: a, workingDir: a", "image: a, workingDir: b", "image: a", "image: a"},
		"a revert yields to another's arm":    {merge.Revert, env("{name: A, value: a}"), env(a), env("{name: A, valueFrom: {fieldRef: {}}}"), env("{name: A, valueFrom: {fieldRef: {}}}")},
		"a revert removes an extended struct": {merge.Revert, "image: a", "image: a, readinessProbe: {periodSeconds: 1}", "image: a, readinessProbe: {periodSeconds: 1, timeoutSeconds: 9}", "image: a"},
	} {
		base, edited, onto := container(t, c.base), container(t, c.edited), container(t, c.onto)
		untouched := fmt.Sprint(base, edited, onto)
		if diff := cmp.Diff(container(t, c.want), c.replay(base, edited, onto)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if fmt.Sprint(base, edited, onto) != untouched {
			t.Errorf("%s changed its input", name)
		}
	}
}

func TestConflicts(t *testing.T) {
	const path = "template.spec.containers[name=app]"
	for name, c := range map[string]struct {
		read, fresh, target string
		want                []string
	}{
		"other fields":             {"image: a", "image: a, tty: true", "image: b, tty: true", nil},
		"other entries":            {"image: a", "env: [{name: F}]", "env: [{name: F}, {name: A}]", nil},
		"the same field":           {"image: a", "image: c", "image: b", []string{path + ".image"}},
		"an edit of what we drop":  {"env: [{name: A, value: a}]", "env: [{name: A, value: b}]", "env: []", []string{path + ".env[name=A].value"}},
		"a removal of what we set": {"image: a", "tty: true", "image: a, tty: true", []string{path + ".image"}},
		"the same quantity":        {"tty: true", "resources: {limits: {cpu: '1'}}", "resources: {limits: {cpu: 1000m}}", nil},
	} {
		got := merge.Fields(merge.Conflicts(container(t, c.read), container(t, c.fresh), container(t, c.target)))
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
