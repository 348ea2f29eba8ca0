package rollout_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	jujuerrors "github.com/juju/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/status"
	"github.com/davit-k8s/davit/test/harness"
)

func TestInspectTellsApartDaemonSetsThatShareLabels(t *testing.T) {
	w := running(t, 3)
	w.apply(w.agent("twin", func(ds *appsv1.DaemonSet) { ds.Name = "twin" }))
	via := w.Proxy()
	s, err := rollout.Inspect(t.Context(), via.Client, w.id)
	w.must(err)
	same(t, "the requests", len(via.Requests()), 4)
	same(t, "the nodes", names(s.Nodes), w.nodes)
	same(t, "the pods", len(s.Pods()), 3)
	for _, p := range s.Pods() {
		if !strings.HasPrefix(p.Name, "agent-") || !p.Current || !p.Ready || p.Revision != 1 {
			t.Errorf("unexpected pod %+v", p)
		}
	}
	w.ends(rollout.Promoted)(w.canary(w.agent("v2")))
	history, err := rollout.History(t.Context(), w.Client, resources.ID{Namespace: w.Namespace, Name: "twin"})
	w.must(err)
	same(t, "the twin's revisions", len(history), 1)
	for _, r := range w.kubectlPods() {
		if strings.HasPrefix(r, "twin-") == strings.HasSuffix(r, "agent:v2") {
			t.Errorf("unexpected pod %s", r)
		}
	}
}

func (w *world) kubectlPods() []string {
	return strings.Fields(w.kubectl("get", "pods", "-o", `jsonpath={range .items[*]}{.metadata.name},{.spec.containers[0].image} {end}`))
}

func TestInspectShowsBothPodsOfASurgeAndEachContainer(t *testing.T) {
	surge := func(ds *appsv1.DaemonSet) {
		ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt(1)), MaxUnavailable: new(intstr.FromString("0%"))}
	}
	w := running(t, 1, surge, withSidecar("v1"))
	w.write(w.agent("v2", surge, withSidecar("crash")))
	s := w.until("the new sidecar crashes", func(s *rollout.Snapshot) bool { return s.PodOn(w.nodes[0]).Reason == "CrashLoopBackOff" })
	pods := s.Nodes[0].Pods
	if len(pods) != 2 || pods[0].Revision != 2 || !pods[0].Current || pods[0].Ready || pods[0].Restarts == 0 || pods[1].Current || !pods[1].Ready {
		t.Fatalf("unexpected pods %+v", pods)
	}
	if c := pods[0].Containers; len(c) != 1 || c[0].Name != "sidecar" || c[0].State != "waiting" || *c[0].ExitCode != 3 {
		t.Errorf("unexpected containers %+v", c)
	}
	says(t, w.davit("nodes", "ds", "agent").MustSucceed(t).Stdout, pods[0].Name, pods[1].Name, "sidecar: ", "exit code 3")
}

