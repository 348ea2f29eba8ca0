package plans_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func planOf(t *testing.T, result applier.Result, err error) *applier.Plan {
	t.Helper()
	Must(t, err)
	data, err := json.Marshal(result.Plan)
	Must(t, err)
	plan := &applier.Plan{}
	Must(t, json.Unmarshal(data, plan))
	return plan
}

func dryPlan(t *testing.T, s *Story, documents string, opts ...applier.Option) *applier.Plan {
	t.Helper()
	result, err := s.Try(documents, append(opts, applier.DryRun(true))...)
	return planOf(t, result, err)
}

func entryOf(p *applier.Plan, name string) (found applier.PlannedObject) {
	for _, o := range p.Objects {
		if o.Name == name {
			found = o
		}
	}
	return found
}

func duringMigration(s *Story, do func()) {
	s.Via.SetHook(proxy.Nth(1, func(r proxy.Request) bool { return IsRealWrite(r) && r.Resource == "jobs" }, func(proxy.Request) proxy.Action {
		do()
		return proxy.Pass()
	}))
}

func immutable(document string) string {
	return strings.Replace(document, " data:", " immutable: true, data:", 1)
}

var migration = annotated(job("migrate", "v1"), "step: '-1'")

func TestAQueuedDeleteSparesAnObjectThatComesDuringTheRun(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"absent in the plan", "replaced"} {
		for _, how := range []string{"Delete", "Sync"} {
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				s := New(t)
				if name == "replaced" {
					s.Apply(ConfigMap("old", "a: mine"))
				}
				queue := func() applier.Applier {
					q := applier.New()
					desired := s.Read(migration, ConfigMap("next", ""))
					if how == "Sync" {
						applier.Sync(q, s.Read(ConfigMap("old", "")), desired)
						return q
					}
					q.Apply(desired...)
					q.Delete(s.Read(ConfigMap("old", ""))...)
					return q
				}
				dry, err := s.Run(queue(), applier.DryRun(true))
				plan := planOf(t, dry, err)
				duringMigration(s, func() {
					if name == "replaced" {
						s.Remove("configmap/old")
					}
					s.Create(ConfigMap("old", "a: theirs"))
				})
				_, _ = s.Run(queue(), applier.Expect(plan))
				s.Present("configmap/old")
			})
		}
	}
}

func TestAPlanShowsTheDeletePolicyOfAHook(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("a", "k: '1'"), app)
	s.Create(ConfigMap("setup", "k: '1', theirs: precious"))
	documents := Join(ConfigMap("a", "k: '2'"), WithMetadata(ConfigMap("setup", "k: '2'"), "annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}"))
	plan := dryPlan(t, s, documents, app, applier.HelmHooks(true))
	Mentions(t, errors.New(entryOf(plan, "setup").Reason), "deletes it")
	_, err := s.Try(documents, app, applier.HelmHooks(true), applier.Expect(plan))
	Must(t, err)
	s.Absent("configmap/setup")
}

func TestARecreateDropsOnlyWhatThePlanShows(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a key added since", "a newer object"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			typed := func(kind string) string {
				return "{apiVersion: v1, kind: Secret, metadata: {name: token}, type: example.test/" + kind + ", stringData: {a: value}}"
			}
			s.Apply(typed("one"))
			plan := dryPlan(t, s, typed("two"), applier.Recreate(true))
			if name == "a newer object" {
				s.Remove("secret/token")
				s.Apply(typed("one"))
			} else {
				s.Edit("secret/token", "{stringData: {theirs: precious}}")
			}
			result, err := s.Try(typed("two"), applier.Recreate(true), applier.Expect(plan))
			if !errors.Is(err, applier.ErrStale) {
				t.Errorf("got %v, %v; data is %s", Actions(result), err, s.Field("secret/token", "{.data}"))
			}
		})
	}
}

func TestAPlannedCreateReplacesNobodysObject(t *testing.T) {
	t.Parallel()
	s := New(t)
	documents := Join(migration, annotated(job("seed", "v1"), "update: always"))
	plan := dryPlan(t, s, documents, app)
	var theirs types.UID
	duringMigration(s, func() {
		s.Create(job("seed", "hold"))
		theirs = s.Get("job/seed").GetUID()
	})
	result, err := s.Try(documents, app, applier.Expect(plan))
	if now := s.Get("job/seed"); now == nil || now.GetUID() != theirs {
		t.Errorf("their Job was deleted: %v, %v", Actions(result), err)
	}
}

