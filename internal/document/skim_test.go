package document

import (
	"math/rand/v2"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// measured returns what the library finds of a document, if that is valid.
func measured(text string) (depth int, added size, ok bool) {
	root, problem := parseYAML([]byte(text), 1)
	if problem != nil {
		return 0, size{}, false
	}
	m := measurer{anchors: map[*yaml.Node]size{}}
	return m.node(root, 0).height, m.added, m.problem == nil
}

func skimmed() []string {
	return []string{
		"a: &a {k: [x, y]}\nb: *a\nc: [*a, *a]\n",
		"a: &a\n  k:\n  - x\n  - y: z\nb:\n  <<: *a\n",
		"- &a\n  - x\n- &k key: *a\n  other: *k\n",
		"a: &a\n- x\n- - y\nb: *a\n",
		"a: \"]]] &b [\"\nb: &b ['[[', 'it''s]', c] # [[[[\nc: *b\n",
		"a: &a |\n  [[[ \"\n\n   'x: &a\nb: >-2\n     {\n  }\nc: [[*a]]\n",
		"a: plain [[ 'text\n  that \" goes on\nb: &b [c\n  d]\ne: *b\n",
		"a: &a [x, y]\nb: &a z\nc: *a\n",
		"? &a [x]\n: - !!str y\n  - *a\n",
		`{"a":{"b":["]}",{"c":1}]}}` + "\n",
	}
}

func TestSkimAgreesWithTheLibrary(t *testing.T) {
	for _, text := range skimmed() {
		wantDepth, want, ok := measured(text)
		if depth, added := skim([]byte(text)); !ok || depth != wantDepth || added.nodes != want.nodes {
			t.Errorf("%q: depth %d and %d nodes added, want %d and %d (valid: %t)", text, depth, added.nodes, wantDepth, want.nodes, ok)
		}
	}
}

// checkSkim checks what a refusal relies on: a skim never finds too much. It
// reports whether the text was valid and had aliases.
func checkSkim(t *testing.T, text string) (aliased bool) {
	var s Splitter
	docs, _ := s.Split([]byte(text))
	for _, doc := range docs {
		depth, added := skim(doc.text)
		if wantDepth, want, ok := measured(string(doc.text)); ok && doc.isSkimmable() {
			aliased = aliased || want.nodes > 0
			if added.nodes > want.nodes || added.bytes > want.bytes || depth > wantDepth {
				t.Errorf("%q: depth %d and aliases add %+v, want at most %d and %+v", doc.text, depth, added, wantDepth, want)
			}
		}
	}
	return aliased
}

func TestSkimNeverFindsTooMuchInEditedDocuments(t *testing.T) {
	pieces := []string{"\n", "\n  ", " ", "- ", ": ", "? ", "k: ", "&a ", "&b ", "*a", "*b ", "[", "]", "{", "}", ",", "'", `"`, " #", "|\n", ">1\n", "x", "!!str ", ""}
	random, texts, aliased := rand.New(rand.NewPCG(1, 2)), skimmed(), 0
	for range 5000 {
		text := texts[random.IntN(len(texts))]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(2):]
		}
		if checkSkim(t, text) {
			aliased++
		}
	}
	if aliased < 500 {
		t.Errorf("only %d documents were valid and had aliases", aliased)
	}
}

func FuzzSkim(f *testing.F) {
	for _, text := range skimmed() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkSkim(t, text) })
}

func TestALargeInputIsRefusedWithoutParsingWhatComesBeforeTheFault(t *testing.T) {
	// Only parsing would find that the first document adds too much, since a skim
	// does not count empty values. So the line tells which way the fault was found.
	hidden := "a: &a {" + strings.Repeat("k,", 1000) + "}\nb: [" + strings.Repeat("*a,", 600) + "]\n---\n"
	filler := "# " + strings.Repeat("x", quickBytes) + "\na: b\n---\n"
	for name, c := range map[string]struct{ fault, want string }{
		"aliases":      {"a: &a [" + strings.Repeat("x,", 1000) + "]\nb: [" + strings.Repeat("*a,", 1001) + "]", "8: : aliases expand"},
		"hidden depth": {strings.Repeat(`["]", `, 201) + "a" + strings.Repeat("]", 201), "7: : nesting is deeper"},
	} {
		if _, problems := read(hidden + filler + c.fault); len(problems) != 1 || !strings.HasPrefix(problems[0], c.want) {
			t.Errorf("%s: got %q, want %q", name, problems, c.want)
		}
	}
}