func TestInspectFindsNodesInTrouble(t *testing.T) {
	w := newWorld(t, 5)
	full, cordoned, tainted, down := w.nodes[0], w.nodes[1], w.nodes[2], w.nodes[3]
	cpus := func(n string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(n)}}
	}
	w.write(resources.New(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "hog", Namespace: w.Namespace}, Spec: corev1.PodSpec{
		NodeName: full, Containers: []corev1.Container{{Name: "hog", Image: "hog:v1", Resources: cpus("32")}},
	}}))
	w.patchNode(cordoned, `{"spec":{"unschedulable":true}}`)
	w.patchNode(tainted, `{"spec":{"taints":[{"key":"special","effect":"NoSchedule"}]}}`)
	ds := w.agent("v1", func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.Containers[0].Resources = cpus("1") })
	w.write(ds)
	w.until("the pod runs on the node that will go down", func(s *rollout.Snapshot) bool { return s.PodOn(down) != nil && s.PodOn(down).Ready })
	w.must(w.Nodes.SetReady(t.Context(), down, false))

	ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	ds.Spec.Template.Spec.ServiceAccountName = "absent"
	w.write(ds)
	w.until("the controller has seen the change", func(s *rollout.Snapshot) bool { return s.Revision != nil && len(s.Unschedulable()) > 0 })
	empty := w.addNode(nil)

	s := w.until("the new node is eligible", func(s *rollout.Snapshot) bool { return len(s.Missing()) > 0 })
	same(t, "the unschedulable", names(s.Unschedulable()), []string{full})
	says(t, s.PodOn(full).Message, "Insufficient cpu")
	same(t, "the missing", names(s.Missing()), []string{empty})
	same(t, "the NotReady", names(s.NotReady()), []string{down})
	same(t, "the cordoned", names(s.Cordoned()), []string{cordoned})
	if _, ok := s.Node(tainted); ok || s.PodOn(down).Ready {
		t.Errorf("the tainted node has a row, or the pod on the node that is down is ready: %+v", s.Nodes)
	}
	says(t, w.davit("nodes", "ds/agent").MustSucceed(t).Stdout, "Ready,Cordoned", "NotReady", "no pod", "Unschedulable: ")
	harness.Eventually(t, "the gate names the account", func() error {
		gate, err := rollout.Ready(t.Context(), w.Client, []resources.ID{w.id})
		if err == nil && !strings.Contains(gate.Message, `"absent" not found`) {
			err = fmt.Errorf("it says %s", gate.Message)
		}
		return err
	})
}

func TestMismatchesGoByContainerAndPlatform(t *testing.T) {
	w := newWorld(t, 3)
	w.addNode(map[string]string{corev1.LabelArchStable: "arm64"})
	w.apply(w.agent("v1", withSidecar("v1")))
	same(t, "the mismatches at first", len(w.until("it is read", func(*rollout.Snapshot) bool { return true }).Mismatches()), 0)

	w.Nodes.SetDigest(w.nodes[1], "sidecar:v1", "sha256:0a1b")
	found := w.until("the digest is reported", func(s *rollout.Snapshot) bool { return len(s.Mismatches()) > 0 }).Mismatches()
	same(t, "the mismatches", len(found), 1)
	same(t, "the container and platform", found[0].Container+" "+found[0].Platform, "sidecar linux/amd64")
	same(t, "the odd one", found[0].Images[1], rollout.Image{Name: "sidecar:v1", Digest: "sha256:0a1b", Nodes: w.nodes[1:2]})
	says(t, w.davit("nodes", "ds/agent", "-o", "json").MustSucceed(t).Stdout, `"kind": "DaemonSet"`, `"digest": "sha256:0a1b"`)
}

func TestGate(t *testing.T) {
	w := running(t, 4)
	twin := w.agent("v1", func(ds *appsv1.DaemonSet) { ds.Name = "twin" })
	ids := []resources.ID{w.id, twin.ID()}
	ask := func(want bool, opts ...rollout.Option) string {
		t.Helper()
		gate, err := rollout.Ready(t.Context(), w.Client, ids, opts...)
		w.must(err)
		same(t, "ready ("+gate.Message+")", gate.Ready, want)
		return gate.Message
	}
	same(t, "the reason", ask(false), "DaemonSet "+w.Namespace+"/twin: it does not exist")

	via, waited := w.Proxy(), make(chan error, 1)
	go func() {
		_, err := rollout.WaitReady(t.Context(), via.Client, ids, rollout.Timeout(harness.Timeout), rollout.Steady(0))
		waited <- err
	}()
	w.until("the wait has begun", func(*rollout.Snapshot) bool { return len(via.Requests()) > 5 })
	w.write(twin)
	w.must(<-waited)
	ask(true)

	w.must(w.Nodes.SetReady(t.Context(), w.nodes[0], false))
	says(t, ask(false), "3 of 4", "NodeNotReady", w.nodes[0])
	ask(true, rollout.SkipNotReadyNodes(true))
	ask(true, rollout.AtLeast(intstr.FromInt(3)))
	ask(true, rollout.AtLeast(intstr.Parse("75%")))
	ask(false, rollout.AtLeast(intstr.Parse("76%")))

	// Ready pods of the old revision do not open it.
	w.write(w.agent("v2", func(ds *appsv1.DaemonSet) {
		ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	}))
	ask(false, rollout.AtLeast(intstr.FromInt(1)))
	w.until("the controller has seen the change", func(s *rollout.Snapshot) bool { return s.Revision != nil })
	_, err := rollout.WaitReady(t.Context(), w.Client, ids, rollout.AtLeast(intstr.FromInt(1)), rollout.Timeout(time.Millisecond), rollout.Steady(0))
	fails(t, err, jujuerrors.Timeout, "older revision")
}

