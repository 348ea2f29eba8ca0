package embedders_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/davit-k8s/davit/test/story"
)

// One use of reflection that asks for a method by a variable, anywhere in the library, would take the ratio to about 2.
func TestTheLinkerCanPruneAProgramWithABatch(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", folder, "./testdata/batch", "./testdata/clientgo").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	megabytes := func(program string) float64 {
		info, err := os.Stat(filepath.Join(folder, program))
		Must(t, err)
		return float64(info.Size()) / 1e6
	}
	batch, alone := megabytes("batch"), megabytes("clientgo")
	t.Logf("a program with a batch has %.1f MB, and one with client-go alone %.1f MB: %.2f times as much", batch, alone, batch/alone)
	if batch > 1.5*alone {
		t.Error("that is more than 1.5 times")
	}
}
