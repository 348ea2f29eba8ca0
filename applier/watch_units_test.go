package applier_test

import (
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
)

func TestUnitsThatCannotBeReadAreNotGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, labels := davittest.NewFake(), map[string]string{"app": "db"}
		forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("not allowed"))
		var isForbidden atomic.Bool
		client.PrependReactor("list", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return isForbidden.Load(), nil, forbidden })
		client.PrependWatchReactor("pods", func(k8stesting.Action) (bool, watch.Interface, error) { return true, nil, forbidden })
		batch := applier.New(applier.Set("shop"))
		batch.Apply(resources.New(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:v1"}}},
			},
		}}))
		if _, err := batch.Run(t.Context(), client); err != nil {
			t.Fatal(err)
		}
		next, stop := iter.Pull2(applier.Watch(t.Context(), client, "shop", applier.WatchUnits(true)))
		defer stop()
		member, _, _ := next()
		unit, err, _ := next()
		if member.Type != applier.MemberFound || unit.Type != applier.UnitFound || len(unit.Unit.Addresses) != 1 {
			t.Fatalf("got %+v, then %+v and %v", member, unit, err)
		}

		isForbidden.Store(true)
		for err == nil {
			if unit, err, _ = next(); unit.Type == applier.UnitGone {
				t.Fatalf("got %+v", unit)
			}
		}
		if !strings.Contains(err.Error(), "StatefulSet default/db") || !strings.Contains(err.Error(), "pods (forbidden)") {
			t.Errorf("got %v", err)
		}
	})
}
