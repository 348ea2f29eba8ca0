package deletes_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	jujuerrors "github.com/juju/errors"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

var invalid = Workload("Deployment", "invalid", "replicas: -1", "")

func TestAFaultIsFoundBeforeAnyPodRestarts(t *testing.T) {
	invalidIngress := object("networking.k8s.io/v1", "Ingress", "route", "spec: {rules: [{host: 'not a host'}]}")
	for name, c := range map[string]struct{ release, word string }{
		"an invalid Ingress": {Join(web("v2", ""), job("setup", "v1"), invalidIngress), "spec.rules[0].host"},
		"an immutable Job":   {Join(web("v2", ""), job("setup", "v2")), "cannot be changed in place"},
		"in a later step":    {Join(web("v2", ""), job("setup", "v1"), annotated(invalid, "davit-k8s.github.io/step: '1'")), "spec.replicas"},
		"after a migration":  {Join(web("v1", ""), job("setup", "v1"), annotated(job("migrate", "v1"), "helm.sh/hook: pre-upgrade"), invalidIngress), "spec.rules[0].host"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			succeeds(t)(s.Try(Join(stays, web("v1", ""), job("setup", "v1")), app, applier.History(3)))
			Same(t, "the dry runs of an install", len(s.Via.Requests().Where(func(r proxy.Request) bool { return r.IsDryRun() && r.Namespace != "" })), 0)
			_ = isRefusedFirst(t, s, Join(ConfigMap("stays", "a: new"), c.release), with(app, hooks), "test.yaml", c.word)
		})
	}
}

func TestWhatCannotBeTriedAtFirstIsTriedBeforePodsRestart(t *testing.T) {
	s := begin(t)
	s.Apply(web("v1", ""), app)
	inner := s.Namespace + "-inner"
	_, err := s.Try(Join(web("v2", ""), object("v1", "Namespace", inner, "spec: {}"), WithMetadata(annotated(invalid, "davit-k8s.github.io/step: '1'"), "namespace: "+inner)), app)
	Mentions(t, err, "spec.replicas")
	s.Expect("deployment/web", "{.metadata.generation}", "1")
}

func TestARefusalThatTheRunLiftsIsNone(t *testing.T) {
	t.Run("a quota", func(t *testing.T) {
		s := begin(t)
		quota := func(n string) string {
			return object("v1", "ResourceQuota", "quota", "spec: {hard: {services: '"+n+"'}}")
		}
		s.Apply(Join(quota("0"), web("v1", "")), app)
		s.Await("quota/quota", "{.status.used.services}", "0")
		raised := Join(quota("1"), web("v2", ""), Service("web", "ports: [{port: 80}]"))
		davit(t, s, 1, raised, "diff --set app", "not checked by the server")
		s.Apply(raised, app)
	})
	t.Run("a field that a hook adds", func(t *testing.T) {
		s := begin(t)
		s.Apply(gadgets("a: {type: integer}"))
		s.Apply(Join(stays, Gadget("one", "a: 1")), app, hooks)
		before(s, writeOf("create", "jobs"), func() {
			s.Patch("crd/gadgets.$NS.test", types.JSONPatchType, "[{op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/b, value: {type: integer}}]")
		})
		s.Apply(Join(stays, annotated(job("crds", "v1"), "helm.sh/hook: pre-upgrade"), Gadget("one", "a: 1, b: 2")), app, hooks)
		s.Expect("gadgets.v1.$NS.test/one", "{.spec.b}", "2")
	})
	t.Run("a policy's parameter, behind a hook", func(t *testing.T) {
		s := begin(t)
		if !s.ServerAtLeast("1.30") {
			t.Skip("admission policies need Kubernetes 1.30")
		}
		const group = "admissionregistration.k8s.io/v1"
		release := func(approved, tag string) string {
			return Join(ConfigMap("approved", "tag: "+approved), annotated(job("migrate", "v1"), "helm.sh/hook: pre-upgrade"), annotated(web(tag, ""), "davit-k8s.github.io/step: '1'"))
		}
		s.Apply(release("v1", "v1"), app, hooks)
		s.Apply(Join(object(group, "ValidatingAdmissionPolicy", "$NS", `spec: {paramKind: {apiVersion: v1, kind: ConfigMap},
			matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]},
			validations: [{expression: "object.spec.template.spec.containers[0].image.endsWith(params.data.tag)"}]}`),
			object(group, "ValidatingAdmissionPolicyBinding", "$NS", `spec: {policyName: $NS, validationActions: [Deny],
			paramRef: {name: approved, parameterNotFoundAction: Allow}, matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}`)))
		harness.Eventually(t, "the policy holds", func() error {
			if _, err := s.Try(web("v3", ""), applier.DryRun(true)); err == nil {
				return errors.New("the policy does not hold yet")
			}
			return nil
		})
		_ = isRefusedFirst(t, s, release("v1", "v2"), with(app, hooks), "denied")
		s.Apply(release("v2", "v2"), app, hooks)
	})
	t.Run("a webhook that it repairs", func(t *testing.T) {
		s := begin(t)
		webhook := object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS",
			"webhooks: [{name: own.example.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/'}}]")
		s.Apply(Join(webhook, web("v1", "")), app)
		var isRepaired atomic.Bool
		s.Via.SetHook(func(r proxy.Request) proxy.Action { // The proxy stands in for the webhook.
			if writeOf("patch", "deployments")(r) {
				isRepaired.Store(true)
			}
			if r.IsWrite() && r.Resource == "services" && !isRepaired.Load() {
				return proxy.Answer(apierrors.NewBadRequest(`admission webhook "own.example.test" denied the request: too new`).Status())
			}
			return proxy.Pass()
		})
		s.Apply(Join(webhook, web("v2", ""), annotated(Service("web", "ports: [{port: 80}]"), "davit-k8s.github.io/step: '1'")), app, atOnce)
	})
	t.Run("a right that it grants", func(t *testing.T) {
		s := begin(t)
		const rbac = "rbac.authorization.k8s.io"
		s.Apply(web("v1", ""))
		user := s.As(s.User(harness.Rights{Namespace: []rbacv1.PolicyRule{
			harness.Rule("apps", "deployments", "get"), harness.Rule(rbac, "roles", "get", "create", "delete", "bind", "escalate"), harness.Rule(rbac, "rolebindings", "get", "create", "delete"),
		}}))
		user.Apply(Join(web("v2", ""), object(rbac+"/v1", "Role", "deploy", "rules: [{apiGroups: [apps], resources: [deployments], verbs: [patch]}]"),
			object(rbac+"/v1", "RoleBinding", "deploy", "roleRef: {apiGroup: "+rbac+", kind: Role, name: deploy}, subjects: [{apiGroup: "+rbac+", kind: Group, name: 'system:authenticated'}]")))
	})
}