func TestApplyWaitsAndNamesTheCause(t *testing.T) {
	w := running(t, 2)
	change, report, err := rollout.Apply(t.Context(), w.Client, w.agent("v2"))
	w.must(err)
	same(t, "the outcome", fmt.Sprint(change.Action, " ", report.Status), "configured active")
	w.settledOn("v2", "50%")
	_, report, err = rollout.Apply(t.Context(), w.Client, w.agent("missing"),
		rollout.WithClock(testclock.NewDilatedWallClock(time.Second/20)), rollout.Timeout(20*harness.Timeout))
	fails(t, err, resources.ErrStuck, "agent:missing")
	same(t, "the status", report.Status, status.Error)
}

func TestHistoryUndoAndRestartAgreeWithKubectl(t *testing.T) {
	w := newWorld(t, 1)
	for _, name := range []string{"agent", "twin"} {
		for i, tag := range []string{"v1", "v2", "v3"} {
			w.apply(w.agent(tag, withEnv("ONLY_"+tag, "1"), func(ds *appsv1.DaemonSet) {
				ds.Name, ds.Annotations = name, map[string]string{"kubernetes.io/change-cause": fmt.Sprint("release-", i+1)}
			}))
		}
	}
	agree := func() {
		t.Helper()
		w.kubectl("rollout", "status", "ds/twin")
		twin, err := w.Client.AppsV1().DaemonSets(w.Namespace).Get(t.Context(), "twin", metav1.GetOptions{})
		w.must(err)
		same(t, "the template", w.live().Spec.Template, twin.Spec.Template)
		var history struct{ Items []rollout.Revision }
		w.must(json.Unmarshal([]byte(w.davit("history", "ds/agent", "-o", "json").MustSucceed(t).Stdout), &history))
		rows := []string{"daemonset.apps/twin", "REVISION", "CHANGE-CAUSE"}
		for _, r := range history.Items {
			rows = append(rows, fmt.Sprint(r.Number), r.ChangeCause)
		}
		same(t, "the history", rows, strings.Fields(w.kubectl("rollout", "history", "ds/twin")))
	}
	for _, to := range []string{"0", "1"} {
		w.kubectl("rollout", "undo", "ds/twin", "--to-revision", to)
		w.davit("undo", "ds/agent", "--to-revision", to, "--wait", "--steady", "0").MustSucceed(t)
		agree()
	}
	s := w.until("the old pod is gone", func(s *rollout.Snapshot) bool { return len(s.Pods()) == 1 })
	if pod := s.Pods()[0]; s.Revision.Number != 5 || !pod.Current || pod.Revision != 5 || pod.Object.Spec.Containers[0].Image != "agent:v1" {
		t.Errorf("after a rollback the revision is %+v and the pod %+v", s.Revision, pod)
	}
	_, err := rollout.Undo(t.Context(), w.Client, w.id, 1)
	fails(t, err, jujuerrors.NotFound, "no revision 1")

	w.apply(w.agent("v3"))
	same(t, "the environment after an apply over an undo", len(w.live().Spec.Template.Spec.Containers[0].Env), 0)

	const stamp = "kubectl.kubernetes.io/restartedAt"
	w.kubectl("rollout", "restart", "ds/agent")
	theirs := w.live().Spec.Template.Annotations[stamp]
	w.davit("restart", "ds/agent", "--wait", "--steady", "0").MustSucceed(t)
	if ours := w.live().Spec.Template.Annotations; len(ours) != 1 || ours[stamp] == theirs || theirs == "" {
		t.Errorf("the annotations are %v after kubectl's stamp %q", ours, theirs)
	}
	same(t, "an apply after a restart", w.write(w.agent("v3")).Action, resources.Unchanged)
}

