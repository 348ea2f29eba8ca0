package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// compiled is a module's public packages, with a way to import what they import.
type compiled struct {
	*apidiff.Module
	importer types.Importer
}

// listed is what go list says of a package.
type listed struct {
	ImportPath, Name, Export string
	DepOnly                  bool
	Module                   struct{ Path string }
}

func (p listed) isPublic() bool {
	return !p.DepOnly && p.Name != "main" && p.Export != "" && !isInternal(p.ImportPath)
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// load compiles a module. It reads the result with the standard library's
// importer, which always understands the compiler that it came with.
func load(dir string) (compiled, error) {
	packages, err := list(dir)
	if err != nil {
		return compiled{}, err
	}
	c := compiled{&apidiff.Module{}, importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if packages[path].Export == "" {
			return nil, fmt.Errorf("the module no longer imports %s", path)
		}
		return os.Open(packages[path].Export)
	})}
	for path, p := range packages {
		if !p.isPublic() {
			continue
		}
		pkg, err := c.importer.Import(path)
		if err != nil {
			return compiled{}, err
		}
		if pkg.Scope().Len() == 0 { // It is only documentation.
			continue
		}
		c.Path, c.Packages = p.Module.Path, append(c.Packages, pkg)
	}
	return c, nil
}

func list(dir string) (map[string]listed, error) {
	cmd := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Name,Export,DepOnly,Module", "./...")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("compiling %s: %w", dir, err)
	}
	packages := map[string]listed{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages[p.ImportPath] = p
	}
	return packages, nil
}