func TestACreateInPlaceOfARecreateIsHeldToTheOptions(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(immutable(ConfigMap("fixed", "a: one")))
	documents := immutable(ConfigMap("fixed", "a: two"))
	plan := dryPlan(t, s, documents, applier.Recreate(true))
	s.Remove("configmap/fixed")
	_, err := s.Try(documents, applier.Recreate(true), applier.Label{Key: "unreviewed", Value: "yes"}, applier.Expect(plan))
	if !errors.Is(err, applier.ErrStale) {
		t.Errorf("got %v, labels %s", err, s.Field("configmap/fixed", "{.metadata.labels}"))
	}
}

func TestADroppedOptionMakesAPlanStale(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("settings", "level: info"))
	documents := ConfigMap("settings", "level: debug")
	plan := dryPlan(t, s, documents, applier.Label{Key: "team", Value: "blue"})
	_, err := s.Try(documents, applier.Expect(plan))
	if !errors.Is(err, applier.ErrStale) {
		t.Errorf("got %v, labels %q", err, s.Field("configmap/settings", "{.metadata.labels}"))
	}
}

func TestAResultHidesAnotherToolsCopyOfASecret(t *testing.T) {
	t.Parallel()
	s := New(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("first-password"))
	s.Create(WithMetadata(secret("first-password"), `annotations: {kapp.k14s.io/original: '{"data":{"password":"`+encoded+`"}}'}`))
	result, err := s.Try(secret("second-password"), applier.DryRun(true))
	Must(t, err)
	data, err := json.Marshal(result)
	Must(t, err)
	if strings.Contains(string(data), encoded) {
		t.Error("the Result's JSON holds the password")
	}
}

func TestAPlanHoldsWhenOnlyTheRemovalOfADefaultIsLeft(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Workload("Deployment", "web", "replicas: 1, revisionHistoryLimit: 10", ""))
	documents := Workload("Deployment", "web", "replicas: 2", "")
	plan := dryPlan(t, s, documents)
	s.Edit("deployment/web", "{spec: {replicas: 2}}")
	_, err := s.Try(documents, applier.Expect(plan))
	Must(t, err)
}

func TestAPlanHoldsWhenSomeoneHasMadeTheSameObject(t *testing.T) {
	t.Parallel()
	s := New(t)
	documents := ConfigMap("added", "a: b")
	plan := dryPlan(t, s, documents, app)
	s.Create(documents)
	_, err := s.Try(documents, app, applier.Expect(plan))
	Must(t, err)
}

func TestAPlanHoldsForTheDefaultAccountOfANewNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	documents := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}"
	options := []applier.Option{app, applier.Namespace(s.Namespace + "-new"), applier.CreateNamespace(true)}
	plan := dryPlan(t, s, documents, options...)
	s.Via.SetDelay(30 * time.Millisecond)
	_, err := s.Try(documents, append(options, applier.Expect(plan))...)
	Must(t, err)
}

func TestAPlanHoldsWhenItsCRDGainsADefault(t *testing.T) {
	t.Parallel()
	for name, extra := range map[string]string{"plain": ConfigMap("x", ""), "with a step": migration} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(CRD("{type: object, properties: {a: {type: string}}}"), Gadget("one", "a: x")), app)
			documents := Join(extra, CRD("{type: object, properties: {a: {type: string}, size: {type: string, default: small}}}"), Gadget("one", "a: x, size: large"))
			plan := dryPlan(t, s, documents, app)
			s.Via.SetDelay(30 * time.Millisecond)
			_, err := s.Try(documents, app, applier.Expect(plan))
			Must(t, err)
		})
	}
}

func TestAPlanToDisownHoldsWhenAMemberHasGone(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(ConfigMap("a", ""), ConfigMap("b", "")), app)
	dry, err := applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace), applier.DryRun(true))
	plan := planOf(t, dry, err)
	s.Remove("configmap/b")
	_, err = applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace), applier.Expect(plan))
	Must(t, err)
}

func TestAPlanHoldsForAReplacedHolder(t *testing.T) {
	t.Parallel()
	account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}"
	token := "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: robot-token, annotations: {kubernetes.io/service-account.name: robot}}}"
	for name, c := range map[string][2]string{
		"plain": {ConfigMap("a", "k: v"), ConfigMap("b", "")}, "token": {account, token},
		"crd": {CRD(AnySpec), Gadget("one", "a: x")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(c[0], c[1]))
			if name == "token" {
				s.Await("secret/robot-token", "{.metadata.annotations.kubernetes\\.io/service-account\\.uid}", string(s.Get("serviceaccount/robot").GetUID()))
			}
			queue := func() applier.Applier {
				q := applier.New(applier.AllowDataLoss(true))
				q.Delete(s.Read(c[0])...)
				q.Apply(s.Read(c[0], c[1])...)
				return q
			}
			dry, err := s.Run(queue(), applier.DryRun(true))
			plan := planOf(t, dry, err)
			_, err = s.Run(queue(), applier.Expect(plan))
			Must(t, err)
		})
	}
}

