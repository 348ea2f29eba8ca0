package rollout_test

import (
	"strings"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
)

func TestAbortReplacesPodsThatServeInWaves(t *testing.T) {
	w := newWorld(t, 3)
	old := w.Namespace + "-old"
	w.apply(w.agent(old, maxUnavailable("1")))
	w.passed(w.agent("v2"))
	for _, node := range w.nodes[1:] {
		w.must(w.Client.CoreV1().Pods(w.Namespace).Delete(t.Context(), w.pods()[node].Name, metav1.DeleteOptions{}))
	}
	_, err := rollout.WaitReady(t.Context(), w.Client, []resources.ID{w.id}, rollout.Timeout(harness.Timeout), rollout.Steady(0))
	w.must(err)

	before := w.pods()
	w.Nodes.SetImage("agent:"+old, nodes.Hold)
	result, err := rollout.Abort(t.Context(), w.Client, w.id, rollout.Timeout(5*time.Second), rollout.Steady(0))
	fails(t, err, jujuerrors.Timeout, "abort the canary again")
	same(t, "the phase", result.Phase, rollout.Aborting)
	same(t, "the touched nodes", w.touched(before), w.nodes[:1])

	w.Nodes.SetImage("agent:"+old, nodes.Healthy)
	w.abort()
	w.settledOn(old, "1")
}

func TestAPromotionThatFailsCanBeAborted(t *testing.T) {
	w := newWorld(t, 3)
	next := w.Namespace + "-new"
	w.apply(w.agent("v1"))
	w.passed(w.agent(next, maxUnavailable("1")))
	w.Nodes.SetImage("agent:"+next, nodes.Missing) // which leaves the pod that runs alone
	result, err := rollout.Promote(t.Context(), w.Client, w.id)
	fails(t, err, resources.ErrStuck, "cannot pull")
	same(t, "the phase", result.Phase, rollout.Promoting)
	w.abort()
	w.settledOn("v1", "50%")
}

func TestACanaryNodeThatGoesDownIsNotPassedOver(t *testing.T) {
	w := running(t, 3)
	via, victim := w.Proxy(), w.pods()[w.nodes[1]]
	via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Verb == "delete" && r.Name == victim.Name }, func(proxy.Request) proxy.Action {
		if err := w.Nodes.SetReady(t.Context(), w.nodes[1], false); err != nil {
			t.Error(err)
		}
		if err := w.Client.CoreV1().Pods(w.Namespace).Delete(t.Context(), victim.Name, *metav1.NewDeleteOptions(0)); err != nil {
			t.Error(err)
		}
		return proxy.Pass()
	}))
	_, err := rollout.StartCanary(t.Context(), via.Client, []resources.Resource{w.agent("v2")},
		rollout.Nodes(intstr.FromInt(2)), rollout.Soak(0), rollout.Timeout(5*time.Second), rollout.Steady(0))
	fails(t, err, rollout.ErrPaused, "NodeNotReady", w.nodes[1])
	w.abort()
}

func TestAToleratedRestartStartsTheSoakAnew(t *testing.T) {
	w := running(t, 2)
	w.ends(rollout.Passed)(w.canary(w.agent("v2"), rollout.Soak(time.Millisecond), rollout.Manual(true)))
	soaked, pod := w.live().Annotations[stateKey], w.pods()[w.nodes[0]]
	w.ends(rollout.Passed)(rollout.Resume(t.Context(), w.Client, w.id, rollout.Steady(0)))
	same(t, "the state after a second look", w.live().Annotations[stateKey], soaked)

	w.Nodes.Fail(&pod, nodes.CrashOnce)
	w.until("the pod has restarted", func(s *rollout.Snapshot) bool { p := s.PodOn(w.nodes[0]); return p.Restarts == 1 && p.Available })
	w.ends(rollout.Passed)(rollout.Resume(t.Context(), w.Client, w.id, rollout.Steady(0)))
	if again := w.live().Annotations[stateKey]; again == soaked || !strings.Contains(again, `"soaking"`) {
		t.Errorf("the soak did not start anew: %s", again)
	}
}

func TestCanaryOfFlannel(t *testing.T) {
	t.Parallel()
	old, next := harness.Apps(t, "flannel", "old"), harness.Apps(t, "flannel", "new")
	env := harness.Private(t, harness.Options{Nodes: 3, Backoff: time.Second})
	davit := func(args ...string) harness.Result {
		return harness.Davit(t, env.Kubeconfig, append(args, "-n", "kube-flannel")...)
	}
	live := func() appsv1.DaemonSetSpec {
		ds, err := env.Client.AppsV1().DaemonSets("kube-flannel").Get(t.Context(), "kube-flannel-ds", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return ds.Spec
	}
	davit("apply", "-f", old, "--wait").MustSucceed(t)
	before := live()

	refused := davit("rollout", "canary", "-f", next)
	same(t, "the exit code", refused.Code, 1)
	says(t, refused.Stderr, "ConfigMap kube-flannel/kube-flannel-cfg", "ClusterRole flannel", "--apply-others")
	davit("diff", "-f", old).MustSucceed(t)

	canary := []string{"rollout", "canary", "-f", next, "--soak", "0"}
	says(t, davit(append(canary, "--apply-others", "--manual")...).MustSucceed(t).Stdout, "kube-flannel-cfg configured", "canary passed")
	davit("rollout", "abort", "ds/kube-flannel-ds").MustSucceed(t)
	same(t, "the spec after an abort", live(), before)
	says(t, davit(canary...).MustSucceed(t).Stdout, "canary promoted")
	davit("diff", "-f", next).MustSucceed(t)
}
