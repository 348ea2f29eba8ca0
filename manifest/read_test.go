package manifest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

func read(text string) ([]resources.Resource, error) {
	return manifest.Read("f.yaml", strings.NewReader(text))
}

func content(r resources.Resource) map[string]any {
	return r.(*resources.Object[*unstructured.Unstructured]).Value.Object
}

func locate(r resources.Resource, field string) string {
	return r.(resources.Inspector).Inspect().Source.Locate(field)
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

func documents(texts ...string) string { return strings.Join(texts, "---\n") }

// wantObjects checks the result of a read against "Kind/name Kind/name".
func wantObjects(t *testing.T, objects []resources.Resource, err error, want string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, o.ID().Kind+"/"+o.ID().Name)
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("read %q, want %q", got, want)
	}
}

// wantProblems checks that each line of err starts with the one given.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	if !errors.Is(err, errors.NotValid) || errors.Is(err, manifest.ErrNoObjects) {
		t.Fatalf("got %v, want only NotValid", err)
	}
	got := strings.Split(err.Error(), "\n")
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got\n%v\nwant\n%s", err, strings.Join(want, "\n"))
	}
}

func TestReads(t *testing.T) {
	const item = "{apiVersion: v1, kind: Secret, metadata: {name: s}}"
	for name, c := range map[string]struct{ text, want string }{
		"in input order":       {documents(configMap("b"), configMap("a")), "ConfigMap/b ConfigMap/a"},
		"empty documents":      {documents("null\n", "{}\n", "# c\n", configMap("a"), "~\n"), "ConfigMap/a"},
		"list":                 {"{apiVersion: v1, kind: List, metadata: {resourceVersion: ''}, items: [" + item + "]}", "Secret/s"},
		"list in a list":       {"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: [" + item + "]}]}", "Secret/s"},
		"empty lists":          {documents("{apiVersion: v1, kind: List, items: null}\n", "{apiVersion: v1, kind: PodList}\n", item), "Secret/s"},
		"typed list":           {"{apiVersion: apps/v1, kind: DaemonSetList, items: [{metadata: {name: a}}]}", "DaemonSet/a"},
		"list of custom kind":  {"{apiVersion: x.io/v1, kind: WidgetList, items: [{metadata: {name: a}}]}", "Widget/a"},
		"kind ending in List":  {"{apiVersion: x.io/v1, kind: AllowList, metadata: {name: a}, items: [" + item + "]}", "AllowList/a"},
		"custom kind List":     {"{apiVersion: x.io/v1, kind: List, metadata: {name: a}, items: []}", "List/a"},
		"Flux's Kustomization": {"{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}}", "Kustomization/a"},
		"only unknown fields":  {configMap("a") + "newer: 1\n", "ConfigMap/a"},
		"twice identically":    {documents(configMap("a"), configMap("b"), `{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"a"}}`), "ConfigMap/a ConfigMap/b"},
		"two namespaces":       {documents(configMap("a, namespace: p"), configMap("a, namespace: q")), "ConfigMap/a ConfigMap/a"},
		"two groups":           {documents(configMap("a"), "{apiVersion: x.io/v1, kind: ConfigMap, metadata: {name: a}}"), "ConfigMap/a ConfigMap/a"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(c.text)
			wantObjects(t, objects, err, c.want)
		})
	}
}

