package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/internal/controlplane"
)

var sourceDir = sync.OnceValues(func() (string, error) {
	return controlplane.SourceDir(context.Background())
})

// BuildDavit builds the command, once per process, and returns its path: bin/davit in the checkout.
// Go leaves that file alone while it is up to date, so later test packages do not link it again.
//
// Go's test cache does not know that a test depends on the command's source. Use -count=1.
func BuildDavit() (string, error) {
	return buildDavit()
}

var buildDavit = sync.OnceValues(func() (string, error) {
	root, err := sourceDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "davit")
	return path, controlplane.WithLock(context.Background(), "davit", func() error {
		cmd := exec.Command("go", "build", "-o", path, "./cmd/davit")
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building davit: %w\n%s", err, out)
		}
		return nil
	})
})

// Apps returns a path under ../shared/apps, such as Apps(t, "flannel", "old"). Those applications are
// other people's work and not part of the repository, so it skips the test where the folder is absent.
func Apps(t testing.TB, elements ...string) string {
	t.Helper()
	root, err := sourceDir()
	must(t, err)
	apps := filepath.Join(root, "..", "shared", "apps")
	if _, err := os.Stat(apps); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("this test reads third-party applications from %s, which does not exist", apps)
	}
	return filepath.Join(append([]string{apps}, elements...)...)
}
