package steps_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// hook makes a manifest one of Helm's hooks. The weight and the delete policy may be empty.
func hook(document, events, weight, deletePolicy string) string {
	annotations := "helm.sh/hook: '" + events + "'"
	if weight != "" {
		annotations += ", helm.sh/hook-weight: '" + weight + "'"
	}
	if deletePolicy != "" {
		annotations += ", helm.sh/hook-delete-policy: '" + deletePolicy + "'"
	}
	return WithMetadata(document, "annotations: {"+annotations+"}")
}

func TestHooksThatNoInstallRunsAreSkipped(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Apply(ConfigMap("had", ""), app)
	s.Via.Reset()
	rendered := Join(ConfigMap("settings", ""), hook(job("wipe-data", "v1", ""), "pre-delete", "", ""), hook(job("smoke-test", "v1", ""), "test", "", ""),
		hook(ConfigMap("had", ""), "post-rollback, test-success", "", ""), hook(job("migrate", "v1", ""), "pre-upgrade,pre-delete", "", ""))
	r := davit(t, s, 0, rendered, "apply", "--set", "app")
	Same(t, "it warns", strings.Contains(r.Stderr, "warning"), false)
	has(t, r.Stdout, "/wipe-data skipped", "/had kept")
	Same(t, "writes", landed(s.Via.Requests()), []string{"create jobs/migrate", "create configmaps/settings"})
	s.Quietly(func() { davit(t, s, 0, rendered, "apply", "--set", "app") })

	_, err := s.Try(rendered, applier.HelmHooks(true))
	Mentions(t, err, "need a set")
}

// chart has one ordinary object that each version replaces, since Helm and davit do not order those alike.
func chart(version, migration string) string {
	return Join(
		ConfigMap("settings-"+version, ""),
		hook(job("migrate", migration, ""), "pre-install,pre-upgrade", "5", "before-hook-creation,hook-failed"),
		hook(ConfigMap("zebra", "v: "+version), "pre-install,pre-upgrade", "-5", "hook-succeeded"),
		hook(secret("twin", version), "pre-install,pre-upgrade,post-upgrade", "", ""),
		hook("{apiVersion: v1, kind: ServiceAccount, metadata: {name: twin}}", "pre-install", "", "hook-succeeded"),
		hook(job("backup", "v1", ""), "pre-upgrade,pre-delete", "not a number", "hook-succeeded"),
		hook(job("announce", "v1", ""), "post-install", "10", "hook-succeeded,hook-failed"),
		hook(job("warm", "v1", ""), "post-install,post-upgrade", "9", ""),
		hook(job("farewell", "v1", ""), "post-delete", "", ""),
		hook(job("smoke", "v1", ""), "test", "", ""),
	)
}

func helm(t *testing.T, s *Story, code int, manifests string, args ...string) {
	t.Helper()
	if manifests != "" {
		folder := t.TempDir()
		Must(t, os.Mkdir(filepath.Join(folder, "templates"), 0o700))
		Must(t, os.WriteFile(filepath.Join(folder, "Chart.yaml"), []byte("{apiVersion: v2, name: app, version: 1.0.0}"), 0o600))
		// Helm takes a document that starts with a brace for JSON.
		template := strings.ReplaceAll("# app\n"+manifests, "\n---\n", "\n---\n# app\n")
		Must(t, os.WriteFile(filepath.Join(folder, "templates", "app.yaml"), []byte(template), 0o600))
		args = append(args, folder)
	}
	program, err := controlplane.Helm(t.Context())
	Must(t, err)
	if r := (harness.Command{Program: program, Kubeconfig: s.Via.Kubeconfig, Args: args}).Run(t); r.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, r)
	}
}

func TestHooksRunInTheOrderThatHelmRunsThem(t *testing.T) {
	t.Parallel()
	byHelm, byDavit := New(t), New(t)
	compare := func(what string, least int) {
		t.Helper()
		want := landed(byHelm.Via.Requests())
		if Same(t, what, landed(byDavit.Via.Requests()), want); len(want) < least {
			t.Errorf("%s: Helm has made too few writes: %v", what, want)
		}
		byHelm.Via.Reset()
		byDavit.Via.Reset()
	}
	apply := []string{"apply", "--set", "app", "--helm-hooks", "--steady", "0"}
	for _, version := range []string{"v1", "v2"} {
		helm(t, byHelm, 0, chart(version, version), "upgrade", "--install", "app")
		davit(t, byDavit, 0, chart(version, version), apply...)
		compare("to "+version, 10)
	}
	byDavit.Quietly(func() { davit(t, byDavit, 0, chart("v2", "v2"), apply...) })

	helm(t, byHelm, 1, chart("v2", "crash"), "upgrade", "app")
	davit(t, byDavit, 3, Join(chart("v2", "crash"), ConfigMap("never-reached", "")), append(apply, "--no-rollback")...)
	compare("a hook that fails", 8)

	helm(t, byHelm, 0, "", "uninstall", "app")
	davit(t, byDavit, 0, chart("v2", "v2"), "delete", "--helm-hooks")
	compare("the delete", 4)
}

func TestAFailedHookUndoesTheRunAndARollbackAndADeleteRunTheirs(t *testing.T) {
	t.Parallel()
	s := New(t)
	opts := []applier.Option{app, applier.HelmHooks(true), applier.History(3), atOnce}
	release := func(version, tag string) string {
		return Join(ConfigMap("settings", "v: "+version), hook(job("check", tag, ""), "post-upgrade,pre-rollback,pre-delete", "", ""))
	}
	s.Apply(release("v1", "v1"), opts...)
	result, err := s.Try(release("v2", "crash"), opts...)
	wasUndone(t, result, err, "/check")
	s.Expect("configmap/settings", "{.data.v}", "v1")
	s.Absent("job/check")

	s.Apply(release("v2", "v2"), opts...)
	s.Via.Reset()
	davit(t, s, 0, "", "rollback", "--set", "app")
	s.Expect("configmap/settings", "{.data.v}", "v1")
	davit(t, s, 0, "", "delete", "--set", "app", "--helm-hooks")
	Same(t, "writes", landed(s.Via.Requests()), []string{"delete jobs/check", "create jobs/check", "delete jobs/check", "create jobs/check", "delete configmaps/settings"})
}
