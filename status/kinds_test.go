package status_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/status"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte("{"+text+"}"), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

const (
	widget = "apiVersion: example.com/v1, kind: Widget, metadata: {generation: 2}, "
	crd    = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "
)

func TestKinds(t *testing.T) {
	const apiService = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
	tests := map[string]want{
		widget:               is(status.Active, ""),
		widget + "status: 7": is(status.Active, ""),
		widget + "status: {observedGeneration: 1}":  is(status.Waiting, ""),
		widget + "status: {observedGeneration: ab}": is(status.Active, ""),

		widget + `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`:                  is(status.Waiting, ""),
		widget + `status: {conditions: [{type: Ready, status: true}]}`:                                           is(status.Active, ""),
		widget + `status: {conditions: [{type: Available, status: "False", reason: NoQuorum, message: 1 of 3}]}`: is(status.Waiting, "", "NoQuorum", "1 of 3"),
		widget + `status: {conditions: [{type: Ready, status: "True"}, {type: Reconciling, status: "True"}]}`:    is(status.Waiting, ""),
		widget + `status: {conditions: [{type: Stalled, status: "True", message: bad URL}]}`:                     is(status.Error, status.ClassStalled, "bad URL"),

		crd: is(status.Waiting, ""),
		crd + `status: {conditions: [{type: Established, status: "True"}]}`:                       is(status.Active, ""),
		crd + `status: {conditions: [{type: NamesAccepted, status: "False", message: is taken}]}`: is(status.Blocked, status.ClassStalled, "is taken"),

		apiService: is(status.Waiting, ""),
		apiService + `status: {conditions: [{type: Available, status: "False", reason: MissingEndpoints}]}`: is(status.Waiting, "", "MissingEndpoints"),

		"apiVersion: v1, kind: ConfigMap":                                          is(status.Active, ""),
		"apiVersion: v1, kind: Service, spec: {type: LoadBalancer}":                is(status.Waiting, "", "address"),
		"apiVersion: v1, kind: Service, spec: {type: NodePort}":                    is(status.Active, ""),
		"apiVersion: v1, kind: PersistentVolume, status: {phase: Available}":       is(status.Active, ""),
		"apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Lost}":       is(status.Error, status.ClassFailed),
		"apiVersion: networking.k8s.io/v1, kind: Ingress":                          is(status.Active, ""),
		"apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler":                is(status.Active, ""),
		"apiVersion: policy/v1, kind: PodDisruptionBudget":                         is(status.Active, ""),
		"apiVersion: batch/v1, kind: CronJob, spec: {suspend: true}":               is(status.Active, "", "suspended"),
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: many}":            is(status.Unknown, "", "malformed"),
		"apiVersion: example.com/v1, kind: DaemonSet, spec: {template: unrelated}": is(status.Active, ""),

		"apiVersion: v1, kind: ReplicationController, status: {observedGeneration: 1, replicas: 1, availableReplicas: 1}": is(status.Active, ""),

		`apiVersion: v1, kind: Namespace, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, spec: {finalizers: [kubernetes]},
		 status: {conditions: [{type: NamespaceFinalizersRemaining, status: "True", message: x.io/hold in 1 resource}]}`: is(status.Terminated, "", "x.io/hold"),
	}
	for text, want := range tests {
		t.Run(text, func(t *testing.T) { want.check(t, status.Compute(parse(t, text), status.Related{}, now)) })
	}
	is(status.Unknown, "").check(t, status.Compute((*corev1.Pod)(nil), status.Related{}, now))
}

func TestACustomResourceWaitsForTheStatusThatItsCRDDeclares(t *testing.T) {
	declaring := func(version, field string) status.Related {
		return status.Related{Definition: parse(t, crd+"spec: {versions: [{name: "+version+
			", schema: {openAPIV3Schema: {properties: {status: {properties: {"+field+": {}}}}}}}]}")}
	}
	is(status.Waiting, "").check(t, status.Compute(parse(t, widget), declaring("v1", "conditions"), now))
	is(status.Waiting, "").check(t, status.Compute(parse(t, widget+"status: {conditions: []}"), declaring("v1", "observedGeneration"), now))
	is(status.Active, "").check(t, status.Compute(parse(t, widget), declaring("v1", "bindings"), now))
	is(status.Active, "").check(t, status.Compute(parse(t, widget), declaring("v2", "conditions"), now))
}

