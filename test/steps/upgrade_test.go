package steps_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

const usesPassword = "envFrom: [{secretRef: {name: password}}]"

// release has a password that differs each time it is rendered, and a migration whose tag may make it fail.
func release(version, migration string) string {
	return Join(
		annotated(WithMetadata(CRD(AnySpec), "labels: {version: "+version+"}"), "shared: 'true'"),
		annotated(secret("password", "generated for "+version), "update: never"),
		withTag(Workload("StatefulSet", "db", "replicas: 2", Container(usesPassword)), version),
		annotated(job("migrate", migration, usesPassword), "step: '-1'", "update: once"),
	)
}

func TestAnApplicationWithStateIsUpgradedAndRolledBack(t *testing.T) {
	t.Parallel()
	s := New(t)
	opts := []applier.Option{app, applier.History(9), applier.Wait(true), atOnce}
	migrations := map[string]int{} // how often each has been started
	s.Via.SetHook(proxy.Every(IsRealWrite, func(r proxy.Request) proxy.Action {
		for _, version := range []string{"v1", "v2-crash", "v2", "v3"} {
			if r.Resource == "jobs" && r.Verb == "create" && strings.Contains(string(r.Body), "migrate:"+version+`"`) {
				migrations[version]++
			}
			// Pods come from the template, so none of a version can exist before that is written.
			if r.Resource == "statefulsets" && strings.Contains(string(r.Body), "app:"+version+`"`) && migrations["v3"] == 0 {
				s.Expect("job/migrate", "{.spec.template.spec.containers[0].image} {.status.succeeded}", "127.0.0.1:1/migrate:"+version+" 1")
			}
		}
		return proxy.Pass()
	}))
	runs := func(version string) {
		t.Helper()
		for _, pod := range []string{"pod/db-0", "pod/db-1"} {
			s.Expect(pod, "{.spec.containers[0].image} {.status.phase}", "127.0.0.1:1/app:"+version+" Running")
		}
		s.Expect("secret/password", "{.data.password}", "Z2VuZXJhdGVkIGZvciB2MQ==") // generated for v1
		davit(t, s, 0, "", "status", "--set", "app")
	}

	s.Apply(release("v1", "v1"), opts...)
	runs("v1")

	result, err := s.Try(release("v2", "v2-crash"), opts...)
	wasUndone(t, result, err, "Job "+s.Namespace+"/migrate")
	Same(t, "the StatefulSet", Actions(result)["db"], applier.Skipped)
	runs("v1")
	s.Apply(release("v1", "v1"), opts...) // its Job has gone, and has run

	s.Apply(release("v2", "v2"), opts...)
	runs("v2")

	t.Log("a migration that succeeds in a run that fails later is not run again")
	result, err = s.Try(Join(release("v3", "v3"), refused), opts...)
	wasUndone(t, result, err, "spec.replicas")
	s.Apply(release("v3", "v3"), opts...)
	runs("v3")

	result, err = applier.Rollback(t.Context(), s.Davit, "app", 0, applier.Namespace(s.Namespace), applier.Wait(true), atOnce)
	Must(t, err)
	runs("v2")
	Same(t, "the CRD", Actions(result)["gadgets."+s.Namespace+".test"], applier.Kept)
	Same(t, "migrations", migrations, map[string]int{"v1": 1, "v2-crash": 1, "v2": 1, "v3": 1})

	_, err = s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
	s.Expect("customresourcedefinition/gadgets.$NS.test", "{.metadata.labels}", `{"version":"v3"}`)
}

func TestOnceAndAlways(t *testing.T) {
	t.Parallel()
	s := New(t)
	expiring := strings.Replace(job("once", "v1", ""), "spec: {", "spec: {ttlSecondsAfterFinished: 0, ", 1)
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {restartPolicy: Never, " + Container("") + "}}"
	for i := range 3 {
		labelled := WithMetadata(annotated(pod, "update: once"), fmt.Sprintf("labels: {run: '%d'}", i))
		_, err := s.Try(Join(annotated(expiring, "update: once"), labelled, annotated(job("always", "v1", ""), "update: always")), app, atOnce)
		Must(t, err)
		s.Expect("job/always", "{.status.succeeded}", "1")
		s.Expect("pod/pod", "{.status.phase} {.metadata.labels.run}", fmt.Sprint("Succeeded ", i))
		davit(t, s, 0, "", "status", "--set", "app")
	}
	writes := landed(s.Via.Requests())
	Same(t, "runs", []int{count(writes, "create jobs/once"), count(writes, "create pods/pod"), count(writes, "create jobs/always")}, []int{1, 1, 3})
}

func TestASucceededJobThatIsBeingDeletedFailsNoStatus(t *testing.T) {
	t.Parallel()
	s := New(t)
	_, err := s.Try(Join(ConfigMap("settings", ""), annotated(job("once", "v1", ""), "update: once")), app, atOnce)
	Must(t, err)
	s.Edit("job/once", "{metadata: {finalizers: [example.test/hold]}}")
	s.Remove("job/once")
	davit(t, s, 0, "", "status", "--set", "app")
}

func TestAFailedJobIsRunAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	failing := annotated(job("migrate", "crash", ""), "update: once")
	for range 2 {
		_, err := s.Try(failing, app, applier.NoRollback(true))
		Mentions(t, err, "/migrate")
	}
	Same(t, "writes", landed(s.Via.Requests()), []string{"create jobs/migrate", "delete jobs/migrate", "create jobs/migrate"})
}

func TestAJobThatHadSucceededDoesNotRunBecauseItGainsOnce(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(job("migrate", "v1", ""), app, applier.Wait(true), atOnce)
	s.Apply(annotated(job("migrate", "v1", ""), "update: once"), app)
	s.Remove("job/migrate")
	result := s.Apply(annotated(job("migrate", "v1", ""), "update: once"), app)
	Same(t, "action", result.Items[0].Action, resources.Unchanged)
	Same(t, "writes", landed(s.Via.Requests()), []string{"create jobs/migrate"})
}
