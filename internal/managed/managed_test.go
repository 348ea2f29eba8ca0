package managed_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/managed/managedtest"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/tree/treetest"
)

func pod(t *testing.T, container string) tree.Object {
	t.Helper()
	return treetest.Parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, "+container+"}]}}")
}

// edit is an update of live's spec.
func edit(t *testing.T, live tree.Object, container, manager string) tree.Object {
	t.Helper()
	return managedtest.Update(t, live, tree.With(live, pod(t, container)["spec"], "spec"), manager)
}

func ownership(obj tree.Object) map[string][]string {
	owned := map[string][]string{}
	for _, e := range managed.Of(obj) {
		for path := range e.Fields().All() {
			owned[e.Manager] = append(owned[e.Manager], managed.Name(path))
		}
	}
	return owned
}

func TestWhatAWriteTakesFromAnApplier(t *testing.T) {
	const app = "spec.containers[name=app]"
	live := managedtest.Apply(t, nil, pod(t, "image: a, args: [x], env: [{name: A, value: a}], resources: {}"), "helm")
	for name, c := range map[string]struct {
		target       string
		lost, atRisk []string
	}{
		"an addition":           {"image: a, args: [x], env: [{name: A, value: a}, {name: B}], resources: {}, tty: true", nil, nil},
		"a value and a list":    {"image: b, args: [x, z], env: [{name: A, value: a}], resources: {}", []string{app + ".args", app + ".image"}, []string{app + ".args", app + ".image"}},
		"an entry, named once":  {"image: a, args: [x], resources: {}", []string{app + ".env[name=A]"}, []string{app + ".env[name=A]"}},
		"an empty struct fills": {"image: a, args: [x], env: [{name: A, value: a}], resources: {limits: {cpu: '1'}}", nil, []string{app + ".resources"}},
	} {
		after, appliers := edit(t, live, c.target, "davit"), managed.Of(live).Appliers("davit")
		if diff := cmp.Diff(c.lost, managed.Lost(appliers, live, after).Fields); diff != "" {
			t.Errorf("%s, lost:\n%s", name, diff)
		}
		if diff := cmp.Diff(c.atRisk, managed.AtRisk(appliers, live, after).Fields); diff != "" {
			t.Errorf("%s, at risk:\n%s", name, diff)
		}
	}
}

