package main

import (
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/resources"
)

const (
	// app names the set, each of its objects and the container.
	app = "collector"
	// digestAnnotation is on the pod template. A pod reads its environment only
	// when it starts, and the controller replaces pods only when the template changes.
	digestAnnotation = "orchestrator.example/config-digest"
)

// objects declares the whole application. They name no namespace, which the
// batch supplies. Whatever is left out of the list, the set deletes.
func (c config) objects() []resources.Resource {
	meta := metav1.ObjectMeta{Name: app}
	objects := []resources.Resource{
		resources.New(&corev1.ServiceAccount{ObjectMeta: meta}),
		resources.New(&corev1.ConfigMap{ObjectMeta: meta, Data: c.Settings}),
		c.daemonSet(),
	}
	if c.Token != "" {
		objects = append(objects, resources.New(&corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"TOKEN": c.Token}}))
	}
	if c.MetricsPort != 0 {
		objects = append(objects, resources.New(&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			Selector: podLabels(),
			Ports:    []corev1.ServicePort{{Name: "metrics", Port: c.MetricsPort}},
		}}))
	}
	return objects
}

func (c config) daemonSet() *resources.DaemonSet {
	return resources.NewDaemonSet(app, "", &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: podLabels()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: podLabels(), Annotations: map[string]string{digestAnnotation: c.digest()}},
			Spec: corev1.PodSpec{
				ServiceAccountName: app,
				Containers:         []corev1.Container{{Name: app, Image: c.Image, EnvFrom: c.environment()}},
			},
		},
	}})
}

func (c config) environment() []corev1.EnvFromSource {
	named := corev1.LocalObjectReference{Name: app}
	sources := []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named}}}
	if c.Token != "" {
		sources = append(sources, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named}})
	}
	return sources
}

// digest covers what the pods read at their start. Whoever may read pods can
// test guesses against it, so the token must be a random one.
func (c config) digest() string {
	// fmt prints a map in the order of its keys.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Settings, c.Token)))
}

func podLabels() map[string]string { return map[string]string{"app.kubernetes.io/name": app} }
