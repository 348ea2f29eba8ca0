package applier_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/resources"
)

func TestBadInputToDisownAndAdoptSendsNothing(t *testing.T) {
	client := davittest.NewFake()
	_, noSet := applier.Disown(t.Context(), client, "", "kubectl")
	_, badManager := applier.Disown(t.Context(), client, "app", "kube\nctl")
	_, badPolicy := applier.New().Run(t.Context(), client, applier.Adopt("some"))
	for _, err := range []error{noSet, badManager, badPolicy} {
		if !errors.Is(err, jujuerrors.NotValid) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %q", err)
		}
	}
	if requests := client.Actions(); len(requests) > 0 {
		t.Errorf("sent %v", requests)
	}
}

func TestDisownRefusesAMemberWithACanary(t *testing.T) {
	client, queue := davittest.NewFake(), applier.New(applier.Set("app"))
	queue.Apply(
		resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "first"}}),
		resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "second"}}))
	if _, err := queue.Run(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	configMaps, patch := client.CoreV1().ConfigMaps("default"), `{"metadata":{"annotations":{"`+stored.CanaryAnnotation+`":"{}"}}}`
	if _, err := configMaps.Patch(t.Context(), "second", types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	result, err := applier.Disown(t.Context(), client, "app", "kubectl")
	if !errors.Is(err, resources.ErrConflict) || !strings.Contains(err.Error(), "second: conflict: a canary") || result.Items[0].Action != applier.Skipped {
		t.Errorf("got %v, with %+v", err, result.Items)
	}
}

func TestDisownWaitsForTheLeaseOnlyAsLongAsItMay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, queue := davittest.NewFake(), applier.New(applier.Set("app"))
		queue.Apply(resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "member"}}))
		if _, err := queue.Run(t.Context(), client); err != nil {
			t.Fatal(err)
		}
		held := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "davit-set-app"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("rival"), LeaseDurationSeconds: new(int32(3600))},
		}
		if _, err := client.CoordinationV1().Leases("default").Create(t.Context(), held, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		_, err := applier.Disown(t.Context(), client, "app", "kubectl", applier.LeaseTimeout(0))
		if waited := time.Since(began); !errors.Is(err, applier.ErrBusy) || waited != 0 {
			t.Errorf("got %v after %s", err, waited)
		}
	})
}
