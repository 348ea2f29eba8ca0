package rollout_test

import (
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
)

// The report canary-max-restarts: a pod that backs off and then comes up, within the limit, pauses nothing.
func TestABackOffWithinMaxRestartsDoesNotPause(t *testing.T) {
	w := running(t, 1)
	var result rollout.Canary
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		result, err = w.canary(w.agent("crash"), rollout.MaxRestarts(20), rollout.Manual(true))
	}()
	// By the fourth restart the back-offs have outlasted the grace of any other trouble.
	s := w.until("the pod has backed off for a while", func(s *rollout.Snapshot) bool {
		return s.PodOn(w.nodes[0]) != nil && s.PodOn(w.nodes[0]).Restarts >= 4
	})
	w.Nodes.Release(s.PodOn(w.nodes[0]).Object)
	<-ended
	w.ends(rollout.Passed)(result, err)
}

func TestAContainerThatExitsSoonOpensNoGateAndPassesNoCanary(t *testing.T) {
	w := running(t, 1)
	const steady = 5 * time.Second
	_, err := w.canary(w.agent("v2", withEnv(nodes.ExitAfterVariable, "2s")), rollout.Steady(steady))
	fails(t, err, rollout.ErrPaused, "code 3")
	_, err = rollout.WaitReady(t.Context(), w.Client, []resources.ID{w.id}, rollout.Timeout(steady))
	fails(t, err, jujuerrors.Timeout, "code 3")
}

func TestAResizeThatAQuotaRefusesIsImpossible(t *testing.T) {
	w := newWorld(t, 1)
	if !w.ServerAtLeast("1.33") {
		t.Skip("the server has no in-place resize")
	}
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	w.apply(w.agent("v1", func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.Containers[0].Resources.Requests = cpu("100m") }))
	quota := resources.New(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "cpu", Namespace: w.Namespace}, Spec: corev1.ResourceQuotaSpec{Hard: cpu("150m")}})
	w.write(quota)
	overrides := []rollout.Override{{Container: "agent", Requests: cpu("200m")}}
	harness.Eventually(t, "the quota is in force", func() error {
		if err := quota.Get(t.Context(), w.Client); err != nil || len(quota.Value.Status.Used) > 0 {
			return err
		}
		return jujuerrors.NotYetAvailable
	})
	sizings, err := rollout.Resize(t.Context(), w.Client, w.id, overrides)
	fails(t, err, jujuerrors.NotSupported, "exceeded quota")
	same(t, "the fit", sizings[0].Fit, rollout.Impossible)
}
