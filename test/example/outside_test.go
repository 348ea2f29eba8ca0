package example_test

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/test/story"
)

const davitModule = "github.com/davit-k8s/davit"

// unreleased is the version under which the checkout is served. No other run has it.
var unreleased = "v0.0.0-test" + strings.ToLower(rand.Text())

// TestAModuleWithNoReplaceUsesDavittest downloads the checkout as a released module, which lacks every folder
// that has a go.mod of its own.
func TestAModuleWithNoReplaceUsesDavittest(t *testing.T) {
	t.Parallel()
	checkout, proxy, embedder := os.DirFS("../.."), t.TempDir(), t.TempDir()
	goMod, err := fs.ReadFile(checkout, "go.mod")
	story.Must(t, err)
	versions := filepath.Join(proxy, davitModule, "@v")
	write(t, filepath.Join(versions, unreleased+".mod"), goMod)
	write(t, filepath.Join(versions, unreleased+".info"), []byte(`{"Version": "`+unreleased+`"}`))
	write(t, filepath.Join(versions, unreleased+".zip"), moduleZip(t, checkout))
	for name, source := range map[string]string{"go.mod": "go.mod", "go.sum": "go.sum", "embedder_test.go": "test/example/testdata/embedder_test.go"} {
		content, err := fs.ReadFile(checkout, source)
		story.Must(t, err)
		write(t, filepath.Join(embedder, name), content)
	}
	removeDownloadAtEnd(t)
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = embedder
		cmd.Env = append(os.Environ(), "GOWORK=off", "GOSUMDB=off", "GOFLAGS=-mod=mod -modcacherw", "GOPROXY=file://"+proxy)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
		return string(out)
	}
	run("mod", "edit", "-module=embedder.example", "-require="+davitModule+"@"+unreleased)

	out := run("test", "-count=1", "-v", ".")

	for _, want := range []string{"PASS: TestOnTheFake", "PASS: TestOnTheControlPlane"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

// removeDownloadAtEnd cleans up after the test in the user's module cache. With a cache
// of its own, Go would compile client-go again, which takes minutes.
func removeDownloadAtEnd(t *testing.T) {
	t.Helper()
	out, err := exec.Command("go", "env", "GOMODCACHE").Output()
	story.Must(t, err)
	cache := strings.TrimSpace(string(out))
	versions := filepath.Join(cache, "cache", "download", davitModule, "@v")
	t.Cleanup(func() {
		downloads, err := filepath.Glob(filepath.Join(versions, unreleased+".*"))
		story.Must(t, err)
		for _, name := range append(downloads, filepath.Join(versions, "list"), filepath.Join(cache, davitModule+"@"+unreleased)) {
			story.Must(t, os.RemoveAll(name))
		}
	})
}

func write(t *testing.T, name string, content []byte) {
	t.Helper()
	story.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	story.Must(t, os.WriteFile(name, content, 0o644))
}

func moduleZip(t *testing.T, checkout fs.FS) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	story.Must(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, noModule := fs.Stat(checkout, path.Join(name, "go.mod"))
			if noModule == nil || slices.Contains([]string{".git", "bin", "dist"}, name) {
				return fs.SkipDir
			}
			return nil
		}
		content, err := fs.ReadFile(checkout, name)
		if err != nil {
			return err
		}
		file, err := archive.Create(davitModule + "@" + unreleased + "/" + name)
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	}))
	story.Must(t, archive.Close())
	return packed.Bytes()
}
