// Package example_test runs examples/orchestrator, as a program, on a real control plane.
package example_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	"github.com/davit-k8s/davit/test/story"
)

const (
	db        = "statefulset/db"
	imagePath = "{.spec.template.spec.containers[0].image}"

	v1, v2, unpullable = "127.0.0.1:1/db:v1", "127.0.0.1:1/db:v2", "127.0.0.1:1/db:missing"
	info, debug        = `"settings": {"LEVEL": "info"}, "units": 3`, `"settings": {"LEVEL": "debug"}`
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{Nodes: 2, Volumes: 5, Backoff: time.Second})
}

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
	o.must("install", v1, info)
	o.must("scale", v1, info)
	o.hook("expose").MustSucceed(o.t)
	o.hook("trust").MustSucceed(o.t)
	o.awaitStatus("active: all 7 objects are active")
	o.Quietly(func() { o.must("config-changed", v1, info) })
	o.expectRestarts(3, func() { o.must("config-changed", v2, debug) })
	o.Expect(db, imagePath, v1)
	claims := o.uids("persistentvolumeclaims")

	o.Edit("pod/db-1", "{metadata: {labels: {role: leader}}}")
	o.Via.Reset()
	o.killUpgradeAt("db-0")
	o.must("upgrade", v2, debug)
	var replaced []string
	for _, r := range o.Via.Requests().Where(isDeleteOfPod) {
		replaced = append(replaced, r.Name)
	}
	story.Same(o.t, "the order of the units", slices.Compact(replaced), []string{"db-2", "db-0", "db-1"})
	o.Expect("pod/db-1", "{.spec.containers[0].image}", v2)

	o.expectRestarts(3, func() { o.hook("rotate-password").MustSucceed(o.t) })
	password := o.Field("secret/db", "{.data.PASSWORD}")
	o.hook("untrust").MustSucceed(o.t)
	o.expectRestarts(3, func() { o.hook("rollback").MustSucceed(o.t) })
	o.expectRestarts(0, func() { o.must("install", v2, debug) })
	o.Expect(db, "{.spec.replicas} "+imagePath, "3 "+v1)
	o.Expect("configmap/db", "{.data.LEVEL}", "debug")
	o.Expect("service/db", "{.spec.type}", "NodePort")
	o.Expect("role/db", "{.rules[*].verbs[*]}", "get patch")
	o.Expect("secret/db", "{.data.PASSWORD}", password)

	for range 2 {
		story.Same(o.t, "the status", o.hook("remove").MustSucceed(o.t).Stdout, "terminated: not installed\n")
	}
	o.Absent(db, "configmap/db", "secret/db", "role/db", "serviceaccount/db")
	story.Same(o.t, "the pods left", len(o.List("pods")), 0)
	story.Same(o.t, "the claims", o.uids("persistentvolumeclaims"), claims)
}

func aBadUpgradeIsUndone(o operator) {
	o.must("install", v1, info)
	o.awaitStatus("active: ")
	failed := o.configure("upgrade", unpullable, info).Run(o.t)
	story.Same(o.t, "the exit code", failed.Code, 1)
	story.Mentions(o.t, errors.New(failed.Stderr), unpullable)
	o.Expect(db, imagePath, v1)
	o.awaitStatus("active: all 7 objects are active")
}

func theStatusSaysWhatIsWrong(o operator) {
	o.must("install", unpullable, info)
	o.awaitStatus("error: StatefulSet " + o.Namespace + "/db: ")
	o.Remove(db)
	o.awaitStatus("blocked: the StatefulSet is gone")
	o.AwaitAbsent("pod/db-0")
	o.must("install", v1, info)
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

// configure returns the call of a hook with an image, and more fields of the configuration in JSON.
func (o operator) configure(hook, image, more string) harness.Command {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), "config.json")
	story.Must(o.t, os.WriteFile(path, fmt.Appendf(nil, `{"image": %q, %s}`, image, more), 0o600))
	return harness.Command{Program: o.program, Kubeconfig: o.Via.Kubeconfig, Args: []string{"-config", path, hook}}
}

func (o operator) must(hook, image, more string) {
	o.t.Helper()
	o.configure(hook, image, more).Run(o.t).MustSucceed(o.t)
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

func isDeleteOfPod(r proxy.Request) bool { return r.Verb == "delete" && r.Resource == "pods" }

// killUpgradeAt kills the program as it asks to delete a pod.
func (o operator) killUpgradeAt(pod string) {
	o.t.Helper()
	started := make(chan *harness.Process, 1)
	o.Via.SetHook(func(r proxy.Request) proxy.Action {
		if !isDeleteOfPod(r) || r.Name != pod {
			return proxy.Pass()
		}
		victim := <-started
		victim.Signal(os.Kill)
		started <- victim
		return proxy.Fail(http.StatusForbidden)
	})
	defer o.Via.SetHook(nil)
	victim := o.configure("upgrade", v2, debug).Start(o.t)
	started <- victim
	story.Same(o.t, "the exit code of the killed upgrade", victim.Wait().Code, -1)
}

// expectRestarts counts the new pods as soon as the hook returns, since it must have waited for them.
func (o operator) expectRestarts(want int, hook func()) {
	o.t.Helper()
	before := o.uids("pods")
	hook()
	fresh := slices.DeleteFunc(o.uids("pods"), func(uid types.UID) bool { return slices.Contains(before, uid) })
	story.Same(o.t, "the pods that the hook has replaced", len(fresh), want)
}

func (o operator) uids(resource string) []types.UID {
	var uids []types.UID
	for _, obj := range o.List(resource) {
		uids = append(uids, obj.GetUID())
	}
	return uids
}
