package rollout_test

import (
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/davit-k8s/davit/resources"
)

var agentID = resources.ID{Namespace: "system", Name: "agent"}

func agent(image string) *appsv1.DaemonSet {
	labels := map[string]string{"app": "agent"}
	return &appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: agentID.Name, Namespace: agentID.Namespace},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "agent", Image: image, Resources: corev1.ResourceRequirements{Requests: cpu("100m")}}},
			}},
		},
	}
}

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

// fleet is a DaemonSet that is ready at its second revision, agent:v2.
type fleet struct {
	ds        *appsv1.DaemonSet
	revisions appsv1.ControllerRevisionList
	pods      corev1.PodList
	nodes     corev1.NodeList
}

// newFleet puts the first half of its nodes in zone a, and the rest in zone b.
func newFleet(nodes int) *fleet {
	f := &fleet{ds: agent("agent:v2")}
	f.ds.UID, f.ds.Generation = "agent", 2
	f.ds.Status = appsv1.DaemonSetStatus{
		DesiredNumberScheduled: int32(nodes), CurrentNumberScheduled: int32(nodes), UpdatedNumberScheduled: int32(nodes), NumberAvailable: int32(nodes),
		NumberReady: int32(nodes), ObservedGeneration: 2,
	}
	owned := func(name, hash string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, Namespace: f.ds.Namespace, UID: types.UID(name), Labels: map[string]string{"app": "agent", "controller-revision-hash": hash},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(f.ds, f.ds.GroupVersionKind())},
		}
	}
	for i, tag := range []string{"v1", "v2"} {
		data, _ := json.Marshal(agent("agent:" + tag))
		f.revisions.Items = append(f.revisions.Items,
			appsv1.ControllerRevision{ObjectMeta: owned("agent-"+tag, tag), Revision: int64(i + 1), Data: runtime.RawExtension{Raw: data}})
	}
	for i := range nodes {
		name := fmt.Sprint("node-", i+1)
		f.nodes.Items = append(f.nodes.Items, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"zone": []string{"a", "b"}[2*i/nodes]}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		pod := corev1.Pod{ObjectMeta: owned(fmt.Sprint("agent-", i+1), "v2"), Spec: *f.ds.Spec.Template.Spec.DeepCopy(), Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{
				Name: "agent", Image: "agent:v2", ImageID: "agent@sha256:22", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			}},
		}}
		pod.Spec.NodeName = name
		f.pods.Items = append(f.pods.Items, pod)
	}
	return f
}

func (f *fleet) crash(i int) *fleet {
	s := &f.pods.Items[i].Status
	s.Conditions[0].Status, s.ContainerStatuses[0].Ready, s.ContainerStatuses[0].RestartCount = corev1.ConditionFalse, false, 4
	s.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	return f
}

func (f *fleet) client() *fake.Clientset {
	return fake.NewClientset(f.ds, &f.revisions, &f.pods, &f.nodes)
}
