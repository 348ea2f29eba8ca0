package rollout_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
)

var moreCPU = []rollout.Override{{Container: "agent", Requests: cpu("200m")}}

func resizable(f *fleet) *fake.Clientset {
	client := f.client()
	client.Resources = []*metav1.APIResourceList{{GroupVersion: "v1", APIResources: []metav1.APIResource{{Name: "pods/resize"}}}}
	return client
}

func TestResizeDoesNotTrustAnEarlierRefusalOfTheKubelet(t *testing.T) {
	for _, observed := range []int64{0, 1} { // a kubelet may state no generation
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(1)
			pod := &f.pods.Items[0]
			pod.Generation, pod.Status.ContainerStatuses[0].Resources = 2, &corev1.ResourceRequirements{Requests: cpu("100m")}
			pod.Status.Conditions = append(pod.Status.Conditions,
				corev1.PodCondition{Type: corev1.PodResizePending, Status: "True", Reason: corev1.PodReasonInfeasible, ObservedGeneration: observed})
			client := resizable(f)
			time.AfterFunc(3*time.Second, func() {
				done := pod.DeepCopy()
				done.Spec.Containers[0].Resources.Requests, done.Status.ContainerStatuses[0].Resources.Requests = cpu("200m"), cpu("200m")
				done.Status.Conditions = done.Status.Conditions[:1]
				if _, err := client.CoreV1().Pods(pod.Namespace).Update(t.Context(), done, metav1.UpdateOptions{}); err != nil {
					t.Error(err)
				}
			})
			if got, err := rollout.Resize(t.Context(), client, agentID, moreCPU); err != nil || got[0].Fit != rollout.Resized {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestResizeTellsARefusalFromALackOfPermission(t *testing.T) {
	for words, want := range map[string]error{
		"exceeded quota: cpu":                              jujuerrors.NotSupported,
		`admission webhook "sizes" denied the request`:     jujuerrors.NotSupported,
		"node didn't have enough allocatable resources":    jujuerrors.NotSupported,
		`User "ci" cannot patch resource "pods/resize" in`: jujuerrors.Forbidden,
	} {
		client := resizable(newFleet(1))
		client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "agent-1", errors.New(words))
		})
		got, err := rollout.Resize(t.Context(), client, agentID, moreCPU)
		if !errors.Is(err, want) || !strings.Contains(err.Error(), words) || (got[0].Fit == rollout.Impossible) != errors.Is(want, jujuerrors.NotSupported) {
			t.Errorf("%s: got %+v, %v", words, got, err)
		}
	}
}

func TestAGateWaitsForAContainerWithNoProbeToStayUp(t *testing.T) {
	for want, opt := range map[time.Duration]rollout.Option{6 * time.Second: {}, 0: rollout.Steady(0)} {
		synctest.Test(t, func(t *testing.T) {
			f, began := newFleet(2), time.Now()
			f.pods.Items[1].Status.ContainerStatuses[0].State.Running.StartedAt.Time = began.Add(-time.Millisecond)
			_, err := rollout.WaitReady(t.Context(), f.client(), []resources.ID{agentID}, opt)
			if took := time.Since(began); err != nil || took > want || took < want-time.Second {
				t.Errorf("took %s, %v; want %s", took, err, want)
			}
		})
	}
}
