package tools_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func (w world) disown(to string, options ...applier.Option) (applier.Result, error) {
	return applier.Disown(w.t.Context(), w.Davit, "app", to, append(options, applier.Namespace(w.Namespace))...)
}

func TestKubectlTakesBackADisownedSet(t *testing.T) {
	w := newWorld(t)
	w.kubectl(web(kept), "apply", "--server-side").MustSucceed(t)
	w.davit(web("env: [{name: KEEP, value: b}, {name: ADDED}]"), "apply", "--set", "app", "--take-over", "kubectl", "--field-manager", "pipeline", "--history", "3").MustSucceed(t)
	w.Edit("deployment/web", "{spec: {template: {spec: {containers: [{name: app, env: [{name: THEIRS}]}]}}}}")
	before := w.Get("deployment/web")

	says(t, w.davit("", "disown", "--set", "app", "--to", "kubectl", "--dry-run").MustSucceed(t), "web")
	w.Present("configmap/davit-set-app")
	Same(t, "revisions before", len(w.List("secrets")), 1)
	says(t, w.davit("", "disown", "--set", "app", "--to", "kubectl").MustSucceed(t), "web", "disowned")
	w.Absent("configmap/davit-set-app", "lease/davit-set-app")
	Same(t, "revisions after", len(w.List("secrets")), 0)
	after := w.Get("deployment/web")
	Same(t, "spec", after.Object["spec"], before.Object["spec"])
	if text := asJSON(after); strings.Contains(text, "davit-k8s") || strings.Contains(text, "applyset") || strings.Contains(text, "pipeline") {
		t.Errorf("a mark is left: %s", text)
	}

	w.kubectl(web("env: [{name: KEEP, value: c}]"), "apply", "--server-side").MustSucceed(t)
	Same(t, "ADDED is dropped", strings.Contains(w.Field("deployment/web", envNames), "ADDED"), false)
	w.Expect("deployment/web", `{..env[?(@.name=="KEEP")].value} {..env[?(@.name=="THEIRS")].name}`, "c THEIRS")

	says(t, exits(t, w.davit("", "disown", "--set", "app"), 1), "app", "does not exist")
	exits(t, w.davit("", "disown"), 2)
}

func TestASetThatIsDisownedToNobodyGivesNoConflict(t *testing.T) {
	w := newWorld(t)
	w.Apply(ConfigMap("web", "a: b"), applier.Set("app"))
	_, err := w.disown("")
	Must(t, err)
	w.Expect("configmap/web", "{.metadata.labels}{.metadata.annotations}", "")
	w.serverSideApply("configmap/web", ConfigMap("web", "a: c"))
	w.Expect("configmap/web", "{.data.a}", "c")
	if _, err := w.disown(""); !errors.Is(err, jujuerrors.NotFound) {
		t.Errorf("a second time: %v", err)
	}
}

func TestDisownLeavesAnotherOfDavitsManagersAlone(t *testing.T) {
	w := newWorld(t)
	w.Apply(ConfigMap("web", "a: b"), applier.Set("app"))
	w.Apply(ConfigMap("web", "c: d"), applier.FieldManager("second"))
	_, err := w.disown("kubectl")
	Must(t, err)
	Same(t, "managers", w.managers("configmap/web"), []string{"kubectl", "second"})
	w.Apply(ConfigMap("web", "e: f"), applier.FieldManager("second"))
	w.Expect("configmap/web", "{.data}", `{"a":"b","e":"f"}`)
}

func TestAFailedDisownIsUndone(t *testing.T) {
	w := newWorld(t)
	both := Join(ConfigMap("one", "a: b"), ConfigMap("two", "a: b"))
	w.Apply(both, applier.Set("app"))
	before := []map[string]string{w.ownership("configmap/one"), w.ownership("configmap/two")}
	isMemberWrite := func(r proxy.Request) bool { return r.IsWrite() && (r.Name == "one" || r.Name == "two") }
	w.Via.SetHook(proxy.Nth(2, isMemberWrite, proxy.Do(proxy.Fail(http.StatusForbidden))))
	result, err := w.disown("kubectl", applier.Concurrency(1))
	Mentions(t, err, "ConfigMap")
	Same(t, "the first member", result.Items[0].Action, applier.Undone)
	Same(t, "owners", []map[string]string{w.ownership("configmap/one"), w.ownership("configmap/two")}, before)
	w.Quietly(func() {
		_, err := w.Try(both, applier.Set("app"))
		Must(t, err)
	})
}
