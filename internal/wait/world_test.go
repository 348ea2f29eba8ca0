package wait

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/juju/clock"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/observe"
	"github.com/davit-k8s/davit/status"
)

// world is a Deployment with one pod, in a synctest bubble. The test plays the kubelet and the controllers.
type world struct {
	t      *testing.T
	client *fake.Clientset
	web    *appsv1.Deployment
	set    *appsv1.ReplicaSet
	pod    *corev1.Pod
	skew   time.Duration // of the node's clock
	opts   Options

	over   chan struct{}
	states []State
	err    error
}

func inWorld(t *testing.T, name string, test func(w *world)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newWorld(t)) }) })
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, client: fake.NewClientset(), over: make(chan struct{})}
	ownedBy := func(name, kind, owner string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, Namespace: "ns", UID: types.UID(name), Generation: 1, CreationTimestamp: metav1.Now(),
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}},
		}
	}
	w.web = &appsv1.Deployment{ObjectMeta: ownedBy("web", "", ""), Status: appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1}}
	w.set = &appsv1.ReplicaSet{ObjectMeta: ownedBy("web-1", "Deployment", "web"), Status: appsv1.ReplicaSetStatus{Replicas: 1}}
	w.pod = &corev1.Pod{
		ObjectMeta: ownedBy("web-1-a", "ReplicaSet", "web-1"),
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}},
	}
	w.opts = Options{
		Observer: observe.Observer{API: kube.New(w.client, kube.Options{})}, Client: w.client, Clock: clock.WallClock,
		Timeout: 10 * time.Minute, Graces: DefaultGraces(), Steady: DefaultSteady,
	}
	w.store(w.set)
	w.waiting("ContainerCreating", "")
	return w
}

func (w *world) store(obj status.Object) {
	w.t.Helper()
	err := w.client.Tracker().Add(obj)
	if apierrors.IsAlreadyExists(err) {
		kinds, _, _ := scheme.Scheme.ObjectKinds(obj)
		resource, _ := apimeta.UnsafeGuessKindToResource(kinds[0])
		err = w.client.Tracker().Update(resource, obj, obj.GetNamespace())
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) container() *corev1.ContainerStatus { return &w.pod.Status.ContainerStatuses[0] }

func (w *world) nodeTime() metav1.Time { return metav1.NewTime(time.Now().Add(w.skew)) }

func (w *world) enter(state corev1.ContainerState) {
	c := w.container()
	if c.State.Terminated != nil {
		c.LastTerminationState = c.State
	}
	c.State, c.Ready = state, state.Running != nil
	w.pod.Status.Conditions, w.web.Status.AvailableReplicas = nil, 0
	if c.Ready {
		w.pod.Status.Conditions, w.web.Status.AvailableReplicas = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}, 1
	}
	w.store(w.pod)
	w.store(w.web)
	synctest.Wait()
}

func (w *world) waiting(reason, message string) {
	w.enter(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

func (w *world) starts() {
	if c := w.container(); c.State.Terminated != nil || c.LastTerminationState.Terminated != nil {
		c.RestartCount++
	}
	w.enter(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: w.nodeTime()}})
}

// crashes leaves the container in its back-off.
func (w *world) crashes() {
	w.enter(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, StartedAt: w.container().State.Running.StartedAt, FinishedAt: w.nodeTime()}})
	w.waiting("CrashLoopBackOff", "")
}

// records stores an event, or a repeat of it.
func (w *world) records(about status.Object, kind, reason, message string) {
	w.store(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: reason, Namespace: "ns"}, Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: "ns", Name: about.GetName(), UID: about.GetUID()},
		FirstTimestamp: about.GetCreationTimestamp(), LastTimestamp: metav1.Now(),
	})
}

func (w *world) missesDeadline() {
	w.web.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded", LastTransitionTime: metav1.Now()}}
	w.store(w.web)
}

func (w *world) silenceWatches() {
	w.client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) { return true, watch.NewFake(), nil })
}

// begins starts the wait for the Deployment and any others.
func (w *world) begins(others ...Target) {
	targets := append([]Target{{Ref: meta.MustBuiltin("apps", "Deployment").Ref("ns", "web")}}, others...)
	go func() {
		defer close(w.over)
		w.states, w.err = Objects(w.t.Context(), targets, w.opts)
	}()
	synctest.Wait()
}

// runBegins is begins for a run that starts a minute from now, so that all so far came before it.
func (w *world) runBegins() {
	w.passes(time.Minute)
	w.opts.RunBegan = time.Now()
	w.begins()
}

// passes lets time go by, and reports whether the wait is over.
func (w *world) passes(d time.Duration) bool {
	<-time.After(d)
	synctest.Wait()
	select {
	case <-w.over:
		return true
	default:
		return false
	}
}

func (w *world) lasts(d time.Duration) {
	w.t.Helper()
	if w.passes(d) {
		w.t.Fatalf("the wait has ended: %+v, %v", w.states, w.err)
	}
}

// endsAfter wants the wait to end after d, and not a second sooner.
func (w *world) endsAfter(d time.Duration, want error, word string) {
	w.t.Helper()
	if d >= time.Second {
		w.lasts(d - time.Second)
	}
	if !w.passes(min(d, time.Second)) {
		w.t.Fatal("the wait goes on")
	}
	if message := w.states[0].Report.Message; !errors.Is(w.err, want) || !strings.Contains(message, word) {
		w.t.Fatalf("got %q, %v; want %q, %v", message, w.err, word, want)
	}
}

// doneAt is a target that is asked, and becomes active at a time.
func doneAt(at time.Time) Target {
	return Target{Ask: func(_ context.Context, now time.Time, _ observe.Observation) Answer {
		if now.Before(at) {
			return Answer{Report: status.Report{Status: status.Waiting}}
		}
		return Answer{Report: status.Report{Status: status.Active}}
	}}
}
