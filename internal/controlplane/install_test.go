package controlplane

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestChooseRelease(t *testing.T) {
	for _, test := range []struct {
		minor      string
		micromamba bool
		want       release
	}{
		{"", true, release{"1.34.3", true}},
		{"", false, release{builtVersion, false}},
		{"1.29", true, release{"1.29.4", true}},
		{"1.37", true, release{builtVersion, false}},
	} {
		if got, err := chooseRelease(test.minor, test.micromamba); got != test.want || err != nil {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
	if _, err := chooseRelease("1.2", true); err == nil {
		t.Error("an unknown version was accepted")
	}
}

func TestBuiltVersionIsThatOfTheModule(t *testing.T) {
	dir := t.TempDir()
	must(t, writeProgramsModule(dir))
	if !exists(filepath.Join(dir, "go.sum")) || !exists(filepath.Join(dir, "etcd", "main.go")) {
		t.Error("the module lacks its sums or etcd's source")
	}
	module, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	must(t, err)
	if !strings.Contains(string(module), "k8s.io/kubernetes v"+builtVersion) {
		t.Errorf("programs/go.mod.txt does not require Kubernetes %s", builtVersion)
	}
}

func TestProvidedFolderMustHoldEveryProgram(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(ProgramsVariable, dir)
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if _, err := Install(t.Context()); err == nil || !strings.HasSuffix(err.Error(), name) {
			t.Errorf("without %s: got %v", name, err)
		}
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o700))
	}
	if got, err := Install(t.Context()); got != dir || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCacheEntryIsFilledOnceAndWhole(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	broken := errors.New("cut off")
	if _, err := cached(t.Context(), "entry", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o700), broken)
	}); !errors.Is(err, broken) {
		t.Fatalf("got %v, want the failure of the fill", err)
	}

	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := cached(t.Context(), "entry", func(dir string) error {
				fills.Add(1)
				return os.MkdirAll(filepath.Join(dir, "whole"), 0o700)
			})
			if err != nil || !exists(filepath.Join(dir, "whole")) || exists(filepath.Join(dir, "half")) {
				t.Errorf("%s is not whole: %v", dir, err)
			}
		})
	}
	callers.Wait()
	if fills.Load() != 1 {
		t.Errorf("it was filled %d times", fills.Load())
	}
}
