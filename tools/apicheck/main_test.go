package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const library = `package lib

import "io"

const Limit, Share = 10, 0.25

type Option interface{ apply(*settings) }

type settings struct{ quiet bool }

type Quiet bool

func (q Quiet) apply(s *settings) { s.quiet = bool(q) }

type Box[T io.Reader] struct {
	Value T
	count int
}

func (b *Box[T]) Get() T { return b.Value }

type Key struct {
	Name   string
	hidden int
}

type Runner interface{ Run() error }

func Wrap[T io.Reader](in T, opts ...Option) *Box[T] { return nil }

func Old() {}
`

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func recordedModule(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "go.mod", "module example.test/m\n\ngo 1.26\n")
	write(t, dir, "lib/lib.go", library)
	write(t, dir, "internal/secret/secret.go", "package secret\n\ntype T int\n")
	if err := record(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestChanges(t *testing.T) {
	for name, c := range map[string]struct {
		from, to string
		want     error
		mentions string
	}{
		"a new unexported name":       {"func Old() {}", "func Old() {}\nfunc helper() {}", nil, ""},
		"a renamed unexported method": {"apply(", "set(", nil, ""},
		"a removed function":          {"func Old() {}", "", errIncompatible, "Old: removed"},
		"a changed signature":         {"func Old()", "func Old(int)", errIncompatible, "Old: changed"},
		"a changed constant":          {"0.25", "0.5", errIncompatible, "Share"},
		"a removed generic method":    {"Get() T", "get() T", errIncompatible, "Get"},
		"a grown interface":           {"Run() error", "Run() error; Stop()", errIncompatible, "Stop"},
		"a type that is no option":    {"(q Quiet) apply", "(q Quiet) other", errIncompatible, "Quiet: no longer implements"},
		"a lost comparison":           {"hidden int", "hidden []int", errIncompatible, "comparable"},
		"a new function":              {"func Old() {}", "func Old() {}\nfunc New() {}", errUnrecorded, "New: added"},
		"a new field":                 {"hidden int", "hidden, More int", errUnrecorded, "Key.More: added"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := recordedModule(t)
			write(t, dir, "lib/lib.go", strings.ReplaceAll(library, c.from, c.to))
			var out strings.Builder
			if err := check(dir, &out); !errors.Is(err, c.want) || !strings.Contains(out.String(), c.mentions) {
				t.Errorf("got %v, want %v and %q in:\n%s", err, c.want, c.mentions, &out)
			}
		})
	}
}

func TestAMovedPackageIsIncompatibleUntilRecorded(t *testing.T) {
	dir := recordedModule(t)
	if err := os.Rename(filepath.Join(dir, "lib"), filepath.Join(dir, "other")); err != nil {
		t.Fatal(err)
	}
	if err := check(dir, t.Output()); !errors.Is(err, errIncompatible) {
		t.Errorf("got %v, want %v", err, errIncompatible)
	}
	if err := errors.Join(record(dir), check(dir, t.Output())); err != nil {
		t.Error(err)
	}
}

func TestAnInternalTypeInTheAPIIsNotRecorded(t *testing.T) {
	dir := recordedModule(t)
	write(t, dir, "lib/leak.go", "package lib\n\nimport \"example.test/m/internal/secret\"\n\nvar Leak secret.T\n")
	if err := record(dir); err == nil || !strings.Contains(err.Error(), "internal/secret") {
		t.Errorf("got %v, want the internal package named", err)
	}
}
