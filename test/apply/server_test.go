package apply_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// These tests cover what the server, its admission and its controllers do to a declared object.

func warnings(result applier.Result) string {
	var all []string
	for _, item := range result.Items {
		all = append(all, item.Change.Warnings...)
	}
	return strings.Join(all, "\n")
}

func warns(t *testing.T, result applier.Result, words ...string) {
	t.Helper()
	Mentions(t, errors.New(warnings(result)), words...)
}

// mutate installs a webhook on loopback that applies a JSON patch to a resource in the story's namespace.
// It returns once a dry run of probe shows the word.
func mutate(t *testing.T, s *Story, resource, operations, patch, probe, word string) {
	t.Helper()
	jsonPatch, err := yaml.YAMLToJSON([]byte(patch))
	Must(t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: jsonPatch, PatchType: new(admissionv1.PatchTypeJSONPatch)}
		_ = json.NewEncoder(w).Encode(review) // the server reports a broken answer
	}))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.Create(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
		name: a.b.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, clientConfig: {url: '%s', caBundle: %s},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules: [{apiGroups: ['*'], apiVersions: [v1], resources: [%s], operations: [%s]}]}]}`,
		server.URL, authority, resource, operations))
	harness.Eventually(t, "the webhook is called", func() error {
		result, err := s.Try(probe, applier.DryRun(true))
		if err == nil && !strings.Contains(fmt.Sprint(result.Items[0].Change.After), word) {
			return errors.New("it has changed nothing")
		}
		return err
	})
}

func TestAJobThatAdmissionChangedCanBeAppliedAgain(t *testing.T) {
	t.Parallel()
	s := New(t)
	mutate(t, s, "jobs", "CREATE", "[{op: replace, path: /spec/template/spec/containers/0/image, value: mirror/app}]", job("", ""), "mirror/app")
	apply := func(manifest string, opts ...applier.Option) applier.Result {
		result, err := s.Try(manifest, opts...)
		Must(t, err)
		return result
	}
	warns(t, apply(job("", "")), "did not store", "image")
	uid := s.Field("job/web", "{.metadata.uid}")

	again := apply(job("", ""), applier.Recreate(true))
	Same(t, "a repeat", again.Items[0].Action, resources.Unchanged)
	warns(t, again, "admission changes spec.template.spec.containers[name=app].image in")
	Same(t, "a change beside it", apply(job("backoffLimit: 2, ", "")).Items[0].Action, resources.Configured)
	s.Expect("job/web", "{.metadata.uid} {.spec.backoffLimit} {..image}", uid+" 2 mirror/app")

	if _, err := s.Try(job("", "args: [x]")); !errors.Is(err, resources.ErrImmutable) {
		t.Errorf("a real change to the template: %v", err)
	}
}

func TestAWriteThatTheServerIgnoresIsNeverSilent(t *testing.T) {
	t.Parallel()
	s := New(t)
	mutate(t, s, "configmaps", "CREATE, UPDATE", "[{op: add, path: /data/a, value: pinned}]", ConfigMap("web", "a: x"), "pinned")
	s.Apply(ConfigMap("web", "a: pinned, b: x"))

	for _, dryRun := range []applier.DryRun{true, false} {
		result, err := s.Try(ConfigMap("web", "a: changed, b: x"), dryRun)
		Must(t, err)
		Same(t, "action", result.Items[0].Action, resources.Unchanged)
		warns(t, result, "did not store data.a")
	}

	observed := resources.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: s.Namespace}})
	Must(t, observed.Get(t.Context(), s.Davit))
	observed.Value.Data["a"] = "edited"
	change, err := observed.Apply(t.Context(), s.Davit)
	Must(t, err)
	Same(t, "an observation's warnings", change.Warnings, []string{"the server did not store data.a as declared"})

	warns(t, s.Apply(ConfigMap("web", "b: x")), "did not remove data.a")
}

func TestAnEditToStatusGetsAWarning(t *testing.T) {
	t.Parallel()
	s := New(t)
	withStatus := func(status string) string {
		return strings.TrimSuffix(web("", ""), "}") + ", status: {" + status + "}}"
	}
	Same(t, "an empty status", warnings(s.Apply(withStatus("replicas: 0, conditions: []"))), "")
	warns(t, s.Apply(withStatus("readyReplicas: 7")), "status")

	observed := resources.New(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: s.Namespace}})
	for _, ready := range []int32{0, 7} {
		Must(t, observed.Get(t.Context(), s.Davit))
		observed.Value.Status.ReadyReplicas = ready
		change, err := observed.Apply(t.Context(), s.Davit)
		Must(t, err)
		Same(t, "warnings", len(change.Warnings), min(int(ready), 1))
	}
}

func TestAJobThatGainsParallelismDoesNotKeepItsDefaultCompletions(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(job("", ""))
	_, err := s.Try(job("parallelism: 3, ", ""))
	Mentions(t, err, "spec.completions", "cannot be changed in place")
	s.Apply(job("parallelism: 3, ", ""), applier.Recreate(true))
	s.Expect("job/web", "{.spec.parallelism}{.spec.completions}", "3")
}

// skipWithoutLabelKeys skips a test whose manifest has matchLabelKeys, where the server drops that field.
func skipWithoutLabelKeys(t *testing.T, s *Story, manifest string) {
	if strings.Contains(manifest, "matchLabelKeys") && !s.ServerAtLeast("1.31") {
		t.Skip("matchLabelKeys in an affinity needs Kubernetes 1.31")
	}
}

func TestAPodWithLabelKeysComesBackInAnUndo(t *testing.T) {
	t.Parallel()
	s := New(t)
	pod := WithMetadata(object("v1", "Pod", "spec: {automountServiceAccountToken: false, "+Container("")+
		", affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, matchLabelKeys: [rev], labelSelector: {}}]}}}"), "labels: {rev: a}")
	skipWithoutLabelKeys(t, s, pod)
	s.Apply(pod)
	affinity := s.Field("pod/web", "{.spec.affinity}")
	change, err := s.Read(pod)[0].Delete(t.Context(), s.Davit, resources.Namespace(s.Namespace))
	Must(t, err)
	Must(t, change.Undo(t.Context(), s.Davit))
	s.Expect("pod/web", "{.spec.affinity}", affinity)
}

func sizedClaim(name, size string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}"
}

func volume(claim string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS, capacity: {storage: 1Gi}, " +
		"accessModes: [ReadWriteOnce], csi: {driver: a.test, volumeHandle: h}, claimRef: {namespace: $NS, name: " + claim + "}}}"
}

// bind makes the claim "data", bound to a volume of 1Gi.
func bind(s *Story, expandable bool) {
	s.Create(fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: a.test, allowVolumeExpansion: %t}", expandable))
	s.Apply(volume("data"))
	s.Apply(sizedClaim("data", "1Gi"))
	s.Await("persistentvolumeclaim/data", "{.status.phase}", "Bound")
}

// refusedWithNoHint runs the command, which must fail with the words and must not suggest deleting the object.
func refusedWithNoHint(t *testing.T, s *Story, manifest string, words ...string) {
	t.Helper()
	r := harness.Command{Kubeconfig: s.Kubeconfig, Args: []string{"apply", "-f", "-"}, Stdin: "---\n" + s.Expand(manifest)}.Run(t)
	if r.Code != 1 || strings.Contains(r.Stderr, "recreat") || strings.Contains(r.Stderr, "--allow-data-loss") {
		t.Error(r)
	}
	Mentions(t, errors.New(r.Stderr), words...)
}

func TestAClaimThatHasGrownBlocksNoApply(t *testing.T) {
	t.Parallel()
	s := New(t)
	bind(s, true)
	s.Edit("persistentvolumeclaim/data", "{spec: {resources: {requests: {storage: 2Gi}}}}")
	s.Patch("persistentvolumeclaim/data", types.MergePatchType, "{status: {capacity: {storage: 2Gi}}}", "status")
	warns(t, s.Apply(sizedClaim("data", "1Gi"), applier.Recreate(true)), "spec.resources.requests.storage", "larger")
	s.Expect("persistentvolumeclaim/data", "{.spec.resources.requests.storage}", "2Gi")

	s.Apply(sizedClaim("data", "3Gi"))
	refusedWithNoHint(t, s, sizedClaim("data", "1Gi"), "spec.resources.requests.storage", "destroy")
}

func TestAClaimThatCannotGrowIsImmutable(t *testing.T) {
	t.Parallel()
	s := New(t)
	bind(s, false)
	_, err := s.Try(sizedClaim("data", "2Gi"))
	if immutable, ok := errors.AsType[*resources.ImmutableError](err); !ok || immutable.DataLoss == "" {
		t.Errorf("got %v", err)
	}
	refusedWithNoHint(t, s, sizedClaim("data", "2Gi"), "spec.resources.requests.storage", "storage class")
}

func TestAVolumeBindsToTheClaimThatItIsGivenTo(t *testing.T) {
	t.Parallel()
	s := New(t)
	bind(s, false)
	s.Remove("persistentvolumeclaim/data")
	s.Await("persistentvolume/$NS", "{.status.phase}", "Released")
	s.Apply(volume("next"))
	s.Await("persistentvolume/$NS", "{.status.phase}", "Available")
	s.Apply(sizedClaim("next", "1Gi"))
	s.Await("persistentvolumeclaim/next", "{.status.phase}", "Bound")
}

func TestDroppingAStoredVersionNamesTheMigration(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(CRD(AnySpec), Gadget("one", "")))
	refusedWithNoHint(t, s, strings.Replace(CRD(AnySpec), "name: v1,", "name: v3,", 1), "spec.versions", "storage migration", "destroy Gadget")
}

func TestADiffShowsObjectsOfAVersionThatTheBatchAdds(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(Join(strings.Replace(CRD(AnySpec), "name: v2,", "name: v3,", 1), Gadget("moved", "size: small, gone: x")))
	gadgets := strings.ReplaceAll(Join(Gadget("moved", "size: huge"), Gadget("added", "size: new")), "/v1", "/v2")
	result, err := s.Try(Join(CRD(AnySpec), gadgets), applier.DryRun(true))
	Must(t, err)
	Same(t, "actions", []resources.Action{result.Items[1].Action, result.Items[2].Action}, []resources.Action{resources.Configured, resources.Created})
	Mentions(t, errors.New(result.Items[1].Change.Diff()), "-  gone: x", "-  size: small", "+  size: huge")
	Mentions(t, errors.New(result.Items[2].Change.Diff()), "+  size: new")
}
