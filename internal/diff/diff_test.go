package diff

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/tree"
)

var hunkHeading = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@\n$`)

// patched applies a diff, holds it to its headings and its context, and counts the lines that it marks.
func patched(t *testing.T, before []string, diff string) (after []string, marked int) {
	t.Helper()
	spanOf := func(first, count string) span {
		from, _ := strconv.Atoi(first)
		n, err := strconv.Atoi(count)
		if err != nil {
			n = 1
		}
		from -= min(n, 1)
		return span{from, from + n}
	}
	var at int
	var old, result span
	checkEnd := func() {
		if at != old.to || len(after) != result.to {
			t.Fatalf("a hunk is not as long as its heading says:\n%s", diff)
		}
	}
	lines := slices.Collect(strings.Lines(diff))
	for _, line := range lines[min(2, len(lines)):] {
		if match := hunkHeading.FindStringSubmatch(line); match != nil {
			checkEnd()
			old, result = spanOf(match[1], match[2]), spanOf(match[3], match[4])
			if after, at = append(after, before[at:old.from]...), old.from; len(after) != result.from {
				t.Fatalf("%s is misplaced:\n%s", line, diff)
			}
			continue
		}
		if line[0] != '+' {
			if at++; before[at-1] != line[1:] {
				t.Fatalf("line %d is not %q:\n%s", at, line, diff)
			}
		}
		if line[0] != '-' {
			after = append(after, line[1:])
		}
		if line[0] != ' ' {
			marked++
		}
	}
	checkEnd()
	return append(after, before[at:]...), marked
}

// markedBy checks that the diff of two texts turns one into the other.
func markedBy(t *testing.T, before, after []string) int {
	t.Helper()
	got, marked := patched(t, before, Unified("a", "b", strings.Join(before, ""), strings.Join(after, "")))
	if !slices.Equal(got, after) {
		t.Fatalf("the diff does not give the new text: %s", cmp.Diff(after, got))
	}
	return marked
}

func fewestEdits(a, b []string) int {
	row := make([]int, len(b)+1)
	for _, line := range a {
		previous := slices.Clone(row)
		for j := range b {
			if row[j+1] = max(row[j], previous[j+1]); line == b[j] {
				row[j+1] = previous[j] + 1
			}
		}
	}
	return len(a) + len(b) - 2*row[len(b)]
}

func TestADiffIsRightAndShortest(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		kinds, longest := 1+random.IntN(30), 1<<random.IntN(9)
		text := func(most int) (lines []string) {
			for range random.IntN(most + 1) {
				lines = append(lines, fmt.Sprintln(random.IntN(kinds)))
			}
			return lines
		}
		before, after := text(longest), text(longest)
		if seed%2 == 0 {
			after = slices.Clone(before)
			for range random.IntN(8) {
				at := random.IntN(len(after) + 1)
				after = slices.Replace(after, at, min(at+random.IntN(4), len(after)), text(4)...)
			}
		}
		if got, want := markedBy(t, before, after), fewestEdits(before, after); got != want {
			t.Fatalf("seed %d: %d lines are marked, and %d would do", seed, got, want)
		}
	}
}

// scattered returns a text like a schema, most of whose lines repeat, and a copy with some of them replaced.
func scattered(length, edits int) (before, after []string) {
	for i := range length / 4 {
		before = append(before, fmt.Sprintf("field%d:\n", i%500), "  description: text\n", "  nullable: true\n", "  type: string\n")
	}
	after = slices.Clone(before)
	for _, at := range rand.New(rand.NewPCG(1, 0)).Perm(length)[:edits] {
		after[at] = "  type: integer\n"
	}
	return before, after
}

func TestManyEditsMarkOnlyTheirLines(t *testing.T) {
	for length, edits := range map[int]int{4000: 100, 8000: 1000, 30000: 5000} {
		before, after := scattered(length, edits)
		if got := markedBy(t, before, after); got != 2*edits {
			t.Errorf("%d edits in %d lines mark %d", edits, length, got)
		}
	}
}

func BenchmarkUnified(b *testing.B) {
	before, after := scattered(100_000, 5000)
	oldText, newText := strings.Join(before, ""), strings.Join(after, "")
	for b.Loop() {
		Unified("a", "b", oldText, newText)
	}
}

func TestANewBlockIsNotTorn(t *testing.T) {
	s := side{[]int{1, 7, 2, 8, 3, 9, 2, 3, 4}, []bool{false, true, false, true, false, true, true, true, false}}
	s.joinRuns()
	if want := []bool{false, true, true, true, true, true, false, false, false}; !slices.Equal(s.isChanged, want) {
		t.Errorf("got %v, want %v", s.isChanged, want)
	}
}

func TestAFoldedSchemaNamesEachDifference(t *testing.T) {
	crd := func(spec string) (obj tree.Object) {
		text := "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {versions: [{name: v1, schema: {openAPIV3Schema: " +
			"{type: object, properties: {same: {type: string}, spec: " + spec + "}}}}]}}"
		if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
			t.Fatal(err)
		}
		return obj
	}
	for name, c := range map[string]struct{ before, after, removed, added string }{
		"nothing": {"{type: object}", "{type: object}", "", ""},
		"a path for another": {
			"{properties: {a: {type: string}}}", "{properties: {b: {type: array, items: {properties: {c: {}}}}}}",
			"v1.spec.a: removed, string\n", "v1.spec.b: added, array with 2 paths below\n",
		},
		"a new path with a default below": {
			"{}", "{properties: {a: {type: object, properties: {wipe: {default: true}}}}}",
			"", "v1.spec.a: added, object with 1 path below\nv1.spec.a.wipe: default is true\n",
		},
		"a type in a list":      {"{items: {type: string}}", "{items: {type: integer}}", "v1.spec[]: type is \"string\"\n", "v1.spec[]: type is \"integer\"\n"},
		"a default in a map":    {"{additionalProperties: {}}", "{additionalProperties: {default: 0}}", "", "v1.spec.*: default is 0\n"},
		"a map that is closed":  {"{additionalProperties: {}}", "{additionalProperties: false}", "v1.spec.*: removed, untyped\n", "v1.spec: additionalProperties is false\n"},
		"a tighter rule":        {"{}", "{x-kubernetes-validations: [{rule: self < 3}]}", "", "v1.spec: x-kubernetes-validations has {\"rule\":\"self < 3\"}\n"},
		"a field now required":  {"{required: [a]}", "{required: [a, b]}", "v1.spec: required has \"a\"\n", "v1.spec: required has \"a\"\nv1.spec: required has \"b\"\n"},
		"descriptions":          {"{description: a, items: {}}", "{description: b, items: {description: c}}", "", "v1: 2 descriptions changed\n"},
		"a field of that name":  {"{properties: {description: {}}}", "{}", "v1.spec.description: removed, untyped\n", ""},
		"a name with odd signs": {"{}", `{properties: {"a.b\n": {}}}`, "", `v1.spec."a.b\n": added, untyped` + "\n"},
	} {
		before, after := FoldSchemas(crd(c.before), crd(c.after))
		textOf := func(obj tree.Object) string {
			return strings.TrimPrefix(tree.String(tree.Maps(obj, "spec", "versions")[0], "schema", "openAPIV3Schema"), "(folded)\n")
		}
		if diff := cmp.Diff([]string{c.removed, c.added}, []string{textOf(before), textOf(after)}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	other := tree.With(crd("{}"), "example.com/v1", "apiVersion")
	if before, after := FoldSchemas(nil, other); before != nil || !tree.Equal(after, other) {
		t.Errorf("another kind has become %v and %v", before, after)
	}
}
