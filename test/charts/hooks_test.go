package charts_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	. "github.com/davit-k8s/davit/test/story"
)

const app = applier.Set("app")

var stays = ConfigMap("stays", "")

func hook(document, events string, more ...string) string {
	return WithMetadata(document, "annotations: {"+strings.Join(append(more, "helm.sh/hook: '"+events+"'"), ", ")+"}")
}

func job(name, tag string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: '127.0.0.1:1/job:" + tag + "'}]}}}}"
}

func secret(name, value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {password: " + value + "}}"
}

// applies returns the hooks that a run starts. The same run again must write nothing.
func (s site) applies(documents string, opts ...applier.Option) []string {
	s.t.Helper()
	return s.hooksDuring(func() { s.Apply(documents, append(opts, app)...) })
}

func TestAChangeToAHookAloneIsAChange(t *testing.T) {
	s := begin(t)
	release := func(tag, password, random string) string {
		return Join(hook(job("migrate", tag), "pre-upgrade", "helm.sh/hook-delete-policy: hook-succeeded"), hook(secret("access", password), "pre-upgrade"), hook(secret("first", random), "pre-install"))
	}
	Same(t, "at the install", s.applies(release("v1", "one", "a")), nil)
	Same(t, "with another value for the install", s.applies(release("v1", "one", "b")), nil)
	s.runWith("---\n"+release("v2", "one", "c"), 1, "davit diff --set app -f -", "job:v2")
	Same(t, "with another Job", s.applies(release("v2", "one", "c")), []string{"migrate"})
	Same(t, "with another password", s.applies(release("v2", "two", "d")), []string{"migrate"})
	Same(t, "with hooks turned off", s.applies(release("v3", "two", "e"), applier.HelmHooks(false)), nil)
	s.Expect("secret/first", "{.data.password}", "YQ==")
}

func TestASetRunsItsStoredHooksWithNoFiles(t *testing.T) {
	s := begin(t)
	s.applies(Join(stays, hook(secret("bootstrap", "a"), "pre-install"), hook(ConfigMap("former", ""), "post-install,post-upgrade")))
	s.applies(Join(stays, hook(job("drain", "v1"), "pre-delete")))
	Same(t, "the hooks", s.hooksDuring(func() {
		s.run(0, "davit delete --set app", "bootstrap kept", "former kept", "drain created: the hook for pre-delete, which stays")
	}), []string{"drain"})
	s.Present("configmap/former", "secret/bootstrap", "job/drain")
	s.Absent("configmap/stays")
	Same(t, "the Secrets", len(s.List("secrets")), 1)
}

func TestARollbackRunsTheHooksOfItsTarget(t *testing.T) {
	s := begin(t)
	for _, value := range []string{"one", "two"} {
		s.applies(Join(stays, hook(ConfigMap("settings", "k: "+value), "pre-install,pre-upgrade,pre-rollback"), hook(job("drain-"+value, "v1"), "pre-delete")), applier.History(5))
	}
	s.run(0, "davit rollback --set app")
	s.Expect("configmap/settings", "{.data.k}", "one")
	s.run(0, "davit diff --set app")
	Same(t, "the hooks of the delete", s.hooksDuring(func() { s.run(0, "davit delete --set app") }), []string{"drain-one"})
}

func TestAMemberThatIsNowAHookIsLeftAlone(t *testing.T) {
	s := begin(t)
	s.applies(Join(stays, job("migrate", "v1"), secret("first", "a")), applier.History(5), applier.Wait(true))
	uids := func() string {
		return s.Field("job/migrate", "{.metadata.uid}") + s.Field("secret/first", "{.metadata.uid}{.data}")
	}
	before := uids()
	asHooks := Join(hook(job("migrate", "v1"), "pre-upgrade"), hook(secret("first", "b"), "pre-install"))
	Same(t, "the hooks", s.applies(Join(stays, asHooks)), nil)
	s.applies(Join(ConfigMap("stays", "a: b"), asHooks), applier.HelmHooks(false))
	s.run(0, "davit rollback --set app")
	Same(t, "the objects", uids(), before)
	Same(t, "the hooks of an upgrade", s.applies(Join(ConfigMap("stays", "a: c"), asHooks)), []string{"migrate"})
}

