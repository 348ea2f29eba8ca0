package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	migrate = "Job.batch/migrate"
	role    = "Role.rbac.authorization.k8s.io/"
	binding = "RoleBinding.rbac.authorization.k8s.io/"
)

func inStep(step int) func(*plan.Object) {
	return func(o *plan.Object) { o.Step, o.HasStep = step, true }
}

func after(names ...string) func(*plan.Object) {
	return func(o *plan.Object) {
		for _, name := range names {
			o.After = append(o.After, apply(name).ID)
		}
	}
}

func mounts(secret string) func(*plan.Object) {
	return with([]any{tree.Object{"secret": tree.Object{"secretName": secret}}}, "spec", "template", "spec", "volumes")
}

func binds(account, roleName string) func(*plan.Object) {
	return func(o *plan.Object) {
		with([]any{tree.Object{"kind": "ServiceAccount", "name": account}}, "subjects")(o)
		with(tree.Object{"kind": "Role", "name": roleName}, "roleRef")(o)
	}
}

func mustSucceed(o *plan.Object) { o.MustSucceed = true }

func TestTheOrderOfSteps(t *testing.T) {
	for name, c := range map[string]orderCase{
		"a step is active before the next begins": {
			objects: []plan.Object{apply("Secret/last", inStep(7)), apply(web), apply(migrate, inStep(-1)), apply("Secret/unawaited", inStep(-1), func(o *plan.Object) { o.NoWait = true })},
			rules:   []string{"apply migrate < open migrate < apply web < open web < apply last", "no open last", "no open unawaited"},
		},
		"what a step's pods need moves up, and nothing else": {
			objects: []plan.Object{
				apply(migrate, inStep(-1), mounts("password"), with("robot", "spec", "template", "spec", "serviceAccountName")), apply("Secret/password"),
				apply("ServiceAccount/robot"), apply(binding+"binding", binds("robot", "role")), apply(role + "role"), apply("Namespace/ns"),
				apply(binding+"others", binds("other", "role")), apply("Secret/unused"), apply(gadget, inStep(-2)), apply(crd),
			},
			rules: []string{
				"apply ns < apply one < open one < apply password < apply migrate", "served gadgets.a.test < apply one", "apply robot < apply migrate",
				"apply role < apply binding < apply migrate < open migrate < apply unused < apply others",
			},
		},
		"an object with a step of its own stays there": {
			objects: []plan.Object{apply(migrate, inStep(-1), mounts("password")), apply("Secret/password", inStep(0))},
			rules:   []string{"open migrate < apply password"},
		},
		"nothing else waits for what an object comes after": {
			objects: []plan.Object{
				apply("Secret/token", after(migrate, "Secret/outside")), apply(migrate), apply(web, mounts("token")), apply(gadget), apply(webhook),
			},
			rules: []string{"apply migrate < open migrate < apply token < apply web < apply gate", "outside < apply token", "open migrate | apply one", "outside | apply migrate"},
		},
		"an object may come after a webhook": {
			objects: []plan.Object{apply(gadget, after(webhook)), apply(webhook), apply(web)},
			rules:   []string{"apply web < apply gate < open gate < apply one"},
		},
		"a Job that must succeed is awaited by itself": {
			objects: []plan.Object{apply(migrate, mustSucceed), apply(gadget), apply(web, after(migrate)), prune("Secret/left")},
			rules:   []string{"apply migrate < succeeded migrate < apply web < delete left", "succeeded migrate | apply one", "no open migrate"},
		},
		"the plan ends where a kind is missing": {
			objects: []plan.Object{apply(web, inStep(-1)), apply(gadget, func(o *plan.Object) { o.AwaitsKind = true }), apply("Secret/s"), prune("Secret/left")},
			options: plan.Ordering{SetNamespace: "ns"},
			rules:   []string{"open web < apply s < kind one", "no apply one", "no delete left", "no commit"},
		},
		"in order, steps still count": {
			objects: []plan.Object{apply(web), apply("Secret/s", after(web)), apply(migrate, inStep(-1))},
			options: plan.Ordering{InOrder: true},
			rules:   []string{"open migrate < apply web < open web < apply s"},
		},
		"in order, a delete follows all that is queued before it": {
			objects: []plan.Object{apply(migrate, inStep(-1)), apply(web), remove("Deployment.apps/old"), apply("Secret/s")},
			options: plan.Ordering{InOrder: true},
			rules:   []string{"open migrate < apply web < delete old < apply s"},
		},
		"in order, a delete at the head of the queue stays there": {
			objects: []plan.Object{remove("Job.batch/old"), apply(migrate, inStep(-1)), apply(web)},
			options: plan.Ordering{InOrder: true},
			rules:   []string{"delete old < apply migrate < open migrate < apply web"},
		},
		"deletes go in reverse, with storage last": {
			objects: []plan.Object{
				prune(migrate, inStep(-1), mounts("password")), prune("Secret/password"), prune(web), prune("Secret/late", after(web)), prune("PersistentVolumeClaim/data"),
			},
			rules: []string{"delete late < delete web < delete migrate < delete password < delete data"},
		},
		"hooks run one by one around all else": {
			objects: []plan.Object{
				object(plan.RunHook, "Secret/a"), object(plan.RunHook, migrate, mustSucceed), object(plan.RunHook, "Secret/z"), apply("Namespace/ns"), apply(web), prune("Secret/left"),
			},
			options: plan.Ordering{SetNamespace: "ns", PreHooks: []plan.Hook{{Object: 0, CleanUp: true}, {Object: 1, CleanUp: true}}, PostHooks: []plan.Hook{{Object: 2}}},
			rules:   []string{"apply ns < apply a < apply migrate < succeeded migrate < clean migrate < clean a < apply web < delete left < apply z < commit"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if problems := plan.Check(c.objects, c.options); len(problems) > 0 {
				t.Fatal(problems)
			}
			orderOf(t, c.objects, plan.Arrange(c.objects, c.options).UpTo(plan.AwaitKind)).holds(c.rules...)
		})
	}
}