func TestAPolicyThatReadsManagedFieldsRefusesNoTrial(t *testing.T) {
	s := begin(t)
	if !s.ServerAtLeast("1.30") {
		t.Skip("admission policies need Kubernetes 1.30")
	}
	const group = "admissionregistration.k8s.io/v1"
	s.Apply(Join(stays, web("v1", "")), app)
	s.Apply(Join(object(group, "ValidatingAdmissionPolicy", "$NS", `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]},
		validations: [{expression: "has(object.metadata.managedFields) && !(has(object.data) && 'forbidden' in object.data)"}]}`),
		object(group, "ValidatingAdmissionPolicyBinding", "$NS", `spec: {policyName: $NS, validationActions: [Deny],
		matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}`)))
	forbidden := ConfigMap("stays", "forbidden: x")
	harness.Eventually(t, "the policy holds", func() error {
		if _, err := s.Try(forbidden, applier.DryRun(true)); err == nil {
			return errors.New("the policy does not hold yet")
		}
		return nil
	})
	_ = isRefusedFirst(t, s, Join(forbidden, web("v2", "")), with(app), "denied")
	s.Apply(Join(ConfigMap("stays", "a: new"), web("v2", "")), app)
	s.Expect("configmap/stays", "{.data.a} {.metadata.managedFields[*].manager}", "new davit")
}

func TestARunWithoutTheRightsOfItsUndoIsRefused(t *testing.T) {
	s := begin(t)
	user := s.As(s.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("", "configmaps", "get", "create"), harness.Rule("", "services", "get")}}))
	release := Join(ConfigMap("a", ""), ConfigMap("b", ""))
	err := isRefusedFirst(t, user, Join(release, Service("web", "ports: [{port: 80}]")), nil,
		`{apiGroups: [""], resources: [configmaps], verbs: [delete]}`, `{apiGroups: [""], resources: [services], verbs: [create, delete]}`)
	Same(t, "it is Forbidden", errors.Is(err, jujuerrors.Forbidden) && apierrors.IsForbidden(err), true)
	davit(t, user, 1, release, "apply", "--no-rollback")
	user.Apply(release, applier.NoRollback(true))

	t.Log("where the authorizer cannot say, the run goes ahead")
	user.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return r.Resource == "selfsubjectaccessreviews" }, proxy.Do(proxy.Fail(http.StatusForbidden))))
	user.Apply(Join(ConfigMap("c", ""), ConfigMap("d", "")))
}
