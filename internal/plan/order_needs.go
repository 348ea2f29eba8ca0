package plan

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

const rbacGroup = "rbac.authorization.k8s.io"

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

// needs finds out which of some objects each of them cannot do without.
type needs struct {
	objects  []Object
	index    map[meta.ID]int
	bindings map[meta.ID][]int // by subject: an account, or a group
}

func newNeeds(objects []Object, among []int) needs {
	n := needs{objects: objects, index: make(map[meta.ID]int, len(among)), bindings: map[meta.ID][]int{}}
	for _, i := range among {
		o := objects[i]
		n.index[o.ID] = i
		if o.ID.Group != rbacGroup {
			continue
		}
		for _, subject := range subjectsOf(o.ID, o.content()) {
			n.bindings[subject] = append(n.bindings[subject], i)
		}
	}
	return n
}

// subjectsOf returns the accounts, users and groups of a binding.
func subjectsOf(id meta.ID, binding tree.Object) (subjects []meta.ID) {
	for _, entry := range tree.Maps(binding, "subjects") {
		subject := meta.ID{Kind: tree.String(entry, "kind"), Name: tree.String(entry, "name")}
		if subject.Kind == accountKind.Kind {
			subject.Namespace = cmp.Or(tree.String(entry, "namespace"), id.Namespace)
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

// roleOf returns the Role or the ClusterRole of a binding.
func roleOf(id meta.ID, binding tree.Object) meta.ID {
	role := meta.ID{Group: rbacGroup, Kind: tree.String(binding, "roleRef", "kind"), Name: tree.String(binding, "roleRef", "name")}
	if role.Kind == "Role" {
		role.Namespace = id.Namespace
	}
	return role
}

// of returns what an object needs directly: its Namespace and CRD, what it refers to, and the rights of its pods.
func (n needs) of(i int) []int {
	o := n.objects[i]
	obj, kind, containers := o.content(), o.ID.GroupKind().String(), o.containers()
	ids := append(containers[:], referredTo(obj, referencesByKind[kind], isAnyReference)...)
	if o.ID.Group == rbacGroup {
		ids = append(ids, roleOf(o.ID, obj))
	}
	var found []int
	if pod := tree.Map(obj, podSpecPaths[kind]...); runsPods(o.ID) && pod != nil {
		account := meta.ID{Kind: accountKind.Kind, Namespace: o.ID.Namespace, Name: accountOf(pod)}
		ids = append(append(ids, account), referredTo(pod, podReferences, isAnyReference)...)
		for _, container := range containersOf(pod) {
			ids = append(ids, referredTo(container, containerReferences, isAnyReference)...)
		}
		found = n.bindingsOf(account)
	}
	for _, id := range ids {
		if needed, ok := n.find(id, o.ID.Namespace); ok && needed != i {
			found = append(found, needed)
		}
	}
	return found
}

// find looks for an object that is cluster-scoped, or else in a namespace.
func (n needs) find(id meta.ID, namespace string) (int, bool) {
	if i, ok := n.index[id]; ok {
		return i, true
	}
	id.Namespace = namespace
	i, ok := n.index[id]
	return i, ok
}

func (n needs) bindingsOf(account meta.ID) []int {
	return slices.Concat(
		n.bindings[account],
		n.bindings[meta.ID{Kind: "User", Name: "system:serviceaccount:" + account.Namespace + ":" + account.Name}],
		n.bindings[meta.ID{Kind: "Group", Name: "system:serviceaccounts:" + account.Namespace}],
		n.bindings[meta.ID{Kind: "Group", Name: "system:serviceaccounts"}],
	)
}

// referredTo returns what obj names in some fields. counts is given the object that holds each name.
func referredTo(obj tree.Object, references []reference, counts func(tree.Object) bool) []meta.ID {
	var ids []meta.ID
	for _, r := range references {
		parents, field := r.path[:len(r.path)-1], r.path[len(r.path)-1]
		for _, parent := range where(objectsAt(obj, parents), counts) {
			if r.to.Name = tree.String(parent, field); r.to.Name != "" {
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
