package plan_test

import (
	"errors"
	"testing"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/policy"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

func jobOf(name, image string, fields ...string) tree.Object {
	return edited(doc("Job.batch/"+name, "spec: {template: {spec: {containers: [{name: app, image: "+image+"}]}}}"), fields...)
}

func TestWhichObjectsAreMeant(t *testing.T) {
	newGadget, definition := doc("Gadget.new.test/one"), doc("CustomResourceDefinition.apiextensions.k8s.io/gadgets.new.test",
		"spec: {group: new.test, scope: Cluster, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true}]}")
	namespaceOf := func(name, want string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "the namespace", d.object(name).ID.Namespace, want) }
	}
	makesNamespace := plan.Request{CreateNamespace: true}
	runRows(t, map[string]row{
		"the run's namespace is the default": {queue: applies(stays), check: namespaceOf("stays", namespace)},
		"a cluster-scoped object has none":   {queue: applies(doc("ClusterThing.a.test/other/one")), check: namespaceOf("one", "")},
		"a CRD of the run gives the scope":   {queue: applies(newGadget, definition), check: namespaceOf("one", "")},
		"a kind that nothing installs":       {queue: applies(newGadget), refused: []string{"one: no kind Gadget"}},
		"Sync drops what is applied as well": {queue: append(applies(stays), synced(deletes(doc("ConfigMap/ns/stays")))...), want: []string{"apply stays"}},
		"two declarations that differ":       {queue: applies(stays, edited(stays, "data: {a: b}")), refused: []string{"stays: declared twice"}},
		"an absent namespace is made":        {queue: applies(stays), request: makesNamespace, want: []string{"apply ns", "apply stays"}},
		"one that exists is not":             {queue: applies(stays), request: makesNamespace, live: live(existing(doc("Namespace/ns"))), want: []string{"apply stays"}},
		"nor for a run that only deletes":    {queue: deletes(stays), request: makesNamespace, want: []string{"delete stays"}},
		"an empty run of a set":              {request: inSet, refused: []string{"set ns/app: nothing to apply"}},
		"the delete of a set with a queue":   {queue: applies(stays), request: inSetWith(func(r *plan.Request) { r.DeleteSet = true }), refused: []string{"set ns/app: an empty queue"}},
		"the set's own parent":               {queue: applies(doc("ConfigMap/davit-set-app")), request: inSet, refused: []string{"davit-set-app: bookkeeping"}},
		"a member of another set":            {queue: applies(stays), request: inSet, live: live(existing(stays, "labels: {applyset.kubernetes.io/part-of: rival}")), refused: []string{"stays: belongs to set rival"}},
		"an object that cannot be read": {
			queue: applies(stays), refused: []string{"stays: no answer"},
			facts: func(facts *plan.Snapshot) {
				facts.Objects[meta.MustBuiltin("", "ConfigMap").Ref(namespace, "stays")] = plan.Found{Err: errors.New("no answer")}
			},
		},
		"a kind that an earlier step may install": {
			queue: applies(stays, doc("ClusterThing.new.test/one", "annotations: {davit/step: '1'}")),
			check: func(t *testing.T, d decided) {
				same(t, "awaits", d.object("one").Awaits, "step 0 and its kind to be installed")
				next := decided{Plan: d.WithKinds([]meta.Kind{kindOf(d.object("one").ID.GroupKind())})}
				same(t, "the namespaces", []string{d.object("one").ID.Namespace, next.object("one").Directive.ID.Namespace}, []string{namespace, ""})
				same(t, "the wait", []bool{d.Operations.Has(plan.AwaitKind), next.Operations.Has(plan.AwaitKind)}, []bool{true, false})
			},
		},
	})
}

