package status_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/status"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(seconds int) metav1.Time {
	return metav1.NewTime(now.Add(-time.Duration(seconds) * time.Second))
}

func meta(name string, owner metav1.Object) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID("uid-" + name), Generation: 1, CreationTimestamp: ago(600)}
	if owner != nil {
		m.OwnerReferences = []metav1.OwnerReference{{Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
	}
	return m
}

type podEdit func(*corev1.Pod)

// pod returns a pod whose container is being created, with the edits made.
func pod(name string, owner metav1.Object, edits ...podEdit) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: meta(name, owner),
		Spec:       corev1.PodSpec{NodeName: "node-" + name, Containers: []corev1.Container{{Name: "agent", Image: "app:v2"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: "agent"}}},
	}
	p.Labels = map[string]string{}
	waiting("ContainerCreating", "")(p)
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func waiting(reason, message string) podEdit {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
}

func runningFor(seconds int) podEdit {
	return func(p *corev1.Pod) {
		p.Status.Phase = corev1.PodRunning
		p.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(seconds)}}
	}
}

func ready(p *corev1.Pod) {
	runningFor(300)(p)
	p.Status.ContainerStatuses[0].Ready = true
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(300)}}
}

func exited(code int32, message string, restarts int32) podEdit {
	return func(p *corev1.Pod) {
		c := &p.Status.ContainerStatuses[0]
		c.RestartCount = restarts
		c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Message: message, StartedAt: ago(61), FinishedAt: ago(60)}
	}
}

func crashing(p *corev1.Pod) {
	waiting("CrashLoopBackOff", "")(p)
	exited(3, "boom", 4)(p)
}

func failed(reason, message string) podEdit {
	return func(p *corev1.Pod) {
		p.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: message}
	}
}

func unschedulable(message string) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.NodeName = ""
		p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: message},
		}}
	}
}

func revision(hash string) podEdit {
	return func(p *corev1.Pod) { p.Labels[appsv1.ControllerRevisionHashLabelKey] = hash }
}

func created(secondsAgo int) podEdit {
	return func(p *corev1.Pod) { p.CreationTimestamp = ago(secondsAgo) }
}

func warning(about metav1.Object, secondsAgo int, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint(reason, secondsAgo)},
		InvolvedObject: corev1.ObjectReference{Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: ago(secondsAgo), LastTimestamp: ago(secondsAgo), Count: 1,
	}
}

func normal(about metav1.Object, secondsAgo int, reason, message string) *corev1.Event {
	e := warning(about, secondsAgo, reason, message)
	e.Type = corev1.EventTypeNormal
	return e
}

func ofContainer(e *corev1.Event) *corev1.Event {
	e.InvolvedObject.FieldPath = "spec.containers{agent}"
	return e
}

// want is a report's status, the class of its first cause, and words that its
// message has. A word that starts with "!" must be absent.
type want struct {
	status status.Status
	class  status.Class
	words  []string
}

func is(s status.Status, class status.Class, words ...string) want { return want{s, class, words} }

func (w want) check(t *testing.T, got status.Report) {
	t.Helper()
	var class status.Class
	if i := slices.IndexFunc(got.Causes, func(c status.Cause) bool { return c.Class != "" }); i >= 0 {
		class = got.Causes[i].Class
	}
	if got.Status != w.status || class != w.class {
		t.Errorf("got %s, class %q; want %s, class %q: %s", got.Status, class, w.status, w.class, got.Message)
	}
	for _, word := range w.words {
		if word, absent := strings.CutPrefix(word, "!"); strings.Contains(got.Message, word) == absent {
			t.Errorf("message %q: has %q is %t", got.Message, word, absent)
		}
	}
}
