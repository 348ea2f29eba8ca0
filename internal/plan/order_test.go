package plan_test

import (
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
)

type orderCase struct {
	objects []plan.Object
	options plan.Ordering
	rules   []string
}

func TestTheOrderOfARun(t *testing.T) {
	for name, c := range map[string]orderCase{
		"applies go in stages": {
			objects: []plan.Object{
				apply(webhook), apply(gadget), apply(web), apply("Secret/token", tokenOfRobot), apply("ServiceAccount/robot"),
				apply("ConfigMap/c"), apply("ResourceQuota/quota"), apply("Namespace/ns"),
			},
			rules: []string{"apply ns < apply quota < apply robot < apply token < apply web < apply one < apply gate", "apply robot | apply c", "no active"},
		},
		"only what may use a kind waits until it is served": {
			objects: []plan.Object{apply(crd), apply("ConfigMap/c"), apply(web), apply(gadget), apply("Other.b.test/other"), apply(webhook),
				apply("Secret/foreign", func(o *plan.Object) { o.Intent = nil })},
			rules: []string{
				"apply gadgets.a.test < served gadgets.a.test < apply one", "served gadgets.a.test < apply gate", "served gadgets.a.test < apply foreign",
				"apply gadgets.a.test | apply c", "apply gadgets.a.test < apply web",
			},
		},
		"a workload does not wait until a kind is served": {
			objects: []plan.Object{apply(crd), apply(web), apply("Other.b.test/other")},
			rules:   []string{"served gadgets.a.test | apply web", "served gadgets.a.test | apply other"},
		},
		"deletes follow the wait in reverse stages, with storage late": {
			objects: []plan.Object{
				prune("Namespace/other"), prune("PersistentVolumeClaim/data"), prune("ServiceAccount/robot"), remove("Secret/token", tokenOfRobot),
				prune(web), prune(gadget), prune(webhook), apply("ConfigMap/c"), object(plan.Keep, "Secret/kept"),
			},
			options: plan.Ordering{Wait: true, SetNamespace: "ns"},
			rules: []string{
				"apply c < active c < delete gate < delete one < finalized one < delete web < delete token < delete robot < delete data < delete other < gone web < commit",
				"no delete kept",
			},
		},
		"a replacement stays in its stage": {
			objects: []plan.Object{remove("Secret/s"), apply("Secret/s"), apply(web)},
			options: plan.Ordering{Wait: true},
			rules:   []string{"delete s < vacant s < apply s < apply web", "no gone"},
		},
		"the parent outlasts the delete of the set's Namespace": {
			objects: []plan.Object{prune("Namespace/ns"), prune("Secret/s")},
			options: plan.Ordering{Wait: true, SetNamespace: "ns"},
			rules:   []string{"delete s < gone s < delete ns < commit < gone ns"},
		},
		"in order, only the prunes come last": {
			objects: []plan.Object{apply(web), remove("Secret/s"), apply("Namespace/ns"), prune("Secret/left")},
			options: plan.Ordering{InOrder: true, Wait: true},
			rules:   []string{"apply web < delete s < apply ns < active web < delete left < gone s"},
		},
		"an owner and its dependant are not written at once": {
			objects: []plan.Object{apply("ConfigMap/owner"), apply("Secret/owned", ownedBy("owner")), apply("Secret/free")},
			rules:   []string{"apply owner < apply owned", "apply owner | apply free"},
		},
		"nor are the owner of an option and the rest": {
			objects: []plan.Object{apply("ConfigMap/owner"), apply("Secret/a"), apply("Secret/b"), apply("ResourceQuota/quota")},
			options: plan.Ordering{Owners: []meta.ID{{Kind: "ConfigMap", Namespace: "ns", Name: "owner"}}},
			rules:   []string{"apply quota < apply owner < apply a", "apply a | apply b"},
		},
	} {
		t.Run(name, func(t *testing.T) { orderOf(t, c.objects, plan.Arrange(c.objects, c.options)).holds(c.rules...) })
	}
}

