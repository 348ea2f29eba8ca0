package davit_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// runPackages are those on the path of a run, and those that find their way through a wrapper for it.
var runPackages = []string{
	"applier", "internal/declare", "internal/survey", "internal/plan", "internal/execute", "internal/release", "internal/run", "internal/layers", "resources",
}

func sourcesOf(t *testing.T, folder string) (files []*ast.File) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no source: %v", folder, err)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

func importsOf(t *testing.T, folder string) (paths []string) {
	t.Helper()
	for _, file := range sourcesOf(t, folder) {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, path)
		}
	}
	return paths
}

func TestThePlannerCannotSendARequest(t *testing.T) {
	for _, path := range importsOf(t, "internal/plan") {
		if path == "context" || strings.HasPrefix(path, "k8s.io/client-go") {
			t.Errorf("package plan imports %s", path)
		}
	}
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./internal/plan").Output()
	if err != nil {
		t.Fatal(err)
	}
	if slices.Contains(strings.Fields(string(output)), "github.com/davit-k8s/davit/internal/kube") {
		t.Error("package plan depends on package kube")
	}
}

func TestNoTypeOfARunDoesEverything(t *testing.T) {
	const mostMethods = 40
	for _, folder := range runPackages {
		methods := map[string]int{}
		for _, file := range sourcesOf(t, folder) {
			for _, declaration := range file.Decls {
				if function, ok := declaration.(*ast.FuncDecl); ok && function.Recv != nil {
					methods[typeName(function.Recv.List[0].Type)]++
				}
			}
		}
		for name, count := range methods {
			if count > mostMethods {
				t.Errorf("%s.%s has %d methods", folder, name, count)
			}
		}
	}
}

// typeName returns the name in a receiver such as *Object[T].
func typeName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

func TestARunLooksAtNoMemoryAndNoStack(t *testing.T) {
	for _, folder := range runPackages {
		for _, path := range importsOf(t, folder) {
			if path == "unsafe" || path == "weak" {
				t.Errorf("%s imports %s", folder, path)
			}
		}
		for _, file := range sourcesOf(t, folder) {
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.SelectorExpr); ok && typeName(call.X) == "runtime" && strings.HasPrefix(call.Sel.Name, "Caller") {
					t.Errorf("%s calls runtime.%s", folder, call.Sel.Name)
				}
			}
		}
	}
}
