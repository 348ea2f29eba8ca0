package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/resources"
)

const port = 8080

// children declares all that a site should have. davit prunes what an earlier call declared and this one does not.
func children(site *Website) []resources.Resource {
	meta := metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}
	labels := map[string]string{"davit.example/website": site.Name}
	page := corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: site.Name}}
	all := []resources.Resource{
		resources.New(&corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"index.html": site.Spec.Page}}),
		resources.New(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				Volumes: []corev1.Volume{{Name: "site", VolumeSource: corev1.VolumeSource{ConfigMap: &page}}},
				Containers: []corev1.Container{{
					Name: "server", Image: site.Spec.Image,
					VolumeMounts:   []corev1.VolumeMount{{Name: "site", MountPath: "/site"}},
					ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}},
				}},
			}},
		}}),
	}
	if site.Spec.Exposed {
		all = append(all, resources.New(&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			Selector: labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(port)}},
		}}))
	}
	return all
}
