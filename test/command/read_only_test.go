package command_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// viewer may read what the stories here declare, but no Secret.
func viewer(s *Story, more ...rbacv1.PolicyRule) *Story {
	return s.As(s.User(harness.Rights{Namespace: append(more, rbacv1.PolicyRule{
		APIGroups: []string{"", "apps", "rbac.authorization.k8s.io"}, Resources: []string{"configmaps", "deployments", "pods", "roles"}, Verbs: []string{"get", "list", "watch"},
	})}))
}

func TestAReadOnlyDiffShowsWhatApplyThenDoes(t *testing.T) {
	t.Parallel()
	s, plan := New(t), filepath.Join(t.TempDir(), "plan.json")
	reader := viewer(s)
	web := Workload("Deployment", "web", "replicas: 0", Container("envFrom: [{configMapRef: {name: settings}}]"))
	anew := WithMetadata(ConfigMap("anew", ""), "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}")
	s.Apply(Join(ConfigMap("same", ""), ConfigMap("settings", "k: one"), web, anew, ConfigMap("old", "")), applier.Set("app"))
	args := []string{"--set", "app", "--history", "3", "-f", file(t, s, ConfigMap("same", ""), ConfigMap("new", ""), ConfigMap("settings", "k: two"), web, anew)}

	checked, predicted := davit(t, s, 1, append([]string{"diff"}, args...)...), davit(t, reader, 1, append([]string{"diff", "--save-plan", plan}, args...)...)
	summary, _, _ := strings.Cut(checked.Stdout, "--- ")
	Same(t, "the summary", summary, s.Expand(`# 1 deleted, 1 recreated, 1 restarted, 1 created, 1 configured, 1 unchanged
#   deleted      ConfigMap $NS/old
#   recreated    ConfigMap $NS/anew: the hook for pre-upgrade
#   restarted    Deployment $NS/web: its pods restart for k of ConfigMap settings
#   created      ConfigMap $NS/new
#   configured   ConfigMap $NS/settings
`))
	const mark = " (not checked by the server)"
	Same(t, "the objects that are not checked", strings.Count(predicted.Stdout, mark), 5)
	Same(t, "the prediction", strings.ReplaceAll(predicted.Stdout, mark, ""), checked.Stdout)
	Mentions(t, errors.New(predicted.Stderr), "and 2 more: not checked by the server", "admission and quotas", "could not keep its history")

	Mentions(t, errors.New(davit(t, reader, 1, append([]string{"apply", "--plan", plan}, args...)...).Stderr), "forbidden")
	s.Edit("configmap/settings", `{"data": {"k": "theirs"}}`)
	Mentions(t, errors.New(davit(t, s, 1, append([]string{"apply", "--plan", plan}, args...)...).Stderr), "stale", "data.k")
	s.Edit("configmap/settings", `{"data": {"k": "one"}}`)
	davit(t, s, 0, append([]string{"apply", "--plan", plan}, args...)...)
	s.Expect("configmap/settings", "{.data.k}", "two")
	s.Absent("configmap/old")
}

func TestADiffSaysWhatItMayNotRead(t *testing.T) {
	t.Parallel()
	s, plan := New(t), filepath.Join(t.TempDir(), "plan.json")
	reader := viewer(s)
	web := Workload("Deployment", "web", "replicas: 0", Container("envFrom: [{secretRef: {name: s}}]"))
	secret := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: " + value + "}}"
	}
	s.Apply(Join(web, secret("one")), applier.Set("app"))
	next := file(t, s, web, secret("two"))

	result := davit(t, reader, 1, "diff", "--set", "app", "-f", next, "--save-plan", plan)
	Same(t, "the diff", result.Stdout, s.Expand("# 1 not compared, 1 unchanged\n#   not compared Secret $NS/s: the user may not read it\n"))
	Mentions(t, errors.New(result.Stderr), "no prune is shown", "Secret")
	Mentions(t, errors.New(davit(t, s, 1, "apply", "--set", "app", "-f", next, "--plan", plan).Stderr), "stale", "/s:")
	s.Expect("secret/s", "{.data.k}", "b25l")

	dry, err := reader.Try(Join(web, secret("two")), applier.Set("app"), applier.DryRun(true))
	Must(t, err)
	Same(t, "the library's verdict", dry.Changed(), true)

	stranger := s.As(s.User(harness.Rights{Namespace: []rbacv1.PolicyRule{harness.Rule("apps", "deployments", "get", "list")}}))
	for why, r := range map[string]harness.Result{
		"listing its members of kind Secret": davit(t, reader, 2, "diff", "--set", "app", "-f", file(t, s, web)),
		`cannot get resource "secrets"`:      davit(t, reader, 2, "diff", "-f", file(t, s, secret("two"))),
		"davit-set-app":                      davit(t, stranger, 2, "diff", "--set", "app", "-f", next),
	} {
		Mentions(t, errors.New(r.Stderr), why, "forbidden")
	}
}

func TestARefusalIsNotTakenForALackOfRights(t *testing.T) {
	t.Parallel()
	s := New(t)
	writer := viewer(s, harness.Rule("", "configmaps", "create"), harness.Rule("rbac.authorization.k8s.io", "roles", "create"))
	s.Create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {configmaps: '0'}}}")
	s.Await("resourcequota/q", "{.status.hard.configmaps}", "0")
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]}"
	for why, document := range map[string]string{"exceeded quota": ConfigMap("c", ""), "attempting to grant": role} {
		harness.Eventually(t, "the diff is refused", func() error {
			if r := harness.Davit(t, writer.Via.Kubeconfig, "diff", "-f", file(t, s, document)); r.Code != 2 || !strings.Contains(r.Stderr, why) {
				return errors.New(r.String())
			}
			return nil
		})
	}
}
