package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/davit-k8s/davit/manifest"
)

func TestProcessSubstitution(t *testing.T) {
	var paths []string
	for _, name := range []string{"a", "b"} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = r.Close() })
		if _, err := w.WriteString(configMap(name)); err != nil || w.Close() != nil {
			t.Fatal("cannot fill the pipe:", err)
		}
		paths = append(paths, fmt.Sprint("/dev/fd/", r.Fd()))
	}
	objects, err := manifest.ReadPaths(paths)
	wantObjects(t, objects, err, "ConfigMap/a ConfigMap/b")
}

func TestPipeInAFolderIsRefusedNotAwaited(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "a.yaml")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := manifest.ReadPaths([]string{filepath.Dir(pipe)})
	wantProblems(t, err, pipe+": not a regular file")
}
