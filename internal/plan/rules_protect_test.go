package plan_test

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

var rival, _ = set.New("rival", namespace)

func ofRival(obj tree.Object) tree.Object {
	return storedBy(goal.Directive{Set: rival, Membership: goal.Join}, obj)
}

func withPods(kind, name, spec, pod string) tree.Object {
	return doc(kind+"/"+name, "spec: {"+spec+"template: {spec: {"+pod+"}}}")
}

func podOf(name, spec string, fields ...string) tree.Object {
	controller := fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: %s, uid: %[1]s, controller: true}]", name)
	return existing(doc("Pod/"+name+"-0", controller, "spec: {"+spec+"}"), fields...)
}

func TestEveryJudgedDeleteKeepsForEveryMark(t *testing.T) {
	left := doc("Secret/left")
	ways := map[string]struct {
		row
		verb string
	}{
		"a prune":     {row{queue: applies(stays), request: inSet}, "keep"},
		"Sync":        {row{queue: append(applies(stays), synced(deletes(left))...), request: inSet}, "keep"},
		"a teardown":  {row{queue: deletes(stays, left), request: plan.Request{Teardown: true}}, "keep"},
		"a set's end": {row{request: inSetWith(func(r *plan.Request) { r.DeleteSet = true })}, "disown"},
		"a rollback":  {row{queue: applies(stays), facts: withRevisions(1), request: inSetWith(func(r *plan.Request) { r.Replay = replayOfFirst(stays) })}, "keep"},
		"by name":     {row{queue: append(applies(stays), deletes(left)...), request: inSet}, "delete"},
	}
	rows := map[string]row{}
	for way, w := range ways {
		for _, mark := range []string{
			"annotations: {davit/keep: 'True'}", "annotations: {davit/shared: 'true'}", "annotations: {helm.sh/resource-policy: ' Keep '}",
			"annotations: {argocd.argoproj.io/sync-options: 'Validate=false, Prune=false'}", "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}",
			"annotations: {kapp.k14s.io/delete-strategy: orphan}",
		} {
			r := w.row
			r.live = live(member(stays), member(left, mark))
			r.check = func(t *testing.T, d decided) { same(t, "verb", string(d.object("left").Verb), w.verb) }
			rows[way+", "+mark] = r
		}
	}
	runRows(t, rows)
}

