package merge_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/managed/managedtest"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

func TestTakeOver(t *testing.T) {
	const strategy = "strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 25%, maxSurge: "
	for name, c := range map[string]struct {
		kind                        kind
		helms, theirs, intent, want string
		leftovers                   []string
	}{
		"an entry":               {inContainer, "env: [{name: A}, {name: B, value: b}]", "env: [{name: A}, {name: B, value: b}, {name: F}]", "env: [{name: A}]", "env: [{name: A}, {name: F}]", []string{app + ".env[name=B]"}},
		"a probe":                {inContainer, "image: a, startupProbe: {exec: {command: [x]}}", "", "image: a", "image: a", []string{app + ".startupProbe"}},
		"a key of an atomic map": {inService, "selector: {a: b, c: d}", "", "selector: {a: b}", "selector: {a: b}", []string{"spec.selector.c"}},
		"an empty struct":        {inContainer, "image: a, resources: {}", "image: a, resources: {limits: {cpu: '1'}}", "image: a", "image: a, resources: {limits: {cpu: '1'}}", nil},
		"a default":              {inDeployment, "paused: true, revisionHistoryLimit: 10", "", "paused: true", "paused: true", nil},
		"an allocation":          {inService, "type: NodePort, clusterIP: 127.0.0.9", "", "type: NodePort", "type: NodePort, clusterIP: 127.0.0.9", nil},
		"a tool's marks":         {inMetadata, "labels: {a: b, app.kubernetes.io/managed-by: Helm}", "", "labels: {a: b}", "labels: {a: b}", nil},
		"an untyped member":      {inCustom, "a: {b: 1, c: 1}, l: [x]", "a: {b: 1, c: 1, d: 1}, l: [x]", "a: {b: 1}", "a: {b: 1, d: 1}", []string{"spec.a.c", "spec.l"}},
	} {
		for operation, install := range map[string]func(*object, string, string){"applied": (*object).serverSideApply, "updated": (*object).set} {
			t.Run(name+" "+operation, func(t *testing.T) {
				o := &object{t: t, kind: c.kind}
				install(o, c.helms, "helm")
				if c.theirs != "" {
					o.set(c.theirs, "other")
				}
				live := o.live
				var leftovers []string
				for _, l := range o.declare(c.intent).Leftovers(live, o.apply(c.intent, merge.Options{}).Target, merge.Options{}) {
					leftovers = append(leftovers, l.Fields...)
				}
				same(t, "leftovers", leftovers, c.leftovers)
				for _, o.live = range []tree.Object{live, o.live} { // at once, and after a plain adoption
					o.apply(c.intent, merge.Options{TakeOver: []string{"helm"}})
					o.expect(c.want)
					same(t, "Helm's entries", len(managed.Of(o.live).Others("davit").Others("other")), 0)
				}
			})
		}
	}

	t.Run("a third party's member of a defaulted struct", func(t *testing.T) {
		o := &object{t: t, kind: inDeployment}
		o.set(strategy+"25%}}", "helm")
		o.set(strategy+"3}}", "other")
		o.apply("paused: true", merge.Options{TakeOver: []string{"helm"}})
		o.expect("paused: true, " + strategy + "3}}")
	})
	t.Run("a field that another applier declares too", func(t *testing.T) {
		o := &object{t: t, kind: inContainer}
		o.serverSideApply("image: a, tty: true, stdin: true", "helm")
		o.serverSideApply("tty: true", "other")
		o.apply("image: a", merge.Options{TakeOver: []string{"helm"}})
		o.expect("image: a, tty: true")
	})
	t.Run("kubectl's copy of the manifest", func(t *testing.T) {
		o := &object{t: t, kind: inMetadata}
		o.set("labels: {a: b}, annotations: {"+schema.LastApplied+": '{}'}", "kubectl-client-side-apply")
		o.apply("labels: {c: d}", merge.Options{TakeOver: []string{"kubectl"}})
		o.expect("labels: {c: d}")
		same(t, "annotations", len(tree.Map(o.live, "metadata", "annotations")), 1)
	})
	t.Run("another of davit's managers", func(t *testing.T) {
		o := &object{t: t, kind: inContainer}
		o.live = managedtest.Update(t, nil, merge.Declare(inContainer.parse(t, "image: a, tty: true"), "old").Fresh(), "old")
		o.apply("image: a", merge.Options{TakeOver: []string{"old"}})
		o.expect("image: a")
		same(t, "annotations", len(tree.Map(o.live, "metadata", "annotations")), 1)
	})
}