func TestRefuses(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"no apiVersion":      {"kind: Pod\nmetadata: {name: a}", "f.yaml:1: Pod a: apiVersion: required"},
		"bad apiVersion":     {"kind: Pod\napiVersion: a/b/c\nmetadata: {name: a}", "f.yaml:2: Pod a: apiVersion: must be a version"},
		"no kind":            {"apiVersion: v1\nmetadata: {name: a}", "f.yaml:1: a: kind: required"},
		"no metadata":        {"apiVersion: v1\nkind: Pod", "f.yaml:1: Pod: metadata.name: required"},
		"scalar metadata":    {"apiVersion: v1\nkind: Pod\nmetadata: a", "f.yaml:3: Pod: metadata: must be a mapping"},
		"numeric name":       {configMap("123"), "f.yaml:3: ConfigMap: metadata.name: must be a string"},
		"generateName":       {"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", "f.yaml:3: Pod: metadata.name: required; with only generateName"},
		"boolean label":      {configMap("a, namespace: b,\n  labels: {x: yes}"), "f.yaml:4: ConfigMap b/a: metadata.labels"},
		"comment and JSON":   {"// app\n{\"kind\":\"ConfigMap\"}", "f.yaml:1: the document starts with a //"},
		"text":               {"# c\n404 Not Found", "f.yaml:2: not an object"},
		"bare list":          {"- {apiVersion: v1, kind: Pod, metadata: {name: a}}", "f.yaml:1: found a list where an object belongs"},
		"other YAML":         {"services: {}", "f.yaml:1: not a Kubernetes object"},
		"kustomization":      {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "f.yaml:1: Kustomization: this is a kustomization"},
		"template":           {"apiVersion: v1\nkind: Pod\nmetadata:\n  name: {{ .Release.Name }}", "f.yaml:4: Pod: metadata.name: this looks like a template"},
		"fault without echo": {configMap("a") + "data: {k: !x [a]}", "f.yaml:4: ConfigMap a: data.k: unsupported YAML tag"},
		"misspelt items":     {"apiVersion: v1\nkind: List\nitmes: []", "f.yaml:1: List: items: must be a list of objects"},
		"null item":          {"apiVersion: v1\nkind: List\nitems:\n- ~", "f.yaml:4: items[0]: not an object"},
		"untyped item":       {"apiVersion: v1\nkind: List\nitems:\n- {kind: Pod, metadata: {name: a}}", "f.yaml:4: Pod a: apiVersion: required"},
		"nameless custom":    {"apiVersion: x.io/v1\nkind: AllowList\nspec: {}\nitems: []", "f.yaml:1: AllowList: metadata.name: required"},
		"fault in an item":   {"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n  spec: {}\n  spec: {}", "f.yaml:6: Pod a: spec: duplicate key"},
		"control in a key":   {configMap("a") + `data: {"\e\n": a, "\e\n": b}`, `f.yaml:4: ConfigMap a: data.\x1b\n: duplicate key`},
		"twice differently": {
			documents(configMap("a"), configMap("a")+"data: {k: v}\n"),
			"f.yaml:5: ConfigMap a: declared twice with different content, first at f.yaml:1",
		},
		"twice in two versions": {
			"{apiVersion: x.io/v1, kind: W, metadata: {name: a}}\n--- {apiVersion: x.io/v2, kind: W, metadata: {name: a}}",
			"f.yaml:2: W a: declared twice",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(c.text)
			wantProblems(t, err, c.want)
			if objects != nil {
				t.Error("objects came with the error")
			}
		})
	}
}

func TestAllProblemsAreListedInOrder(t *testing.T) {
	_, err := read(documents(
		configMap("a")+"dtaa: {}\n",
		"a: b: c\n",
		configMap("b")+"data:\n  z: 1\n  k: x\n  k: x\n  a: on\n",
	))
	wantProblems(t, err,
		"f.yaml:4: ConfigMap a: dtaa: ",
		"f.yaml:6: invalid YAML",
		"f.yaml:12: ConfigMap b: data",
		"f.yaml:14: ConfigMap b: data.k: duplicate key",
		"f.yaml:15: ConfigMap b: data",
	)
}

func TestLongListOfProblemsIsCutAndKeepsTheCertainOnes(t *testing.T) {
	var text strings.Builder
	text.WriteString(configMap("a"))
	for i := range 1500 {
		fmt.Fprintf(&text, "unknown%d: 1\n", i)
	}
	_, err := read(documents(text.String(), configMap("''")))
	lines := strings.Split(fmt.Sprint(err), "\n")
	want := []string{"f.yaml:1507: ConfigMap: metadata.name: required", "only 1000 problems are listed; there are more"}
	if len(lines) != 1001 || !cmp.Equal(lines[999:], want) {
		t.Errorf("got %d lines, ending in %q", len(lines), lines[len(lines)-1])
	}
}

