package controlplane

import (
	"embed"
	"os"
	"path/filepath"
)

// programsModule is the Go module that builds the control plane's programs. Its files end in .txt,
// because Go leaves a folder with a go.mod out of the copy of davit that an embedder downloads.
//
//go:embed programs
var programsModule embed.FS

// writeProgramsModule writes that module to dir, under the names that Go expects.
func writeProgramsModule(dir string) error {
	for stored, name := range map[string]string{"go.mod.txt": "go.mod", "go.sum.txt": "go.sum", "etcd.go.txt": "etcd/main.go"} {
		content, err := programsModule.ReadFile("programs/" + stored)
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