func TestPoliciesAndSteps(t *testing.T) {
	with := func(policies ...revision.Policy) plan.Request {
		return plan.Request{Declaring: revision.Options{Policies: policies}}
	}
	id, first := revision.ObjectID{Kind: "ConfigMap", Name: "stays"}, doc("Secret/first")
	runRows(t, map[string]row{
		"an option adds to the annotations": {
			queue:   applies(edited(stays, "annotations: {davit/step: '1', davit/after: Secret/first}"), first),
			request: with(revision.Policy{ID: id, Step: 2, After: revision.ObjectID{Group: "a.test", Kind: "Gadget", Name: "outside"}, Update: "recreate"}),
			check: func(t *testing.T, d decided) {
				o := d.object("stays")
				same(t, "the order", o.Order, plan.Order{Step: 2, HasStep: true, After: []meta.ID{idOf(first), idOf(doc("Gadget.a.test/outside"))}})
				same(t, "recreates", o.MayRecreate, true)
			},
		},
		"an option for nothing":           {queue: applies(first), request: with(revision.Policy{ID: id}), refused: []string{"a Policy names ConfigMap stays, which is not queued"}},
		"a bad option":                    {queue: applies(stays), request: with(revision.Policy{ID: id, Update: "sometimes"}), refused: []string{"stays: its Policy"}},
		"once without a set":              {queue: applies(jobOf("j", "a", "annotations: {davit/update: once}")), refused: []string{"j: only in a set"}},
		"after a kind that nothing makes": {queue: applies(edited(stays, "annotations: {davit/after: Typo.new.test/x}")), refused: []string{"stays: no kind Typo"}},
		"a prune goes by its live annotations": {
			queue: applies(stays), request: inSet, live: live(member(first, "annotations: {davit/step: '-3'}")),
			check: func(t *testing.T, d decided) { same(t, "the step", d.object("first").Step, -3) },
		},
		"or by an option that has outlasted the queue": {
			request: inSetWith(func(r *plan.Request) { r.DeleteSet, r.Declaring.Policies = true, []revision.Policy{{ID: id, Step: 4}} }), live: live(member(stays)),
			check: func(t *testing.T, d decided) { same(t, "the step", d.object("stays").Step, 4) },
		},
	})
}

func TestOwners(t *testing.T) {
	owner := revision.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: "stays", UID: "old"}
	rollback := func(liveOwner []tree.Object, refused ...string) row {
		request := inSetWith(func(r *plan.Request) { r.Replay, r.Declaring.Owners = replayOfFirst(claim), []revision.Owner{owner} })
		return row{queue: applies(claim), request: request, live: liveOwner, facts: withRevisions(1), refused: refused}
	}
	runRows(t, map[string]row{
		"an owner in the run is followed by its name": {
			queue: applies(stays, claim), request: plan.Request{Declaring: revision.Options{Owners: []revision.Owner{owner}}}, live: live(existing(stays)),
			check: func(t *testing.T, d decided) {
				same(t, "successors", d.Successors, []plan.Successor{{ID: idOf(stays), UID: "old", Now: "stays"}})
				same(t, "its UID", d.Shape.Owners[0].UID, "stays")
			},
		},
		"a revision's owner is there":       rollback(live(existing(stays, "uid: old"))),
		"a revision's owner was made again": rollback(live(existing(stays)), "its owner ConfigMap ns/stays has been deleted or replaced, so the garbage collector would delete what it owns"),
	})
}

func TestRunningOnce(t *testing.T) {
	const once = "annotations: {davit/update: once}"
	declared, other := jobOf("j", "new", once), jobOf("j", "old", once)
	condition := func(kind string) string { return "status: {conditions: [{type: " + kind + ", status: 'True'}]}" }
	first, _ := row{queue: applies(declared), request: inSet}.decide()
	remembered := func(facts *plan.Snapshot) {
		facts.Set.Succeeded = set.Succeeded{}.With(idOf(declared), first.object("j").SpecDigest)
	}
	admitted := func(facts *plan.Snapshot) { facts.Patched[idOf(declared)] = member(other) }
	becomes := func(job tree.Object, facts func(*plan.Snapshot), update policy.Update, hasRunBefore bool) row {
		r := row{queue: applies(declared), request: inSet, facts: facts, check: func(t *testing.T, d decided) {
			same(t, "update", d.object("j").Update, update)
			same(t, "has run before", d.object("j").HasRunBefore(), hasRunBefore)
			same(t, "may be created", !d.object("j").Directive.MustExist, !d.object("j").HasSucceeded)
		}}
		if job != nil {
			r.live = live(job)
		}
		return r
	}
	const going = "deletionTimestamp: '2026-01-01T00:00:00Z'"
	runRows(t, map[string]row{
		"a new one is created":                    becomes(nil, nil, "", false),
		"one that runs goes on":                   becomes(member(declared), nil, "", false),
		"one that has failed starts anew":         becomes(member(declared, condition("Failed")), nil, policy.Always, false),
		"one that is going starts anew":           becomes(member(declared, going), nil, policy.Always, false),
		"one of another spec starts anew":         becomes(member(other, condition("Complete")), nil, policy.Always, false),
		"unless admission has made that spec":     becomes(member(other), admitted, "", false),
		"one that has succeeded and gone":         becomes(nil, remembered, "", true),
		"one that has succeeded and is going":     becomes(member(declared, going), remembered, "", true),
		"one that has succeeded and stays":        becomes(member(declared, condition("Complete")), remembered, "", false),
		"a later one is left alone by a rollback": becomes(member(other, condition("Complete")), remembered, policy.Never, false),
	})
}