func TestErrorsHoldNoSecretValues(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	for _, body := range []string{
		"stringData: {k: 7654321}", "data: {k: 7654321}", "data: {k: x7654321%}", "data: x7654321", "data: [x7654321]",
		"stringData: {k: [x7654321]}", "stringData: {k: *x7654321}", "stringData: {k: !x7654321 }",
		"stringData: {k: !!int x7654321}", "stringData: {k: x7654321, k: y7654321}", "stringData:\n  k: x7654321: y",
		"stringData: {k: 'x7654321}", "stringData: {k: 765432176543217654321}",
		"stringData: {k: x7654321}\n---\n" + secret + "stringData: {k: y7654321}",
	} {
		if _, err := read(secret + body); err == nil || strings.Contains(err.Error(), "7654") {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestNoObjects(t *testing.T) {
	for _, text := range []string{"", "\uFEFF", "---\n# c\n", "{apiVersion: v1, kind: List, items: []}"} {
		if _, err := read(text); !errors.Is(err, manifest.ErrNoObjects) || !errors.Is(err, errors.NotValid) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := manifest.ReadPaths(nil); !errors.Is(err, manifest.ErrNoObjects) {
		t.Errorf("no paths: got %v", err)
	}
}

func TestPreconditionsAreRemoved(t *testing.T) {
	objects, err := read(configMap("a, uid: u, resourceVersion: 7, labels: {k: v}"))
	wantObjects(t, objects, err, "ConfigMap/a")
	want := map[string]any{"name": "a", "labels": map[string]any{"k": "v"}}
	if diff := cmp.Diff(want, content(objects[0])["metadata"]); diff != "" {
		t.Error(diff)
	}
}

func TestObjectsKnowTheirLines(t *testing.T) {
	objects, err := read(configMap("a") + `---
apiVersion: v1
kind: ServiceList
items:
- metadata: {name: b}
- metadata:
    name: c
    labels:
      app.kubernetes.io/name: c
  spec:
    ports:
    - port: 80
    - name: dns
      port: 53
`)
	wantObjects(t, objects, err, "ConfigMap/a Service/b Service/c")
	for field, want := range map[string]string{
		"":                       "f.yaml:9",
		"kind":                   "f.yaml:9",
		"spec.ports[1].port":     "f.yaml:17",
		"spec.ports[1].protocol": "f.yaml:16",
		"metadata.labels[app.kubernetes.io/name]": "f.yaml:12",
	} {
		if got := locate(objects[2], field); got != want {
			t.Errorf("%q is at %s, want %s", field, got, want)
		}
	}
}

func TestAValueThatYAMLTakesForAKeyOfASecretIsNeverShown(t *testing.T) {
	for _, fields := range []string{
		"stringData: {password:hunter2}", "data: {password=hunter2}", "stringData: {user: a, password hunter2: 1}",
		"stringData: {password:hunter2, password:hunter2}", "password:hunter2: x\ntype: 1",
	} {
		_, err := read("apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n" + fields)
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "Secret a") {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestResultsDoNotDependOnTheNumberOfProcessors(t *testing.T) {
	good, bad := fstest.MapFS{}, fstest.MapFS{}
	var names, problems []string
	for i := range 40 {
		name := fmt.Sprintf("%02d.yaml", i)
		text := configMap(fmt.Sprint("c", i)) + "data:\n  k: " + strings.Repeat("x", 1+i*7919%5000) + "\n"
		good[name], bad[name] = file(text), file(text+"  n: 1\n")
		names, problems = append(names, fmt.Sprint("ConfigMap/c", i)), append(problems, fmt.Sprintf("%s:%d:", name, 1+strings.Count(text, "\n")))
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{1, 8} {
		runtime.GOMAXPROCS(processors)
		objects, err := manifest.ReadFS(good, []string{"."})
		wantObjects(t, objects, err, strings.Join(names, " "))
		_, err = manifest.ReadFS(bad, []string{"."})
		wantProblems(t, err, problems...)
	}
}
