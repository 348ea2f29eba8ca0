package main

import (
	"crypto/rand"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/resources"
)

const (
	// app names the set, each of its objects and the container.
	app  = "db"
	port = 5432
	// leader selects the pod that the database has labelled as its leader.
	leader = "role=leader"

	forwardOnly = "davit-k8s.github.io/forward-only"
	update      = "davit-k8s.github.io/update"
)

var named = metav1.ObjectMeta{Name: app}

// objects declares the whole application. They name no namespace, which the batch supplies.
// They leave out what other hooks decide: the number of units, the Service's type, and every later password and right.
func (c config) objects() []resources.Resource {
	initial := metav1.ObjectMeta{Name: app, Annotations: map[string]string{forwardOnly: "true", update: "never"}}
	return []resources.Resource{
		resources.New(&corev1.ServiceAccount{ObjectMeta: named}),
		resources.New(&rbacv1.Role{ObjectMeta: initial, Rules: rules(false)}),
		resources.New(&rbacv1.RoleBinding{
			ObjectMeta: named,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: app},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: app}},
		}),
		resources.New(&corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: podLabels(), Ports: []corev1.ServicePort{{Name: app, Port: port}}}}),
		newPassword(initial),
		c.settings(),
		c.statefulSet(),
	}
}

// rules let the database label its leader. A trusted one may do anything in its namespace.
func rules(isTrusted bool) []rbacv1.PolicyRule {
	if all := []string{"*"}; isTrusted {
		return []rbacv1.PolicyRule{{APIGroups: all, Resources: all, Verbs: all}}
	}
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "patch"}}}
}

func newPassword(metadata metav1.ObjectMeta) resources.Resource {
	return resources.New(&corev1.Secret{ObjectMeta: metadata, StringData: map[string]string{"PASSWORD": rand.Text()}})
}

func (c config) settings() resources.Resource {
	return resources.New(&corev1.ConfigMap{ObjectMeta: named, Data: c.Settings})
}

func (c config) statefulSet() resources.Resource {
	reference := corev1.LocalObjectReference{Name: app}
	container := corev1.Container{
		Name:  app,
		Image: c.Image,
		EnvFrom: []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: reference}},
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: reference}},
		},
		VolumeMounts:   []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}},
	}
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	return resources.New(&appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: podLabels()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: podLabels()},
			Spec:       corev1.PodSpec{ServiceAccountName: app, Containers: []corev1.Container{container}},
		},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim},
		// Under the default policy, a pod that a bad setting has broken would hold up its own replacement.
		PodManagementPolicy: appsv1.ParallelPodManagement,
	}})
}

func podLabels() map[string]string { return map[string]string{"app.kubernetes.io/name": app} }