func TestAPlanShowsTheDependantsOfARecreatedOwner(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(immutable(ConfigMap("parent", "a: one")))
	owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "parent", UID: s.Get("configmap/parent").GetUID()}
	s.Apply(Join(immutable(ConfigMap("parent", "a: one")), ConfigMap("child", "")), owner)
	documents := Join(immutable(ConfigMap("parent", "a: two")), ConfigMap("child", ""), ConfigMap("new", ""))
	plan := dryPlan(t, s, documents, owner, applier.Recreate(true))
	result, err := s.Try(documents, owner, applier.Recreate(true), applier.Expect(plan))
	Must(t, err)
	Same(t, "the child's action", Actions(result)["child"], entryOf(plan, "child").Action)
}

func TestAnOwnerReferenceThatThePlanLacksIsNotWritten(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create(ConfigMap("parent", ""))
	owner := applier.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: "parent", UID: s.Get("configmap/parent").GetUID()}
	s.Apply(ConfigMap("child", ""), owner)
	documents := Join(migration, ConfigMap("child", ""))
	plan := dryPlan(t, s, documents, owner)
	duringMigration(s, func() { s.Patch("configmap/child", types.MergePatchType, "{metadata: {ownerReferences: null}}") })
	result, err := s.Try(documents, owner, applier.Expect(plan))
	if !errors.Is(err, applier.ErrStale) {
		t.Errorf("got %v, %v; the plan has child %s", Actions(result), err, entryOf(plan, "child").Action)
	}
}

func TestAHookDoesNotOverwriteAPasswordRotatedSinceThePlan(t *testing.T) {
	t.Parallel()
	s := New(t)
	hook := WithMetadata(secret("first-password"), "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}")
	s.Apply(Join(hook, ConfigMap("a", "k: '1'")), app, applier.HelmHooks(true))
	documents := Join(hook, ConfigMap("a", "k: '2'"))
	plan := dryPlan(t, s, documents, app, applier.HelmHooks(true))
	s.Edit("secret/token", "{stringData: {password: rotated}}")
	result, err := s.Try(documents, app, applier.HelmHooks(true), applier.Expect(plan))
	if !errors.Is(err, applier.ErrStale) {
		t.Errorf("got %v, %v; data is %s", Actions(result), err, s.Field("secret/token", "{.data}"))
	}
}

func TestNoKindOfRunShowsASecretInItsResult(t *testing.T) {
	t.Parallel()
	s := New(t)
	check := func(result applier.Result, err error) {
		Must(t, err)
		data, err := json.Marshal(result)
		Must(t, err)
		for _, v := range []string{"first-password", "second-password"} {
			if strings.Contains(string(data), v) || strings.Contains(string(data), base64.StdEncoding.EncodeToString([]byte(v))) {
				t.Errorf("%s", data)
			}
		}
	}
	dry := applier.DryRun(true)
	check(s.Try(secret("first-password"), app, dry, applier.Namespace("absent"), applier.CreateNamespace(true)))
	check(s.Try(secret("first-password"), app, applier.History(3)))
	check(s.Try(secret("second-password"), app))
	check(applier.Rollback(t.Context(), s.Davit, "app", 1, applier.Namespace(s.Namespace), dry))
	check(applier.Disown(t.Context(), s.Davit, "app", "kubectl", applier.Namespace(s.Namespace), dry))
	check(s.Try(ConfigMap("a", ""), app, dry))
}

func TestAPlanHoldsForAReplacedNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-x}}"
	inside := WithMetadata(ConfigMap("data", "k: v"), "namespace: $NS-x")
	s.Apply(Join(namespace, inside))
	queue := func() applier.Applier {
		q := applier.New(applier.AllowDataLoss(true))
		q.Delete(s.Read(namespace)...)
		q.Apply(s.Read(namespace, inside)...)
		return q
	}
	dry, err := s.Run(queue(), applier.DryRun(true))
	plan := planOf(t, dry, err)
	_, err = s.Run(queue(), applier.Expect(plan))
	s.Present("configmap/$NS-x/data")
	Must(t, err)
}