func TestResourcesPerNode(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	w := newWorld(t, 1)
	large := map[string]string{"size": "large"}
	byRule, byAnnotation, broken := w.addNode(large), w.addNode(large), w.addNode(nil)
	w.apply(w.agent("v1", withSidecar("v1"), func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.Containers[1].Resources.Requests = cpu("100m") }))
	annotate := func(node, value string) {
		w.patchNode(node, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, rollout.OverrideAnnotation(w.Namespace, "agent"), value))
	}
	annotate(byAnnotation, `{"sidecar":{"requests":{"cpu":"0.3"},"limits":{"cpu":"1"}}}`)
	annotate(broken, `{"sidecar":{"request":{}}}`)
	overrides := []rollout.Override{{NodeSelector: "size=large", Container: "sidecar", Requests: cpu("200m")}}
	fits := func(sizings []rollout.Sizing) map[string]rollout.Fit {
		out := map[string]rollout.Fit{}
		for _, z := range sizings {
			out[z.Node] = z.Fit
		}
		return out
	}
	before := w.pods()
	found, err := rollout.CheckResources(t.Context(), w.Client, w.id, overrides)
	w.must(err)
	dry, err := rollout.Resize(run.With(t.Context(), run.Run{DryRun: true}), w.Client, w.id, overrides)
	fails(t, err, jujuerrors.NotSupported, broken)
	same(t, "the outcome of a dry run", fits(dry), fits(found))
	same(t, "the request after it", w.pods()[byRule].Spec.Containers[1].Resources.Requests[corev1.ResourceCPU], resource.MustParse("100m"))
	done, err := rollout.Resize(t.Context(), w.Client, w.id, overrides)
	fails(t, err, jujuerrors.NotSupported, broken, `unknown field "request"`)
	same(t, "the touched nodes", len(w.touched(before)), 0)
	if !w.ServerAtLeast("1.33") {
		same(t, "the report", fits(found), map[string]rollout.Fit{byRule: rollout.Impossible, byAnnotation: rollout.Impossible, broken: rollout.Impossible})
		says(t, err.Error(), "this server has no in-place resize", "from 100m to 300m")
		return
	}
	same(t, "the report", fits(found), map[string]rollout.Fit{byRule: rollout.Differs, byAnnotation: rollout.Differs, broken: rollout.Impossible})
	same(t, "the outcome", fits(done), map[string]rollout.Fit{byRule: rollout.Resized, byAnnotation: rollout.Resized, broken: rollout.Impossible})
	for node, want := range map[string]string{w.nodes[0]: "100m", byRule: "200m", byAnnotation: "300m"} {
		same(t, "the request on "+node, w.pods()[node].Spec.Containers[1].Resources.Requests[corev1.ResourceCPU], resource.MustParse(want))
	}

	annotate(broken, `{"sidecar":{"requests":{"cpu":"0"}}}`)
	w.must(w.Client.CoreV1().Pods(w.Namespace).Delete(t.Context(), before[byRule].Name, metav1.DeleteOptions{}))
	w.until("the pod is replaced", func(s *rollout.Snapshot) bool { return s.PodOn(byRule) != nil && s.PodOn(byRule).Ready })
	done, err = rollout.Resize(t.Context(), w.Client, w.id, overrides)
	fails(t, err, jujuerrors.NotSupported, "QoS class")
	same(t, "the second outcome", fits(done), map[string]rollout.Fit{byRule: rollout.Resized, broken: rollout.Impossible})
}
