package controller_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// stories hold the same assertions on davittest's fake and on its control plane.
var stories = map[string]func(*testing.T, stage){
	"a set is created, changed, pruned and deleted":  aSetLivesAndGoes,
	"a dry run writes nothing":                       aDryRunWritesNothing,
	"UIDs, versions and generations are kept":        identityIsKept,
	"a stale write conflicts, and names the writer":  aStaleWriteConflicts,
	"every workload becomes active, and is upgraded": workloadsRollOut,
	"an upgrade is not active before its pods are":   anUpgradeWaitsForItsPods,
	"a failure has its cause":                        aFailureHasItsCause,
	"a bad upgrade is undone":                        aBadUpgradeIsUndone,
	"a failed Job ends the wait, and has a log":      aFailedJobEndsTheWait,
	"a pod waits for its Secret":                     aPodWaitsForItsSecret,
	"a finalizer holds a delete":                     aFinalizerHoldsADelete,
	"dependants go with their owner":                 dependantsGoWithTheirOwner,
	"drift is seen and mended":                       driftIsSeenAndMended,
	"a custom resource is served with its CRD":       aCustomResourceIsServed,
	"a StatefulSet has claims":                       aStatefulSetHasClaims,
	"claims follow the retention policy":             claimsFollowTheRetentionPolicy,
	"a partition holds the lower ordinals":           aPartitionHoldsTheLowerOrdinals,
	"OnDelete replaces only a deleted pod":           onDeleteReplacesOnlyADeletedPod,
	"a new StatefulSet adopts orphans":               aNewStatefulSetAdoptsOrphans,
	"the scale subresource is served":                theScaleSubresourceIsServed,
	"informers sync":                                 informersSync,
	"units are watched":                              unitsAreWatched,
}

func aSetLivesAndGoes(t *testing.T, s stage) {
	set := applier.Set("shop")
	s.expectRun(Join(ConfigMap("a", "k: one"), ConfigMap("b", "k: one")), "ConfigMap a created, ConfigMap b created", set)
	s.expectRun(Join(ConfigMap("a", "k: one"), ConfigMap("b", "k: one")), "ConfigMap a unchanged, ConfigMap b unchanged", set)
	s.expectRun(ConfigMap("a", "k: two"), "ConfigMap a configured, ConfigMap b deleted", set)
	Same(t, "the data", s.configMap("a").Data, map[string]string{"k": "two"})
	s.expectRun("", "ConfigMap a deleted", set, applier.DeleteSet(true), applier.Wait(true))
	if _, err := applier.Members(t.Context(), s.client, "shop", applier.Namespace(s.namespace)); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("the members of a deleted set: got %v", err)
	}
}

func aDryRunWritesNothing(t *testing.T, s stage) {
	s.expectRun(ConfigMap("a", "k: one"), "ConfigMap a created")
	s.expectRun(Join(ConfigMap("a", "k: two"), ConfigMap("b", "")), "ConfigMap a configured, ConfigMap b created", applier.DryRun(true))
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	Must(t, s.client.CoreV1().ConfigMaps(s.namespace).Delete(t.Context(), "a", dryRun))
	Same(t, "the data", s.configMap("a").Data, map[string]string{"k": "one"})
	Same(t, "b", s.configMap("b"), nil)
}

