package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

func TestTheRightsThatARunNeeds(t *testing.T) {
	fresh, left := doc("Secret/fresh"), doc("Service/left")
	const lacking = "the run is forbidden, since it or its undo needs these RBAC rules:\n  in namespace ns: "
	upgrade := func(request plan.Request, lacks string, refused ...string) row {
		return row{queue: applies(stays, fresh), request: request, live: live(member(stays), member(left)), lacks: []string{lacks}, refused: refused}
	}
	grants := upgrade(inSet, "delete secrets")
	grants.queue, grants.facts = append(grants.queue, applies(doc("RoleBinding.rbac.authorization.k8s.io/grant"))...), func(facts *plan.Snapshot) { facts.MayGrant = true }
	unsure := upgrade(inSet, "delete secrets")
	unsure.facts = func(facts *plan.Snapshot) { facts.Denied = nil }
	asks := func(want bool) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { same(t, "asked", wasAsked[plan.AskRights](d), want) }
	}
	runRows(t, map[string]row{
		"for a prune":                    upgrade(inSet, "delete services", lacking+"resources: [services], verbs: [delete]"),
		"for the undo of a create":       upgrade(inSet, "delete secrets", lacking+"only the undo needs them"),
		"for the undo of a prune":        upgrade(inSet, "create services", lacking+"resources: [services], verbs: [create]"),
		"for the Lease":                  upgrade(inSet, "patch leases", lacking+"resources: [leases]"),
		"none for an undo that is off":   upgrade(inSetWith(func(r *plan.Request) { r.NoRollback = true }), "delete secrets"),
		"none that it may grant":         grants,
		"none if the authorizer may yet": unsure,
		"none for what is unchanged":     {queue: applies(left, fresh), request: inSet, live: live(member(left)), lacks: []string{"patch services"}, check: asks(true)},
		"no question in an idle run":     {queue: applies(stays, left), live: live(member(stays), member(left)), check: asks(false)},
		"nor for a single write":         {queue: applies(stays, fresh), live: live(member(stays)), check: asks(false)},
	})
}

func TestWhatIsTriedBeforeARunDisrupts(t *testing.T) {
	web := func(spec, image string) tree.Object {
		return withPods("Deployment.apps", "web", spec, "containers: [{name: app, image: "+image+"}]")
	}
	route, job := doc("Ingress.networking.k8s.io/route"), doc("Job.batch/migrate")
	large := doc(crd, "spec: {group: a.test, versions: ["+strings.Repeat("{name: v1}, ", 400)+"]}")
	tries := func(queue []plan.Declaration, cluster []tree.Object, want ...string) row {
		return row{queue: queue, request: inSet, live: cluster, check: func(t *testing.T, d decided) {
			var tried []string
			for _, o := range d.Objects {
				if o.NeedsTrial {
					tried = append(tried, o.ID.Name)
				}
			}
			same(t, "tried", tried, want)
			same(t, "the operation", d.Operations.Has(plan.Trial), len(want) > 0)
		}}
	}
	running := live(member(web("replicas: 2, ", "old")), member(stays))
	runRows(t, map[string]row{
		"a new image":         tries(applies(web("replicas: 2, ", "new"), stays, route), running, "web", "route"),
		"fewer replicas":      tries(applies(web("replicas: 1, ", "old"), stays, route), running, "web", "route"),
		"a Job":               tries(applies(web("replicas: 2, ", "old"), stays, route, job), running, "route", "migrate"),
		"a pruned workload":   tries(applies(stays, route), running, "route", "web"),
		"no large CRD":        tries(applies(web("replicas: 2, ", "new"), stays, large), running, "web"),
		"not more replicas":   tries(applies(web("replicas: 3, ", "old"), stays, route), running),
		"not a single change": tries(applies(web("replicas: 2, ", "new"), stays), running),
		"not a first install": tries(applies(web("", "new"), route, job), nil),
	})
}

func TestWhatMayLiftARefusal(t *testing.T) {
	const hook = "annotations: {helm.sh/hook: pre-upgrade}"
	web := withPods("Deployment.apps", "web", "", "")
	hookAs := func(account string) tree.Object {
		return edited(withPods("Job.batch", "first", "", "serviceAccountName: "+account), hook)
	}
	webhooks := doc("ValidatingWebhookConfiguration.admissionregistration.k8s.io/own", "webhooks: [{name: own.test}]")
	rows := map[string]row{}
	for name, c := range map[string]struct {
		refusal        plan.Refusal
		first, refused tree.Object
		lifts          bool
	}{
		"a quota":                      {plan.Refusal{By: errkind.ByQuota}, doc("ResourceQuota/first"), stays, true},
		"not that of another place":    {plan.Refusal{By: errkind.ByQuota}, doc("ResourceQuota/other/first"), stays, false},
		"a binding":                    {plan.Refusal{By: errkind.ByAuthorizer}, doc("RoleBinding.rbac.authorization.k8s.io/first"), web, true},
		"not one that comes later":     {plan.Refusal{By: errkind.ByAuthorizer}, doc("RoleBinding.rbac.authorization.k8s.io/first"), stays, false},
		"what is missing":              {plan.Refusal{By: errkind.ByReference, Missing: "first"}, doc("ServiceAccount/first"), web, true},
		"the backend of its webhook":   {plan.Refusal{By: errkind.ByAdmission, Webhook: "own.test"}, withPods("Deployment.apps", "first", "", ""), doc(gadget), true},
		"not of someone else's":        {plan.Refusal{By: errkind.ByAdmission, Webhook: "other.test"}, hookAs("default"), doc(gadget), false},
		"a hook, for a custom field":   {plan.Refusal{By: errkind.BySchema}, hookAs("default"), doc(gadget), true},
		"not for a built-in one":       {plan.Refusal{By: errkind.BySchema}, hookAs("default"), web, false},
		"a hook that may delete":       {plan.Refusal{IsImmutable: true}, hookAs("admin"), web, true},
		"not one that has no such say": {plan.Refusal{IsImmutable: true}, hookAs("default"), web, false},
	} {
		c.refusal.Names = func(meta.ID) bool { return false }
		rows[name] = row{
			queue: applies(c.first, c.refused, webhooks), request: inSetWith(func(r *plan.Request) { r.HelmHooks = true }), live: live(member(webhooks)),
			check: func(t *testing.T, d decided) {
				same(t, "it may lift it", slices.Contains(plan.NewLifts(d.Plan).Possible(1, c.refusal), 0), c.lifts)
			},
		}
	}
	runRows(t, rows)
}
