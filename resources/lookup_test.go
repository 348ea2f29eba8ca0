package resources_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	"go.uber.org/mock/gomock"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/mocks"
	"github.com/davit-k8s/davit/resources"
)

func TestListOfReturnsTypedObservations(t *testing.T) {
	client := davittest.NewFake()
	for _, name := range []string{"b", "a"} {
		mustApply(t, resources.NewDaemonSet(name, "ns", agentSpec()), client, resources.Created)
	}
	mustApply(t, resources.NewDaemonSet("unlabelled", "ns", nil), client, resources.Created)
	found, err := resources.ListOf[*appsv1.DaemonSet](t.Context(), client, "mine=x", resources.Namespace("ns"))
	if err != nil || len(found) != 2 || found[0].Value.Name != "a" || found[1].Value.Status.NumberReady != 3 {
		t.Fatalf("got %v and %v", found, err)
	}
	mustApply(t, found[0], client, resources.Unchanged)
	found[1].Value.Spec.MinReadySeconds = 5
	mustApply(t, found[1], client, resources.Configured)
}

func TestListOfNeedsToKnowTheKind(t *testing.T) {
	client, scheme := fakeWithSprockets(), schemeOfSprockets("v1")
	mustApply(t, resources.NewWithScheme(scheme, &sprocket{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Teeth: 12}), client, resources.Created)
	found, err := resources.ListOf[*sprocket](t.Context(), client, "", resources.WithScheme(scheme))
	if err != nil || len(found) != 1 || found[0].Value.Teeth != 12 {
		t.Fatalf("got %v and %v", found, err)
	}

	_, unknown := resources.ListOf[*sprocket](t.Context(), client, "")
	_, untyped := resources.ListOf[*unstructured.Unstructured](t.Context(), client, "")
	_, abstract := resources.ListOf[resources.APIObject](t.Context(), client, "")
	for words, err := range map[string]error{"WithScheme": unknown, "Unstructured names no kind": untyped, "APIObject names no kind": abstract} {
		if !errors.Is(err, jujuerrors.NotValid) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestMetadataOfAnyResource(t *testing.T) {
	client, ds := davittest.NewFake(), resources.NewDaemonSet("agent", "ns", agentSpec())
	batch := applier.New(applier.Set("shop"))
	batch.Apply(ds)
	_, runErr := batch.Run(t.Context(), client)
	listed, listErr := resources.List(t.Context(), client, "daemonsets", "", resources.Namespace("ns"))
	members, membersErr := applier.Members(t.Context(), client, "shop")
	stored, err := client.AppsV1().DaemonSets("ns").Get(t.Context(), "agent", metav1.GetOptions{})
	if err := errors.Join(runErr, listErr, membersErr, err, ds.Get(t.Context(), client)); err != nil {
		t.Fatal(err)
	}
	for name, r := range map[string]resources.Resource{"listed": listed[0], "a member": members[0], "typed": ds} {
		resources.MetadataOf(r).Labels["mine"] = "changed in a copy"
		if diff := cmp.Diff(stored.ObjectMeta, resources.MetadataOf(r)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if got := resources.MetadataOf(mocks.NewMockResourceWithID(gomock.NewController(t), ds.ID())); got.Name != "agent" || got.Namespace != "ns" {
		t.Errorf("a mock has %+v", got)
	}
}
