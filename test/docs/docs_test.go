// Package docs_test compiles the Go blocks of README.md, CHANGELOG.md and docs/*.md, and follows their relative links.
//
// The blocks are built as a module outside the checkout that has only davit's own dependencies.
// Those of docs/guide.md are the files of one package, and are run too. Any other block fenced as go is one of these:
//
//   - A whole file, if it has a package clause. It is compiled as it stands, on its own.
//   - Declarations, if it declares a function, a method or a type. The whole page can use them.
//   - Statements, otherwise. They are put in a function that returns an error. They see the variables
//     of the page's earlier statements, may declare those again, and need not use what they declare.
//
// Declarations and statements name no imports: the packages in knownImports are there. So are the
// variables in preamble, such as ctx, client, t and err, unless the block declares its own.
package docs_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)
	return root
}

func manual(t *testing.T) []page {
	t.Helper()
	var pages []page
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(checkout(t), pattern))
		must(t, err)
		for _, path := range paths {
			p, err := readPage(path)
			must(t, err)
			pages = append(pages, p)
		}
	}
	if len(pages) == 0 {
		t.Fatal("found no pages")
	}
	return pages
}

func TestTheCodeCompiles(t *testing.T) {
	isGuide := func(p page) bool { return p.path == guidePath(t) }
	if err := compile(t, slices.DeleteFunc(manual(t), isGuide)); err != nil {
		t.Error(err)
	}
}

func TestTheLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, err := range p.brokenLinks() {
			t.Error(err)
		}
	}
}

// sample writes a page, in which ' stands for a backtick.
func sample(t *testing.T, dir, name string, lines ...string) page {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(strings.ReplaceAll(strings.Join(lines, "\n"), "'", "`")), 0o644))
	p, err := readPage(path)
	must(t, err)
	return p
}

func TestAFaultInEachSortOfBlockIsPlaced(t *testing.T) {
	err := compile(t, []page{sample(t, t.TempDir(), "bad.md",
		"'''go", "queue := applier.New()", "'''",
		"'''go", "queue.Flush()", "'''",
		"'''go", "func f() { resources.Gone() }", "'''",
		"'''go", "package whole", "var _ = applier.New", "'''",
		"'''sh", "not go", "'''",
	)})
	if err == nil {
		t.Fatal("it compiled")
	}
	for _, want := range []string{"bad.md:5: queue.Flush undefined", "bad.md:8: undefined: resources.Gone", "bad.md:12: undefined: applier"} {
		if !strings.Contains(err.Error(), want) || strings.Count(err.Error(), "bad.md:") != 3 {
			t.Errorf("want three faults, with %q, in:\n%v", want, err)
		}
	}
}

func TestOnlyBrokenLinksAreReported(t *testing.T) {
	dir := t.TempDir()
	sample(t, dir, "other.md", "# Waits, and 'Run'", "## Limits", "## Limits", "'''sh", "# Comment", "'''")
	p := sample(t, dir, "page.md",
		"# Top",
		"[a](other.md) [b](other.md#waits-and-run) [c](other.md#limits-1) [d](#top) [e](.) [f](https://host.example/x) 'New[T](in)'",
		"[g](absent.md)",
		"[h](other.md#comment)",
		"[i]: #bottom",
	)
	var got []string
	for _, err := range p.brokenLinks() {
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), p.path), " ")
		got = append(got, place)
	}
	if strings.Join(got, " ") != ":3: :4: :5:" {
		t.Errorf("got %v, want lines 3, 4 and 5", p.brokenLinks())
	}
}
