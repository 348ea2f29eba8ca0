package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	crd     = meta.CRDKind + "/gadgets.a.test"
	gadget  = "Gadget.a.test/one"
	webhook = "ValidatingWebhookConfiguration.admissionregistration.k8s.io/gate"
	web     = "Deployment.apps/web"
)

// object returns an object such as "Secret/a", which exists, and whose UID is its name.
func object(verb plan.Verb, name string, edits ...func(*plan.Object)) plan.Object {
	kindName, name, _ := strings.Cut(name, "/")
	groupKind := schema.ParseGroupKind(kindName)
	kind, builtin := meta.Builtin(groupKind.WithVersion(""))
	if !builtin {
		kind = meta.Kind{GroupVersionKind: groupKind.WithVersion("v1"), Resource: strings.ToLower(groupKind.Kind) + "s", Namespaced: true}
	}
	ref := kind.Ref("ns", name)
	intent := tree.Object{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": tree.Object{"name": name}}
	if kindName == meta.CRDKind {
		intent["spec"] = tree.Object{"group": "a.test", "names": tree.Object{"kind": "Gadget"}}
	}
	o := plan.Object{ID: ref.ID(), Verb: verb, Kind: kind, Content: plan.Content{Intent: intent}, Live: tree.With(intent, name, "metadata", "uid")}
	for _, edit := range edits {
		edit(&o)
	}
	return o
}

func apply(name string, edits ...func(*plan.Object)) plan.Object {
	return object(plan.Apply, name, edits...)
}

func remove(name string, edits ...func(*plan.Object)) plan.Object {
	return object(plan.Delete, name, edits...)
}

func prune(name string, edits ...func(*plan.Object)) plan.Object {
	return object(plan.Prune, name, edits...)
}

func absent(o *plan.Object) { o.Live = nil }

func with(value any, path ...string) func(*plan.Object) {
	return func(o *plan.Object) {
		o.Intent, o.Live = tree.With(o.Intent, value, path...), tree.With(o.Live, value, path...)
	}
}

func ownedBy(uid string) func(*plan.Object) {
	return with([]any{tree.Object{"uid": uid}}, "metadata", "ownerReferences")
}

func tokenOfRobot(o *plan.Object) {
	with("kubernetes.io/service-account-token", "type")(o)
	with("robot", "metadata", "annotations", meta.AccountUIDAnnotation)(o)
}

// allWritten is the outcome of a run in which every write landed.
func allWritten(objects []plan.Object) []plan.Outcome {
	outcomes := make([]plan.Outcome, len(objects))
	for i, o := range objects {
		if outcomes[i].IsWritten = true; o.IsDelete() {
			outcomes[i].Deleted = o.Live
		}
	}
	return outcomes
}

func undoOf(objects []plan.Object, o plan.Ordering, outcomes []plan.Outcome) plan.Graph {
	return plan.Plan{Objects: objects, Ordering: o, Operations: plan.Arrange(objects, o)}.Undo(outcomes)
}

var actionNames = map[plan.Type]string{
	plan.AwaitServed: "served", plan.AwaitVacant: "vacant", plan.AwaitActive: "active", plan.AwaitFinalizers: "finalized", plan.AwaitGone: "gone",
	plan.Commit: "commit", plan.UndoAdmission: "undo", plan.Revert: "undo", plan.AwaitAdmission: "admission", plan.RetryRefused: "retry",
	plan.Rescue: "rescue", plan.Abandon: "abandon", plan.AwaitOpen: "open", plan.AwaitOutside: "outside", plan.AwaitSuccess: "succeeded",
	plan.AwaitKind: "kind", plan.CleanUp: "clean", plan.UndoSideEffects: "side",
}

// order answers which nodes of a graph wait for which.
type order struct {
	t     *testing.T
	graph plan.Graph
	nodes map[string][]int // by a name such as "apply web", "active web" or "commit"
}

func orderOf(t *testing.T, objects []plan.Object, g plan.Graph) order {
	t.Helper()
	o := order{t, g, map[string][]int{}}
	for i, node := range g {
		o.nodes[actionNames[node.Type]] = append(o.nodes[actionNames[node.Type]], i)
		for _, index := range node.Objects {
			action := actionNames[node.Type]
			if node.Type == plan.Write {
				action = map[plan.Verb]string{plan.Apply: "apply", plan.RunHook: "apply", plan.Delete: "delete", plan.Prune: "delete"}[objects[index].Verb]
			}
			name := action + " " + objects[index].ID.Name
			o.nodes[name] = append(o.nodes[name], i)
		}
		if o.waitsFor(i, i) {
			t.Fatalf("node %d is in a cycle: %+v", i, g)
		}
	}
	return o
}

func (o order) waitsFor(later, earlier int) bool {
	seen := map[int]bool{}
	for next := slices.Clone(o.graph[later].After); len(next) > 0; next = next[1:] {
		if !seen[next[0]] {
			seen[next[0]], next = true, append(next, o.graph[next[0]].After...)
		}
	}
	return seen[earlier]
}

// holds checks rules such as "apply a < active a < delete b", "apply a | apply b" for nodes
// that may run side by side, and "no active a". Of several nodes with one name, the first counts.
func (o order) holds(rules ...string) {
	o.t.Helper()
	for _, rule := range rules {
		if err := o.check(rule); err != nil {
			o.t.Errorf("%s: %v", rule, err)
		}
	}
}

func (o order) check(rule string) error {
	if name, negated := strings.CutPrefix(rule, "no "); negated {
		if o.nodes[name] != nil {
			return fmt.Errorf("there is a node %q", name)
		}
		return nil
	}
	ordered := strings.Contains(rule, " < ")
	names := strings.Split(strings.ReplaceAll(rule, " | ", " < "), " < ")
	for i, name := range names {
		if o.nodes[name] == nil {
			return fmt.Errorf("there is no node %q", name)
		}
		if i == 0 {
			continue
		}
		earlier, later := o.nodes[names[i-1]][0], o.nodes[name][0]
		if o.waitsFor(later, earlier) != ordered || o.waitsFor(earlier, later) {
			return fmt.Errorf("not so for %q and %q", names[i-1], name)
		}
	}
	return nil
}
