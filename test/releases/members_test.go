package releases_test

import (
	"encoding/base32"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestADeletedMemberIsMissing(t *testing.T) {
	t.Parallel()
	s := New(t)
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: brief}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, " + Container("") + "}}}}"
	_, err := s.Try(Join(ConfigMap("one", ""), secret("two", "x"), ConfigMap("freed", ""), job), app)
	Must(t, err)
	s.AwaitAbsent("job/brief")
	s.Edit("configmap/freed", "{metadata: {labels: {"+setKey+": null}}}")
	expectOutput(t, davit(t, s, "", "status", "--set", "app"), 0)

	s.Remove("secret/two")
	expectOutput(t, davit(t, s, "", "status", "--set", "app"), 1, "/one: active", "Secret "+s.Namespace+"/two: unknown: missing")
	expectOutput(t, davit(t, s, "", "status", "--set", "app", "--wait"), 1, "/one: active", "/two: unknown: missing")
	members, err := applier.Members(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	Same(t, "members", len(members), 1)

	s.Remove("configmap/one")
	expectOutput(t, davit(t, s, "", "status", "--set", "app", "--wait", "-o", "json"), 1, `"name": "one"`, `"name": "two"`)

	t.Log("a run forgets those that it no longer declares")
	s.Apply(ConfigMap("one", ""), app)
	Same(t, "missing", missing(t, s), nil)
	s.Present("configmap/freed")
}

func TestAMemberWhoseKindHasGoneIsMissing(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(CRD(AnySpec))
	s.Apply(Gadget("one", ""), app)
	s.Remove("customresourcedefinition/gadgets.$NS.test")
	s.AwaitAbsent("customresourcedefinition/gadgets.$NS.test")
	harness.Eventually(t, "the gadget is missing", func() error {
		_, ids, err := applier.Inventory(t.Context(), s.Davit, "app", in(s)...)
		if err == nil && len(ids) != 1 {
			err = errors.New("nothing is")
		}
		return err
	})
}

func TestACopyOfAMemberIsKept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(secret("tls", "x"), secret("old", "x")), app, history)
	createCopy(t, s, s.Get("secret/tls"), "tls-backup")
	createCopy(t, s, s.Get("secret/davit-set-app.v1-1"), "revision-backup")
	Same(t, "actions", Actions(s.Apply(secret("tls", "y"), app)),
		map[string]resources.Action{"tls": resources.Configured, "old": resources.Deleted, "tls-backup": applier.Kept})
	members, err := applier.Members(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	Same(t, "members", len(members), 1)

	_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
	s.Present("secret/tls-backup", "secret/revision-backup")
	Same(t, "bookkeeping", bookkeeping(s), nil)
}

func TestAWorkloadThatKubectlRolledBackStaysAMemberAndIsExact(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind  string
		first []applier.Option
	}{
		"from before the set": {"Deployment", nil},
		"from within the set": {"Deployment", []applier.Option{app}},
		"a DaemonSet":         {"DaemonSet", []applier.Option{app}},
		"a StatefulSet":       {"StatefulSet", []applier.Option{app}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			object := strings.ToLower(c.kind) + "/web"
			observed := func() { s.Await(object, "{.status.observedGeneration}", s.Field(object, "{.metadata.generation}")) }
			s.Apply(Workload(c.kind, "web", "", Container("env: [{name: FIRST, value: a}]")), c.first...)
			observed()
			s.Apply(WithMetadata(Workload(c.kind, "web", "minReadySeconds: 1", Container("args: [second]")), "labels: {second: b}"), app)
			limit := "7"
			if c.kind == "StatefulSet" && !s.ServerAtLeast("1.34") {
				limit = "10" // which is the default, since the field cannot change
			}
			s.Edit(object, "{metadata: {labels: {theirs: c}}, spec: {revisionHistoryLimit: "+limit+"}}")
			observed()
			harness.Kubectl(t, s.Kubeconfig, "rollout", "undo", object).MustSucceed(t)
			observed()
			s.Expect(object, "{.spec.template.spec.containers[0].env[0].name}", "FIRST")
			members, err := applier.Members(t.Context(), s.Davit, "app", in(s)...)
			Must(t, err)
			Same(t, "members", len(members), 1)

			s.Apply(Workload(c.kind, "web", "", ""), app)
			s.Expect(object, "{.spec.template.spec.containers[0]['env','args']}{.spec.minReadySeconds}{.metadata.labels.second}", "")
			s.Expect(object, "{.metadata.labels.theirs} {.spec.revisionHistoryLimit}", "c "+limit)

			observed()
			harness.Kubectl(t, s.Kubeconfig, "rollout", "undo", object).MustSucceed(t)
			Same(t, "action", Actions(s.Apply(ConfigMap("other", ""), app))["web"], resources.Deleted)
		})
	}
}

