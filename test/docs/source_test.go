package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strings"
)

const davit = "github.com/davit-k8s/davit"

// preamble declares the variables that a page may use without introducing them.
const preamble = `
var (
	ctx     context.Context
	config  *rest.Config
	client  kubernetes.Interface
	logger  *slog.Logger
	t       *testing.T
	err     error
	id      resources.ID
	ds      *resources.DaemonSet
	objects []resources.Resource
)
`

// knownImports has the packages that a page may use, by the name that it must use.
var knownImports = map[string]string{
	"context": "context", "errors": "errors", "fmt": "fmt", "log": "log", "maps": "maps", "os": "os",
	"slices": "slices", "slog": "log/slog", "strings": "strings", "testing": "testing", "time": "time",
	"synctest": "testing/synctest",

	"applier": davit + "/applier", "events": davit + "/events", "manifest": davit + "/manifest", "mocks": davit + "/mocks",
	"davittest": davit + "/davittest", "resources": davit + "/resources", "rollout": davit + "/rollout", "status": davit + "/status",

	"gomock":     "go.uber.org/mock/gomock",
	"jujuerrors": "github.com/juju/errors",
	"testclock":  "github.com/juju/clock/testclock",

	"apierrors":    "k8s.io/apimachinery/pkg/api/errors",
	"appsv1":       "k8s.io/api/apps/v1",
	"batchv1":      "k8s.io/api/batch/v1",
	"clientcmd":    "k8s.io/client-go/tools/clientcmd",
	"corev1":       "k8s.io/api/core/v1",
	"fake":         "k8s.io/client-go/kubernetes/fake",
	"intstr":       "k8s.io/apimachinery/pkg/util/intstr",
	"k8stesting":   "k8s.io/client-go/testing",
	"kubernetes":   "k8s.io/client-go/kubernetes",
	"metav1":       "k8s.io/apimachinery/pkg/apis/meta/v1",
	"rbacv1":       "k8s.io/api/rbac/v1",
	"resource":     "k8s.io/apimachinery/pkg/api/resource",
	"rest":         "k8s.io/client-go/rest",
	"runtime":      "k8s.io/apimachinery/pkg/runtime",
	"unstructured": "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured",
}

var (
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
	declaration   = regexp.MustCompile(`(?m)^(func|type) `)
)

// placed returns a block after a directive that makes the compiler name the page and its line.
func (p page) placed(block text) string {
	return fmt.Sprintf("//line %s:%d\n%s", p.path, block.line, block.content)
}

// sources returns the page's code as Go files, each a package of its own.
func (p page) sources() ([]string, error) {
	var files []string
	var declarations, statements, closers string
	for _, block := range p.blocks {
		code := p.placed(block)
		switch {
		case packageClause.MatchString(code):
			files = append(files, code)
		case declaration.MatchString(code):
			declarations += code
		default:
			uses, err := useVariables(code)
			if err != nil {
				return nil, err
			}
			statements, closers = statements+"{\n"+code+uses, closers+"}\n"
		}
	}
	if declarations+statements == "" {
		return files, nil
	}
	file, err := withImports(preamble + declarations + "func _() error {\n" + statements + closers + "return nil\n}\n")
	return append(files, file), err
}

// useVariables returns a use of each variable that the statements declare at their top level.
func useVariables(statements string) (string, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p\nfunc _() {\n"+statements+"}", parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	var uses string
	for _, statement := range file.Decls[0].(*ast.FuncDecl).Body.List {
		for _, name := range declaredBy(statement) {
			if name.Name != "_" {
				uses += "_ = " + name.Name + "\n"
			}
		}
	}
	return uses, nil
}

func declaredBy(statement ast.Stmt) []*ast.Ident {
	var names []*ast.Ident
	switch s := statement.(type) {
	case *ast.AssignStmt:
		for _, target := range s.Lhs {
			if name, ok := target.(*ast.Ident); ok {
				names = append(names, name)
			}
		}
	case *ast.DeclStmt:
		for _, spec := range s.Decl.(*ast.GenDecl).Specs {
			if value, ok := spec.(*ast.ValueSpec); ok {
				names = append(names, value.Names...)
			}
		}
	}
	return names
}

// withImports makes a file of declarations, and imports the known packages that no variable hides.
func withImports(declarations string) (string, error) {
	const clause = "package page\n"
	file, err := parser.ParseFile(token.NewFileSet(), "", clause+declarations, 0)
	if err != nil {
		return "", err
	}
	var imports string
	for _, name := range file.Unresolved {
		if line := fmt.Sprintf("import %s %q\n", name.Name, knownImports[name.Name]); knownImports[name.Name] != "" && !strings.Contains(imports, line) {
			imports += line
		}
	}
	return clause + imports + declarations, nil
}
