package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

func TestWhichFailureIsNotTheRuns(t *testing.T) {
	workload := doc("Deployment.apps/web", "spec: {template: {spec: {serviceAccountName: runner, volumes: [{name: v, configMap: {name: files, optional: true}}]}}}")
	running, other := member(workload, "status: {observedGeneration: 1}"), doc("ConfigMap/other")
	fails := func(facts *plan.Snapshot) { facts.Troubles[idOf(workload)] = plan.Failing }
	hasOpenRun := func(failing ...string) func(*plan.Snapshot) {
		return func(facts *plan.Snapshot) {
			facts.Set.Runs.Open = []set.Run{{Digest: "another", IsUnrecorded: true, Failing: failing}}
		}
	}
	rows := map[string]row{}
	for name, c := range map[string]struct {
		queue       []tree.Object
		facts       func(*plan.Snapshot)
		isUntouched bool
	}{
		"the run changes another object": {live(workload, other), fails, true},
		"it was not failing":             {live(workload, other), nil, false},
		"the run changes it":             {live(edited(workload, "labels: {a: b}")), fails, false},
		"or its files":                   {live(workload, doc("ConfigMap/files")), fails, false},
		"or its account":                 {live(workload, doc("ServiceAccount/runner")), fails, false},
		"or files in another namespace":  {live(workload, doc("ConfigMap/far/files")), fails, true},
		"an open run has noted it":       {live(workload, other), hasOpenRun(set.KeyOf(idOf(workload), "")), true},
		"an open run may have caused it": {live(workload, other), hasOpenRun(), false},
	} {
		rows[name] = row{
			queue: applies(c.queue...), live: live(running), request: inSetWith(func(r *plan.Request) { r.Wait = true }), facts: c.facts,
			check: func(t *testing.T, d decided) {
				same(t, "it is untouched", d.object("web").IsUntouched, c.isUntouched)
				same(t, "it is noted", len(d.Release.Opening.Run.Failing) == 1, c.isUntouched)
			},
		}
	}
	runRows(t, rows)
}

func TestWhichOutdatedPodsAreNotTheRuns(t *testing.T) {
	db := func(strategy, image string) tree.Object {
		return withPods("StatefulSet.apps", "db", "updateStrategy: {"+strategy+"}, ", "containers: [{name: a, image: "+image+"}], volumes: [{name: v, configMap: {name: files}}]")
	}
	const onDelete = "type: OnDelete"
	fails := func(facts *plan.Snapshot) { facts.Troubles[idOf(db("", ""))] = plan.Failing }
	fix := func(isExcused bool, strategy string, facts func(*plan.Snapshot), more ...tree.Object) row {
		return row{
			queue: applies(append(more, db(strategy, "good"))...), live: live(member(db(strategy, "bad"), "status: {observedGeneration: 1}")),
			request: inSetWith(func(r *plan.Request) { r.Wait = true }), facts: facts,
			check: func(t *testing.T, d decided) {
				same(t, "its outdated pods are excused", d.object("db").LeavesOutdatedPods, isExcused)
				same(t, "all of it is", d.object("db").IsUntouched, false)
			},
		}
	}
	laterCall := fix(true, onDelete, leftOpen(t, fix(true, onDelete, fails), nil))
	laterCall.live = live(member(db(onDelete, "good"), "status: {observedGeneration: 2}"))
	renames := fix(true, onDelete, fails)
	renames.queue = applies(withPods("StatefulSet.apps", "db", "updateStrategy: {"+onDelete+"}, ", "containers: [{name: a, image: good}]"))
	renames.live = append(renames.live, member(doc("ConfigMap/files")), podOf("db", "volumes: [{name: v, configMap: {name: files}}]"))
	runRows(t, map[string]row{
		"if their files are only pruned after them": renames,
		"under OnDelete":                fix(true, onDelete, fails),
		"behind a partition":            fix(true, "rollingUpdate: {partition: 1}", fails),
		"in a later call":               laterCall,
		"not in a rolling update":       fix(false, "type: RollingUpdate", fails),
		"not if they were well":         fix(false, onDelete, nil),
		"not if their files change too": fix(false, onDelete, fails, doc("ConfigMap/files")),
	})
}