func TestWhatElseIsNeverDeleted(t *testing.T) {
	teardown, endOfSet := plan.Request{Teardown: true}, inSetWith(func(r *plan.Request) { r.DeleteSet = true })
	a, b, c := doc("Secret/a"), doc("Secret/b"), doc("Secret/c")
	const shared, kept, hook = "annotations: {davit/shared: 'true'}", "annotations: {helm.sh/resource-policy: keep}", "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}"
	project := doc("ClusterProject.openshift.test/alias")
	operator, definition := withPods("Deployment.apps", "operator", "", ""), doc(crd)
	mayLoseData := inSetWith(func(r *plan.Request) { r.DeleteSet, r.AllowDataLoss = true, true })
	runRows(t, map[string]row{
		"what a file declares as kept": {queue: deletes(edited(a, "annotations: {davit/keep: 'true'}")), request: teardown, live: live(existing(a)), want: []string{"keep a: keep"}},
		"the member of another set in a file": {
			queue: deletes(a, b, c), request: teardown, live: live(member(a), member(b), ofRival(c)), want: []string{"delete a", "delete b", "keep c: set ns/rival"},
			check: func(t *testing.T, d decided) { same(t, "emptied", d.Emptied, app) },
		},
		"either of two sets in a file":   {queue: deletes(a, b), request: teardown, live: live(member(a), ofRival(b)), refused: []string{"the objects belong to the sets ns/app, ns/rival, and to none of them for the most part; delete each set by its name"}},
		"one that a set's queue names":   {queue: append(applies(stays), deletes(a)...), request: inSet, live: live(ofRival(a)), want: []string{"apply stays", "keep a: set ns/rival"}},
		"an alias of what is applied":    {queue: applies(stays), request: inSet, live: live(member(stays), member(project, "uid: stays")), want: []string{"apply stays"}},
		"an alias of what is pruned too": {queue: applies(stays), request: inSet, live: live(member(a), member(project, "uid: a")), want: []string{"apply stays", "prune a"}},
		"the Namespace default": {
			queue: applies(stays), request: inSet, live: live(member(doc("Namespace/default"))), want: []string{"apply stays", "disown default: never deletes it"},
			check: func(t *testing.T, d decided) { same(t, "released", d.object("default").IsReleased(), true) },
		},
		"but what a pruned member controls goes": {request: endOfSet, live: live(member(a), member(b, ownedByA("Secret", "a", ", controller: true"))), want: []string{"prune a", "prune b"}},
		"unless that member is kept": {
			queue: applies(stays), request: inSet, live: live(member(a, "annotations: {davit/keep: 'true'}"), member(b, ownedByA("Secret", "a", ", controller: true"))),
			want: []string{"apply stays", "keep a: keep", "keep b: Secret a controls it"},
		},
		"the CRD of another set's member": {request: mayLoseData, live: live(member(definition), ofRival(doc(gadget))), want: []string{"disown gadgets.a.test: Gadget ns/one, and it belongs to set ns/rival"}},
		"an operator before its objects": {
			request: mayLoseData, live: live(member(operator), member(definition), tree.With(existing(doc(gadget)), []any{"a.test/x"}, "metadata", "finalizers")),
			check: func(t *testing.T, d decided) {
				ranks := plan.Ranks(d.Objects, d.Ordering)
				same(t, "the object comes first", d.Objects[2].Verb == plan.Delete && ranks[2] < min(ranks[0], ranks[1]), true)
			},
		},
		"a shared object that is to be replaced": {
			queue: append(deletes(a), applies(a)...), live: live(existing(a, shared)), refused: []string{"a: it is shared"},
		},
		"unless the run ends its sharing": {
			queue: append(deletes(a), applies(edited(a, "annotations: {davit/shared: 'false'}"))...), live: live(existing(a, shared)), want: []string{"delete a", "apply a"},
		},
		"a shared hook is changed in place": {
			queue: applies(stays, edited(a, hook)), request: inSet, live: live(existing(a, shared)),
			check: func(t *testing.T, d decided) { same(t, "it is made anew", d.object("a").RunsAnew(), false) },
		},
		"but a kept hook's Job runs again": {
			queue: applies(stays, doc("Job.batch/j", hook, kept)), request: inSet, live: live(existing(doc("Job.batch/j", kept))),
			check: func(t *testing.T, d decided) {
				same(t, "it is made anew", d.object("j").RunsAnew() && d.object("j").Directive.RerunsHook, true)
			},
		},
		"a kept Job that has to run again": {
			queue: applies(doc("Job.batch/j", "annotations: {davit/keep: 'true', davit/update: always}")), live: live(existing(doc("Job.batch/j"))), refused: []string{"j: would have to be recreated"},
		},
	})
}

func TestWhatAPodUsesStays(t *testing.T) {
	const old, current = "volumes: [{name: v, configMap: {name: old}}]", "volumes: [{name: v, configMap: {name: new}}]"
	waits := inSetWith(func(r *plan.Request) { r.Wait = true })
	db := func(spec, pod string) tree.Object { return withPods("StatefulSet.apps", "db", spec, pod) }
	held, settings := db("updateStrategy: {rollingUpdate: {partition: 1}}, ", current), member(doc("ConfigMap/old"))
	binding := member(doc("RoleBinding.rbac.authorization.k8s.io/grant", "subjects: [{kind: ServiceAccount, name: robot}]"))
	waitsFor := func(want bool) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "it waits", d.Operations.Has(plan.AwaitUnused), want) }
	}
	upgrade := func(request plan.Request, to, from, pod tree.Object, want string) row {
		return row{queue: applies(to), request: request, live: live(member(from), pod, settings), want: []string{"apply db", want}}
	}
	waited, ended := upgrade(waits, db("", current), db("", old), podOf("db", old), "prune old"), podOf("db", old, "status: {phase: Failed}")
	waited.check = waitsFor(true)
	hidden := upgrade(inSet, db("", current), db("", old), ended, "keep old: StatefulSet ns/db still uses it")
	hidden.facts = func(facts *plan.Snapshot) {
		for l := range facts.Lists {
			facts.Lists[l] = plan.Listed{Err: apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))}
		}
	}
	const optionally = "volumes: [{name: v, configMap: {name: old, optional: true}}]"
	optional := db("", optionally)
	account := func(name string) tree.Object { return db("", "serviceAccountName: "+name) }
	robotsPod := podOf("db", "serviceAccountName: robot")
	runRows(t, map[string]row{
		"without a wait":               upgrade(inSet, db("", current), db("", old), podOf("db", old), "keep old: Pod ns/db-0 still uses it"),
		"a wait deletes it afterwards": waited,
		"not behind a partition":       upgrade(waits, held, held, podOf("db", old), "keep old: Pod ns/db-0"),
		"a template that needs it":     upgrade(waits, db("", old), db("", old), ended, "keep old: StatefulSet ns/db still uses it"),
		"an optional reference":        upgrade(inSet, optional, optional, ended, "keep old: StatefulSet ns/db still uses it"),
		"one that only a pod has":      upgrade(inSet, db("", current), optional, podOf("db", optionally), "keep old: Pod ns/db-0"),
		"not for a pod that has ended": upgrade(inSet, db("", current), db("", old), ended, "prune old"),
		"not for another's pod":        upgrade(inSet, db("", current), db("", old), podOf("other", old), "prune old"),
		"pods that may not be listed":  hidden,
		"the rights of an old account": {queue: applies(account("new")), request: inSet, live: live(member(account("robot")), robotsPod, binding), want: []string{"apply db", "keep grant: Pod ns/db-0"}},
		"a right that is revoked":      {queue: applies(account("robot")), request: inSet, live: live(member(account("robot")), robotsPod, binding), want: []string{"apply db", "prune grant"}},
	})
}

