package batch_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

// This file has the steps of the tests in which controllers and admission act on davit's writes.

// ownedBy returns the metadata field that makes a live object the owner of another.
func ownedBy(s *Story, object string) string {
	return "ownerReferences: [{" + s.Field(object, "apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}") + "}]"
}

func uidOf(s *Story, object string) string { return s.Field(object, "{.metadata.uid}") }

func awaitAbsent(t *testing.T, s *Story, objects ...string) {
	t.Helper()
	for _, object := range objects {
		harness.Eventually(t, object+" is gone", func() error {
			if s.Get(object) != nil {
				return errors.New("it exists")
			}
			return nil
		})
	}
}

// letControllersAct returns once the garbage collector and the token controller have worked off
// what they had queued. Each is handed a Secret that it has to delete, behind all that came before.
func letControllersAct(t *testing.T, s *Story) {
	t.Helper()
	const noOne = "00000000-0000-0000-0000-000000000000"
	const elsewhere = "namespace: kube-public" // out of reach of the story's quotas and policies
	s.Create(WithMetadata(secret("$NS-collected", ""), elsewhere+", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: none, uid: "+noOne+"}]"))
	s.Create(WithMetadata(token("$NS-token", "none"), elsewhere))
	awaitAbsent(t, s, "secret/kube-public/$NS-collected", "secret/kube-public/$NS-token")
}

func account(name string) string {
	return "{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}"
}

func token(name, account string) string {
	return "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: " + name +
		", annotations: {kubernetes.io/service-account.name: " + account + "}}}"
}

func job(name, tag string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {template: {spec: {restartPolicy: Never, " +
		"containers: [{name: app, image: '127.0.0.1:1/app:" + tag + "'}]}}}}"
}

func immutable(document string) string {
	return strings.Replace(document, "{", "{immutable: true, ", 1)
}

func quota(hard string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {" + hard + "}}}"
}

const inThisNamespace = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}"

// requireLabel returns a policy, with its binding, that refuses objects of a resource without the label tier.
func requireLabel(group, resource string) string {
	return Join(fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {"+
		"matchConstraints: {%s, resourceRules: [{apiGroups: ['%s'], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE]}]}, "+
		"validations: [{expression: \"has(object.metadata.labels) && 'tier' in object.metadata.labels\"}]}}", inThisNamespace, group, resource),
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS, validationActions: [Deny]}}")
}

func needsPolicies(t *testing.T, s *Story) {
	t.Helper()
	if !s.ServerAtLeast("1.30") {
		t.Skip("admission policies need Kubernetes 1.30")
	}
}

// refusesConfigMaps reports whether admission refuses a plain ConfigMap in the story's namespace.
func refusesConfigMaps(t *testing.T, s *Story) bool {
	probe := &unstructured.Unstructured{}
	Must(t, yaml.Unmarshal([]byte(ConfigMap("probe", "")), probe))
	resource := probe.GroupVersionKind().GroupVersion().WithResource("configmaps")
	_, err := s.Dynamic.Resource(resource).Namespace(s.Namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err != nil
}

func awaitRefusal(t *testing.T, s *Story) {
	harness.Eventually(t, "admission refuses", func() error {
		if !refusesConfigMaps(t, s) {
			return errors.New("it admits")
		}
		return nil
	})
}

// refuseDelete makes the server refuse the delete of one object, once first has returned.
func refuseDelete(s *Story, name string, first func()) {
	s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return IsRealWrite(r) && r.Verb == "delete" && r.Name == name }, func(proxy.Request) proxy.Action {
		first()
		return proxy.Fail(http.StatusForbidden)
	}))
}

// wasUndone ends the test unless a run failed and says that the cluster is as it was.
func wasUndone(t *testing.T, result applier.Result, err error) {
	t.Helper()
	if err == nil || errors.Is(err, applier.ErrPartial) || result.Changed() {
		t.Fatalf("want a run that is undone, got %v and %v", Actions(result), err)
	}
}
