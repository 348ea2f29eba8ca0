package resources_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/resources"
)

func agentSpec() *appsv1.DaemonSet {
	in := &appsv1.DaemonSet{}
	in.Labels = map[string]string{"mine": "x"}
	in.Spec.Template.Spec.Containers = []corev1.Container{{Name: "agent", Image: "agent:v1"}}
	return in
}

func mustApply(t *testing.T, r resources.Resource, client kubernetes.Interface, want resources.Action, opts ...resources.ApplyOption) resources.Change {
	t.Helper()
	change, err := r.Apply(t.Context(), client, opts...)
	if err != nil || change.Action != want {
		t.Fatalf("got %q and %v, want %q", change.Action, err, want)
	}
	return change
}

func labelByHand(t *testing.T, client kubernetes.Interface, key string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"x"}}}`, key)
	if _, err := client.AppsV1().DaemonSets("ns").Patch(t.Context(), "agent", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "hand"}); err != nil {
		t.Fatal(err)
	}
}

func intentLabels(r resources.Inspector) string { return fmt.Sprint(r.Inspect().Intent.GetLabels()) }

func TestAnAbsentObjectIsCreatedAndAnExistingOneIsPatchedStrategically(t *testing.T) {
	client, ds := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec())
	mustApply(t, ds, struct{ kubernetes.Interface }{client}, resources.Created)
	mustApply(t, ds, client, resources.Unchanged)
	ds.Spec.Template.Spec.Containers[0].Image = "agent:v2"
	mustApply(t, ds, client, resources.Configured)

	var verbs []string
	for _, action := range client.Actions() {
		if verbs = append(verbs, action.GetVerb()); action.GetVerb() == "patch" {
			verbs = append(verbs, string(action.(k8stesting.PatchAction).GetPatchType()))
		}
	}
	if diff := cmp.Diff([]string{"get", "create", "get", "get", "patch", string(types.StrategicMergePatchType)}, verbs); diff != "" {
		t.Error(diff)
	}
}

func TestADeclarationStaysOne(t *testing.T) {
	client, ds := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec())
	mustApply(t, ds, client, resources.Created)
	labelByHand(t, client, "theirs")
	mustApply(t, ds, client, resources.Unchanged)
	if ds.Labels["theirs"] != "x" {
		t.Errorf("the value does not hold the server's answer: %v", ds.Labels)
	}

	ds.Labels["later"] = "x"
	delete(ds.Labels, "mine")
	if got := intentLabels(ds.Clone().(*resources.DaemonSet)); got != "map[later:x]" {
		t.Errorf("the intent has the labels %s", got)
	}
	mustApply(t, ds, client, resources.Configured)

	ds.Labels, ds.Spec = map[string]string{"later": "x"}, agentSpec().Spec // as a reconcile loop does
	mustApply(t, ds, client, resources.Unchanged)
	if got := fmt.Sprint(ds.Labels); got != "map[later:x theirs:x]" {
		t.Errorf("the object has the labels %s", got)
	}
}

func TestAnObservationSendsOnlyItsEditsAndGetsThemBackOnUndo(t *testing.T) {
	client, declared := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec())
	mustApply(t, declared, client, resources.Created)
	seen := resources.NewDaemonSet("agent", "ns", nil)
	if err := seen.Get(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	seen.Labels["edit"] = "x"
	change := mustApply(t, seen, client, resources.Configured)
	if diff := cmp.Diff(declared.Annotations, seen.Annotations); diff != "" {
		t.Errorf("the record changed:\n%s", diff)
	}
	if err := change.Undo(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	mustApply(t, seen, client, resources.Configured)
	mustApply(t, seen, client, resources.Unchanged)

	renamed := seen.Clone().(*resources.DaemonSet)
	renamed.Name = "copy"
	if got := mustApply(t, renamed, client, resources.Created).After.GetLabels(); len(got) != 2 {
		t.Errorf("the copy has the labels %v", got)
	}
}

func TestValuesShareNothing(t *testing.T) {
	client, in := fake.NewClientset(), agentSpec()
	ds, object := resources.NewDaemonSet("agent", "ns", in), resources.New(in)
	object.Value.Name = "other"
	mustApply(t, object, client, resources.Created)
	mustApply(t, ds, client, resources.Created)
	if diff := cmp.Diff(agentSpec(), in); diff != "" {
		t.Errorf("the argument changed:\n%s", diff)
	}
	var users sync.WaitGroup
	for i := range 8 {
		clone := ds.Clone().(*resources.DaemonSet)
		users.Go(func() {
			clone.Spec.Template.Spec.Containers[0].Image, clone.Labels["mine"] = fmt.Sprint(i), "changed"
			if _, err := clone.Apply(t.Context(), client); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
	if ds.Spec.Template.Spec.Containers[0].Image != "agent:v1" || intentLabels(ds) != "map[mine:x]" {
		t.Errorf("a clone changed its original: %+v", ds.DaemonSet)
	}
}

func TestADryRunOnTheFakeChangesNothing(t *testing.T) {
	client, ds, dry := fake.NewClientset(), resources.NewDaemonSet("agent", "ns", agentSpec()), resources.DryRun(true)
	mustApply(t, ds, client, resources.Created, dry)
	if ds.Annotations != nil {
		t.Error("the dry run filled the value")
	}
	mustApply(t, ds, client, resources.Created)
	client.ClearActions()
	ds.Labels["mine"] = "y"
	change := mustApply(t, ds, client, resources.Configured, dry)
	if !strings.Contains(change.Diff(), "-    mine: x\n+    mine: \"y\"\n") || change.Undo != nil {
		t.Errorf("diff:\n%s", change.Diff())
	}
	if change, err := ds.Delete(t.Context(), client, dry); err != nil || change.Action != resources.Deleted {
		t.Errorf("got %v, %v", change.Action, err)
	}
	for _, action := range client.Actions() {
		if action.GetVerb() != "get" {
			t.Errorf("sent %v", action)
		}
	}
}

func TestOptionsGiveNamespaceLabelsAndOwner(t *testing.T) {
	client := fake.NewClientset()
	opts := []resources.ApplyOption{
		resources.Namespace("ns"), resources.Label{Key: "team", Value: "a"},
		resources.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: "ns", Name: "owner", UID: "u"},
	}
	secret := resources.New(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}})
	mustApply(t, secret, client, resources.Created, opts...)
	if v := secret.Value; v.Namespace != "ns" || v.Labels["team"] != "a" || len(v.OwnerReferences) != 1 {
		t.Errorf("got %+v", v.ObjectMeta)
	}
	mustApply(t, secret, client, resources.Configured)
	if v := secret.Value; len(v.Labels)+len(v.OwnerReferences) > 0 {
		t.Errorf("the options became intent: %+v", v.ObjectMeta)
	}

	role := resources.New(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "r", Namespace: "ignored"}})
	change := mustApply(t, role, client, resources.Created, opts...)
	if role.ID().Namespace != "" || len(role.Value.OwnerReferences) > 0 || len(change.Warnings) != 1 {
		t.Errorf("got %+v and the warnings %q", role.Value.ObjectMeta, change.Warnings)
	}
}

func TestHandBuiltObjects(t *testing.T) {
	build := func(apiVersion, kind, name string, spec any) resources.Resource {
		return resources.New(&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec,
		}})
	}
	mustApply(t, build("v1", "Service", "a", map[string]any{"ports": []map[string]int{{"port": 80}}, "selector": map[string]string{"a": "b"}}).Clone(),
		fake.NewClientset(), resources.Created)

	for words, c := range map[string]struct {
		resource resources.Resource
		kind     error
	}{
		"metadata.name is required":    {resources.NewDaemonSet("", "ns", nil), jujuerrors.NotValid},
		"kind are required":            {resources.New[*unstructured.Unstructured](nil), jujuerrors.NotValid},
		`may not contain '/'`:          {build("v1", "Service", "../secrets/a", nil), jujuerrors.NotValid},
		"spec.prots: unknown field":    {build("v1", "Service", "a", map[string]any{"prots": 1}), jujuerrors.NotValid},
		"spec: must be a mapping":      {build("v1", "Service", "a", make(chan int)), jujuerrors.NotValid},
		"spec.ports[0].port: must be":  {build("v1", "Service", "a", map[string]any{"ports": []any{map[string]any{"port": math.NaN()}}}), jujuerrors.NotValid},
		"Gadget a: kind Gadget.a.test": {build("a.test/v1", "Gadget", "a", nil), jujuerrors.NotSupported},
	} {
		client := fake.NewClientset()
		if _, err := c.resource.Apply(t.Context(), client); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), words) || len(client.Actions()) > 0 {
			t.Errorf("got %v after %v, want %q", err, client.Actions(), words)
		}
	}
}

func TestWhatWouldBeSilentlyWrongIsRefused(t *testing.T) {
	seeded := agentSpec()
	seeded.Name, seeded.Namespace, seeded.ResourceVersion = "agent", "ns", "1" // which the fake never moves
	client, ds := fake.NewClientset(seeded), resources.NewDaemonSet("agent", "", agentSpec())
	if change := mustApply(t, ds, client, resources.Configured, resources.Namespace("ns"), nil); change.Undo == nil {
		t.Error("no undo")
	}
	if _, err := ds.Apply(t.Context(), client, resources.Namespace("other")); !errors.Is(err, jujuerrors.NotValid) {
		t.Errorf("a used value in another namespace: %v", err)
	}

	named, err := resources.Lookup(t.Context(), client, "daemonset", "agent", resources.Namespace("ns"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := named.Apply(t.Context(), client); !errors.Is(err, jujuerrors.NotValid) {
		t.Errorf("a value that holds only a name: %v", err)
	}
}

func TestAValueIsFilledAnewFromAnAnswerThatItHasHadBefore(t *testing.T) {
	client, value := fake.NewClientset(), resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}})
	answer := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "default", "name": "a"},
	}}
	for _, version := range []string{"1", "1", "2", "2"} {
		answer.SetResourceVersion(version)
		answer.Object["data"] = map[string]any{"k": version}
		if err := value.Get(t.Context(), client, resources.Live{ID: value.ID(), Object: answer}); err != nil {
			t.Fatal(err)
		}
		if got := value.Value.Data["k"]; got != version {
			t.Errorf("version %s gave %q", version, got)
		}
		value.Value.Data["k"] = "edited"
	}
}
