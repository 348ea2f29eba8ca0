package rollout_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Backoff: time.Second}) }

const (
	poolLabel = "test/pool"
	stateKey  = "davit-k8s.github.io/canary"
)

// world is a namespace with a pool of nodes of its own, so tests can change nodes side by side.
type world struct {
	*harness.Env
	t     *testing.T
	id    resources.ID
	nodes []string
}

func newWorld(t *testing.T, nodes int) *world {
	t.Parallel()
	w := &world{Env: harness.New(t), t: t}
	w.id = resources.ID{Namespace: w.Namespace, Name: "agent"}
	for range nodes {
		w.addNode(nil)
	}
	return w
}

// running returns a world whose DaemonSet is ready at agent:v1.
func running(t *testing.T, nodes int, edits ...edit) *world {
	w := newWorld(t, nodes)
	w.apply(w.agent("v1", edits...))
	return w
}

func (w *world) addNode(labels map[string]string) string {
	w.t.Helper()
	name, all := fmt.Sprintf("%s-%02d", w.Namespace, len(w.nodes)), map[string]string{poolLabel: w.Namespace}
	for key, value := range labels {
		all[key] = value
	}
	w.must(w.Nodes.Add(w.t.Context(), name, all))
	w.nodes = append(w.nodes, name)
	return name
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func fails(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	says(t, err.Error(), words...)
}

type edit func(*appsv1.DaemonSet)

func maxUnavailable(amount string) edit {
	return func(ds *appsv1.DaemonSet) {
		ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.Parse(amount))}
	}
}

func withEnv(name, value string) edit {
	return func(ds *appsv1.DaemonSet) {
		c := &ds.Spec.Template.Spec.Containers[0]
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

func withSidecar(tag string) edit {
	return func(ds *appsv1.DaemonSet) {
		ds.Spec.Template.Spec.Containers = append(ds.Spec.Template.Spec.Containers, corev1.Container{Name: "sidecar", Image: "sidecar:" + tag})
	}
}

func (w *world) agent(tag string, edits ...edit) *resources.DaemonSet {
	labels := map[string]string{"app": "agent"}
	ds := &appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: "agent", Namespace: w.Namespace},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				NodeSelector: map[string]string{poolLabel: w.Namespace},
				Containers:   []corev1.Container{{Name: "agent", Image: "agent:" + tag}},
			}},
		},
	}
	for _, edit := range append([]edit{maxUnavailable("50%")}, edits...) {
		edit(ds)
	}
	return resources.NewDaemonSet("", "", ds)
}

func (w *world) file(ds *resources.DaemonSet) string {
	w.t.Helper()
	data, err := json.Marshal(ds.Inspect().Intent)
	w.must(err)
	path := filepath.Join(w.t.TempDir(), "agent.json")
	w.must(os.WriteFile(path, data, 0o600))
	return path
}

// apply also waits for the rollout.
func (w *world) apply(ds *resources.DaemonSet) resources.Change {
	w.t.Helper()
	change, _, err := rollout.Apply(w.t.Context(), w.Client, ds, rollout.Timeout(harness.Timeout), rollout.Steady(0))
	w.must(err)
	return change
}

// write does not wait.
func (w *world) write(r resources.Resource) resources.Change {
	w.t.Helper()
	change, err := r.Apply(w.t.Context(), w.Client)
	w.must(err)
	return change
}

func (w *world) canary(ds *resources.DaemonSet, opts ...rollout.Option) (rollout.Canary, error) {
	return rollout.StartCanary(w.t.Context(), w.Client, []resources.Resource{ds},
		append([]rollout.Option{rollout.Soak(0), rollout.Timeout(harness.Timeout), rollout.Steady(0)}, opts...)...)
}

// passed leaves a manual canary on the first node.
func (w *world) passed(ds *resources.DaemonSet) {
	w.t.Helper()
	w.ends(rollout.Passed)(w.canary(ds, rollout.Manual(true)))
}

