package steps_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	jujuerrors "github.com/juju/errors"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/proxy"
	. "github.com/davit-k8s/davit/test/story"
)

func TestWhatAStepsPodsNeedMovesUp(t *testing.T) {
	t.Parallel()
	s := New(t)
	migration := strings.Replace(job("migrate", "v1", usesPassword), "restartPolicy", "serviceAccountName: robot, restartPolicy", 1)
	batch := Join(ConfigMap("later", ""), annotated(migration, "step: '-1'"), secret("password", "x"),
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}", "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: role}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: binding}, roleRef: {kind: Role, name: role}, subjects: [{kind: ServiceAccount, name: robot}]}")

	dry := davit(t, s, 0, batch, "apply", "--dry-run").Stdout
	has(t, dry, "/password created (step -1)", "/later created (step 0)")
	if strings.Index(dry, "/later") < strings.Index(dry, "/binding") {
		t.Errorf("the dry run is not in order:\n%s", dry)
	}

	var told []string
	s.Via.Reset()
	_, err := s.Try(batch, atOnce, applier.Concurrency(1), applier.OnProgress(func(i applier.Item) {
		if i.Action == applier.Waiting {
			told = append(told, i.Message)
		}
	}))
	Must(t, err)
	Same(t, "progress", told, []string{"ConfigMap " + s.Namespace + "/later waits for step -1"})
	Same(t, "writes", landed(s.Via.Requests()), []string{
		"create secrets/password", "create serviceaccounts/robot", "create roles/role", "create rolebindings/binding", "create jobs/migrate", "create configmaps/later",
	})
}

func TestDeletesGoInReverse(t *testing.T) {
	t.Parallel()
	s := New(t)
	first := annotated(Workload("Deployment", "first", "replicas: 0", ""), "step: '-1'")
	s.Apply(Join(first, Workload("Deployment", "second", "replicas: 0", ""), annotated(ConfigMap("third", ""), "after: deploy/second")), app)
	Same(t, "creates", landed(s.Via.Requests()), []string{"create deployments/first", "create deployments/second", "create configmaps/third"})
	s.Via.Reset()
	_, err := s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
	Same(t, "deletes", landed(s.Via.Requests()), []string{"delete configmaps/third", "delete deployments/second", "delete deployments/first"})
}

func TestAfterWaitsForAnObjectOutsideTheBatchAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	s := New(t)
	far := s.NewNamespace()
	queue := applier.New(applier.Concurrency(1), applier.OnProgress(func(i applier.Item) {
		if i.ID.Name == "free" && i.Action == resources.Created {
			s.Absent("configmap/waits")
			s.Create(WithMetadata(secret("db", "x"), "namespace: "+far))
		}
	}))
	queue.Apply(s.Read(annotated(ConfigMap("waits", ""), "after: Secret/"+far+"/db"), Workload("Deployment", "free", "replicas: 0", ""))...)
	_, err := s.Run(queue)
	Must(t, err)
	Same(t, "writes", landed(s.Via.Requests()), []string{"create deployments/free", "create configmaps/waits"})
}

func TestAHeldObjectOpensNoStep(t *testing.T) {
	t.Parallel()
	s := New(t)
	suspended := strings.Replace(job("held", "v1", ""), "spec: {", "spec: {suspend: true, ", 1)
	result, err := s.Try(Join(annotated(suspended, "step: '-1'"), ConfigMap("later", "")), applier.Timeout(2*time.Second))
	if wasUndone(t, result, err, "/held"); !errors.Is(err, jujuerrors.Timeout) {
		t.Errorf("not a Timeout: %v", err)
	}
	Same(t, "the next step", Actions(result)["later"], applier.Skipped)

	t.Log("unless it is left out of the wait")
	s.Apply(Join(annotated(suspended, "step: '-1'", "wait: 'false'"), ConfigMap("later", ""),
		annotated(withTag(Workload("Deployment", "never-ready", "", ""), "hold"), "wait: 'false'")), applier.Wait(true))
}

