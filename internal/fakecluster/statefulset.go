package fakecluster

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/davit-k8s/davit/internal/tree"
)

func (c *Cluster) runStatefulSet(set *appsv1.StatefulSet) {
	c.adoptOrphans(set, pods)
	c.adoptOrphans(set, controllerRevisions)
	hash := hashOf(set.Spec.Template)
	c.recordRevision(set, set.Spec.Template, hash)
	revision, desired := set.Name+"-"+hash, orOne(set.Spec.Replicas)
	current := cmp.Or(set.Status.CurrentRevision, revision)

	wanted := c.numberedPods(set.Name, firstOrdinal(set), desired, set.Spec.Template.Spec)
	for i := range min(partitionOf(set), desired) {
		wanted[i].isHeld = true
	}
	c.applyRetentionPolicy(set)
	counts := c.syncPods(podSet{
		owner: set, template: set.Spec.Template, revision: revision, wanted: wanted,
		keepOutdated: set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		prepare: func(pod *corev1.Pod, index int) {
			if template, isKnown := c.templateOf(set, current); isKnown && wanted[index].isHeld {
				*pod = *newPod(set, wanted[index], template, current)
			}
			giveIdentity(set, pod, int(firstOrdinal(set))+index)
			c.giveClaims(set, pod)
		},
	})
	if counts.updated == counts.total && counts.ready == desired {
		current = revision
	}
	set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation, CurrentRevision: current, UpdateRevision: revision,
		Replicas: counts.total, UpdatedReplicas: counts.updated, ReadyReplicas: counts.ready, AvailableReplicas: counts.ready,
	}
	for _, pod := range c.controlledBy(set, pods) {
		if tree.Label(pod, appsv1.StatefulSetRevisionLabel) == current {
			set.Status.CurrentReplicas++
		}
	}
}

func firstOrdinal(set *appsv1.StatefulSet) int32 {
	return cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start
}

// partitionOf returns the number of pods, from the first ordinal on, that a rolling update leaves at the current revision.
func partitionOf(set *appsv1.StatefulSet) int32 {
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		return *rolling.Partition
	}
	return 0
}

// adoptOrphans makes a StatefulSet the controller of what an earlier one of its name has left.
func (c *Cluster) adoptOrphans(set *appsv1.StatefulSet, resource schema.GroupResource) {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil || set.Spec.Selector == nil {
		return
	}
	for _, obj := range c.list(resource, set.Namespace) {
		if tree.Controller(obj) == nil && strings.HasPrefix(tree.Name(obj), set.Name+"-") && tree.Matches(obj, selector, fields.Everything()) {
			c.store(watch.Modified, resource, withController(obj, set))
		}
	}
}

func withController(obj tree.Object, set *appsv1.StatefulSet) tree.Object {
	return tree.WithOwners(obj, append(tree.Maps(obj, "metadata", "ownerReferences"), treeOf(metav1.NewControllerRef(set, kindOf(set)))))
}

// templateOf returns the pod template that one of a StatefulSet's revisions holds.
func (c *Cluster) templateOf(set *appsv1.StatefulSet, revision string) (_ corev1.PodTemplateSpec, isKnown bool) {
	obj := c.objects[controllerRevisions][types.NamespacedName{Namespace: set.Namespace, Name: revision}]
	var earlier appsv1.StatefulSet
	isKnown = obj != nil && json.Unmarshal(typedAs[appsv1.ControllerRevision](obj).Data.Raw, &earlier) == nil
	return earlier.Spec.Template, isKnown
}

func giveIdentity(set *appsv1.StatefulSet, pod *corev1.Pod, ordinal int) {
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, strconv.Itoa(ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
}

// giveClaims gives a pod a volume for each claim template, and creates those of the claims that do not exist.
func (c *Cluster) giveClaims(set *appsv1.StatefulSet, pod *corev1.Pod) {
	var volumes []corev1.Volume
	selected := cmp.Or(set.Spec.Selector, &metav1.LabelSelector{}).MatchLabels
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := template.Name + "-" + pod.Name
		c.createIfAbsent(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: name, Labels: labels.Merge(template.Labels, selected), Annotations: template.Annotations},
			Spec:       template.Spec,
		})
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == template.Name })
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
}

// applyRetentionPolicy makes the StatefulSet own the claims of its pods while they are to go with it,
// and deletes those that are to go with a pod that is being scaled away.
func (c *Cluster) applyRetentionPolicy(set *appsv1.StatefulSet) {
	policy := cmp.Or(set.Spec.PersistentVolumeClaimRetentionPolicy, &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	for _, pod := range c.controlledBy(set, pods) {
		ordinal, err := strconv.Atoi(strings.TrimPrefix(tree.Name(pod), set.Name+"-"))
		index := ordinal - int(firstOrdinal(set))
		isScaledAway := err == nil && (index < 0 || index >= int(orOne(set.Spec.Replicas)))
		for _, template := range set.Spec.VolumeClaimTemplates {
			claim := c.objects[claims][types.NamespacedName{Namespace: set.Namespace, Name: template.Name + "-" + tree.Name(pod)}]
			switch {
			case claim == nil:
			case isScaledAway && policy.WhenScaled == deletes:
				c.remove(claims, claim)
			case policy.WhenDeleted == deletes && tree.Controller(claim) == nil:
				c.store(watch.Modified, claims, withController(claim, set))
			case policy.WhenDeleted != deletes && tree.Controller(claim)["uid"] == string(set.UID):
				c.store(watch.Modified, claims, withoutOwner(claim, treeOf(set)))
			}
		}
	}
}
