package steps_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	. "github.com/davit-k8s/davit/test/story"
)

func TestAnIgnoredFieldIsDeclaredOnCreateAndThenLeftToOthers(t *testing.T) {
	t.Parallel()
	webhooks := func(names ...string) string {
		for i, name := range names {
			names[i] = "{name: " + name + ".example.test, failurePolicy: Ignore, timeoutSeconds: 3, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/'}}"
		}
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [" + strings.Join(names, ", ") + "]}"
	}
	for name, c := range map[string]struct{ object, manifest, ignore, patch, path, declared, theirs string }{
		"a number": {
			"deployment/web", Workload("Deployment", "web", "replicas: 0", ""), "spec.replicas",
			"[{op: replace, path: /spec/replicas, value: 2}]", "{.spec.replicas}", "0", "2",
		},
		"a field of one entry": {
			"validatingwebhookconfiguration/$NS", webhooks("a", "b"), "webhooks[name=a.example.test].failurePolicy",
			"[{op: replace, path: /webhooks/0/failurePolicy, value: Fail}, {op: replace, path: /webhooks/1/failurePolicy, value: Fail}]",
			"{.webhooks[*].failurePolicy}", "Ignore Ignore", "Fail Ignore",
		},
		"a key that others remove": {
			"configmap/c", ConfigMap("c", "tls.crt: mine"), "data[tls.crt]", "[{op: remove, path: /data/tls.crt}]", "{.data}", `{"tls.crt":"mine"}`, "",
		},
		"a whole struct": {
			"deployment/web", Workload("Deployment", "web", "replicas: 0", Container("resources: {limits: {cpu: 1}}")), "spec.template.spec.containers[*].resources",
			"[{op: add, path: /spec/template/spec/containers/0/resources/limits/cpu, value: 2}]", "{..limits.cpu}", "1", "2",
		},
		"a field in a custom resource's list": {
			"gadgets.$NS.test/one", Gadget("one", "pools: [{name: a, size: 1}, {name: b, size: 1}]"), "spec.pools[name=b].size",
			"[{op: replace, path: /spec/pools/1/size, value: 5}]", "{.spec.pools[*].size}", "1 1", "1 5",
		},
	} {
		for _, isAddedLater := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", added later ", isAddedLater), func(t *testing.T) {
				t.Parallel()
				s := New(t)
				if strings.HasPrefix(c.object, "gadgets") {
					s.Apply(CRD(AnySpec))
				}
				ignoring := annotated(c.manifest, "ignore: '"+c.ignore+"'")
				if isAddedLater {
					s.Apply(c.manifest)
				}
				s.Apply(ignoring)
				s.Expect(c.object, c.path, c.declared)
				s.Patch(c.object, types.JSONPatchType, c.patch)
				result := s.Apply(WithMetadata(ignoring, "labels: {next: release}"))
				s.Expect(c.object, c.path, c.theirs)
				Same(t, "warnings", result.Items[0].Change.Warnings, nil)
				s.Apply(c.manifest)
				s.Expect(c.object, c.path, c.declared)
			})
		}
	}
}

func TestDeclaredReplicasBesideAnAutoscalerGetAWarning(t *testing.T) {
	t.Parallel()
	s := New(t)
	web := Workload("Deployment", "web", "replicas: 1", "")
	autoscaler := "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {minReplicas: 2, maxReplicas: 3, " +
		"scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
	warnings := func(documents ...string) string {
		result, err := s.Try(Join(documents...), applier.DryRun(true))
		Must(t, err)
		return fmt.Sprint(result.Items[0].Change.Warnings)
	}
	s.Apply(web)
	s.Create(autoscaler)
	s.Await("deployment/web", "{.spec.replicas}", "2")
	has(t, warnings(web), "ignore: spec.replicas")
}

func TestASharedObjectIsNoMember(t *testing.T) {
	t.Parallel()
	s := New(t)
	shared := func(name string) string { return annotated(ConfigMap(name, "a: b"), "shared: 'true'") }
	s.Apply(Join(ConfigMap("common", "a: b"), ConfigMap("own", "")), app)
	uid := s.Field("configmap/common", "{.metadata.uid}")
	result := s.Apply(Join(shared("common"), ConfigMap("own", "")), app)
	Same(t, "warnings", fmt.Sprint(result.Warnings, result.Items[0].Change.Warnings), "[] []")
	s.Apply(Join(shared("common"), ConfigMap("other", "")), applier.Set("other"))

	result, err := s.Try(Join(shared("new"), ConfigMap("own", ""), refused), app)
	wasUndone(t, result, err, "spec.replicas")
	Same(t, "in an undo", Actions(result)["new"], applier.Kept)

	s.Apply(ConfigMap("own", ""), app)
	queue := applier.New()
	applier.Sync(queue, s.Read(shared("common")), nil)
	for _, run := range []applier.Applier{queue, applier.New(applier.Set("other"), applier.DeleteSet(true))} {
		_, err = s.Run(run)
		Must(t, err)
	}
	s.Expect("configmap/common", "{.metadata.uid} {.data.a}{.metadata.labels}", uid+" b")
	s.Present("configmap/new")
}

