package controller_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applyautoscalingv1 "k8s.io/client-go/applyconfigurations/autoscaling/v1"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// This file has the stories of a StatefulSet and its units.

// database returns a StatefulSet with more fields in its spec.
func database(image, spec string) string {
	return strings.Replace(running("StatefulSet", "db", image), "spec: {", "spec: {podManagementPolicy: Parallel, "+spec+", ", 1)
}

const dataTemplate = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"

func (s stage) apply(documents string, opts ...applier.Option) {
	s.t.Helper()
	_, err := s.run(documents, opts...)
	Must(s.t, err)
}

func (s stage) scale(replicas int32) {
	s.t.Helper()
	_, err := resources.Scale(s.t.Context(), s.client, s.read(database("", "replicas: 1"))[0], replicas, resources.Namespace(s.namespace))
	Must(s.t, err)
}

func (s stage) deletePod(name string) {
	s.t.Helper()
	Must(s.t, s.client.CoreV1().Pods(s.namespace).Delete(s.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

// awaitClaims waits until the StatefulSet's selector finds just these claims.
func (s stage) awaitClaims(want ...string) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("the claims are %q", want), func() error {
		claims, err := resources.ListOf[*corev1.PersistentVolumeClaim](s.t.Context(), s.client, "app=db", resources.Namespace(s.namespace))
		Must(s.t, err)
		var got []string
		for _, claim := range claims {
			got = append(got, claim.Value.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return nil
	})
}

func aStatefulSetHasClaims(t *testing.T, s stage) {
	s.apply(database(s.image("v1"), "replicas: 3, "+dataTemplate))
	s.awaitClaims("data-db-0", "data-db-1", "data-db-2")
	s.scale(2)
	s.awaitPods(s.image("v1"), s.image("v1"))
	s.awaitClaims("data-db-0", "data-db-1", "data-db-2")

	db := s.read(database("", dataTemplate))[0]
	report, err := db.ComputeStatus(t.Context(), s.client, time.Now(), resources.Namespace(s.namespace), resources.PodReports(true))
	Must(t, err)
	pod, err := s.client.CoreV1().Pods(s.namespace).Get(t.Context(), "db-1", metav1.GetOptions{})
	Must(t, err)
	Same(t, "the UID", report.Pods[1].UID, pod.UID)
	Same(t, "the claims", report.Pods[1].Claims, []string{"data-db-1"})
	Same(t, "the identity", pod.Labels[appsv1.StatefulSetPodNameLabel]+" "+pod.Labels[appsv1.PodIndexLabel]+" "+pod.Spec.Hostname, "db-1 1 db-1")
}

func claimsFollowTheRetentionPolicy(t *testing.T, s stage) {
	db := database(s.image("v1"), "replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}, "+dataTemplate)
	s.apply(db)
	s.awaitPods(s.image("v1"), s.image("v1"))
	s.scale(1)
	s.awaitClaims("data-db-0")
	_, err := s.read(db)[0].Delete(t.Context(), s.client, resources.Namespace(s.namespace))
	Must(t, err)
	s.awaitClaims()
}

func aPartitionHoldsTheLowerOrdinals(_ *testing.T, s stage) {
	old, next := s.image("v1"), s.image("v2")
	s.apply(database(old, "replicas: 3"), s.wait()...)
	s.apply(database(next, "updateStrategy: {rollingUpdate: {partition: 2}}"))
	s.awaitPods(old, old, next)
	s.deletePod("db-0")
	s.awaitPods(old, old, next)
	s.awaitVerdict(database("", "replicas: 3"), "waiting/held/Partition")
	s.apply(database(next, "updateStrategy: {rollingUpdate: {partition: 0}}"), s.wait()...)
	s.awaitPods(next, next, next)
}

func onDeleteReplacesOnlyADeletedPod(_ *testing.T, s stage) {
	old, next := s.image("v1"), s.image("v2")
	s.apply(database(old, "replicas: 2"), s.wait()...)
	s.apply(database(next, "updateStrategy: {type: OnDelete}"))
	s.awaitVerdict(database("", "replicas: 2"), "waiting/held/OnDelete")
	s.deletePod("db-0")
	s.awaitPods(next, old)
}

func aNewStatefulSetAdoptsOrphans(t *testing.T, s stage) {
	db := database(s.image("v1"), "replicas: 1")
	s.apply(db, s.wait()...)
	before, err := s.client.CoreV1().Pods(s.namespace).Get(t.Context(), "db-0", metav1.GetOptions{})
	Must(t, err)
	_, err = s.read(db)[0].Delete(t.Context(), s.client, resources.Namespace(s.namespace), resources.Orphan)
	Must(t, err)
	_, err = resources.WaitGone(t.Context(), s.client, s.read(db), resources.Namespace(s.namespace))
	Must(t, err)
	s.apply(db, s.wait()...)
	after, err := s.client.CoreV1().Pods(s.namespace).Get(t.Context(), "db-0", metav1.GetOptions{})
	Must(t, err)
	Same(t, "the pod's UID", after.UID, before.UID)
}

func theScaleSubresourceIsServed(t *testing.T, s stage) {
	ctx, sets, image := t.Context(), s.client.AppsV1().StatefulSets(s.namespace), s.image("v1")
	s.apply(database(image, "minReadySeconds: 0"), s.wait()...)
	stale, err := sets.GetScale(ctx, "db", metav1.GetOptions{})
	Must(t, err)
	Same(t, "the scale", fmt.Sprint(stale.Spec, stale.Status), "{1} {1 app=db}")

	scale := stale.DeepCopy()
	scale.ResourceVersion, scale.Spec.Replicas = "", 2
	_, err = sets.UpdateScale(ctx, "db", scale, metav1.UpdateOptions{})
	Must(t, err)
	s.awaitPods(image, image)
	if _, err := sets.UpdateScale(ctx, "db", stale, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale scale: got %v", err)
	}

	applied := applyautoscalingv1.Scale().WithName("db").WithSpec(applyautoscalingv1.ScaleSpec().WithReplicas(3))
	scale, err = sets.ApplyScale(ctx, "db", applied, metav1.ApplyOptions{FieldManager: "hand", Force: true})
	Must(t, err)
	Same(t, "the applied replicas", scale.Spec.Replicas, 3)

	crd := strings.ReplaceAll(CRD(AnySpec), "served: true,", "served: true, subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},")
	s.apply(Join(crd, Gadget("db", "size: 3")))
	gadgets := schema.GroupVersionResource{Group: s.namespace + ".test", Version: "v1", Resource: "gadgets"}
	for resource, path := range map[schema.GroupVersionResource]string{appsv1.SchemeGroupVersion.WithResource("statefulsets"): "replicas", gadgets: "size"} {
		objects := s.dynamic.Resource(resource).Namespace(s.namespace)
		answer, err := objects.Patch(ctx, "db", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{}, "scale")
		Must(t, err)
		Same(t, "the kind of the answer", answer.GetKind(), "Scale")
		obj, err := objects.Get(ctx, "db", metav1.GetOptions{})
		Must(t, err)
		Same(t, "spec."+path, fmt.Sprint(obj.Object["spec"].(map[string]any)[path]), "0")
	}
	s.awaitPods()
}

func informersSync(t *testing.T, s stage) {
	s.apply(ConfigMap("before", ""))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	configMaps := corev1.SchemeGroupVersion.WithResource("configmaps")
	for name, informer := range map[string]cache.SharedIndexInformer{
		"typed":   informers.NewSharedInformerFactoryWithOptions(s.client, 0, informers.WithNamespace(s.namespace)).Core().V1().ConfigMaps().Informer(),
		"dynamic": dynamicinformer.NewFilteredDynamicSharedInformerFactory(s.dynamic, 0, s.namespace, nil).ForResource(configMaps).Informer(),
	} {
		go informer.RunWithContext(ctx)
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			t.Fatalf("the %s informer has not synced", name)
		}
		s.apply(ConfigMap(name, ""))
		harness.Eventually(t, "the informer has both", func() error {
			if keys := informer.GetStore().ListKeys(); !slices.Contains(keys, s.namespace+"/before") || !slices.Contains(keys, s.namespace+"/"+name) {
				return fmt.Errorf("it has %q", keys)
			}
			return nil
		})
	}
}

// awaitUnit takes events until one of a type is about a pod that matches. No other pod may come or go meanwhile.
func (w setWatch) awaitUnit(want applier.EventType, name string, matches func(*status.PodReport) bool) *status.PodReport {
	w.t.Helper()
	for {
		switch e := w.take(); {
		case e.Type == want && e.ID.Name == "db" && e.Unit.Name == name && (matches == nil || matches(e.Unit)):
			return e.Unit
		case e.Type == applier.UnitFound, e.Type == applier.UnitGone:
			w.t.Fatalf("got %s %s, want %s %s", e.Type, e.Unit.Name, want, name)
		}
	}
}

func unitsAreWatched(t *testing.T, s stage) {
	set := applier.Set("shop")
	s.apply(Join(database(s.image("v1"), "replicas: 1"), ConfigMap("a", "")), append(s.wait(), set)...)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	next, stop := iter.Pull2(applier.Watch(ctx, s.client, "shop", applier.Namespace(s.namespace), applier.WatchUnits(true)))
	defer stop()
	w := setWatch{t, next}
	first := w.awaitUnit(applier.UnitFound, "db-0", nil)
	Same(t, "the status", first.Status, status.Active)

	address := []byte(`{"status": {"podIP": "127.9.9.9", "podIPs": [{"ip": "127.9.9.9"}]}}`)
	_, err := s.client.CoreV1().Pods(s.namespace).Patch(ctx, "db-0", types.MergePatchType, address, metav1.PatchOptions{}, "status")
	Must(t, err)
	w.awaitUnit(applier.UnitChanged, "db-0", func(unit *status.PodReport) bool { return slices.Equal(unit.Addresses, []string{"127.9.9.9"}) })

	s.deletePod("db-0")
	Same(t, "the UID that is gone", w.awaitUnit(applier.UnitGone, "db-0", nil).UID, first.UID)
	if second := w.awaitUnit(applier.UnitFound, "db-0", nil); second.UID == first.UID {
		t.Error("the new pod has the UID of the old one")
	}

	s.scale(2)
	w.awaitUnit(applier.UnitFound, "db-1", nil)
	s.scale(1)
	w.awaitUnit(applier.UnitGone, "db-1", nil)

	s.FailImage(s.image("v1"), davittest.Crash)
	w.awaitUnit(applier.UnitChanged, "db-0", func(unit *status.PodReport) bool { return unit.Status == status.Error })

	s.apply(ConfigMap("a", ""), set)
	w.awaitUnit(applier.UnitGone, "db-0", nil)
}
