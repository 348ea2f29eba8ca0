package tools_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

// application is a real one. Each install has a suffix on a word that is in all its
// cluster-wide names, so that the installs can stand side by side in one cluster.
type application struct{ folder, word, deployment, dropped string }

func (a application) manifests(t *testing.T, version, suffix string) string {
	files, err := filepath.Glob(filepath.Join(harness.Apps(t, a.folder, version), "*.yaml"))
	if err != nil || len(files) != 1 {
		t.Fatalf("files: %v, %v", files, err)
	}
	data, err := os.ReadFile(files[0])
	Must(t, err)
	return strings.ReplaceAll(string(data), a.word, a.word+suffix)
}

// installed reads the objects of the new version, under their names without the suffix.
func (a application) installed(w world, suffix string) map[string]map[string]any {
	objects := map[string]map[string]any{}
	for _, declared := range w.Read(a.manifests(w.t, "new", suffix)) {
		name := nameOf(declared.ID())
		data, err := json.Marshal(Comparable(w.Get(name)))
		Must(w.t, err)
		var obj map[string]any
		plain := strings.NewReplacer(a.word+suffix, a.word, w.Namespace, "")
		Must(w.t, json.Unmarshal([]byte(plain.Replace(string(data))), &obj))
		// The ID of a set comes from its namespace.
		unstructured.RemoveNestedField(obj, "metadata", "labels", "applyset.kubernetes.io/part-of")
		objects[plain.Replace(name)] = obj
	}
	return objects
}

func nameOf(id resources.ID) string {
	resource := strings.TrimSuffix(strings.ToLower(id.Kind)+"."+id.Group, ".")
	return resource + "/" + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

func TestRealApplicationsMoveInAndOut(t *testing.T) {
	t.Parallel()
	for _, a := range []application{
		{folder: "ingress-nginx", word: "nginx", deployment: "ingress-nginx/ingress-nginx-controller"},
		{folder: "metallb", word: "metallb", deployment: "metallb-system/controller", dropped: "customresourcedefinition/addresspools.metallbxh.io"},
	} {
		t.Run(a.folder, func(t *testing.T) {
			w := newWorld(t)
			w.davit(a.manifests(t, "new", "xf"), "apply", "--set", "app").MustSucceed(t)
			fresh := a.installed(w, "xf")
			for name, suffix := range map[string]string{"Helm": "xh", "client-side kubectl": "xc", "server-side kubectl": "xs"} {
				t.Run(name, func(t *testing.T) { a.moveInAndOut(newWorld(t), name, suffix, fresh) })
			}
		})
	}
}

func (a application) moveInAndOut(w world, name, suffix string, fresh map[string]map[string]any) {
	t, tool, next := w.t, tools()[name], a.manifests(w.t, "new", suffix)
	tool.deploy(w, a.manifests(t, "old", suffix)).MustSucceed(t)
	// ingress-nginx has Jobs, which cannot change in place, and MetalLB drops a CRD.
	w.davit(next, "apply", "--set", "app", "--take-over", tool.manager, "--recreate", "--allow-data-loss").MustSucceed(t)
	Same(t, "the objects", a.installed(w, suffix), fresh)
	if name == "Helm" {
		w.kubectl("", "delete", "secret", "-l", "owner=helm,name=app").MustSucceed(t)
		if a.dropped != "" {
			w.AwaitAbsent(a.dropped)
		}
	}

	extended := deploymentSpec.ReplaceAllString(next, "$0  progressDeadlineSeconds: 77\n")
	w.davit(extended, "apply", "--set", "app").MustSucceed(t)
	w.davit("", "disown", "--set", "app", "--to", tool.manager).MustSucceed(t)
	tool.deploy(w, extended, "--take-ownership").MustSucceed(t)

	deployment := "deployment/" + strings.ReplaceAll(a.deployment, a.word, a.word+suffix)
	const fields = "{.spec.progressDeadlineSeconds} {..livenessProbe.timeoutSeconds}"
	w.Expect(deployment, fields, "77 1")
	tool.deploy(w, strings.ReplaceAll(next, "timeoutSeconds: 1\n", "timeoutSeconds: 2\n")).MustSucceed(t)
	w.Expect(deployment, fields, "600 2")
}

// deploymentSpec matches a Deployment up to the line that opens its spec.
var deploymentSpec = regexp.MustCompile(`(?ms)^kind: Deployment$.*?^spec:\n`)