func TestWhatSomeoneHasWrittenAndAReadHides(t *testing.T) {
	const app = "spec.containers[name=app]"
	earlier := managedtest.Update(t, nil, pod(t, "image: a, workingDir: /a"), "davit")
	for name, c := range map[string]struct {
		written, shown string
		want           []string
	}{
		"a field that shows":               {"image: b, workingDir: /a, tty: true", "image: b, workingDir: /a, tty: true", nil},
		"a hidden field that is as it was": {"image: b, workingDir: /a", "image: b", nil},
		"a hidden field that is changed":   {"image: a, workingDir: /b", "image: a", []string{app + ".workingDir"}},
		"a hidden field that is new":       {"image: a, workingDir: /a, tty: true", "image: a", []string{app + ".tty"}},
	} {
		later := tree.With(edit(t, earlier, c.written, "other"), pod(t, c.shown)["spec"], "spec")
		if diff := cmp.Diff(c.want, managed.Hidden(earlier, later).Fields); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestOwnershipReturnsAfterARevert(t *testing.T) {
	const old = "image: a, tty: true, env: [{name: A, value: a}]"
	before := managedtest.Apply(t, nil, pod(t, old), "helm")
	after := edit(t, before, "image: b, tty: false, env: [{name: B}]", "davit")

	reverted := edit(t, after, old, "davit")
	returned, changed := managed.Returned(before, after, reverted, "davit")
	live := managedtest.Update(t, reverted, returned.Store(reverted), "davit")
	if diff := cmp.Diff(ownership(before), ownership(live)); diff != "" || !changed {
		t.Errorf("changed %t (-want +got):\n%s", changed, diff)
	}
	if _, again := managed.Returned(before, after, live, "davit"); again {
		t.Error("a second return has more to do")
	}

	for _, image := range []string{"a", "c"} {
		theirs := edit(t, after, "image: "+image+", tty: false, env: [{name: B}]", "other")
		reverted = edit(t, theirs, "image: "+image+", tty: true, env: [{name: A, value: a}]", "davit")
		returned, _ = managed.Returned(before, after, reverted, "davit")
		app := returned.Appliers("davit").Owned().At("spec", "containers").Entry(tree.Object{"name": "app"})
		if app.Field("image").Self || !app.Field("tty").Self {
			t.Errorf("after another writer set image %s: %v", image, ownership(returned.Store(reverted)))
		}
	}
}

func TestOwnershipReturnsToARestoredObject(t *testing.T) {
	before := managedtest.Apply(t, nil, pod(t, "image: a"), "helm")
	restored := managedtest.Update(t, nil, pod(t, "image: a"), "davit")
	returned, _ := managed.Returned(before, nil, restored, "davit")
	if diff := cmp.Diff(ownership(before), ownership(returned.Store(restored))); diff != "" {
		t.Error(diff)
	}
}

func TestAClaimIsGivenUpInAnUndo(t *testing.T) {
	before := managedtest.Apply(t, nil, pod(t, "image: a"), "helm")
	entries := managed.Of(before)
	after := entries.Add(managed.ID{Manager: "davit", APIVersion: "v1"}, entries.Fields()).Store(before)
	returned, _ := managed.Returned(before, after, after, "davit")
	if diff := cmp.Diff(ownership(before), ownership(returned.Store(after))); diff != "" {
		t.Error(diff)
	}
}

func TestAnObjectOfOneManagerNeedsNoReturn(t *testing.T) {
	before := managedtest.Update(t, nil, pod(t, "image: a"), "davit")
	after := edit(t, before, "image: b, tty: true", "davit")
	if _, changed := managed.Returned(before, after, edit(t, after, "image: a", "davit"), "davit"); changed {
		t.Error("it would cost a write")
	}
}

func TestAnObjectWithNoOwnerLeftGivesNoConflict(t *testing.T) {
	live := managedtest.Update(t, nil, pod(t, "image: a"), "davit")
	live = managedtest.Update(t, live, managed.Entries{}.Store(live), "davit")
	live = managedtest.Apply(t, live, pod(t, "image: b"), "kubectl")
	if owned := ownership(live); owned["davit"] != nil || owned["kubectl"] == nil {
		t.Errorf("owners: %v", owned)
	}
}

func TestKeepPutsBackOnlyWhatIsOwned(t *testing.T) {
	live := managedtest.Apply(t, nil, pod(t, "tty: true, ports: [{containerPort: 1, protocol: TCP, name: a}], env: [{name: A, value: a}]"), "other")
	owned := managed.Of(live).Owned().Field("spec")
	live = edit(t, live, "image: x, tty: true, ports: [{containerPort: 1, protocol: TCP, name: a}], env: [{name: A, value: a}, {name: B}]", "davit")
	got := owned.Keep(pod(t, "ports: [{containerPort: 1}], env: [{name: C}]")["spec"], live["spec"])
	want := pod(t, "tty: true, ports: [{containerPort: 1, protocol: TCP, name: a}], env: [{name: C}, {name: A, value: a}]")["spec"]
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestADamagedEntryOwnsNothing(t *testing.T) {
	obj := treetest.Parse(t, "{metadata: {managedFields: [{manager: a, operation: Apply, fieldsV1: {'k:{': {}}}, {manager: b}]}}")
	if managed.Of(obj).Owned().Any() {
		t.Error("something is owned")
	}
}

func TestOwnsAgreesWithTheParsedFields(t *testing.T) {
	entries := managed.Of(treetest.Parse(t, `{metadata: {managedFields: [
		{manager: a, operation: Update, fieldsV1: {"f:metadata": {"f:annotations": {".": {}, "f:a.b/c": {}}}}},
		{manager: b, operation: Apply, fieldsV1: {"f:spec": {"f:selector": {}, "f:template": {"f:spec": {"f:hostname": {}}}}}}]}}`))
	for _, tc := range []struct {
		names []string
		want  bool
	}{
		{[]string{"metadata", "annotations", "a.b/c"}, true},
		{[]string{"metadata", "annotations", "other"}, false},
		{[]string{"spec", "template"}, true},
		{[]string{"spec", "selector", "matchLabels"}, false},
		{[]string{"status"}, false},
	} {
		if got, parsed := entries.Owns(tc.names...), entries.Owned().At(tc.names...).Any(); got != tc.want || parsed != tc.want {
			t.Errorf("%v: Owns says %t and the parsed fields say %t, want %t", tc.names, got, parsed, tc.want)
		}
	}
}