func TestWhoseObjectItIs(t *testing.T) {
	from := func(name string) plan.Request {
		source, _ := set.ParseSource(name, namespace)
		return inSetWith(func(r *plan.Request) { r.Sources = []set.Source{source} })
	}
	helms := existing(stays, "annotations: {meta.helm.sh/release-name: other, meta.helm.sh/release-namespace: ns}")
	shared := existing(stays, "annotations: {davit/shared: 'true'}")
	joins := func(want goal.Membership) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "membership", d.object("stays").Directive.Membership, want) }
	}
	runRows(t, map[string]row{
		"another release's":       {queue: applies(stays), live: live(helms), refused: []string{"stays: Helm release ns/other"}},
		"another set's":           {queue: applies(stays), request: from("third"), live: live(ofRival(stays)), refused: []string{"stays: --take-from ns/rival"}},
		"that of a named set":     {queue: applies(stays), request: from("rival"), live: live(ofRival(stays)), check: joins(goal.Join)},
		"what others share":       {queue: applies(stays), request: inSet, live: live(shared), check: joins(goal.Leave)},
		"until it says otherwise": {queue: applies(edited(stays, "annotations: {davit/shared: 'false'}")), request: inSet, live: live(shared), check: joins(goal.Join)},
		"what has moved, in a rollback": {
			queue: applies(stays), live: live(ofRival(stays), member(doc("Secret/a"))), facts: withRevisions(1), want: []string{"keep stays: set ns/rival", "prune a"},
			request: inSetWith(func(r *plan.Request) { r.Replay = replayOfFirst(stays) }),
		},
	})
}

func TestANarrowerSchema(t *testing.T) {
	definition := func(properties string) tree.Object {
		return doc(crd, "spec: {group: a.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, "+
			"schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+properties+"}}}}}}]}")
	}
	const a, b = "a: {type: integer}", "b: {type: integer}"
	old, uses := existing(definition(a+", "+b), "status: {conditions: [{type: Established, status: 'True'}]}"), doc(gadget, "spec: {a: 5, b: 2}")
	lists := func(want bool) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "listed", wasAsked[plan.AskLists](d), want) }
	}
	warns := func(text string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { mentions(t, d.Objects[0].Warnings, text) }
	}
	runRows(t, map[string]row{
		"a field in use":        {queue: applies(definition(a)), live: live(old, existing(uses)), refused: []string{"gadgets.a.test: destroy spec.b of Gadget ns/one"}},
		"a field nobody uses":   {queue: applies(definition(a)), live: live(old, existing(doc(gadget, "spec: {a: 1}"))), check: lists(true)},
		"a new field":           {queue: applies(definition(a + ", " + b + ", c: {type: string}")), live: live(old, existing(uses)), check: lists(false)},
		"one the batch drops":   {queue: applies(definition(a), doc(gadget, "spec: {a: 5}")), live: live(old, storedBy(goal.Directive{}, uses)), check: lists(true)},
		"with leave to lose it": {queue: applies(definition(a)), request: plan.Request{AllowDataLoss: true}, live: live(old, existing(uses)), check: warns("destroys spec.b")},
		"a tighter rule":        {queue: applies(definition("a: {type: integer, maximum: 3}, " + b)), live: live(old, existing(uses)), check: warns("spec.a (maximum) of Gadget ns/one")},
	})
}
