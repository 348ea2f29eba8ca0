package deletes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const setOf = "{.metadata.annotations.davit-k8s\\.github\\.io/set}"

func TestAnotherToolsObjectIsNotAdopted(t *testing.T) {
	s := begin(t)
	asHelm(t, s, ConfigMap("theirs", "a: helm"))
	davit(t, s, 1, Join(stays, ConfigMap("theirs", "a: davit")), "apply --set mine", "belongs to Helm release", "--take-over helm")
	s.Absent("configmap/stays")
	s.Expect("configmap/theirs", "{.data.a}", "helm")
	davit(t, s, 0, ConfigMap("theirs", "a: davit"), "apply --adopt always", "warning")
}

func TestMovingMembersBetweenSets(t *testing.T) {
	s := begin(t)
	moved, from := ConfigMap("moved", "a: new"), applier.TakeFrom(s.Namespace+"/other")
	s.Apply(Join(ConfigMap("own", ""), ConfigMap("moved", "a: old, b: old")), other, applier.History(3), applier.FieldManager("earlier"))
	_ = isRefusedFirst(t, s, moved, with(app), "--take-from "+s.Namespace+"/other")

	before(s, writeOf("create", "deployments"), func() { s.Present("lease/davit-set-app", "lease/davit-set-other") })
	_, err := s.Try(Join(moved, refused), app, from)
	Mentions(t, err, "replicas")
	s.Expect("configmap/moved", setOf+" {.data}", s.Namespace+`/other {"a":"old","b":"old"}`)
	s.Absent("lease/davit-set-other")

	s.Apply(moved, app, from)
	s.Expect("configmap/moved", setOf+" {.data}", s.Namespace+`/app {"a":"new"}`)
	davit(t, s, 0, "", "status --set other")
	s.Apply(ConfigMap("own", "a: b"), other, applier.FieldManager("earlier"))
	davit(t, s, 0, "", "rollback --set other --to 1", "moved kept")
	davit(t, s, 0, "", "delete --set other")
	s.Expect("configmap/moved", setOf+" {.data}", s.Namespace+`/app {"a":"new"}`)
}

func TestAnAbortLeavesWhatHasMovedOn(t *testing.T) {
	s := begin(t)
	_, err := s.Try(Join(ConfigMap("moved", ""), refused), app, applier.NoRollback(true))
	Mentions(t, err, "replicas")
	s.Apply(ConfigMap("moved", ""), other, applier.TakeFrom("app"))
	davit(t, s, 0, "", "abort --set app")
	s.Expect("configmap/moved", setOf, s.Namespace+"/other")
}

func TestTakingTheMembersOfKubectlsApplySet(t *testing.T) {
	s := begin(t)
	kubectl(t, s, Join(stays, ConfigMap("moved", "a: old, b: old")), "apply -n $NS --prune --applyset theirs")
	davit(t, s, 1, ConfigMap("moved", "a: new"), "apply --set app", "--take-from applyset-")
	davit(t, s, 0, ConfigMap("moved", "a: new"), "apply --set app --take-from theirs")
	kubectl(t, s, stays, "apply -n $NS --prune --applyset theirs")
	s.Expect("configmap/moved", "{.data}", `{"a":"new"}`)
}

func TestTakingOverFromKapp(t *testing.T) {
	s := begin(t)
	const label, password = "kapp.k14s.io/app: '123'", "hunter2-and-more"
	secret := object("v1", "Secret", "login", "stringData: {password: "+password+"}")
	kubectl(t, s, Join(
		WithMetadata(strings.ReplaceAll(web("v1", ""), "{app: web}", "{app: web, "+label+"}"), "labels: {"+label+"}"),
		WithMetadata(annotated(secret, `kapp.k14s.io/original: '{"stringData":{"password":"`+password+`"}}'`), "labels: {"+label+"}"),
	), "create --field-manager kapp")
	if output := davit(t, s, 1, Join(web("v1", ""), secret), "diff --set app --take-over kapp", "kapp.k14s.io/original"); strings.Contains(output, password) {
		t.Errorf("the diff shows the password:\n%s", output)
	}
	s.Apply(Join(web("v1", ""), secret), app, applier.TakeOver("kapp"), waits, atOnce)
	Same(t, "ReplicaSets", len(s.List("replicasets")), 1)
	s.Apply(Join(web("v2", ""), secret), app, waits, atOnce)
}

