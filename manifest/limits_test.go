package manifest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/manifest"
)

const (
	mib    = 1 << 20
	widget = "apiVersion: x.io/v1\nkind: Widget\nmetadata: {name: a}\n"
)

// excess is an input that is past a limit.
type excess struct {
	name, limit string
	text        func() string
	slow        bool // left to the benchmark, as the race detector makes it take seconds
}

// laughs returns levels of lists, each of nine aliases of the one before.
func laughs(levels int) string {
	text := "l0: &l0 {a: b}\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	return text
}

// aliased returns objects that each repeat their labels through some aliases.
func aliased(count, aliases int) string {
	return strings.ReplaceAll(workloads(count), "\n  labels:\n    app: shop\n", "\n  labels: &l\n    app: shop\nx: ["+strings.Repeat("*l,", aliases)+"]\n")
}

// hiddenNesting closes each of its brackets in a string.
var hiddenNesting = strings.Repeat(`["]", `, 300) + "a" + strings.Repeat("]", 300)

// manyKeys returns an object with 290,000 keys in one mapping, each with a number.
func manyKeys(head string) string {
	var text strings.Builder
	text.WriteString(head)
	for i := range 290_000 {
		fmt.Fprintf(&text, "  k%d: 1\n", i)
	}
	return text.String()
}

func excesses() []excess {
	repeat := strings.Repeat
	return []excess{
		{"input size", "64 MiB", func() string { return repeat("#", 64*mib+1) }, false},
		{"document size", "16 MiB", func() string { return "a: " + repeat("x", 16*mib) }, false},
		{"document size in UTF-16", "16 MiB", func() string { return "\xFF\xFE" + repeat("\x2D\x4E", 32*mib-1) }, true},
		{"empty lines", "16 MiB", func() string { return repeat("\n", 64*mib-1) + "a" }, true},
		{"tiny documents", "200000 documents", func() string { return repeat("a\n---\n", 200_001) }, false},
		{"tiny JSON documents", "200000 documents", func() string { return repeat("{}", 200_001) }, false},
		{"tiny nodes", "600000 entries", func() string { return "[" + repeat("a,", mib) + "]" }, false},
		{"tiny JSON nodes", "600000 entries", func() string { return "[" + repeat("0,", mib) + "0]" }, false},
		{"tiny nodes in many documents", "5000000 entries", func() string { return repeat("---\n"+repeat("- a\n", 1000), 16_000) }, true},
		{"nesting", "200 levels", func() string { return repeat("[", 290_000) }, false},
		{"nesting in blocks", "200 levels", func() string { return repeat("- ", 290_000) + "a" }, false},
		{"hidden nesting", "200 levels", func() string { return documents(configMap("a"), hiddenNesting) }, false},
		{"comments in deep blocks", "times comments", func() string { return repeat("- ", 9000) + "a\n" + repeat("#\n #\n", 140_000) }, false},
		{"alias expansion", "1000000 keys and values", func() string { return widget + laughs(30) }, false},
		{"alias expansion in many documents", "1000000 keys and values", func() string { return repeat("---\n"+widget+laughs(4), 1000) }, false},
		{"aliases among tiny nodes", "300000 entries", func() string { return laughs(1) + "a: [" + repeat("a,", 300_000) + "]" }, false},
		{"aliases of long text", "64 MiB", func() string { return "a: &a " + repeat("x", mib) + "\nb: [" + repeat("*a,", 100) + "]" }, false},
		{"aliases after 50000 objects", "1000000 keys and values", func() string { return documents(workloads(50_000), laughs(30)) }, true},
		{"aliases after the most nodes", "1000000 keys and values", func() string { return "a: {" + repeat("a,", 299_000) + "}\n" + laughs(30) }, true},
		{"aliases after 50000 objects with aliases", "1000000 keys and values", func() string { return documents(aliased(50_000, 1), laughs(30)) }, true},
		{"aliases spread over 50000 objects", "1000000 keys and values", func() string { return aliased(50_000, 7) }, true},
		{"hidden nesting after 50000 objects", "200 levels", func() string { return documents(workloads(50_000), hiddenNesting) }, true},
		{"hidden nesting after the most nodes", "200 levels", func() string { return "a: {" + repeat("a,", 598_000) + "}\nb: " + hiddenNesting }, true},
		{"nesting after the most nodes", "200 levels", func() string { return "[" + repeat("[a],", 149_000) + repeat("[", 300) + repeat("]", 301) }, true},
	}
}

func TestLimits(t *testing.T) {
	for _, e := range excesses() {
		if e.slow {
			continue
		}
		t.Run(e.name, func(t *testing.T) {
			_, err := read(e.text())
			wantProblems(t, err, "f.yaml:")
			if !strings.Contains(err.Error(), e.limit) {
				t.Errorf("got %v, want the limit of %s", err, e.limit)
			}
		})
	}
}

func TestEntriesAreLimitedAcrossFiles(t *testing.T) {
	files := fstest.MapFS{}
	for i := range 10 {
		files[fmt.Sprint(i, ".yaml")] = file(strings.Repeat("?", 590_000))
	}
	_, err := manifest.ReadFS(files, []string{"."})
	wantProblems(t, err, "8.yaml:1: input has more than the limit of 5000000 entries")
}

func TestLargestLegalValueIsWithinTheLimits(t *testing.T) {
	objects, err := read(configMap("a") + "data:\n  table.csv: |\n    " + strings.Repeat("0,", mib/2))
	wantObjects(t, objects, err, "ConfigMap/a")
}

func TestLongStreamIsReadToItsEnd(t *testing.T) {
	objects, err := read(documents(configMap("a"), strings.Repeat("#", 9*mib)+"\n", configMap("b")))
	wantObjects(t, objects, err, "ConfigMap/a ConfigMap/b")
}
