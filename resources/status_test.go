package resources_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
)

const capturesDir = "../status/testdata/captures"

// capturedState is a namespace recorded on a real kubelet. Want is model-labelled.
type capturedState struct {
	Subject struct{ Kind, Name string }
	Now     time.Time
	Objects []json.RawMessage
	Want    struct {
		Status   []status.Status
		Mentions [][]string
	}

	client   *fake.Clientset
	resource resources.Resource
}

func loadCapture(t *testing.T, name string) *capturedState {
	t.Helper()
	c := &capturedState{client: fake.NewClientset()}
	data, err := os.ReadFile(filepath.Join(capturesDir, name+".json"))
	if err == nil {
		err = json.Unmarshal(data, c)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, raw := range c.Objects {
		decoded, kind, err := scheme.Codecs.UniversalDeserializer().Decode(raw, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		obj := decoded.(resources.APIObject)
		store(t, c.client, obj)
		if kind.Kind == c.Subject.Kind && obj.GetName() == c.Subject.Name {
			bare := &unstructured.Unstructured{}
			bare.SetGroupVersionKind(*kind)
			bare.SetNamespace(obj.GetNamespace())
			bare.SetName(obj.GetName())
			c.resource = resources.New(bare)
		}
	}
	return c
}

// store creates or replaces an object without a recorded request.
func store(t *testing.T, client *fake.Clientset, obj resources.APIObject) {
	t.Helper()
	err := client.Tracker().Add(obj)
	if apierrors.IsAlreadyExists(err) {
		err = client.Tracker().Update(resourceOf(obj), obj, obj.GetNamespace())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func forbid(client *fake.Clientset, verb, resource string) {
	client.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource(resource), "", errors.New("no role"))
	})
}

func requestsOf(client *fake.Clientset) []string {
	var requests []string
	for _, a := range client.Actions() {
		requests = append(requests, a.GetVerb()+" "+a.GetResource().Resource)
	}
	return requests
}

// oneNodeDaemonSet has one pod, which is available or not.
func oneNodeDaemonSet(name string, available int32) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID(name), Generation: 1},
		Status: appsv1.DaemonSetStatus{
			ObservedGeneration: 1, DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberAvailable: available,
		},
	}
}

func waitingPod(name string, owner *appsv1.DaemonSet, reason string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID(name),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}},
		Spec: corev1.PodSpec{NodeName: "node-1"},
		Status: corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "agent", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}},
		}},
	}
}

func TestComputeStatusOfEachCapture(t *testing.T) {
	files, err := os.ReadDir(capturesDir)
	if err != nil || len(files) < 21 {
		t.Fatalf("found %d captures: %v", len(files), err)
	}
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			c := loadCapture(t, strings.TrimSuffix(file.Name(), ".json"))
			got, err := c.resource.ComputeStatus(t.Context(), c.client, c.Now)
			if err != nil || !slices.Contains(c.Want.Status, got.Status) {
				t.Fatalf("got %+v, %v; want %v", got, err, c.Want.Status)
			}
			for _, words := range c.Want.Mentions {
				if !slices.ContainsFunc(words, func(w string) bool { return strings.Contains(got.Message, w) }) {
					t.Errorf("%q has none of %q", got.Message, words)
				}
			}
		})
	}
}

func TestComputeStatusReadsOnlyWhatItNeeds(t *testing.T) {
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: "ns"}}
	for want, c := range map[string]*capturedState{
		"get configmaps":            {client: fake.NewClientset(settings), resource: resources.New(settings)},
		"get daemonsets, list pods": loadCapture(t, "healthy"),
		"get jobs":                  loadCapture(t, "job-complete"),
	} {
		_, err := c.resource.ComputeStatus(t.Context(), c.client, c.Now)
		if got := strings.Join(requestsOf(c.client), ", "); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestComputeStatusSaysWhatItCouldNotRead(t *testing.T) {
	for resource, want := range map[string]status.Status{"pods": status.Waiting, "events": status.Error, "controllerrevisions": status.Error} {
		c := loadCapture(t, "surge-upgrade-crashes")
		forbid(c.client, "list", resource)
		got, err := c.resource.ComputeStatus(t.Context(), c.client, c.Now)
		if err != nil || got.Status != want || !strings.Contains(got.Message, "could not read "+resource+" (forbidden)") {
			t.Errorf("without %s: %s: %s, %v", resource, got.Status, got.Message, err)
		}
	}
}

func TestComputeStatusesSharesItsReads(t *testing.T) {
	for _, mayList := range []bool{true, false} {
		client := fake.NewClientset()
		rs := []resources.Resource{resources.NewDaemonSet("absent", "ns", nil)}
		for i := range 100 {
			ds := oneNodeDaemonSet(fmt.Sprint("ds-", i), 0)
			store(t, client, ds)
			store(t, client, waitingPod(ds.Name+"-pod", ds, "ErrImagePull"))
			rs = append(rs, resources.NewDaemonSet(ds.Name, "", nil))
		}
		if !mayList {
			forbid(client, "list", "daemonsets")
		}
		results := resources.ComputeStatuses(t.Context(), client, rs, time.Now(), resources.Namespace("ns"))
		if err := results[0].Err; !errors.Is(err, jujuerrors.NotFound) || !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "DaemonSet ns/absent") {
			t.Errorf("the absent one: %v", err)
		}
		for i, got := range results[1:] {
			if got.Err != nil || got.Report.Status != status.Error || !slices.Equal(got.Report.Causes[0].Pods, []string{fmt.Sprint("ds-", i, "-pod")}) {
				t.Fatalf("resource %d: %+v", i, got)
			}
		}
		if requests := requestsOf(client); mayList && len(requests) > 10 {
			t.Errorf("%d requests: %v", len(requests), requests)
		}
	}
}

func TestEventsOfAResource(t *testing.T) {
	c := loadCapture(t, "crash-loop")
	own, err := c.resource.Events(t.Context(), c.client)
	if err != nil || len(own) != 1 || own[0].Reason != "SuccessfulCreate" {
		t.Errorf("got %v, %v", own, err)
	}
	all, err := c.resource.Events(t.Context(), c.client, resources.OwnedPods(true))
	if err != nil || len(all) < 2 || all[len(all)-1].Reason != "BackOff" {
		t.Errorf("got %v, %v", all, err)
	}
	if _, err := resources.NewDaemonSet("absent", "ns", nil).Events(t.Context(), c.client); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("an absent object: %v", err)
	}
	forbid(c.client, "list", "events")
	if _, err := c.resource.Events(t.Context(), c.client); !errors.Is(err, jujuerrors.Forbidden) {
		t.Errorf("without permission: %v", err)
	}
}
