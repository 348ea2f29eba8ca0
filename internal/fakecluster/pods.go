package fakecluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/davit-k8s/davit/internal/tree"
)

// workload is an object that controls others.
type workload interface {
	runtime.Object
	metav1.Object
}

// wantedPod is one pod that a workload should have.
type wantedPod struct {
	name, node string
	// isHeld leaves the pod in place when it is outdated, as a partition does.
	isHeld bool
}

// podSet says which pods a workload should have.
type podSet struct {
	owner    workload
	template corev1.PodTemplateSpec
	wanted   []wantedPod
	// revision labels the pods. Those of another revision are replaced, unless keepOutdated is set.
	revision     string
	keepOutdated bool
	// prepare is called with each pod before that is created, and its index in wanted. It may be nil.
	prepare func(pod *corev1.Pod, index int)
}

// podCounts is what became of a workload's pods.
type podCounts struct{ total, updated, ready, succeeded, failed, crashing int32 }

// syncPods creates, replaces and deletes pods all at once, and counts those that were there before.
// The pods' own writes bring the workload back here until the counts are right.
func (c *Cluster) syncPods(set podSet) podCounts {
	var counts podCounts
	for _, obj := range c.controlledBy(set.owner, pods) {
		at := slices.IndexFunc(set.wanted, func(p wantedPod) bool { return p.name == tree.Name(obj) })
		isUpdated := tree.Label(obj, appsv1.ControllerRevisionHashLabelKey) == set.revision
		if at < 0 || !isUpdated && !set.keepOutdated && !set.wanted[at].isHeld {
			c.remove(pods, obj)
			continue
		}
		counts.add(obj, isUpdated)
	}
	for i, wanted := range set.wanted {
		if c.objects[pods][types.NamespacedName{Namespace: set.owner.GetNamespace(), Name: wanted.name}] != nil {
			continue
		}
		pod := newPod(set.owner, wanted, set.template, set.revision)
		if set.prepare != nil {
			set.prepare(pod, i)
		}
		c.createIfAbsent(pod)
	}
	return counts
}

func newPod(owner workload, wanted wantedPod, template corev1.PodTemplateSpec, revision string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: childMeta(owner, wanted.name, template.Labels), Spec: *template.Spec.DeepCopy()}
	pod.Annotations, pod.Spec.NodeName = template.Annotations, wanted.node
	if revision != "" {
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] = revision
	}
	return pod
}

func (n *podCounts) add(pod tree.Object, isUpdated bool) {
	count := func(counter *int32, applies bool) {
		if applies {
			*counter++
		}
	}
	isBackingOff := func(container tree.Object) bool {
		return tree.String(container, "state", "waiting", "reason") == "CrashLoopBackOff"
	}
	phase := corev1.PodPhase(tree.String(pod, "status", "phase"))
	n.total++
	count(&n.updated, isUpdated)
	count(&n.ready, tree.Condition(pod, string(corev1.PodReady))["status"] == string(corev1.ConditionTrue))
	count(&n.succeeded, phase == corev1.PodSucceeded)
	count(&n.failed, phase == corev1.PodFailed)
	count(&n.crashing, slices.ContainsFunc(tree.Maps(pod, "status", "containerStatuses"), isBackingOff))
}

// numberedPods names count pods from first on, and spreads them over the nodes that fit.
func (c *Cluster) numberedPods(prefix string, first, count int32, spec corev1.PodSpec) []wantedPod {
	var wanted []wantedPod
	fitting := c.nodesFor(spec)
	for i := range count {
		pod := wantedPod{name: fmt.Sprintf("%s-%d", prefix, first+i)}
		if len(fitting) > 0 {
			pod.node = fitting[int(i)%len(fitting)]
		}
		wanted = append(wanted, pod)
	}
	return wanted
}

// nodesFor returns the nodes that a pod's node name and node selector allow.
func (c *Cluster) nodesFor(spec corev1.PodSpec) []string {
	var names []string
	for _, obj := range c.list(nodeResource, "") {
		node := typedAs[corev1.Node](obj)
		if (spec.NodeName == "" || spec.NodeName == node.Name) && labels.SelectorFromSet(spec.NodeSelector).Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (c *Cluster) controlledBy(owner workload, resource schema.GroupResource) []tree.Object {
	return c.listWhere(resource, func(obj tree.Object) bool { return tree.Controller(obj)["uid"] == string(owner.GetUID()) })
}

func childMeta(owner workload, name string, childLabels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: name, Labels: labels.Merge(nil, childLabels),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kindOf(owner))},
	}
}

func hashOf(template corev1.PodTemplateSpec) string {
	encoded, err := json.Marshal(template)
	utilruntime.Must(err)
	return fmt.Sprintf("%x", sha256.Sum256(encoded))[:10]
}

func orOne(count *int32) int32 {
	if count == nil {
		return 1
	}
	return *count
}