func TestARecreateThatOrphansKeepsThePods(t *testing.T) {
	t.Parallel()
	db := func(size string) string {
		return Workload("StatefulSet", "db", "replicas: 2, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, "+
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]", "")
	}
	for name, upgrade := range map[string]func(t *testing.T, s *Story, code int, more string){
		"by annotation": func(t *testing.T, s *Story, code int, more string) {
			davit(t, s, code, Join(annotated(db("2Gi"), "update: recreate-orphan"), more), "apply")
		},
		"by flags": func(t *testing.T, s *Story, code int, more string) {
			davit(t, s, code, Join(db("2Gi"), more), "apply", "--recreate", "--cascade", "orphan")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(db("1Gi"))
			s.Await("statefulset/db", "{.status.replicas}", "2")
			uids := func() string {
				return s.Field("pod/db-1", "{.metadata.uid}{.metadata.deletionTimestamp}") + s.Field("persistentvolumeclaim/data-db-1", "{.metadata.uid}{.metadata.deletionTimestamp}")
			}
			before := uids()
			upgrade(t, s, 1, "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{name: invalid}]}")
			s.Expect("statefulset/db", "{..requests.storage}", "1Gi")
			s.Await("pod/db-1", "{.metadata.ownerReferences[0].uid}", s.Field("statefulset/db", "{.metadata.uid}"))
			Same(t, "after the undo, the pod and its claim", uids(), before)
			upgrade(t, s, 0, "")
			s.Expect("statefulset/db", "{..requests.storage}", "2Gi")
			s.Await("pod/db-1", "{.metadata.ownerReferences[0].uid}", s.Field("statefulset/db", "{.metadata.uid}"))
			Same(t, "the pod and its claim", uids(), before)
		})
	}
}

func TestCreateNamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	inNew := []string{"apply", "--set", "app", "-n", s.Namespace + "-new"}
	missing := davit(t, s, 1, ConfigMap("c", ""), inNew...).Stderr
	if has(t, missing, "namespace "+s.Namespace+"-new does not exist", "--create-namespace"); strings.Contains(missing, "Lease") {
		t.Errorf("it speaks of the Lease:\n%s", missing)
	}
	inNew = append(inNew, "--create-namespace")
	davit(t, s, 0, ConfigMap("c", ""), append(inNew, "--dry-run")...)
	davit(t, s, 1, Join(ConfigMap("c", ""), refused), inNew...)
	s.Absent("namespace/$NS-new")

	davit(t, s, 0, ConfigMap("c", ""), inNew...)
	s.Quietly(func() { davit(t, s, 0, ConfigMap("c", ""), inNew...) })
	davit(t, s, 0, "", "delete", "--set", "app", "-n", s.Namespace+"-new")
	s.Present("namespace/$NS-new")
}

func TestThePolicyOptionLeavesTheObjectAloneAndIsPartOfARevision(t *testing.T) {
	t.Parallel()
	s := New(t)
	opts := []applier.Option{
		app, applier.History(3), atOnce,
		applier.Policy{ID: resources.ID{Group: "batch", Kind: "Job", Name: "migrate"}, Step: -1, Update: applier.UpdateOnce},
		applier.Policy{ID: resources.ID{Kind: "Secret", Name: "password"}, Update: applier.UpdateNever},
	}
	for _, version := range []string{"v1", "v2"} {
		s.Apply(Join(secret("password", version), job("migrate", version, "")), opts...)
	}
	s.Patch("secret/password", types.MergePatchType, "{stringData: {password: rotated}}")
	_, err := applier.Rollback(t.Context(), s.Davit, "app", 1, applier.Namespace(s.Namespace))
	Must(t, err)
	Same(t, "writes", landed(s.Via.Requests()), []string{"create jobs/migrate", "create secrets/password", "delete jobs/migrate", "create jobs/migrate"})
	s.Expect("secret/password", `{.data.password}{.metadata.annotations.davit-k8s\.github\.io/update}`, "cm90YXRlZA==")
}
