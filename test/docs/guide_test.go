package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/controlplane"
)

var savedAs = regexp.MustCompile("^Save this as `([^`]+)`")

func guidePath(t *testing.T) string {
	t.Helper()
	return filepath.Join(checkout(t), "docs", "guide.md")
}

// TestTheGuideRuns saves each block of the guide under the name that the guide gives it, and runs the guide's test, which boots a
// control plane. The module requires the checkout, in place of the guide's "go get", and nothing is downloaded.
func TestTheGuideRuns(t *testing.T) {
	guide, err := readPage(guidePath(t))
	must(t, err)
	var names []string
	for _, line := range guide.prose {
		if match := savedAs.FindStringSubmatch(line.content); match != nil {
			names = append(names, match[1])
		}
	}
	if len(names) != len(guide.blocks) {
		t.Fatalf("the guide names the files %q, and has %d blocks", names, len(guide.blocks))
	}
	dir := newModule(t)
	programs, err := controlplane.Install(t.Context())
	must(t, err)
	t.Setenv(controlplane.ProgramsVariable, programs)
	t.Setenv("GOPROXY", "off")
	for i, name := range names {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(guide.placed(guide.blocks[i])), 0o644))
	}

	out, err := goOutput(dir, "test", "-v", "-count=1")

	must(t, err)
	for _, want := range []string{"--- PASS: TestRelease", "shop:v3"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}
