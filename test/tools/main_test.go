// Package tools_test proves moving in from Helm and kubectl, living beside them and moving out, with the real programs.
package tools_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/controlplane"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{}) }

// world runs the programs in one story's namespace. Each reads the manifests that it is given.
type world struct {
	*Story
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return world{New(t), t}
}

func (w world) run(program, manifests string, args ...string) harness.Result {
	w.t.Helper()
	if manifests != "" {
		manifests, args = "---\n"+w.Expand(manifests), append(args, "-f", "-")
	}
	return harness.Command{Program: program, Kubeconfig: w.Kubeconfig, Args: args, Stdin: manifests}.Run(w.t)
}

func (w world) davit(manifests string, args ...string) harness.Result {
	w.t.Helper()
	return w.run("", manifests, args...)
}

func (w world) kubectl(manifests string, args ...string) harness.Result {
	w.t.Helper()
	program, err := controlplane.Kubectl(w.t.Context())
	Must(w.t, err)
	return w.run(program, manifests, args...)
}

// helm installs or upgrades a release, from a chart that has just these manifests.
func (w world) helm(release, manifests string, flags ...string) harness.Result {
	w.t.Helper()
	chart := w.t.TempDir()
	Must(w.t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	Must(w.t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: app, version: 1.0.0}"), 0o600))
	// Helm takes a document that starts with a brace for JSON.
	template := strings.ReplaceAll("# app\n"+w.Expand(manifests), "\n---\n", "\n---\n# app\n")
	Must(w.t, os.WriteFile(filepath.Join(chart, "templates", "app.yaml"), []byte(template), 0o600))
	program, err := controlplane.Helm(w.t.Context())
	Must(w.t, err)
	return w.run(program, "", append([]string{"upgrade", "--install", release, chart}, flags...)...)
}

// serverSideApply is an apply of one object by the other writer.
func (w world) serverSideApply(object, manifest string) {
	w.t.Helper()
	w.Patch(object, types.ApplyPatchType, manifest)
}

// managers lists who owns fields of an object, outside its status.
func (w world) managers(object string) []string {
	var names []string
	for _, entry := range w.Get(object).GetManagedFields() {
		if entry.Subresource != "status" {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ownership gives the fields of each entry of an object's managedFields, outside its status.
func (w world) ownership(object string) map[string]string {
	owned := map[string]string{}
	for _, entry := range w.Get(object).GetManagedFields() {
		if entry.Subresource != "status" {
			owned[entry.Manager+" "+string(entry.Operation)] = entry.FieldsV1.String()
		}
	}
	return owned
}

// tool is a way to deploy.
type tool struct {
	manager string // what --take-over and --to call it
	deploy  func(w world, manifests string, flags ...string) harness.Result
}

func tools() map[string]tool {
	helm := func(own ...string) func(world, string, ...string) harness.Result {
		return func(w world, manifests string, flags ...string) harness.Result {
			return w.helm("app", manifests, slices.Concat(own, flags)...)
		}
	}
	kubectl := func(args ...string) func(world, string, ...string) harness.Result {
		return func(w world, manifests string, _ ...string) harness.Result { return w.kubectl(manifests, args...) }
	}
	return map[string]tool{
		"Helm": {"helm", helm()},
		// This is how Helm 3 writes: with updates, which own the server's defaults too.
		"client-side Helm":    {"helm", helm("--server-side=false")},
		"client-side kubectl": {"kubectl", kubectl("apply")},
		"server-side kubectl": {"kubectl", kubectl("apply", "--server-side")},
	}
}

func web(container string) string { return Workload("Deployment", "web", "", Container(container)) }

const envNames = "{.spec.template.spec.containers[0].env[*].name}"

func says(t *testing.T, r harness.Result, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(r.Stdout+r.Stderr, word) {
			t.Errorf("the output lacks %q:\n%s", word, r)
		}
	}
}

func omits(t *testing.T, r harness.Result, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(r.Stdout+r.Stderr, word) {
			t.Errorf("the output has %q:\n%s", word, r)
		}
	}
}

func exits(t *testing.T, r harness.Result, code int) harness.Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit code %d:\n%s", code, r)
	}
	return r
}