func TestALostParentIsNotSilent(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	s.Apply(Join(ConfigMap("stays", ""), ConfigMap("left", ""), WithMetadata(secret("far", "x"), "namespace: "+far)), app, history)
	s.Remove(parent)
	left := []string{"warning:", "lost its parent", "ConfigMap " + s.Namespace + "/left", "Secret " + far + "/far"}
	expectOutput(t, davit(t, s, ConfigMap("stays", ""), "diff", "-f", "-", "--set", "app"), 0, left...)
	expectOutput(t, davit(t, s, ConfigMap("renamed", ""), "diff", "-f", "-", "--set", "app"), 1, append(left, "/stays")...)
	expectOutput(t, davit(t, s, ConfigMap("stays", ""), "apply", "-f", "-", "--set", "app"), 0, left...)
	Same(t, "the history goes on", outcomes(t, s), "1 succeeded, 2 succeeded")

	t.Log("later runs do not take them for members, until they are declared")
	wider := Join(ConfigMap("stays", ""), WithMetadata(secret("new", "x"), "namespace: "+far))
	Same(t, "action", Actions(s.Apply(wider, app))["left"], applier.Kept)
	s.Present("configmap/left", "secret/"+far+"/far")
	s.Apply(Join(wider, ConfigMap("left", "")), app)
	s.Apply(wider, app)
	s.Absent("configmap/left")
}

func TestTheListIsWidenedBeforeTheFirstWriteAndPutBackByAnUndo(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(secret("one", "x"), app)
	was, listed := Comparable(s.Get(parent)), make(chan string, 1)
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "secrets" && r.Name == "two" }, func(proxy.Request) proxy.Action {
		listed <- s.Field(parent, `{.data.members\.json}`)
		return proxy.Pass()
	}))
	_, err := s.Try(Join(secret("two", "x"), refused), app)
	Mentions(t, err, "spec.replicas")
	Mentions(t, errors.New(<-listed), `["one","two"]`, `["refused"]`)
	Same(t, "the parent", Comparable(s.Get(parent)), was)
}

func TestAParentHoldsTwentyThousandMembers(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(secret("one", "x"), app)
	id, err := set.New("app", s.Namespace)
	Must(t, err)
	state, err := id.Read(s.Get(parent).Object)
	Must(t, err)
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 40)
	for range 20_000 {
		_, _ = random.Read(noise)
		state.List[meta.ID{Kind: "Secret", Namespace: s.Namespace, Name: strings.ToLower(base32.StdEncoding.EncodeToString(noise)[:63])}] = set.Expected
	}
	declared, _ := id.Declaration(state)
	_, err = resources.New(&unstructured.Unstructured{Object: declared}).Apply(t.Context(), s.Davit)
	Must(t, err)
	Same(t, "missing", len(missing(t, s)), 20_000)
	s.Apply(secret("two", "x"), app)
	s.Absent("secret/one")
	Same(t, "missing after a run", missing(t, s), nil)
}
