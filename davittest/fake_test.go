package davittest_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	k8stesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

// The stories in test/controller run on both the fake and a control plane. These tests are of what only the fake has.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(text string) *unstructured.Unstructured {
	var obj unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		panic(err)
	}
	return &obj
}

const (
	gadgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.test.example}, spec: {
  group: test.example, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}}]}}`
	gadget = `{apiVersion: test.example/v1, kind: Gadget, metadata: {name: g}, spec: {size: 1}, status: {phase: Seeded}}`
)

var gadgets = schema.GroupVersionResource{Group: "test.example", Version: "v1", Resource: "gadgets"}

func configMap(name string, labels map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: labels}}
}

func deployment(image string) *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: image}}},
		},
	}}
}

func TestAWaitTakesNoTimeUnlessItsWorkloadFails(t *testing.T) {
	for _, failure := range []davittest.Failure{davittest.Crash, davittest.ImageMissing, davittest.OutOfMemory, davittest.NoNetwork} {
		synctest.Test(t, func(t *testing.T) {
			client, began := davittest.NewFake(), time.Now()
			client.FailImage("web:v3", failure)
			release := func(image string) error {
				queue := applier.New(applier.Wait(true))
				queue.Apply(resources.New(deployment(image)))
				_, err := queue.Run(t.Context(), client)
				return err
			}
			must(t, release("web:v1"))
			must(t, release("web:v2"))
			if took := time.Since(began); took >= time.Second {
				t.Errorf("two good releases took %s on the test's clock", took)
			}
			if err := release("web:v3"); !errors.Is(err, resources.ErrStuck) {
				t.Errorf("%s: got %v", failure, err)
			}
		})
	}
}

func TestSeedsKeepTheirStatusAndComeInAnyOrder(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "chosen"}, Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}}
	client := davittest.NewFake(parse(gadget), parse(gadgetCRD), pod, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "only"}})

	list, err := client.Dynamic().Resource(gadgets).Namespace("default").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if len(list.Items) != 1 || fmt.Sprint(list.Items[0].Object["status"]) != "map[phase:Seeded]" || list.Items[0].GetUID() == "" {
		t.Errorf("got %v", list)
	}
	if got, err := client.CoreV1().Pods("default").Get(t.Context(), "p", metav1.GetOptions{}); err != nil || got.UID != "chosen" || got.Status.Reason != "Evicted" {
		t.Errorf("got %v, %v", got, err)
	}
	nodes, err := client.Dynamic().Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(nodes.Items) != 1 || nodes.Items[0].GetKind() != "Node" {
		t.Errorf("got %v, %v", nodes, err)
	}
}

func TestBadInputPanicsWithTheCause(t *testing.T) {
	for want, misuse := range map[string]func(){
		"kind Gadget in test.example/v1 needs its CRD":              func() { davittest.NewFake(parse(gadget)) },
		"a *v1.PartialObjectMetadata needs its apiVersion and kind": func() { davittest.NewFake(&metav1.PartialObjectMetadata{}) },
		`ConfigMap default/a: configmaps "a" already exists`:        func() { davittest.NewFake(configMap("a", nil), configMap("a", nil)) },
		"object 1 is nil":                   func() { davittest.NewFake(nil) },
		`the failure "crush" is not one of`: func() { davittest.NewFake().FailImage("app", "crush") },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}()
			misuse()
		}()
	}
}

func TestAReactorFailsARequestAndControllersLeaveNoAction(t *testing.T) {
	client := davittest.NewFake()
	_, err := client.AppsV1().Deployments("default").Create(t.Context(), deployment("web:v1"), metav1.CreateOptions{})
	must(t, err)
	if actions := client.Actions(); len(actions) != 1 {
		t.Errorf("got %v", actions)
	}
	client.PrependReactor("create", "configmaps", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("configmaps"), "a", errors.New("no such right"))
	})
	if _, err := resources.New(configMap("a", nil)).Apply(t.Context(), client); !errors.Is(err, jujuerrors.Forbidden) {
		t.Errorf("got %v", err)
	}
}

func TestAWatchReplaysSelectsAndHoldsManyEvents(t *testing.T) {
	ctx, client, chosen := t.Context(), davittest.NewFake(), map[string]string{"chosen": "yes"}
	configMaps := client.CoreV1().ConfigMaps("default")
	list, err := configMaps.List(ctx, metav1.ListOptions{})
	must(t, err)
	var want []string
	for i := range 150 {
		for _, obj := range []*corev1.ConfigMap{configMap("other"+strconv.Itoa(i), nil), configMap(strconv.Itoa(i), chosen)} {
			_, err := configMaps.Create(ctx, obj, metav1.CreateOptions{})
			must(t, err)
		}
		want = append(want, "ADDED "+strconv.Itoa(i))
	}
	must(t, configMaps.Delete(ctx, "0", metav1.DeleteOptions{}))
	changes, err := client.Dynamic().Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).
		Watch(ctx, metav1.ListOptions{LabelSelector: "chosen=yes", ResourceVersion: list.ResourceVersion})
	must(t, err)
	defer changes.Stop()
	for _, obj := range []*corev1.ConfigMap{configMap("2", chosen), configMap("1", nil), configMap("other1", chosen)} {
		_, err := configMaps.Update(ctx, obj, metav1.UpdateOptions{}) // The first changes nothing.
		must(t, err)
	}

	for _, want := range append(want, "DELETED 0", "DELETED 1", "ADDED other1") {
		event := <-changes.ResultChan()
		if got := string(event.Type) + " " + event.Object.(*unstructured.Unstructured).GetName(); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestServerSideApplyAndAFailedTestAreRefusedAsOnAServer(t *testing.T) {
	ctx, configMaps := t.Context(), davittest.NewFake().CoreV1().ConfigMaps("default")
	apply := func(manager string, force bool) (*corev1.ConfigMap, error) {
		declared := applycorev1.ConfigMap("a", "default").WithData(map[string]string{"k": manager})
		return configMaps.Apply(ctx, declared, metav1.ApplyOptions{FieldManager: manager, Force: force})
	}
	_, err := apply("one", false)
	must(t, err)
	if _, err := apply("two", false); !apierrors.IsConflict(err) {
		t.Errorf("an apply of another's field: got %v", err)
	}
	if got, err := apply("two", true); err != nil || got.Data["k"] != "two" {
		t.Errorf("a forced apply: got %v, %v", got, err)
	}
	_, err = configMaps.Patch(ctx, "a", types.JSONPatchType, []byte(`[{"op": "test", "path": "/data/k", "value": "one"}]`), metav1.PatchOptions{})
	if !apierrors.IsInvalid(err) {
		t.Errorf("a failed test: got %v", err)
	}
}

func TestANamespaceAndACRDTakeTheirObjectsAlong(t *testing.T) {
	inShop := configMap("a", nil)
	inShop.Namespace = "shop"
	ctx := t.Context()
	client := davittest.NewFake(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, inShop, configMap("b", nil), parse(gadgetCRD), parse(gadget))
	crds := client.Dynamic().Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})

	must(t, client.CoreV1().Namespaces().Delete(ctx, "shop", metav1.DeleteOptions{}))
	must(t, crds.Delete(ctx, "gadgets.test.example", metav1.DeleteOptions{}))

	if left, err := client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{}); err != nil || len(left.Items) != 1 || left.Items[0].Name != "b" {
		t.Errorf("got %v, %v", left, err)
	}
	if _, err := client.Dynamic().Resource(gadgets).List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a kind with no CRD: got %v", err)
	}
	_, err := crds.Create(ctx, parse(gadgetCRD), metav1.CreateOptions{})
	must(t, err)
	if left, err := client.Dynamic().Resource(gadgets).List(ctx, metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
		t.Errorf("got %v, %v", left, err)
	}
}
