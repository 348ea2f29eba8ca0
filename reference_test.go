package davit_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/davittest"
	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/internal/revision"
)

// This file and reference_options_test.go check what go doc shows of the public packages.

var publicPackages = []string{"applier", "davittest", "events", "manifest", "mocks", "resources", "rollout", "status"}

// referenceOf returns the documentation of a package, with its examples.
func referenceOf(t *testing.T, folder string, mode doc.Mode) *doc.Package {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	must(t, err)
	positions, files := token.NewFileSet(), make([]*ast.File, len(paths))
	for i, path := range paths {
		files[i], err = parser.ParseFile(positions, path, nil, parser.ParseComments)
		must(t, err)
	}
	reference, err := doc.NewFromFiles(positions, files, folder, mode)
	must(t, err)
	return reference
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// functionsOf returns the exported functions of a package, also those that go doc lists under the type that they return.
func functionsOf(reference *doc.Package) []*doc.Func {
	functions := slices.Clone(reference.Funcs)
	for _, t := range reference.Types {
		functions = append(functions, t.Funcs...)
	}
	return slices.DeleteFunc(functions, func(f *doc.Func) bool { return !token.IsExported(f.Name) })
}

func TestEachEntryPointHasARunnableExample(t *testing.T) {
	needControlPlane := []string{"davittest.Start", "davittest.Boot", "resources.NewCachedClient"}
	likeResolveApply := []string{"resources.ResolveDelete", "resources.ResolveEvents", "resources.ResolveGet", "resources.ResolveStatus"}
	for _, folder := range publicPackages {
		for _, function := range functionsOf(referenceOf(t, folder, 0)) {
			name := folder + "." + function.Name
			isEnough := func(e *doc.Example) bool { return e.Output != "" || slices.Contains(needControlPlane, name) }
			if optionMadeBy(function) == "" && !slices.Contains(likeResolveApply, name) && !slices.ContainsFunc(function.Examples, isEnough) {
				t.Errorf("%s has no example with an output", name)
			}
		}
	}
}

func TestEachPackageSaysWhereToStart(t *testing.T) {
	overview := referenceOf(t, ".", 0).Doc
	for _, folder := range publicPackages {
		if !strings.Contains(referenceOf(t, folder, 0).Doc, "\nStart with [") {
			t.Errorf("the comment of package %s does not say where to start", folder)
		}
		if !strings.Contains(overview, "/davit/"+folder+"]") {
			t.Errorf("the overview has no link to package %s", folder)
		}
	}
}

func TestTheReferenceShowsNothingInternal(t *testing.T) {
	for _, folder := range publicPackages {
		for _, file := range sourcesOf(t, folder) {
			var internal []string
			for _, spec := range file.Imports {
				if imported, _ := strconv.Unquote(spec.Path.Value); strings.Contains(imported, "/internal/") && spec.Name != nil {
					internal = append(internal, spec.Name.Name)
				} else if strings.Contains(imported, "/internal/") {
					internal = append(internal, path.Base(imported))
				}
			}
			file.Decls = slices.DeleteFunc(file.Decls, isOfUnexportedType)
			ast.FileExports(file)
			ast.Inspect(file, func(node ast.Node) bool {
				if name, ok := node.(*ast.SelectorExpr); ok && slices.Contains(internal, typeName(name.X)) {
					t.Errorf("package %s shows %s.%s", folder, typeName(name.X), name.Sel.Name)
				}
				_, isBody := node.(*ast.BlockStmt)
				return !isBody
			})
		}
	}
}

func isOfUnexportedType(declaration ast.Decl) bool {
	method, ok := declaration.(*ast.FuncDecl)
	return ok && method.Recv != nil && !token.IsExported(typeName(method.Recv.List[0].Type))
}

// The public constants are spelled out, so that the reference shows their values.
func TestThePublicConstantsAreThoseInUse(t *testing.T) {
	for _, pair := range [][2]string{
		{string(applier.Skipped), execute.Skipped}, {string(applier.Failed), execute.Failed}, {string(applier.Undone), execute.Undone},
		{string(applier.Kept), execute.Kept}, {string(applier.Disowned), execute.Disowned}, {string(applier.Waiting), execute.Waiting},
		{string(applier.OutcomeRunning), string(revision.Running)}, {string(applier.OutcomeSucceeded), string(revision.Succeeded)},
		{string(applier.OutcomeUndone), string(revision.Undone)}, {string(applier.OutcomeFailed), string(revision.Failed)},
		{string(applier.OutcomeInterrupted), string(revision.Interrupted)},
		{strconv.Itoa(applier.CurrentRevision), strconv.Itoa(revision.CurrentNumber)},
		{string(applier.ErrInProgress), string(errkind.ErrInProgress)},
		{string(davittest.ImageMissing), string(nodes.Missing)}, {string(davittest.Crash), string(nodes.Crash)},
		{string(davittest.OutOfMemory), string(nodes.OOM)}, {string(davittest.Unready), string(nodes.Unready)},
		{string(davittest.NoNetwork), string(nodes.NoNetwork)}, {string(davittest.Hold), string(nodes.Hold)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("the public constant %q is %q inside", pair[0], pair[1])
		}
	}
}
