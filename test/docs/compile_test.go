package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// compile builds the code of all the pages in one run.
func compile(t *testing.T, pages []page) error {
	t.Helper()
	dir := newModule(t)
	for i, p := range pages {
		sources, err := p.sources()
		if err != nil {
			return err
		}
		for j, source := range sources {
			folder := filepath.Join(dir, fmt.Sprintf("page%d_%d", i, j))
			must(t, os.Mkdir(folder, 0o755))
			must(t, os.WriteFile(filepath.Join(folder, "code.go"), []byte(source), 0o644))
		}
	}
	return goIn(dir, "build", "-gcflags=-e", "-o", os.DevNull, "./...")
}

// newModule returns the folder of an embedder's module, which requires the checkout and what that requires.
func newModule(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(checkout(t), name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	must(t, goIn(dir, "mod", "edit", "-module=manual.example", "-require="+davit+"@v0.0.0", "-replace="+davit+"="+checkout(t)))
	return dir
}

func goIn(dir string, args ...string) error {
	_, err := goOutput(dir, args...)
	return err
}

func goOutput(dir string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, out)
	}
	return string(out), nil
}
