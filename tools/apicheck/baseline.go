package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/exp/apidiff"
)

// header starts each file of a baseline, and is followed by its import path.
const header = "// Recorded by 'make api'. Do not edit. The public API of "

func baselineFiles(dir string) ([]string, error) {
	return filepath.Glob(filepath.Join(dir, "api", "*.txt"))
}

// writeBaseline replaces the baseline, unless a package cannot be recorded.
func writeBaseline(dir string, module *apidiff.Module) error {
	files := map[string][]byte{}
	for _, pkg := range module.Packages {
		source, err := declarations(pkg)
		if err != nil {
			return fmt.Errorf("%s: %w", pkg.Path(), err)
		}
		name := strings.ReplaceAll(strings.TrimPrefix(pkg.Path(), module.Path+"/"), "/", ".") + ".txt"
		files[name] = append([]byte(header+pkg.Path()+"\n\n"), source...)
	}
	if err := clearBaseline(dir); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, "api", name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func clearBaseline(dir string) error {
	old, err := baselineFiles(dir)
	if err != nil {
		return err
	}
	for _, path := range old {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.MkdirAll(filepath.Join(dir, "api"), 0o755)
}

// baseline imports a recorded package from its file, and any other as it is today.
type baseline struct {
	positions *token.FileSet
	files     map[string]*ast.File
	checked   map[string]*types.Package
	others    types.Importer
}

func readBaseline(dir, modulePath string, others types.Importer) (*apidiff.Module, error) {
	b := &baseline{token.NewFileSet(), map[string]*ast.File{}, map[string]*types.Package{}, others}
	paths, err := baselineFiles(dir)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if err := b.parse(path); err != nil {
			return nil, err
		}
	}
	module := &apidiff.Module{Path: modulePath}
	for path := range b.files {
		pkg, err := b.Import(path)
		if err != nil {
			return nil, err
		}
		module.Packages = append(module.Packages, pkg)
	}
	return module, nil
}

func (b *baseline) parse(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	first, _, _ := strings.Cut(string(source), "\n")
	importPath, ok := strings.CutPrefix(strings.TrimSpace(first), header)
	if !ok {
		return fmt.Errorf("%s does not start with the name of a package", path)
	}
	b.files[importPath], err = parser.ParseFile(b.positions, path, source, parser.SkipObjectResolution)
	return err
}

// Import implements types.Importer.
func (b *baseline) Import(path string) (pkg *types.Package, err error) {
	if b.files[path] == nil {
		return b.others.Import(path)
	}
	if b.checked[path] == nil {
		config := types.Config{Importer: b, IgnoreFuncBodies: true}
		b.checked[path], err = config.Check(path, b.positions, []*ast.File{b.files[path]}, nil)
	}
	return b.checked[path], err
}
