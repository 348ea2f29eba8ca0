package status_test

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
)

// eachWorkload runs a test for the kinds that roll out. Each call of build declares the same object anew.
func eachWorkload(t *testing.T, test func(p place, build func(image string, edit func(*corev1.PodSpec)) resources.Resource)) {
	t.Parallel()
	for _, kind := range []string{"DaemonSet", "Deployment", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			p := newPlace(t)
			test(p, func(image string, edit func(*corev1.PodSpec)) resources.Resource {
				ds, d, s := p.daemonSet("app", image), p.deployment("app", image), p.statefulSet("app", image)
				if edit != nil {
					edit(&ds.Spec.Template.Spec)
					edit(&d.Value.Spec.Template.Spec)
					edit(&s.Value.Spec.Template.Spec)
				}
				return map[string]resources.Resource{"DaemonSet": ds, "Deployment": d, "StatefulSet": s}[kind]
			})
		})
	}
}

func TestNoFalseActiveAfterCreateOrUpgrade(t *testing.T) {
	eachWorkload(t, func(p place, build func(string, func(*corev1.PodSpec)) resources.Resource) {
		first := p.Namespace + ":v1-hold"
		app := build(first, nil)
		p.apply(app)
		created := p.await(app)
		p.reaches(app, status.Waiting, "ContainerCreating")
		created.sees("ContainerCreating")
		p.Nodes.SetImage(first, nodes.Healthy)
		created.ends(0, nil, "available")

		app = build("app:v2-hold", nil)
		p.apply(app)
		upgraded := p.await(app)
		p.reaches(app, status.Waiting, "ContainerCreating")
		upgraded.sees("ContainerCreating")
	})
}

func TestNoFalseActiveDuringASurge(t *testing.T) {
	p := newPlace(t)
	ds := p.daemonSet("app", "app:v1-linger")
	ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0))}
	p.install(ds)
	// The controller counts the older of a node's two pods, and knows their age only to the second.
	installed := time.Now().Unix()
	harness.Eventually(t, "new pods are younger than the old", func() error {
		if time.Now().Unix() == installed {
			return errors.New("the second has not ended")
		}
		return nil
	})
	next := p.Namespace + ":v2-hold"
	ds.Spec.Template.Spec.Containers[0].Image = next
	p.apply(ds)
	w := p.await(ds.Clone())
	p.reaches(ds, status.Waiting, "3 available", "ContainerCreating on 3 nodes")

	p.Nodes.SetImage(next, nodes.Healthy)
	p.reaches(ds, status.Waiting, "Terminating on 3 nodes")
	w.sees("Terminating on 3 nodes")
	for _, pod := range p.pods(nodeCount, "app:v1-linger") {
		p.Nodes.Release(&pod)
	}
	w.ends(0, nil, "3 of 3")
}

func TestOnDeleteIsNotActiveButEndsTheWait(t *testing.T) {
	p := newPlace(t)
	ds := p.daemonSet("app", "app:v1")
	ds.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	p.install(ds)
	ds.Spec.Template.Spec.Containers[0].Image = "app:v2"
	p.apply(ds)
	p.await(ds).ends(0, nil, "OnDelete", "3 outdated pods")
	p.reaches(ds, status.Waiting, "OnDelete")

	p.must(p.Client.CoreV1().Pods(p.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	p.reaches(ds, status.Active)
	p.pods(nodeCount, "app:v2")
}

func TestAPartitionIsNotActiveButEndsTheWait(t *testing.T) {
	p := newPlace(t)
	set := p.statefulSet("db", "app:v1")
	set.Value.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	p.install(set)
	set.Value.Spec.Template.Spec.Containers[0].Image = "app:v2"
	p.apply(set)
	p.await(set).ends(0, nil, "2 of 3 pods updated", "partition 1")
	p.reaches(set, status.Waiting, "partition 1")
}

func TestCausesOfEachKindOfWorkload(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name, image string
		edit        func(*corev1.PodSpec)
		want        status.Status
		words       []string
	}{
		{"image", "app:missing", nil, status.Error, []string{"app:missing", "node-"}},
		{"crash", "app:crash", nil, status.Error, []string{"container agent", "code 3", "config key missing"}},
		{"account", "app:v1", func(s *corev1.PodSpec) { s.ServiceAccountName = "runner" }, status.Blocked, []string{`"runner" not found`}},
		{"priority", "app:v1", func(s *corev1.PodSpec) { s.PriorityClassName = "urgent" }, status.Blocked, []string{"urgent"}},
		{"secret", "app:v1", mountSecret, status.Blocked, []string{`"tls" not found`}},
		{"claim", "app:v1", mountClaim, status.Blocked, []string{`"data" not found`}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			eachWorkload(t, func(p place, build func(string, func(*corev1.PodSpec)) resources.Resource) {
				app := build(test.image, test.edit)
				p.apply(app)
				p.reaches(app, test.want, test.words...)
				p.await(app).ends(10*time.Second, resources.ErrStuck, test.words...)
			})
		})
	}
}