func TestATakeOverSparesARestoredCopy(t *testing.T) {
	s := begin(t)
	elsewhere := s.NewNamespace()
	copied := func(document string) string { return WithMetadata(document, "namespace: "+elsewhere) }
	for _, document := range []string{stays, ConfigMap("rest", ""), copied(stays), copied(ConfigMap("rest", ""))} {
		asHelm(t, s, document)
	}
	succeeds(t)(s.Try(copied(stays), app, applier.Namespace(elsewhere), applier.TakeOver("helm")))
	s.Present("configmap/stays", "configmap/rest")
	davit(t, s, 0, stays, "apply --set app --take-over helm", "does not name them")
	s.Absent("configmap/rest")
	s.Present("configmap/" + elsewhere + "/rest")
}

// TestATakeOverOnOpenShift has a stand-in for the second API group: a kind whose lists are answered with the Roles.
func TestATakeOverOnOpenShift(t *testing.T) {
	s := begin(t)
	role := object("rbac.authorization.k8s.io/v1", "Role", "reader", "rules: []")
	s.Apply(CRD(AnySpec))
	asHelm(t, s, role)
	asHelm(t, s, ConfigMap("rest", ""))
	alias := s.Get("role/reader")
	alias.SetAPIVersion(s.Namespace + ".test/v1")
	alias.SetKind("Gadget")
	list, err := json.Marshal(map[string]any{"apiVersion": alias.GetAPIVersion(), "kind": "GadgetList", "items": []any{alias.Object}})
	Must(t, err)
	isAlias := func(r proxy.Request) bool { return r.Group == s.Namespace+".test" && r.Resource == "gadgets" }
	s.Via.SetHook(proxy.Every(isAlias, proxy.Do(proxy.Reply(http.StatusOK, "application/json", list))))
	result := succeeds(t)(s.Try(role, app, applier.TakeOver("helm")))
	Same(t, "actions", Actions(result), map[string]resources.Action{"reader": resources.Configured, "rest": resources.Deleted})
	asked := s.Via.Requests().Where(isAlias)
	Same(t, "it was listed, and not written", []bool{len(asked) > 0, len(asked.Where(proxy.Request.IsWrite)) > 0}, []bool{true, false})
}

func TestDisowningAnObjectOfADroppedVersion(t *testing.T) {
	for _, flags := range []string{"--take-over kubectl", "--adopt always"} {
		t.Run(flags, func(t *testing.T) { disownObjectOfDroppedVersion(t, flags) })
	}
}

func disownObjectOfDroppedVersion(t *testing.T, flags string) {
	s := begin(t)
	definition := gadgets("size: {type: string}")
	s.Apply(definition)
	kubectl(t, s, strings.Replace(Gadget("one", "size: small"), "/v1", "/v2", 1), "apply --server-side")
	s.Patch("crd/gadgets.$NS.test", types.JSONPatchType, "[{op: remove, path: /spec/versions/1}]")
	// At the next write, Kubernetes 1.34 empties managedFields, and 1.37 leaves them as they were.
	harness.Eventually(t, "the server no longer records who writes", func() error {
		label := fmt.Sprint("try", time.Now().UnixNano())
		s.Patch("gadgets.v1.$NS.test/one", types.MergePatchType, "{metadata: {labels: {"+label+": x}}}")
		if strings.Contains(s.Field("gadgets.v1.$NS.test/one", "{.metadata.managedFields}"), label) {
			return errors.New("it does")
		}
		return nil
	})
	davit(t, s, 0, Gadget("one", "size: medium"), "apply --set app "+flags)
	davit(t, s, 0, "", "disown --set app --to kubectl")
	kubectl(t, s, Gadget("one", "size: large"), "apply --server-side")
}

