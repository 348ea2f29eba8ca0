// Package uses knows which other objects an object and its pods name. It is pure.
package uses

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// podSpecPaths says where each kind has the spec of its pods.
var podSpecPaths = map[string][]string{
	"Pod":                   {"spec"},
	"CronJob.batch":         {"spec", "jobTemplate", "spec", "template", "spec"},
	meta.JobKind:            {"spec", "template", "spec"},
	meta.StatefulSetKind:    {"spec", "template", "spec"},
	"DaemonSet.apps":        {"spec", "template", "spec"},
	"Deployment.apps":       {"spec", "template", "spec"},
	"ReplicaSet.apps":       {"spec", "template", "spec"},
	"ReplicationController": {"spec", "template", "spec"},
}

// reference is a field that names another object. Its path passes through lists.
type reference struct {
	path []string
	to   meta.ID // without the name, and without the namespace
}

var (
	secretKind       = meta.ID{Kind: "Secret"}
	configMapKind    = meta.ID{Kind: "ConfigMap"}
	accountKind      = meta.ID{Kind: "ServiceAccount"}
	storageClassKind = meta.ID{Group: "storage.k8s.io", Kind: "StorageClass"}
)

var containerReferences = []reference{
	{[]string{"env", "valueFrom", "secretKeyRef", "name"}, secretKind},
	{[]string{"env", "valueFrom", "configMapKeyRef", "name"}, configMapKind},
	{[]string{"envFrom", "secretRef", "name"}, secretKind},
	{[]string{"envFrom", "configMapRef", "name"}, configMapKind},
}

var podReferences = []reference{
	{[]string{"imagePullSecrets", "name"}, secretKind},
	{[]string{"volumes", "secret", "secretName"}, secretKind},
	{[]string{"volumes", "configMap", "name"}, configMapKind},
	{[]string{"volumes", "projected", "sources", "secret", "name"}, secretKind},
	{[]string{"volumes", "projected", "sources", "configMap", "name"}, configMapKind},
	{[]string{"volumes", "csi", "nodePublishSecretRef", "name"}, secretKind},
	{[]string{"volumes", "persistentVolumeClaim", "claimName"}, meta.ID{Kind: meta.ClaimKind}},
	{[]string{"volumes", "ephemeral", "volumeClaimTemplate", "spec", "storageClassName"}, storageClassKind},
	{[]string{"priorityClassName"}, meta.ID{Group: "scheduling.k8s.io", Kind: "PriorityClass"}},
	{[]string{"runtimeClassName"}, meta.ID{Group: "node.k8s.io", Kind: "RuntimeClass"}},
}

var referencesByKind = map[string][]reference{
	"ServiceAccount": {{[]string{"imagePullSecrets", "name"}, secretKind}},
	"Secret":         {{[]string{"metadata", "annotations", "kubernetes.io/service-account.name"}, accountKind}},
	meta.ClaimKind: {
		{[]string{"spec", "storageClassName"}, storageClassKind},
		{[]string{"spec", "volumeName"}, meta.ID{Kind: meta.VolumeKind}},
	},
	meta.StatefulSetKind: {
		{[]string{"spec", "volumeClaimTemplates", "spec", "storageClassName"}, storageClassKind},
		{[]string{"spec", "serviceName"}, meta.ID{Kind: "Service"}},
	},
}

// RunsPods is true for a Pod, and for a kind that has a template for pods.
func RunsPods(id meta.ID) bool { return podSpecPaths[id.GroupKind().String()] != nil }

// PodSpec returns the spec of a Pod, or that in the template of a workload. It is nil for any other object.
func PodSpec(obj tree.Object) tree.Object {
	if path := podSpecPaths[tree.GVK(obj).GroupKind().String()]; path != nil {
		return tree.Map(obj, path...)
	}
	return nil
}

// Containers returns those of a pod, with its init containers.
func Containers(podSpec tree.Object) []tree.Object {
	return slices.Concat(tree.Maps(podSpec, "initContainers"), tree.Maps(podSpec, "containers"))
}

// Account returns the ServiceAccount of a pod in a namespace.
func Account(podSpec tree.Object, namespace string) meta.ID {
	name := cmp.Or(tree.String(podSpec, "serviceAccountName"), tree.String(podSpec, "serviceAccount"), "default")
	return meta.ID{Kind: accountKind.Kind, Namespace: namespace, Name: name}
}

// NamedBy returns what an object and its pods name, beside their account. The IDs have no namespace.
func NamedBy(obj tree.Object) []meta.ID {
	own := referredTo(obj, referencesByKind[tree.GVK(obj).GroupKind().String()], isAnyReference)
	return append(own, namedByPod(PodSpec(obj), isAnyReference)...)
}

func namedByPod(podSpec tree.Object, counts func(tree.Object) bool) []meta.ID {
	ids := referredTo(podSpec, podReferences, counts)
	for _, container := range Containers(podSpec) {
		ids = append(ids, referredTo(container, containerReferences, counts)...)
	}
	return ids
}

// RequiredBy returns the objects in its namespace without which a pod cannot start.
func RequiredBy(podSpec tree.Object, namespace string) []meta.ID {
	return inNamespace(podSpec, namespace, isRequired)
}

// UsedBy is RequiredBy with the optional references. A pod would start without those objects, but with other settings.
func UsedBy(podSpec tree.Object, namespace string) []meta.ID {
	return inNamespace(podSpec, namespace, isAnyReference)
}

func inNamespace(podSpec tree.Object, namespace string, counts func(tree.Object) bool) []meta.ID {
	ids := namedByPod(podSpec, counts)
	if account := Account(podSpec, namespace); account.Name != "default" { // Kubernetes makes that one again.
		ids = append(ids, account)
	}
	for i := range ids {
		ids[i].Namespace = namespace
	}
	return ids
}

// SecretsOf returns the sorted names of the Secrets that a pod reads.
func SecretsOf(podSpec tree.Object) (names []string) {
	for _, id := range namedByPod(podSpec, isAnyReference) {
		if id.Kind == secretKind.Kind {
			names = append(names, id.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// referredTo returns what obj names in some fields. counts is given the object that holds each name.
func referredTo(obj tree.Object, references []reference, counts func(tree.Object) bool) []meta.ID {
	var ids []meta.ID
	for _, r := range references {
		parents, field := r.path[:len(r.path)-1], r.path[len(r.path)-1]
		for _, parent := range objectsAt(obj, parents) {
			if r.to.Name = tree.String(parent, field); r.to.Name != "" && counts(parent) {
				ids = append(ids, r.to)
			}
		}
	}
	return ids
}

func isAnyReference(tree.Object) bool { return true }

func isRequired(reference tree.Object) bool { return reference["optional"] != true }

// objectsAt follows a path through objects and lists.
func objectsAt(obj tree.Object, path []string) (found []tree.Object) {
	if len(path) == 0 {
		return []tree.Object{obj}
	}
	if child := tree.Map(obj, path[0]); child != nil {
		return objectsAt(child, path[1:])
	}
	for _, entry := range tree.Maps(obj, path[0]) {
		found = append(found, objectsAt(entry, path[1:])...)
	}
	return found
}