func TestARuleGetsACopyAndItsAnswerKeepsThePromises(t *testing.T) {
	obj := parse(t, widget)
	judge := status.Judge{Rules: map[schema.GroupKind]status.Rule{
		{Group: "example.com", Kind: "Widget"}: func(obj *unstructured.Unstructured, _ time.Time) status.Report {
			obj.SetName("changed")
			return status.Report{Message: "two\nlines"}
		},
	}}
	got := judge.Compute(obj, status.Related{}, now)
	is(status.Unknown, "", "two lines").check(t, got)
	if obj.GetName() != "" || !got.Since.Equal(now) {
		t.Errorf("name %q, since %v", obj.GetName(), got.Since)
	}
}

func TestClaim(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta("data", nil), Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")}}
	class := func(mode storagev1.VolumeBindingMode) []*storagev1.StorageClass {
		return []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, VolumeBindingMode: &mode}}
	}
	judge := func(classes []*storagev1.StorageClass, events ...*corev1.Event) status.Report {
		return status.Compute(claim, status.Related{StorageClasses: classes, Events: events}, now)
	}
	noClass := warning(claim, 9, "ProvisioningFailed", `storageclass.storage.k8s.io "fast" not found`)
	is(status.Blocked, status.ClassMissing, "fast").check(t, judge(nil, noClass))
	is(status.Waiting, "", "!not found").check(t, judge(class(storagev1.VolumeBindingImmediate), noClass))
	is(status.Blocked, status.ClassStorage, "no space").check(t,
		judge(nil, warning(claim, 9, "ProvisioningFailed", "no space"), normal(claim, 2, "ExternalProvisioning", "Waiting")))
	is(status.Active, "", "first use").check(t, judge(class(storagev1.VolumeBindingWaitForFirstConsumer)))
	is(status.Active, "", "first use").check(t, judge(nil, normal(claim, 2, "WaitForFirstConsumer", "")))
	claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "n"}
	is(status.Waiting, "").check(t, judge(class(storagev1.VolumeBindingWaitForFirstConsumer)))
}

func TestClaimsThatFailAlikeAreOneCause(t *testing.T) {
	var related status.Related
	for _, name := range []string{"db-0", "db-1"} {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta(name+"-data", nil)}
		p := pod(name, nil, unschedulable("pod has unbound immediate PersistentVolumeClaims"))
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		related.Pods, related.Claims = append(related.Pods, p), append(related.Claims, claim)
		related.Events = append(related.Events, warning(claim, 5, "ProvisioningFailed", "no space"))
	}
	if got := status.PodCauses(related.Pods, related, now); len(got) != 1 || len(got[0].Pods) != 2 || got[0].Class != status.ClassStorage {
		t.Errorf("got %+v", got)
	}
}

func TestAForegroundDeletionNamesItsDependants(t *testing.T) {
	d := &appsv1.Deployment{ObjectMeta: meta("web", nil)}
	d.DeletionTimestamp, d.Finalizers = new(ago(5)), []string{metav1.FinalizerDeleteDependents}
	set := &appsv1.ReplicaSet{ObjectMeta: meta("web-1", d)}
	held := pod("web-1-a", set, func(p *corev1.Pod) { p.Finalizers = []string{"x.io/hold"} })
	got := status.Compute(d, status.Related{ReplicaSets: []*appsv1.ReplicaSet{set}, Pods: []*corev1.Pod{held}}, now)
	is(status.Terminated, "", "foregroundDeletion", "web-1-a", "x.io/hold").check(t, got)
	if !got.Since.Equal(ago(5).Time) {
		t.Errorf("since %v", got.Since)
	}
}