func mountSecret(spec *corev1.PodSpec) {
	spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "tls"}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/v"}}
}

func mountClaim(spec *corev1.PodSpec) {
	spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
}

func (p place) claim(class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: p.meta("data"), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func TestAMissingStorageClassIsTheRootCause(t *testing.T) {
	p := newPlace(t)
	set := p.statefulSet("db", "app:v1")
	set.Value.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*p.claim("fast")}
	p.apply(set)
	p.reaches(set, status.Blocked, "data-db-0", `"fast" not found`)
}

func TestARollbackLeavesTheBadRevisionBehind(t *testing.T) {
	p := newPlace(t)
	for _, build := range []func(string) resources.Resource{
		func(image string) resources.Resource { return p.daemonSet("ds", image) },
		func(image string) resources.Resource { return p.deployment("web", image) },
	} {
		p.install(build("app:v1"))
		p.apply(build("app:missing"))
		p.reaches(build(""), status.Error, "app:missing")
		p.apply(build("app:v1"))
		p.await(build(""), resources.Grace{}).ends(0, nil, "available")
	}
}

func TestStatusWithoutPermissionToReadPods(t *testing.T) {
	p := newPlace(t)
	ds := p.daemonSet("app", "app:missing")
	p.apply(ds)
	p.reaches(ds, status.Error)
	user := p.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("apps", "daemonsets", "get")}})
	got, err := ds.ComputeStatus(t.Context(), user.Client, time.Now())
	if err != nil || got.Status != status.Waiting || !hasAll(got.Message, []string{"0 of 3", "could not read", "pods (forbidden)", "events (forbidden)"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func (p place) parse(text string) *resources.Object[*unstructured.Unstructured] {
	obj := new(unstructured.Unstructured)
	p.must(yaml.Unmarshal([]byte(text), obj))
	return resources.New(obj)
}

func TestACustomResourceWaitsForItsDeclaredStatus(t *testing.T) {
	p := newPlace(t)
	group := p.Namespace + ".example.com"
	crd := p.parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.` + group + `},
  spec: {group: ` + group + `, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties:
  {conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}]}}`)
	p.install(crd)
	widget := p.parse(`{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: w, namespace: ` + p.Namespace + `}}`)
	harness.Eventually(t, "the kind is served", func() error {
		_, err := widget.Apply(t.Context(), p.Client)
		return err
	})
	w := p.await(widget)
	w.sees("no controller")
	_, err := p.Dynamic.Resource(widget.Value.GroupVersionKind().GroupVersion().WithResource("widgets")).Namespace(p.Namespace).
		Patch(t.Context(), "w", types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
	p.must(err)
	w.ends(0, nil, "ready")

	w = p.start(resources.WaitGone, p.Client, []resources.Resource{widget, crd.Clone()})
	w.sees("exists")
	_, err = crd.Delete(t.Context(), p.Client)
	p.must(err)
	w.ends(time.Second, nil, "gone")
}