func identityIsKept(t *testing.T, s stage) {
	read := func() *appsv1.Deployment {
		d, err := s.client.AppsV1().Deployments(s.namespace).Get(t.Context(), "web", metav1.GetOptions{})
		Must(t, err)
		return d
	}
	s.expectRun(Workload("Deployment", "web", "replicas: 1", ""), "Deployment web created")
	first := read()
	s.expectRun(WithMetadata(Workload("Deployment", "web", "replicas: 2", ""), "labels: {a: b}"), "Deployment web configured")
	second := read()
	if first.UID == "" || second.UID != first.UID || second.ResourceVersion == first.ResourceVersion || second.Generation <= first.Generation {
		t.Errorf("from %+v\nto %+v", first.ObjectMeta, second.ObjectMeta)
	}
	labelled, err := s.client.AppsV1().Deployments(s.namespace).Patch(t.Context(), "web", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"c": "d"}}, "status": {"replicas": 77}}`), metav1.PatchOptions{})
	Must(t, err)
	if labelled.Generation != second.Generation || labelled.Status.Replicas == 77 {
		t.Errorf("a label and a status gave generation %d and %+v", labelled.Generation, labelled.Status)
	}
	Must(t, s.client.AppsV1().Deployments(s.namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.expectRun(Workload("Deployment", "web", "", ""), "Deployment web created")
	if again := read(); again.UID == first.UID || again.Generation != 1 {
		t.Errorf("created again as %+v", again.ObjectMeta)
	}
}

func aStaleWriteConflicts(t *testing.T, s stage) {
	ctx, configMaps := t.Context(), s.client.CoreV1().ConfigMaps(s.namespace)
	s.expectRun(ConfigMap("a", "k: one"), "ConfigMap a created")
	stale := s.configMap("a")
	mine := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "a"}})
	Must(t, mine.Get(ctx, s.client))
	_, err := configMaps.Patch(ctx, "a", types.MergePatchType, []byte(`{"data": {"k": "theirs"}}`), metav1.PatchOptions{FieldManager: "rival"})
	Must(t, err)

	mine.Value.Data["k"] = "mine"
	_, err = mine.Apply(ctx, s.client)
	conflict, ok := errors.AsType[*resources.ConflictError](err)
	if !ok || !slices.Equal(conflict.Fields, []string{"data.k"}) || !slices.Equal(conflict.Managers, []string{"rival"}) {
		t.Errorf("got %v", err)
	}
	if _, err := configMaps.Update(ctx, stale, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale update: got %v", err)
	}
	if err := configMaps.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(stale.ResourceVersion)); !apierrors.IsConflict(err) {
		t.Errorf("a stale delete: got %v", err)
	}
	Same(t, "the data", s.configMap("a").Data, map[string]string{"k": "theirs"})
}

func workloadsRollOut(t *testing.T, s stage) {
	for _, version := range []string{"v1", "v2"} {
		image := s.image(version)
		_, err := s.run(Join(running("Deployment", "web", image), running("StatefulSet", "db", image), running("DaemonSet", "agent", image)), s.wait()...)
		Must(t, err)
		s.awaitPods(slices.Repeat([]string{image}, 1+1+3)...)
	}
	s.expectRun(job("migrate", s.image("v2")), "Job migrate created", s.wait()...)
}

func anUpgradeWaitsForItsPods(t *testing.T, s stage) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		name := strings.ToLower(kind)
		_, err := s.run(running(kind, name, s.image("v1")), s.wait()...)
		Must(t, err)
		held := s.image("held-" + name)
		s.FailImage(held, davittest.Hold)

		_, err = s.run(running(kind, name, held), applier.Wait(true), applier.Timeout(300*time.Millisecond), applier.NoRollback(true))
		if !errors.Is(err, jujuerrors.Timeout) {
			t.Errorf("a %s whose new pod is held: got %v", kind, err)
		}

		s.HealImage(held)
		s.expectRun(running(kind, name, held), kind+" "+name+" unchanged", s.wait()...)
	}
}

func aFailureHasItsCause(_ *testing.T, s stage) {
	for failure, want := range map[davittest.Failure]string{
		davittest.ImageMissing: "error/image/ImagePullBackOff",
		davittest.Crash:        "error/crash/CrashLoopBackOff",
		davittest.OutOfMemory:  "error/crash/CrashLoopBackOff",
		davittest.NoNetwork:    "blocked/network/FailedCreatePodSandBox",
		davittest.Unready:      "waiting//Unhealthy",
	} {
		name := string(failure)
		s.FailImage(s.image(name+"-1"), failure)
		s.expectRun(running("Deployment", name, s.image(name+"-1")), "Deployment "+name+" created")
		s.awaitVerdict(running("Deployment", name, ""), want)
		s.HealImage(s.image(name + "-1"))
		s.awaitVerdict(running("Deployment", name, ""), "active")
	}
}

func aBadUpgradeIsUndone(t *testing.T, s stage) {
	good, bad := s.image("v1"), s.image("v2")
	s.FailImage(bad, davittest.ImageMissing)
	_, err := s.run(Join(ConfigMap("a", "k: one"), running("Deployment", "web", good)), s.wait()...)
	Must(t, err)

	result, err := s.run(Join(ConfigMap("a", "k: two"), running("Deployment", "web", bad)), s.wait()...)

	if !errors.Is(err, resources.ErrStuck) || !strings.Contains(err.Error(), bad) {
		t.Errorf("got %v", err)
	}
	Same(t, "the result", summary(result), "ConfigMap a undone, Deployment web undone")
	Same(t, "the data", s.configMap("a").Data, map[string]string{"k": "one"})
	s.awaitPods(good)
}

func aFailedJobEndsTheWait(t *testing.T, s stage) {
	result, err := s.run(job("migrate", s.image("crash")), append(s.wait(), applier.NoRollback(true))...)
	if !errors.Is(err, resources.ErrStuck) || result.Items[0].Report.Status != status.Error {
		t.Fatalf("got %v", err)
	}
	pods := s.client.CoreV1().Pods(s.namespace)
	list, err := pods.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Failed"})
	if err != nil || len(list.Items) != 1 {
		t.Fatalf("the failed pods: %v, %v", list, err)
	}
	log, err := pods.GetLogs(list.Items[0].Name, &corev1.PodLogOptions{TailLines: new(int64(1))}).DoRaw(t.Context())
	Must(t, err)
	Same(t, "the log", string(log), "config key missing\n")
}

func aPodWaitsForItsSecret(t *testing.T, s stage) {
	web := Workload("Deployment", "web", "", Container("envFrom: [{secretRef: {name: token}}]"))
	s.expectRun(web, "Deployment web created")
	s.awaitVerdict(web, "blocked/missing/CreateContainerConfigError")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "token"}, StringData: map[string]string{"k": "v"}}
	secret, err := s.client.CoreV1().Secrets(s.namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	Must(t, err)
	Same(t, "the data", secret.Data, map[string][]byte{"k": []byte("v")})
	s.awaitVerdict(web, "active")
}

func aFinalizerHoldsADelete(t *testing.T, s stage) {
	s.expectRun(WithMetadata(ConfigMap("a", ""), "finalizers: [test.example/hold]"), "ConfigMap a created")
	value := s.read(ConfigMap("a", ""))
	_, err := value[0].Delete(t.Context(), s.client, resources.Namespace(s.namespace))
	Must(t, err)
	_, err = s.run(ConfigMap("a", ""))
	Mentions(t, err, "being deleted", "test.example/hold")

	_, err = s.client.CoreV1().ConfigMaps(s.namespace).Patch(t.Context(), "a", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	Must(t, err)
	_, err = resources.WaitGone(t.Context(), s.client, value, resources.Namespace(s.namespace))
	Must(t, err)
}

func dependantsGoWithTheirOwner(t *testing.T, s stage) {
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan} {
		name := strings.ToLower(string(policy))
		s.expectRun(ConfigMap(name, ""), "ConfigMap "+name+" created")
		owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.namespace, Name: name, UID: s.configMap(name).UID}
		s.expectRun(ConfigMap(name+"-child", ""), "ConfigMap "+name+"-child created", owner)
		Must(t, s.client.CoreV1().ConfigMaps(s.namespace).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &policy}))
	}
	harness.Eventually(t, "one child is gone, and the other is an orphan", func() error {
		gone, orphan := s.configMap("background-child"), s.configMap("orphan-child")
		if gone != nil || orphan == nil || len(orphan.OwnerReferences) > 0 {
			return fmt.Errorf("they are %v and %v", gone, orphan)
		}
		return nil
	})
}

func aCustomResourceIsServed(t *testing.T, s stage) {
	_, err := s.run(Join(ConfigMap("a", ""), Gadget("g", "size: 1")))
	Mentions(t, err, "no kind Gadget", "CRD")
	Same(t, "the rest of the batch", s.configMap("a"), nil)

	set, crd := applier.Set("shop"), "CustomResourceDefinition gadgets."+s.namespace+".test"
	s.expectRun(Join(Gadget("g", "size: 1"), Gadget("h", ""), CRD(AnySpec)), "Gadget g created, Gadget h created, "+crd+" created", append(s.wait(), set)...)
	s.expectRun(Join(Gadget("g", "size: 2"), CRD(AnySpec)), "Gadget g configured, "+crd+" unchanged, Gadget h deleted", set)

	gadgets := s.dynamic.Resource(schema.GroupVersionResource{Group: s.namespace + ".test", Version: "v2", Resource: "gadgets"})
	g, err := gadgets.Namespace(s.namespace).Get(t.Context(), "g", metav1.GetOptions{})
	Must(t, err)
	Same(t, "the generation and the spec", fmt.Sprint(g.GetGeneration(), g.Object["spec"]), "2 map[size:2]")
	found, err := resources.List(t.Context(), s.client, "gadgets."+s.namespace+".test", "", resources.Namespace(s.namespace))
	if err != nil || len(found) != 1 {
		t.Errorf("a list: got %v, %v", found, err)
	}
	s.expectRun("", crd+" deleted, Gadget g deleted", set, applier.DeleteSet(true), applier.Wait(true))
}
