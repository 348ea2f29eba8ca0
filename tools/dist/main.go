// Dist builds the archives of a release, and their checksums.
//
//	dist -version VERSION [-source DIR] [-out DIR] OS/ARCH...
//
// The same source, version and Go release give the same bytes.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// release is one run's settings.
type release struct{ version, source, out string }

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "the version, for the names and for 'davit version'")
	flag.StringVar(&r.source, "source", ".", "the checkout")
	flag.StringVar(&r.out, "out", "dist", "the folder to write")
	flag.Parse()
	if err := r.ship(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

var versionPattern = regexp.MustCompile(`^\w[\w.+-]*$`)

func (r release) ship(platforms []string) error {
	if !versionPattern.MatchString(r.version) {
		return fmt.Errorf("the version %q cannot be part of a file's name; set one such as VERSION=v1.2.3", r.version)
	}
	if len(platforms) == 0 {
		return errors.New("name a platform, such as linux/amd64")
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := r.pack(platform)
		if err == nil {
			err = r.write(name, archive)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return r.write("davit_"+r.version+"_checksums.txt", sums)
}

func (r release) write(name string, content []byte) error {
	fmt.Println(name)
	return os.WriteFile(filepath.Join(r.out, name), content, 0o644)
}

// pack returns the name and the content of one platform's archive.
func (r release) pack(platform string) (string, []byte, error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	if goos == "" || goarch == "" {
		return "", nil, errors.New("a platform is written OS/ARCH")
	}
	program, err := r.build(goos, goarch)
	if err != nil {
		return "", nil, err
	}
	base := fmt.Sprintf("davit_%s_%s_%s", r.version, goos, goarch)
	if goos == "windows" {
		archive, err := zipOf("davit.exe", program)
		return base + ".zip", archive, err
	}
	archive, err := tarballOf("davit", program)
	return base + ".tar.gz", archive, err
}

func (r release) build(goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "davit-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "davit")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w -X main.release="+r.version, "-o", path, "./cmd/davit")
	cmd.Dir, cmd.Stderr = r.source, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(path)
}
