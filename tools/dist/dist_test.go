package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
)

var program = bytes.Repeat([]byte("\x00machine code\r\n"), 1000)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectProgram(t *testing.T, info fs.FileInfo, content io.Reader, name string) {
	t.Helper()
	got, err := io.ReadAll(content)
	must(t, err)
	if info.Name() != name || info.Mode() != 0o755 || !bytes.Equal(got, program) {
		t.Errorf("got %s, %v, of %d bytes; want the program as %s, executable", info.Name(), info.Mode(), len(got), name)
	}
}

func TestAZipHoldsTheProgramCompressed(t *testing.T) {
	packed, err := zipOf("davit.exe", program)
	must(t, err)
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	must(t, err)
	if len(archive.File) != 1 || len(packed) >= len(program) {
		t.Fatalf("got %d files in %d bytes", len(archive.File), len(packed))
	}
	content, err := archive.File[0].Open()
	must(t, err)
	expectProgram(t, archive.File[0].FileInfo(), content, "davit.exe")
}

func TestATarballHoldsTheProgram(t *testing.T) {
	packed, err := tarballOf("davit", program)
	must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	archive := tar.NewReader(unzipped)
	header, err := archive.Next()
	must(t, err)
	expectProgram(t, header.FileInfo(), archive, "davit")
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("after the program: %v, want the end", err)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, c := range []struct{ version, platforms, want string }{
		{"", "linux/amd64", "VERSION="},
		{"release/1", "linux/amd64", "VERSION="},
		{"v1", "", "name a platform"},
		{"v1", "linux", "OS/ARCH"},
	} {
		err := release{version: c.version, out: t.TempDir()}.ship(strings.Fields(c.platforms))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("version %q for %q: got %v, want %q in it", c.version, c.platforms, err, c.want)
		}
	}
}