func TestAnApplicationWithNoWorkloadIsNoInstallAfterADisown(t *testing.T) {
	s := begin(t)
	s.applies(Join(stays, hook(secret("first", "a"), "pre-install")))
	s.run(0, "davit disown --set app")
	s.applies(Join(stays, hook(secret("first", "b"), "pre-install")))
	s.Expect("secret/first", "{.data.password}", "YQ==")
}

func TestAdmissionMakesNoHookRunAgain(t *testing.T) {
	s := begin(t)
	// The server's own admission adds two tolerations to a Pod.
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {tolerations: [{key: own, operator: Exists}], " + Container("") + "}}"
	release := Join(pod, hook(job("migrate", "v1"), "pre-upgrade"))
	_, err := s.Try(release, app)
	Must(t, err)
	Same(t, "the hooks", s.hooksDuring(func() { s.runWith("---\n"+release, 0, "davit apply --set app -f -") }), nil)
	Same(t, "the writes", len(s.Via.Requests().Where(IsRealWrite)), 0)
}

func TestAHookObeysItsPolicy(t *testing.T) {
	s := begin(t)
	const events, gone = "pre-install,pre-upgrade", "helm.sh/hook-delete-policy: hook-succeeded"
	release := func(n, tag string) string {
		return Join(ConfigMap("stays", "n: '"+n+"'"), hook(secret("fixed", "v"+n), events, "davit-k8s.github.io/update: never"),
			hook(job("migrate", tag), events, "davit-k8s.github.io/update: once", gone), hook(ConfigMap("kept", ""), events, "davit-k8s.github.io/keep: 'true'", gone))
	}
	Same(t, "at the install", s.applies(release("1", "v1")), []string{"migrate"})
	Same(t, "at an upgrade", s.applies(release("2", "v1")), nil)
	Same(t, "with a new spec", s.applies(release("3", "v2")), []string{"migrate"})
	s.Expect("secret/fixed", "{.data.password}", "djE=")
	s.Present("configmap/kept")
}

func TestAResultListsEachHookOnceInItsOrder(t *testing.T) {
	s := begin(t)
	result := s.Apply(Join(hook(job("last", "v1"), "post-install"), stays, hook(job("twice", "v1"), "pre-install,post-install"),
		hook(job("check", "v1"), "test"), hook(job("first", "v1"), "pre-install", "helm.sh/hook-weight: '-1'")), app)
	var names []string
	for _, item := range result.Items {
		names = append(names, item.ID.Name)
		Same(t, "the warnings", item.Change.Warnings, nil)
	}
	Same(t, "the items", names, []string{"first", "twice", "stays", "check", "last"})
}

func TestAHookThatARollbackHasNotRunIsStillOwed(t *testing.T) {
	s := begin(t)
	release := func(value string) string {
		return Join(stays, hook(secret("access", value), "pre-install,pre-upgrade"))
	}
	s.applies(release("a"), applier.History(5))
	s.applies(release("b"))
	s.run(0, "davit rollback --set app")
	s.run(0, "davit diff --set app")
	s.applies(release("a"))
	s.Expect("secret/access", "{.data.password}", "YQ==")
}

func TestAPartDoesNotLeaveADeleteHookOutdated(t *testing.T) {
	s := begin(t)
	release := func(tag string) string { return Join(stays, hook(job("drain", tag), "pre-delete")) }
	s.applies(release("v1"))
	s.applies(release("v1"), applier.NoPrune(true))
	s.refuses("---\n"+release("v2"), "davit apply --set app --no-prune -f -", "drain", "the whole set")
}