func TestAutoscalers(t *testing.T) {
	workload := doc(web, "spec: {replicas: 1}")
	autoscaler := doc("HorizontalPodAutoscaler.autoscaling/web", "spec: {scaleTargetRef: {kind: Deployment, name: web}}")
	warns := func(queue []plan.Declaration, live []tree.Object, warns bool) row {
		return row{queue: queue, live: live, check: func(t *testing.T, d decided) {
			same(t, "warned", len(d.Objects[0].Warnings) > 0, warns)
		}}
	}
	runRows(t, map[string]row{
		"none":                   warns(applies(workload), nil, false),
		"one in the run":         warns(applies(workload, autoscaler), nil, true),
		"replicas are ignored":   warns(applies(edited(workload, "annotations: {davit/ignore: spec.replicas}"), autoscaler), nil, false),
		"it is another kind's":   warns(applies(doc("StatefulSet.apps/web", "spec: {replicas: 1}"), autoscaler), nil, false),
		"one that has scaled it": warns(applies(workload), live(existing(workload, "managedFields: [{manager: kube-controller-manager, subresource: scale}]")), true),
	})
}

func TestSchemas(t *testing.T) {
	definition := func(property string, fields ...string) tree.Object {
		return edited(doc(crd, "spec: {group: a.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, "+
			"schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+property+": {type: string}}}}}}}]}"), fields...)
	}
	usesB, wide := doc(gadget, "spec: {b: x}"), live(existing(definition("b")))
	misspelt := applies(doc("ConfigMap/c", "dtaa: {}"))
	misspelt[0].UnknownFields = []string{"dtaa"}
	runRows(t, map[string]row{
		"the cluster's CRD lacks the field":    {queue: applies(usesB, stays), live: live(existing(definition("a"))), refused: []string{"one: spec.b"}},
		"a batch of one is left to the server": {queue: applies(usesB), live: live(existing(definition("a")))},
		"the run's CRD drops the field":        {queue: applies(usesB, definition("a")), live: wide, refused: []string{"one: spec.b"}},
		"that CRD is never updated":            {queue: applies(usesB, definition("a", "annotations: {davit/update: never}")), live: wide},
		"its versions are ignored":             {queue: applies(usesB, definition("a", "annotations: {davit/ignore: spec.versions}")), live: wide},
		"an unchanged resource costs no read": {
			queue: applies(usesB, stays), live: live(storedBy(goal.Directive{}, usesB)),
			check: func(t *testing.T, d decided) { same(t, "asked", wasAsked[plan.AskObjects](d), false) },
		},
		"a pruned resource knows its CRD, for the undo": {
			queue: applies(definition("a")), request: inSet, live: live(existing(definition("b")), member(usesB)),
			check: func(t *testing.T, d decided) { same(t, "its CRD", d.object("one").Definition, idOf(doc(crd))) },
		},
		"a field that only a newer server knows": {queue: misspelt},
		"a field that the server does not know": {
			queue: misspelt, refused: []string{"c: dtaa"},
			facts: func(facts *plan.Snapshot) { facts.UnknownFields[idOf(misspelt[0].Intent)] = []string{"dtaa"} },
		},
	})
}

func TestWrappers(t *testing.T) {
	isIdle := func(canDryRun, want bool) row {
		queue := applies(stays)
		queue[0].Origin, queue[0].CanDryRun = plan.Wrapped, canDryRun
		return row{
			queue: queue, request: inSet, live: live(member(edited(stays, "data: {added: by the wrapper}"))),
			check: func(t *testing.T, d decided) { same(t, "idle", d.IsIdle, want) },
		}
	}
	runRows(t, map[string]row{
		"one that has a dry run is asked": isIdle(true, true),
		"any other is taken at its word":  isIdle(false, false),
		"a foreign resource is deleted under its whole name": {
			queue:   append(foreign(applies(doc(gadget))), foreign(deletes(existing(doc(gadget))))...),
			refused: []string{"one: is applied and then deleted"},
		},
	})
}