func TestAKindThatAnEarlierStepInstallsIsAwaited(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"Namespaced", "Cluster"} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			operator := Workload("Deployment", "operator", "replicas: 0", "")
			_, err := s.Try(Join(operator, Gadget("one", "")), app)
			Mentions(t, err, "no kind Gadget")

			batch := Join(annotated(operator, "step: '-1'"), Gadget("one", ""), annotated(ConfigMap("last", ""), "after: Gadget/one"))
			result, err := s.Try(batch, app, applier.DryRun(true))
			Must(t, err)
			Same(t, "in a dry run", Actions(result)["one"], resources.Created)

			// The operator installs its CRD only after davit has asked in vain.
			var install sync.Once
			s.Via.SetHook(proxy.Every(func(r proxy.Request) bool { return strings.HasSuffix(r.Path, ".test") }, func(proxy.Request) proxy.Action {
				if s.Get("deployment/operator") != nil {
					install.Do(func() { s.Create(strings.Replace(CRD(AnySpec), "Namespaced", scope, 1)) })
				}
				return proxy.Pass()
			}))
			s.Apply(batch, app)
			Same(t, "writes", landed(s.Via.Requests()), []string{"create deployments/operator", "create gadgets/one", "create configmaps/last"})
			Same(t, "it is a member", Actions(s.Apply(operator, app))["one"], resources.Deleted)
		})
	}
}

func ingress(name string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: " + name + "}, spec: {rules: [{host: shop.example}]}}"
}

// uniqueHosts refuses a second Ingress with one host, as ingress controllers do.
const uniqueHosts = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  paramKind: {apiVersion: networking.k8s.io/v1, kind: Ingress},
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]},
  validations: [{expression: "params == null || params.spec.rules[0].host != object.spec.rules[0].host",
    messageExpression: "'the host is taken by ingress $NS/' + params.metadata.name"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow}}}`

func TestARenamedMemberTakesOverWhatIsUnique(t *testing.T) {
	t.Parallel()
	for kind, manifest := range map[string]func(name string) string{
		"ingress": ingress,
		"service": func(name string) string { return Service(name, "type: NodePort, ports: [{port: 1, nodePort: 30007}]") },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := New(t)
			s.Apply(Join(manifest("old"), ConfigMap("unrelated", "")), app)
			if kind == "ingress" {
				if !s.ServerAtLeast("1.30") {
					t.Skip("admission policies need Kubernetes 1.30")
				}
				s.Apply(uniqueHosts)
				harness.Eventually(t, "the policy refuses", func() error {
					if _, err := s.Try(manifest("probe"), applier.DryRun(true)); err == nil || !strings.Contains(err.Error(), "is taken") {
						return errors.New("it does not")
					}
					return nil
				})
			}
			result, err := s.Try(manifest("new"), app)
			wasUndone(t, result, err, s.Namespace+"/old holds that", "--recreate")

			result, err = s.Try(manifest("new"), app, applier.Recreate(true), applier.DryRun(true))
			Must(t, err)
			Same(t, "in a dry run", Actions(result), map[string]resources.Action{"new": resources.Created, "old": resources.Deleted, "unrelated": resources.Deleted})

			result, err = s.Try(Join(manifest("new"), annotated(refused, "step: '1'")), app, applier.Recreate(true), applier.Policy{ID: result.Items[0].ID, NoWait: true})
			wasUndone(t, result, err, "spec.replicas")
			Same(t, "what was pruned early", Actions(result), map[string]resources.Action{
				"new": applier.Undone, "old": applier.Undone, "unrelated": applier.Skipped, "refused": applier.Failed,
			})
			s.Present(kind + "/old")

			s.Apply(manifest("new"), app, applier.Recreate(true))
			s.Absent(kind + "/old")
		})
	}
}