func TestWhatMadeWayComesBackAfterItsSuccessorHasGone(t *testing.T) {
	objects := []plan.Object{apply("Service/new"), apply(web), prune("Service/old")}
	outcomes := allWritten(objects)
	outcomes[2].MadeWayFor = objects[0].ID
	orderOf(t, objects, undoOf(objects, plan.Ordering{}, outcomes)).holds("undo web < undo new < undo old")
}

func TestOrdersThatCannotBeKept(t *testing.T) {
	for want, c := range map[string]orderCase{
		"is in a cycle: Secret ns/a comes after Secret ns/b, which comes after Secret ns/c, which comes after Secret ns/a": {
			objects: []plan.Object{apply("Secret/a", after("Secret/b")), apply("Secret/b", after("Secret/c")), apply("Secret/c", after("Secret/a")), apply("Secret/d", after("Secret/a"))},
		},
		"is in a cycle: Secret ns/a comes after Secret ns/a": {objects: []plan.Object{apply("Secret/a", after("Secret/a"))}},
		"is in a cycle: Secret ns/a comes after Job ns/migrate, which needs Secret ns/a": {
			objects: []plan.Object{apply("Secret/a", after(migrate)), apply(migrate, mounts("a"))},
		},
		"cannot be written in any order: Job ns/migrate comes after Deployment ns/web, which is in step 0 and so comes after Job ns/migrate in step -1": {
			objects: []plan.Object{apply(migrate, inStep(-1), after(web)), apply(web)},
		},
		"cannot be written in the order queued: it comes after Deployment ns/web, which is queued later": {
			objects: []plan.Object{apply(migrate, after(web)), apply(web)}, options: plan.Ordering{InOrder: true},
		},
	} {
		if got := plan.Check(c.objects, c.options); len(got) != 1 || got[0].Text != want || got[0].Object != 0 {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

// randomBatch returns objects with steps, and with edges that lead only to earlier objects of no later step.
func randomBatch(random *rand.Rand, n int) []plan.Object {
	kinds := []string{"Secret", "ResourceQuota", "PersistentVolumeClaim", "Deployment.apps", "Job.batch", "Gadget.a.test", "APIService.apiregistration.k8s.io"}
	objects := make([]plan.Object, n)
	for i := range objects {
		o := apply(fmt.Sprint(kinds[random.IntN(len(kinds))], "/o", i), inStep(random.IntN(3)-1))
		o.MustSucceed = o.ID.Is(meta.JobKind) && random.IntN(2) == 0
		for range min(i, random.IntN(5)) {
			if target := objects[random.IntN(i)]; target.Step <= o.Step && random.IntN(4) > 0 {
				o.After = append(o.After, target.ID)
			}
		}
		if i > 0 && random.IntN(4) == 0 {
			ownedBy(objects[random.IntN(i)].ID.Name)(&o)
		}
		objects[i] = o
	}
	random.Shuffle(n, func(a, b int) { objects[a], objects[b] = objects[b], objects[a] })
	return objects
}

func TestEveryEdgeHoldsInARunAndInItsUndo(t *testing.T) {
	for seed := range uint64(100) {
		objects := randomBatch(rand.New(rand.NewPCG(seed, 14)), 16)
		o := plan.Ordering{Wait: seed%2 == 0, SetNamespace: "ns"}
		if problems := plan.Check(objects, o); len(problems) > 0 {
			t.Fatalf("seed %d: %v", seed, problems)
		}
		departing := slices.Clone(objects)
		for i := range departing {
			departing[i].Verb = plan.Prune
		}
		run, undo := orderOf(t, objects, plan.Arrange(objects, o)), orderOf(t, objects, undoOf(objects, o, allWritten(objects)))
		deletes := orderOf(t, departing, plan.Arrange(departing, o))
		for _, later := range objects {
			for _, earlier := range objects {
				if earlier.Step >= later.Step && !slices.Contains(later.After, earlier.ID) {
					continue
				}
				a, b := earlier.ID.Name, later.ID.Name
				isActiveFirst := func(node int) bool {
					return run.waitsFor(run.nodes["apply "+b][0], node) && run.waitsFor(node, run.nodes["apply "+a][0])
				}
				if !slices.ContainsFunc(slices.Concat(run.nodes["open "+a], run.nodes["succeeded "+a]), isActiveFirst) {
					t.Errorf("%s is written before %s is active", b, a)
				}
				undo.holds("undo " + b + " < undo " + a)
				deletes.holds("delete " + b + " < delete " + a)
			}
		}
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func size(g plan.Graph) int {
	n := len(g)
	for _, node := range g {
		n += len(node.After) + len(node.Objects)
	}
	return n
}

func TestAPlanGrowsWithItsObjectsAndNoFaster(t *testing.T) {
	small, large := randomBatch(rand.New(rand.NewPCG(1, 1)), 1000), randomBatch(rand.New(rand.NewPCG(1, 1)), 10_000)
	if a, b := size(plan.Arrange(small, plan.Ordering{})), size(plan.Arrange(large, plan.Ordering{})); b > 11*a {
		t.Errorf("from %d nodes and edges to %d", a, b)
	}
}

// BenchmarkPlan checks and plans a run and its undo, with about as many edges as objects.
func BenchmarkPlan(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		objects := randomBatch(rand.New(rand.NewPCG(1, 1)), n)
		written, edges := allWritten(objects), 0
		for _, o := range objects {
			edges += len(o.After)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				plan.Check(objects, plan.Ordering{})
				plan.Arrange(objects, plan.Ordering{})
				undoOf(objects, plan.Ordering{}, written)
			}
			b.ReportMetric(float64(edges), "edges")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/object")
		})
	}
}