func TestTheOrderOfAnUndo(t *testing.T) {
	for name, c := range map[string]orderCase{
		"it is the run backwards": {
			objects: []plan.Object{apply("Namespace/ns"), apply(crd), apply("Secret/a"), apply("Secret/b"), apply(web), apply(gadget), prune("Job.batch/job"), prune("Secret/left")},
			options: plan.Ordering{SetNamespace: "ns"},
			rules: []string{
				"undo left < undo job < undo one < undo web < undo a < undo ns < retry < abandon", "undo a | undo b", "undo web < undo gadgets.a.test",
			},
		},
		"its own admission goes first, and what it deleted comes back last": {
			objects: []plan.Object{apply(webhook), apply(web), prune("Secret/left"), prune("ValidatingAdmissionPolicy.admissionregistration.k8s.io/old")},
			options: plan.Ordering{SetNamespace: "ns"},
			rules:   []string{"undo gate < admission < undo left < undo web < retry < undo old < abandon"},
		},
		"an owner comes back before its dependants, whatever their stages": {
			objects: []plan.Object{
				prune("Secret/grandchild", ownedBy("child")), prune("Secret/child", ownedBy("web")), prune(web),
				prune("Secret/sibling", ownedBy("c")), prune("ConfigMap/c"), prune("Job.batch/job", ownedBy("c")),
			},
			rules: []string{"undo web < undo child < undo grandchild < retry < rescue child < rescue grandchild", "undo c < undo sibling < undo web", "undo c < undo job", "no rescue c"},
		},
		"an account comes back before its token": {
			objects: []plan.Object{remove("ServiceAccount/robot"), remove("Secret/token", tokenOfRobot)},
			options: plan.Ordering{InOrder: true},
			rules:   []string{"undo robot < undo token"},
		},
		"owners may own each other": {
			objects: []plan.Object{prune("Secret/a", ownedBy("b")), prune("Secret/b", ownedBy("web")), prune(web, ownedBy("a"))},
			rules:   []string{"undo a < retry", "undo b < retry", "undo web < retry"},
		},
		"a Namespace comes back before its contents, even without its owner": {
			objects: []plan.Object{prune("Namespace/ns", ownedBy("role")), prune("ClusterRole.rbac.authorization.k8s.io/role"), prune("Secret/s")},
			rules:   []string{"undo ns < undo s"},
		},
		"the set's new Namespace goes after its parent and Lease": {
			objects: []plan.Object{apply("Namespace/ns", absent), apply("Secret/s")},
			options: plan.Ordering{SetNamespace: "ns"},
			rules:   []string{"undo s < abandon < undo ns"},
		},
		"a dependant is checked for what a new schema did to it, once that is restored": {
			objects: []plan.Object{apply(crd), apply(gadget, ownedBy("s")), apply("Gadget.a.test/two"), prune("Secret/s")},
			rules:   []string{"undo gadgets.a.test < retry < rescue one < side one", "no side two"},
		},
		"nothing is rescued where nothing was deleted": {
			objects: []plan.Object{apply("ConfigMap/c"), apply("Secret/s", ownedBy("c"))},
			rules:   []string{"undo s < undo c", "no rescue", "no abandon"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			orderOf(t, c.objects, undoOf(c.objects, c.options, allWritten(c.objects))).holds(c.rules...)
		})
	}
}

func TestAnUndoKeepsItsOrderPastWhatWasNotWritten(t *testing.T) {
	objects := []plan.Object{apply("Namespace/ns"), apply("Secret/unchanged"), apply(web)}
	written := allWritten(objects)
	written[1] = plan.Outcome{}
	orderOf(t, objects, undoOf(objects, plan.Ordering{}, written)).holds("undo web < undo ns", "no undo unchanged")
}

func TestWhatTheCollectorMayHaveTaken(t *testing.T) {
	objects := []plan.Object{
		prune(web), prune("Secret/child", ownedBy("web")), prune("Secret/grandchild", ownedBy("child")),
		prune("Secret/deleted", ownedBy("child")), apply("Secret/applied", ownedBy("web")), prune("Secret/other", ownedBy("applied")),
	}
	all := allWritten(objects)
	if got := (plan.Plan{Objects: objects}).Collected([]plan.Outcome{0: all[0], 3: all[3], 5: {}}); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v", got)
	}
}