func TestAWriterThatOnlyAddsLeavesNoLeftovers(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.serverSideApply("image: a, tty: true", "pipeline")
	o.serverSideApply("env: [{name: TRACE}]", "injector")
	d := o.declare("image: b")
	result, _ := d.Merge(o.live, merge.Options{})
	same(t, "leftovers", d.Leftovers(o.live, result.Target, merge.Options{}),
		[]merge.Leftover{{Manager: "pipeline", Fields: []string{"template.spec.containers[name=app].tty"}}})
}

func TestWhoCountsAsTheEarlierDeployer(t *testing.T) {
	for _, c := range []struct {
		manager string
		options merge.Options
		want    int
	}{
		{"helm", merge.Options{}, 1},
		{"helm", merge.Options{RespectOwners: true}, 0},
		{"kubectl-create", merge.Options{}, 1},
		{"kubectl-edit", merge.Options{}, 0},
	} {
		o := &object{t: t, kind: inContainer}
		o.set("image: a, tty: true", c.manager)
		d := o.declare("image: a")
		result, _ := d.Merge(o.live, c.options)
		same(t, c.manager, len(d.Leftovers(o.live, result.Target, c.options)), c.want)
	}
}

func TestRespectedOwnersShareFields(t *testing.T) {
	respect := merge.Options{RespectOwners: true}
	const both = "tty: true, args: [x], env: [{name: A, value: a}]"

	o := &object{t: t, kind: inContainer}
	o.apply("image: a, "+both, respect)
	o.serverSideApply(both, "other")
	o.apply("image: a", respect)
	o.expect("image: a, " + both)
	o.serverSideApply("tty: false, env: [{name: B}]", "other") // davit's claim is gone, so this is no conflict and drops the rest
	o.expect("image: a, tty: false, env: [{name: B}]")

	o = &object{t: t, kind: inContainer}
	o.serverSideApply("image: a, "+both, "other")
	o.apply(both, respect)
	o.serverSideApply("image: a", "other")
	o.expect("image: a, " + both)
}

func TestADeclaredValueIsNoStaleDefault(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.apply("image: 'a:1'", merge.Options{})
	o.serverSideApply("imagePullPolicy: IfNotPresent", "other")
	o.apply("image: a", merge.Options{})
	o.expect("image: a, imagePullPolicy: IfNotPresent")
}

func TestAnHeirCanChangeAndDropWhatWasDeclared(t *testing.T) {
	o := &object{t: t, kind: inContainer}
	o.apply("image: a, args: [x], env: [{name: A, value: a}, {name: B}], ports: [{containerPort: 1, protocol: TCP}]", merge.Options{})
	o.set("image: a, args: [x], env: [{name: A, value: a}, {name: B}, {name: F}], ports: [{containerPort: 1, protocol: TCP}]", "other")
	target, err := merge.Disowned(o.live, "davit", "kubectl")
	if err != nil {
		t.Fatal(err)
	}
	o.live = managedtest.Update(t, o.live, target, "davit")
	same(t, "managers", managed.Of(o.live).Managers(), []string{"kubectl", "other"})
	same(t, "annotations", len(tree.Map(o.live, "metadata", "annotations")), 0)
	o.serverSideApply("image: b, env: [{name: A, value: b}]", "kubectl")
	o.expect("image: b, env: [{name: A, value: b}, {name: F}]")
}
