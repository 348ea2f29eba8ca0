package manifest_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/juju/errors"

	"github.com/davit-k8s/davit/manifest"
	"github.com/davit-k8s/davit/resources"
)

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func link(to string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(to), Mode: fs.ModeSymlink} }

type readFunc func(paths []string, opts ...manifest.Option) ([]resources.Resource, error)

// onBothTrees runs test with the files in a folder and in an fs.FS.
func onBothTrees(t *testing.T, files fstest.MapFS, test func(*testing.T, readFunc)) {
	t.Run("ReadFS", func(t *testing.T) {
		test(t, func(paths []string, opts ...manifest.Option) ([]resources.Resource, error) {
			return manifest.ReadFS(files, paths, opts...)
		})
	})
	t.Run("ReadPaths", func(t *testing.T) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
		t.Chdir(dir)
		test(t, manifest.ReadPaths)
	})
}

func TestFolders(t *testing.T) {
	onBothTrees(t, fstest.MapFS{
		"app/a.YAML":        file(configMap("a")),
		"app/b.yaml/b.yml":  file(configMap("b")),
		"app/c.Json":        file(configMap("c")),
		"app/d.txt":         file(configMap("d")),
		"app/._a.YAML":      file("\x00\x05\x16\x07"),
		"app/.#a.YAML":      link("nobody@nowhere"),
		"app/dangling":      link("nowhere"),
		"top/nested/e.yaml": file(configMap("e")),
	}, func(t *testing.T, read readFunc) {
		objects, err := read([]string{"app"})
		wantObjects(t, objects, err, "ConfigMap/a ConfigMap/c")
		objects, err = read([]string{"./app/"}, manifest.Recursive(true))
		wantObjects(t, objects, err, "ConfigMap/a ConfigMap/b ConfigMap/c")
		objects, err = read([]string{"app/d.txt", "app/c.Json", "app"})
		wantObjects(t, objects, err, "ConfigMap/d ConfigMap/c ConfigMap/a")
		if _, err = read([]string{"top"}); !errors.Is(err, manifest.ErrNoObjects) || !strings.Contains(err.Error(), "subfolders") {
			t.Errorf("got %v, want a hint at subfolders", err)
		}
	})
}

func TestMountedConfigMap(t *testing.T) {
	onBothTrees(t, fstest.MapFS{
		"..2026_01/a.yaml":     file(configMap("stale")),
		"..2026_02/a.yaml":     file(configMap("a")),
		"..2026_02/sub/b.yaml": file(configMap("b")),
		"..data":               link("..2026_02"),
		"a.yaml":               link("..data/a.yaml"),
		"sub":                  link("..data/sub"),
	}, func(t *testing.T, read readFunc) {
		objects, err := read([]string{"."}, manifest.Recursive(true))
		wantObjects(t, objects, err, "ConfigMap/a ConfigMap/b")
	})
}

func TestLinksNeitherLoopNorRepeat(t *testing.T) {
	onBothTrees(t, fstest.MapFS{
		"a.yaml":   file(configMap("''")),
		"b.yaml":   link("a.yaml"),
		"self":     link("."),
		"sub/back": link(".."),
	}, func(t *testing.T, read readFunc) {
		_, err := read([]string{".", "b.yaml", "sub"}, manifest.Recursive(true))
		wantProblems(t, err, "a.yaml:3: ConfigMap: metadata.name: required")
	})
}

func TestProblemsOfAllFilesAreListed(t *testing.T) {
	onBothTrees(t, fstest.MapFS{
		"Chart.yaml":         file("apiVersion: v2\nname: shop\n"),
		"a.yaml":             file(configMap("a")),
		"b.yaml":             link("nowhere"),
		"c.yaml":             file(configMap("a") + "data: {k: v}\n"),
		"kustomization.yaml": file("resources: [a.yaml]\n"),
	}, func(t *testing.T, read readFunc) {
		_, err := read([]string{"."})
		wantProblems(t, err,
			"Chart.yaml:1: this looks like part of a Helm chart",
			"b.yaml: ",
			"c.yaml:1: ConfigMap a: declared twice with different content, first at a.yaml:1",
			"kustomization.yaml:1: this is a kustomization",
		)
		if !errors.Is(err, errors.NotFound) {
			t.Error("the dangling link is not NotFound")
		}
	})
}

func TestMissingPath(t *testing.T) {
	onBothTrees(t, fstest.MapFS{"a.yaml": file(configMap("a"))}, func(t *testing.T, read readFunc) {
		for _, path := range []string{"absent.yaml", "", "-", "https://127.0.0.1:1/a.yaml"} {
			_, err := read([]string{path})
			if !errors.Is(err, errors.NotFound) || errors.Is(err, errors.NotValid) || errors.Is(err, manifest.ErrNoObjects) {
				t.Errorf("%q: got %v, want only NotFound", path, err)
			}
		}
	})
}

func TestStdinAmongPaths(t *testing.T) {
	paths := []string{filepath.Join("testdata", "app", "web.json"), "-", "-"}
	objects, err := manifest.ReadPaths(paths, manifest.Stdin(strings.NewReader(configMap("a"))))
	wantObjects(t, objects, err, "Service/web ConfigMap/a")
}

func TestFailedReadKeepsItsCause(t *testing.T) {
	_, err := manifest.Read("f.yaml", iotest.TimeoutReader(strings.NewReader(configMap("a"))))
	wantProblems(t, err, "f.yaml: timeout")
	if !errors.Is(err, iotest.ErrTimeout) {
		t.Error("the cause is lost")
	}
}

func TestOptionsAreComparable(t *testing.T) {
	given := map[manifest.Option]bool{manifest.Recursive(true): true, manifest.Stdin(os.Stdin): true}
	if !given[manifest.Recursive(true)] || !given[manifest.Stdin(os.Stdin)] || given[manifest.Stdin(nil)] {
		t.Error("options do not compare by value")
	}
}