func TestTheOldSetsFilesDoNotDeleteWhatHasMoved(t *testing.T) {
	s := begin(t)
	moved := Join(ConfigMap("a", ""), ConfigMap("b", ""))
	s.Apply(Join(moved, stays), other)
	s.Apply(moved, app, applier.TakeFrom("other"))
	davit(t, s, 0, Join(moved, stays), "delete", "stays deleted")
	s.Present("configmap/a", "configmap/b", "configmap/davit-set-app")
	s.Absent("configmap/davit-set-other")
}

func TestAMoveThatIsTakenBackIsListedAgain(t *testing.T) {
	t.Parallel()
	oldRuns := func(_ *testing.T, s *Story) { s.Apply(stays, other) }
	abort := func(t *testing.T, s *Story) { davit(t, s, 0, "", "abort --set app") }
	for name, c := range map[string]struct{ meanwhile, takeBack func(*testing.T, *Story) }{
		"by an abort":                {oldRuns, abort},
		"by other declarations":      {oldRuns, func(_ *testing.T, s *Story) { s.Apply(ConfigMap("new", ""), app) }},
		"after the old set has gone": {func(t *testing.T, s *Story) { davit(t, s, 0, "", "delete --set other") }, abort},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Apply(Join(stays, ConfigMap("moved", "")), other)
			_, err := s.Try(Join(ConfigMap("moved", ""), refused), app, applier.TakeFrom("other"), applier.NoRollback(true))
			Mentions(t, err, "replicas")
			c.meanwhile(t, s)
			c.takeBack(t, s)
			s.Expect("configmap/moved", setOf, s.Namespace+"/other")
			s.Absent("lease/davit-set-other")
			davit(t, s, 0, "", "delete --set other")
			s.Absent("configmap/moved")
		})
	}
}

func TestARollbackDeletesNothingThatTheSetDidNotCreate(t *testing.T) {
	s := begin(t)
	s.Apply(ConfigMap("moved", "a: b"), other)
	s.Create(ConfigMap("adopted", "a: b"))
	asHelm(t, s, ConfigMap("helms", "a: b"))
	s.Apply(stays, app, applier.History(5))
	joined := Join(stays, ConfigMap("moved", "a: b"), ConfigMap("adopted", "a: b"), ConfigMap("helms", "a: b"), ConfigMap("created", ""))
	s.Apply(joined, app, applier.TakeFrom("other"), applier.TakeOver("helm"))
	s.Apply(ConfigMap("later", ""), app, applier.NoPrune(true))
	for range 2 {
		davit(t, s, 0, "", "rollback --set app --to 1")
		s.Absent("configmap/created", "configmap/later")
		for _, name := range []string{"moved", "adopted", "helms"} {
			s.Expect("configmap/"+name, "{.data.a} {.metadata.labels.applyset\\.kubernetes\\.io/part-of}", "b ")
		}
		davit(t, s, 0, "", "rollback --set app --to 3")
		s.Expect("configmap/moved", setOf, s.Namespace+"/app")
	}
}

func TestAKeptHookRunsAgain(t *testing.T) {
	s := begin(t)
	hook := annotated(job("migrate", "v1"), "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/resource-policy: keep, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'")
	s.Apply(Join(hook, ConfigMap("a", "k: one")), app)
	first := s.Get("job/migrate").GetUID()
	s.Apply(Join(hook, ConfigMap("a", "k: two")), app)
	Same(t, "it is another Job", s.Get("job/migrate").GetUID() != first, true)

	// No undo brings the finished Job back, so the one that has failed in its place stays.
	_, err := s.Try(Join(strings.Replace(hook, ":v1", ":crash", 1), ConfigMap("a", "k: three")), app)
	Mentions(t, err, "Job")
	s.Expect("job/migrate", "{.spec.template.spec.containers[0].image}{.metadata.deletionTimestamp}", s.Expand("127.0.0.1:1/$NS-migrate:crash"))
}