func (w *world) ends(want rollout.Phase) func(rollout.Canary, error) {
	return func(c rollout.Canary, err error) {
		w.t.Helper()
		if err != nil || c.Phase != want {
			w.t.Fatalf("the canary is %q (%s) with error %v, want %q", c.Phase, c.Message, err, want)
		}
	}
}

func (w *world) abort() {
	w.t.Helper()
	w.ends(rollout.Aborted)(rollout.Abort(w.t.Context(), w.Client, w.id, rollout.Timeout(harness.Timeout), rollout.Steady(0)))
}

func (w *world) davit(args ...string) harness.Result {
	w.t.Helper()
	return harness.Davit(w.t, w.Kubeconfig, append([]string{"rollout"}, args...)...)
}

func (w *world) kubectl(args ...string) string {
	w.t.Helper()
	return harness.Kubectl(w.t, w.Kubeconfig, args...).MustSucceed(w.t).Stdout
}

func (w *world) live() *appsv1.DaemonSet {
	w.t.Helper()
	ds, err := w.Client.AppsV1().DaemonSets(w.Namespace).Get(w.t.Context(), "agent", metav1.GetOptions{})
	w.must(err)
	return ds
}

func (w *world) patchDaemonSet(patch string) {
	w.t.Helper()
	_, err := w.Client.AppsV1().DaemonSets(w.Namespace).Patch(w.t.Context(), "agent", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	w.must(err)
}

func (w *world) patchNode(name, patch string) {
	w.t.Helper()
	_, err := w.Client.CoreV1().Nodes().Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	w.must(err)
}

// pods lists by node without the code under test, and leaves out pods that are going.
func (w *world) pods() map[string]corev1.Pod {
	w.t.Helper()
	list, err := w.Client.CoreV1().Pods(w.Namespace).List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	byNode := map[string]corev1.Pod{}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && pod.Spec.NodeName != "" {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	return byNode
}

// touched returns the nodes whose pod is no longer the earlier one.
func (w *world) touched(before map[string]corev1.Pod) []string {
	w.t.Helper()
	now := w.pods()
	return slices.DeleteFunc(slices.Clone(w.nodes), func(node string) bool { return now[node].UID == before[node].UID })
}

// settledOn checks, without waiting, that every node runs an image and no trace of a canary is left.
func (w *world) settledOn(tag, wantMaxUnavailable string) {
	w.t.Helper()
	pods := w.pods()
	for _, node := range w.nodes {
		if s := pods[node].Status.ContainerStatuses; len(s) == 0 || !s[0].Ready || pods[node].Spec.Containers[0].Image != "agent:"+tag {
			w.t.Errorf("node %s does not run agent:%s: %+v", node, tag, s)
		}
	}
	ds := w.live()
	same(w.t, "the state", ds.Annotations[stateKey], "")
	if s := ds.Spec.UpdateStrategy; s.Type != appsv1.RollingUpdateDaemonSetStrategyType || s.RollingUpdate.MaxUnavailable.String() != wantMaxUnavailable {
		w.t.Errorf("the strategy is %v, want RollingUpdate with %s", &s, wantMaxUnavailable)
	}
}

// until waits for a snapshot of which ok is true.
func (w *world) until(what string, ok func(*rollout.Snapshot) bool) (s *rollout.Snapshot) {
	w.t.Helper()
	harness.Eventually(w.t, what, func() (err error) {
		if s, err = rollout.Inspect(w.t.Context(), w.Client, w.id); err == nil && !ok(s) {
			rows, _ := json.Marshal(s.Nodes)
			err = fmt.Errorf("canary %+v, nodes %s", s.Canary, rows)
		}
		return err
	})
	return s
}

func names(nodes []rollout.Node) []string {
	var out []string
	for _, n := range nodes {
		out = append(out, n.Name)
	}
	return out
}
