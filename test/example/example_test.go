// Package example_test runs examples/orchestrator, as a program, on a real control plane.
package example_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/story"
)

const (
	nodeCount = 2
	daemonSet = "daemonset/collector"
	imagePath = "{.spec.template.spec.containers[0].image}"

	v1, v2, unpullable = "127.0.0.1:1/collector:v1", "127.0.0.1:1/collector:v2", "127.0.0.1:1/collector:missing"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: nodeCount, Backoff: time.Second}) }

func TestOrchestrator(t *testing.T) {
	program := filepath.Join(t.TempDir(), "orchestrator")
	if out, err := exec.Command("go", "build", "-C", "../../examples/orchestrator", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("building the example: %v\n%s", err, out)
	}
	for name, tell := range map[string]func(operator){
		"from install to remove":        fromInstallToRemove,
		"a bad upgrade is undone":       aBadUpgradeIsUndone,
		"the status says what is wrong": theStatusSaysWhatIsWrong,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell(operator{story.New(t), t, program})
		})
	}
}

func fromInstallToRemove(o operator) {
	full := `"settings": {"LEVEL": "info"}, "token": "one", "metricsPort": 9100`
	o.must("install", v1, full)
	o.awaitStatus("active: all 5 objects are active")
	o.Expect(daemonSet, `{.metadata.labels.app\.kubernetes\.io/managed-by}`, "example-orchestrator")
	o.Quietly(func() { o.must("config-changed", v1, full) })

	o.expectRestarts(0, "config-changed", v1, `"settings": {"LEVEL": "info"}, "token": "one"`)
	o.Absent("service/collector")

	o.expectRestarts(nodeCount, "config-changed", v2, `"settings": {"LEVEL": "debug"}`)
	o.Expect("configmap/collector", "{.data.LEVEL}", "debug")
	o.Expect(daemonSet, imagePath, v1)
	o.Absent("secret/collector")

	o.expectRestarts(nodeCount, "upgrade", v2, `"settings": {"LEVEL": "debug"}`)
	o.Expect(daemonSet, imagePath, v2)

	o.hook("rollback").MustSucceed(o.t)
	o.Expect(daemonSet, imagePath, v1)
	o.Expect(daemonSet, `{.metadata.labels.app\.kubernetes\.io/managed-by}`, "example-orchestrator")

	for range 2 {
		story.Same(o.t, "the status", o.hook("remove").MustSucceed(o.t).Stdout, "terminated: not installed\n")
	}
	o.Absent(daemonSet, "configmap/collector", "serviceaccount/collector")
	story.Same(o.t, "the pods left", len(o.List("pods")), 0)
}

func aBadUpgradeIsUndone(o operator) {
	o.must("upgrade", v1, `"settings": {"LEVEL": "info"}, "metricsPort": 9100`)
	failed := o.configure("upgrade", unpullable, `"settings": {"LEVEL": "debug"}, "token": "one"`)
	story.Same(o.t, "the exit code", failed.Code, 1)
	story.Mentions(o.t, errors.New(failed.Stderr), "cannot pull image", unpullable)
	o.Expect(daemonSet, imagePath, v1)
	o.Expect("configmap/collector", "{.data.LEVEL}", "info")
	o.Present("service/collector")
	o.Absent("secret/collector")
	o.awaitStatus("active: all 4 objects are active")
}

func theStatusSaysWhatIsWrong(o operator) {
	o.must("install", unpullable, `"settings": {}`)
	o.awaitStatus("error: DaemonSet " + o.Namespace + "/collector: 0 of 2 pods available")
	o.Remove(daemonSet)
	o.awaitStatus("blocked: the DaemonSet is gone")
	o.must("install", v1, `"settings": {}`)
	o.awaitStatus("active: ")
}

// operator calls the example's hooks in one namespace.
type operator struct {
	*story.Story
	t       *testing.T
	program string
}

func (o operator) hook(args ...string) harness.Result {
	o.t.Helper()
	return harness.Command{Program: o.program, Kubeconfig: o.Via.Kubeconfig, Args: args}.Run(o.t)
}

// configure runs a hook with an image, and more fields of the configuration in JSON.
func (o operator) configure(hook, image, more string) harness.Result {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), "config.json")
	story.Must(o.t, os.WriteFile(path, fmt.Appendf(nil, `{"image": %q, %s}`, image, more), 0o600))
	return o.hook("-config", path, hook)
}

func (o operator) must(hook, image, more string) {
	o.t.Helper()
	o.configure(hook, image, more).MustSucceed(o.t)
}

func (o operator) awaitStatus(prefix string) {
	o.t.Helper()
	harness.Eventually(o.t, "the status starts with "+prefix, func() error {
		if result := o.hook("update-status"); !strings.HasPrefix(result.Stdout, prefix) {
			return errors.New(result.String())
		}
		return nil
	})
}

// expectRestarts counts the new pods as soon as the hook returns, since it must have waited for them.
func (o operator) expectRestarts(want int, hook, image, more string) {
	o.t.Helper()
	before := o.pods()
	o.must(hook, image, more)
	fresh := slices.DeleteFunc(o.pods(), func(uid types.UID) bool { return slices.Contains(before, uid) })
	story.Same(o.t, "the pods that "+hook+" replaced", len(fresh), want)
}

func (o operator) pods() []types.UID {
	var uids []types.UID
	for _, pod := range o.List("pods") {
		uids = append(uids, pod.GetUID())
	}
	return uids
}
