package status_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/davit-k8s/davit/status"
)

const readyKey, failedKey = "davit-k8s.github.io/ready", "davit-k8s.github.io/failed"

func TestTheAnnotationsOverrideTheRules(t *testing.T) {
	const running, broken = "jsonpath={.status.phase}=Running", "jsonpath={.status.phase}=Broken"
	for name, c := range map[string]struct {
		ready, failed, status string
		want                  want
	}{
		"a condition that holds":      {"condition=synced", "", conditions("Synced=True", "Ready=False"), is(status.Active, "", "Synced is True")},
		"a condition that does not":   {"condition=Synced", "", conditions("Synced=False, message: later", "Ready=True"), is(status.Waiting, "", "Synced is False: later")},
		"an absent condition":         {"condition=Synced", "", conditions("Ready=True"), is(status.Waiting, "", "no condition Synced")},
		"a condition's status":        {"condition=Degraded=false", "", conditions("Degraded=False"), is(status.Active, "")},
		"a stale condition":           {"condition=Synced", "", conditions("Synced=True, observedGeneration: 1"), is(status.Waiting, "", "latest change")},
		"a path":                      {running, "", "phase: Running, error: ignored", is(status.Active, "")},
		"a path with another value":   {running, "", "phase: Ready", is(status.Waiting, "", "status.phase is Ready, not Running")},
		"a stale path":                {running, "", "phase: Running, observedGeneration: 1", is(status.Waiting, "")},
		"a path in quotes":            {"jsonpath='{.status.up}'=3", "", "up: 3", is(status.Active, "")},
		"a path that must exist":      {"jsonpath={.status.url}", "", "url: x", is(status.Active, "")},
		"a path that does not":        {"jsonpath=.status.url", "", "", is(status.Waiting, "", "status.url is not set")},
		"an index past the end":       {"jsonpath={.status.a[2]}", "", "a: [1]", is(status.Waiting, "")},
		"a filter":                    {`jsonpath={.status.conditions[?(@.type=="A")].status}=True`, "", conditions("A=True", "B=False"), is(status.Active, "")},
		"one of several is not ready": {"jsonpath={.status.a[*]}=up", "", "a: [up, down]", is(status.Waiting, "")},
		"existence":                   {"create", "", "phase: Failed", is(status.Active, "")},
		"a stall still counts":        {running, "", conditions("Stalled=True"), is(status.Error, status.ClassStalled, "not set", "Stalled")},
		"unless failed is declared":   {running, broken, conditions("Stalled=True"), is(status.Waiting, "")},
		"a failure of this spec":      {running, broken, "phase: Broken, observedGeneration: 2", is(status.Error, status.ClassFailed, "status.phase is Broken")},
		"a failure of some spec":      {running, broken, "phase: Broken", is(status.Error, status.ClassStalled)},
		"a failure of the last spec":  {running, broken, "phase: Broken, observedGeneration: 1", is(status.Waiting, "")},
		"one of several has failed":   {"", "jsonpath={.status.a[*]}=down", "a: [up, down]", is(status.Error, status.ClassStalled)},
		"failed wins over ready":      {"condition=A", "condition=B", conditions("A=True", "B=True, observedGeneration: 2"), is(status.Error, status.ClassFailed)},
		"failed alone":                {"", broken, conditions("Ready=True"), is(status.Active, "")},
		"all of several hold":         {"condition=A, " + running, "", "phase: Running, " + conditions("A=True"), is(status.Active, "", "A is True; status.phase is Running")},
		"two of three do not":         {"condition=A\ncondition=B\ncondition=C", "", conditions("A=True", "B=False"), is(status.Waiting, "", "B is False", "no condition C", "!A is")},
		"one of two is stale":         {"condition=A,condition=B", "", conditions("A=True", "B=True, observedGeneration: 1"), is(status.Waiting, "", "latest change")},
		"any failure is enough":       {running, "condition=A, " + broken, "phase: Broken, observedGeneration: 2", is(status.Error, status.ClassFailed, "Broken")},
		"no failure of several":       {running, "condition=A, " + broken, "phase: Running, " + conditions("A=False"), is(status.Active, "")},
		"a bad value":                 {"Synced", "", conditions("Ready=True"), is(status.Unknown, status.ClassFailed, "condition=TYPE")},
	} {
		t.Run(name, func(t *testing.T) {
			obj := parse(t, widget+statusOf(c.status))
			obj.SetAnnotations(map[string]string{readyKey: c.ready, failedKey: c.failed})
			c.want.check(t, status.Compute(obj, status.Related{}, now))
		})
	}
}

func TestTheGoFormWinsAndLeavesOtherObjectsAlone(t *testing.T) {
	obj := parse(t, widget+statusOf(conditions("A=True", "B=False")))
	obj.SetNamespace("ns")
	obj.SetName("w")
	obj.SetAnnotations(map[string]string{readyKey: "condition=B"})
	for id, want := range map[status.ObjectID]status.Status{
		{Group: "example.com", Kind: "Widget", Namespace: "ns", Name: "w"}:    status.Active,
		{Group: "example.com", Kind: "Widget", Name: "w"}:                     status.Active,
		{Group: "example.com", Kind: "Widget"}:                                status.Active,
		{Group: "example.com", Kind: "Widget", Namespace: "other", Name: "w"}: status.Waiting,
		{Group: "example.com", Kind: "Widget", Name: "other"}:                 status.Waiting,
		{Kind: "Widget", Name: "w"}:                                           status.Waiting,
	} {
		judge := status.Judge{Health: map[status.ObjectID]status.Health{id: {Ready: "condition=A"}}}
		if got := judge.Compute(obj, status.Related{}, now); got.Status != want {
			t.Errorf("with %+v: got %s, want %s", id, got.Status, want)
		}
	}
}

func TestATestOfABuiltInKind(t *testing.T) {
	p := pod("a", nil, crashing)
	p.Annotations = map[string]string{readyKey: "jsonpath={.status.phase}=Succeeded"}
	is(status.Error, status.ClassCrash, "not Succeeded", "boom").check(t, status.Compute(p, status.Related{}, now))

	set := &appsv1.ReplicaSet{ObjectMeta: meta("web-1", &appsv1.Deployment{ObjectMeta: meta("web", nil)})}
	set.Annotations = map[string]string{readyKey: "condition=Available"}
	set.Status = appsv1.ReplicaSetStatus{ObservedGeneration: 1, Replicas: 1, AvailableReplicas: 1}
	is(status.Active, "").check(t, status.Compute(set, status.Related{}, now))
}

func TestATestOfASecretShowsNoValue(t *testing.T) {
	for _, test := range []string{"jsonpath={.data.token}", "jsonpath={.data.token}=aHVudGVyMg==", "jsonpath={.data.token}=b3RoZXI=", "jsonpath={.data[0]}"} {
		secret := parse(t, "apiVersion: v1, kind: Secret, data: {token: aHVudGVyMg==}")
		secret.SetAnnotations(map[string]string{readyKey: test})
		got := status.Compute(secret, status.Related{}, now)
		is(got.Status, "", "data", "!aHVudGVy", "!b3RoZXI").check(t, got)
	}
}
