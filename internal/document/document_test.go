package document

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// read returns the trees of text, and its problems as "line: field: message".
func read(text string) (trees []any, problems []string) {
	describe := func(p Problem) string { return fmt.Sprintf("%d: %s: %s", p.Line, p.Field, p.Message) }
	var s Splitter
	docs, problem := s.Split([]byte(text))
	if problem == nil {
		_, problem = s.Vet()
	}
	if problem != nil {
		return nil, []string{describe(*problem)}
	}
	for _, doc := range docs {
		tree, found := doc.Decode()
		trees = append(trees, tree)
		for _, p := range found {
			problems = append(problems, describe(p))
		}
	}
	return trees, problems
}

func wantJSON(t *testing.T, text, want string) {
	t.Helper()
	trees, problems := read(text)
	if len(problems) > 0 {
		t.Fatalf("problems: %q", problems)
	}
	var got strings.Builder
	encoder := json.NewEncoder(&got)
	encoder.SetEscapeHTML(false)
	for _, tree := range trees {
		if err := encoder.Encode(tree); err != nil {
			t.Fatal(err)
		}
	}
	if got := strings.ReplaceAll(got.String(), "\n", ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReads(t *testing.T) {
	const two = `{"a":1}{"b":2}`
	for name, c := range map[string]struct{ text, want string }{
		"nothing":                   {"", ""},
		"only comments and markers": {"# a\n---\n--- # b\n...\n\t\n", ""},
		"end marker":                {"a: 1\n...\nb: 2\n...\n", two},
		"both markers":              {"---\na: 1\n... # end\n---\t\nb: 2\n---", two},
		"comment touching a marker": {"a: 1\n---# next\nb: 2", two},
		"content on a marker line":  {"--- {a: 1}\n--- !!map\nb: 2", two},
		"directives":                {"%YAML 1.2\n%TAG ! tag:x,2000:\n---\na: 1\n...\n%YAML 1.1\n---\nb: 2", two},
		"marker inside a block":     {"a: |\n  ---\n  ...\n", `{"a":"---\n...\n"}`},
		"key that starts as marker": {"a: 1\n---b: 2", `{"---b":2,"a":1}`},
		"concatenated marks":        {"\uFEFFa: 1\n\uFEFF---\n\uFEFFb: 2", two},
		"CRLF":                      {"a: |\r\n  x\r\n  y\r\n---\r\nb: 2\r\n", `{"a":"x\ny\n"}{"b":2}`},
		"CR":                        {"a: 1\r---\rb: 2\r", two},
		"CRCRLF":                    {"a: |\r\r\n  x\r\r\n  y\r\r\n", `{"a":"x\ny\n"}`},
		"DOS end of file":           {"a: 1\r\n\x1A", `{"a":1}`},
		"block without a line end":  {"a: |\n  x", `{"a":"x\n"}`},
		"tabs on empty lines":       {"a: 1\n\t\nb:\n  \t# c\n  c: |\n    x\n    \t\n\t\n    y\n\t\n", `{"a":1,"b":{"c":"x\n\t\n\ny\n"}}`},
		"JSON stream":               {"{\"a\":1}{\"b\":2}\n", two},
		"JSON between markers":      {"---\n# Source: a\n{\"a\":1} # c\n---\n{\n\t\"b\": 2\n}\n", two},
		"JSON then YAML":            {"{\"a\":1}\n---\nb: 2", two},
		"JSON escapes":              {`{"a":"\/\ud83d\ude00\u00e9}\\"}`, `{"a":"/😀é}\\"}`},
		"JSON with a long key":      {`{"` + strings.Repeat("k", 2000) + "\"\n:1}", `{"` + strings.Repeat("k", 2000) + `":1}`},
		"JSON words":                {`{"<<":[true,false,null,"yes",-1.5,1.0,{},[]]}`, `{"<<":[true,false,null,"yes",-1.5,1,{},[]]}`},
		"JSON with a last comma":    {`{"a": [1,],}`, `{"a":[1]}`},
		"JSON escapes in YAML":      {`a: "\/\ud83d\ude00\\/"` + "\nb: '\\/'\nc: \\ud83d\\ude00", `{"a":"/😀\\/","b":"\\/","c":"\\ud83d\\ude00"}`},
		"keys are their own text":   {"on: 1\ny: 2\n010: 3\n1.0: 4\nnull: 5", `{"010":3,"1.0":4,"null":5,"on":1,"y":2}`},
		"own key beats a merged":    {"a: &a {k: 1, l: 1}\nb: {k: 2, <<: *a}", `{"a":{"k":1,"l":1},"b":{"k":2,"l":1}}`},
		"earlier merge wins":        {"<<: [{k: 1}, {k: 2, l: 2}]", `{"k":1,"l":2}`},
		"merges that agree":         {"<<: {k: 1, m: 1}\n<<: {k: 1, l: 2, m: 2}\nm: 3", `{"k":1,"l":2,"m":3}`},
		"nested merges":             {"<<: {<<: {k: 1, l: 1}, l: 2}", `{"k":1,"l":2}`},
		"quoted merge key":          {`"<<": {k: 1}`, `{"<<":{"k":1}}`},
		"alias as a key":            {"a: &k b\n*k : 2", `{"a":"b","b":2}`},
		"redefined anchor":          {"[&a 1, *a, &a 2, *a]", `[1,1,2,2]`},
		"bound of a schema":         {"maximum: 18446744073709551615", `{"maximum":18446744073709552000}`},
	} {
		t.Run(name, func(t *testing.T) { wantJSON(t, c.text, c.want) })
	}
}

func TestScalarsMeanWhatTheyMeanToKubectl(t *testing.T) {
	scalars := strings.Fields(`~ null Null nULL y N yes No ON oN off true TRUE tRUE 0 -0 +1 0644 0o644 0648 09 0x1F -0x1f
		0b101 -0b11 1_000 _1 1__ 1. 1.0 1.10 .5 -.5 ._5 .5e1 1e3 1E-3 1e999 1234e567 0e0 -0.0 1e18 1e19 1e21 0x1p4 . + -x inf NaN
		9223372036854775807 -9223372036854775808 9007199254740993 9223372036854776000 1:30 22:22 2024-01-02
		2024-01-02T03:04:05Z 1.2.3 10.0.0.1 100m 1Gi = << "1" 'yes' ""`)
	scalars = append(scalars, "", "!!str 1", "!!str", "!!int '1'", "!!float 1", "!!bool yes", "!!null ~",
		"!!binary aGk=", "!!timestamp 2024-01-02", "|-\n  1", ">\n  a\n  b", "|+\n  a\n", "a\u2028  b")
	for _, scalar := range scalars {
		text := "k: " + scalar + "\n"
		var want map[string]any
		if err := kubeyaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatalf("%s: %v", scalar, err)
		}
		trees, problems := read(text)
		if diff := cmp.Diff([]any{want}, trees); diff != "" || problems != nil {
			t.Errorf("%s: %q\n%s", scalar, problems, diff)
		}
	}
}

func TestIntegersKeepAllBits(t *testing.T) {
	trees, _ := read("[9223372036854775807, -9007199254740993]\n---\n[09007199254740993]")
	want := []any{[]any{int64(math.MaxInt64), int64(-9007199254740993)}, []any{int64(9007199254740993)}}
	if diff := cmp.Diff(want, trees); diff != "" {
		t.Error(diff)
	}
}

func TestAliasesShareNothing(t *testing.T) {
	trees, _ := read("[&a {k: {l: 1}}, *a, {<<: *a}]")
	items := trees[0].([]any)
	clear(items[0].(map[string]any)["k"].(map[string]any))
	want := map[string]any{"k": map[string]any{"l": int64(1)}}
	if diff := cmp.Diff([]any{want, want}, items[1:]); diff != "" {
		t.Error(diff)
	}
}

func TestRefuses(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"duplicate key":           {"x: 1\n---\na:\n- b.c: 1\n  'b.c': 1", "5: a[0][b.c]: duplicate key, first on line 4"},
		"duplicate JSON key":      {"{}\n\n{\"a\": 1,\n\"\\u0061\": 2}", "4: a: duplicate key, first on line 3"},
		"line separator in text":  {"a: \"x\u2028y\u0085z\"\nb: 1\nb: 2", "3: b: duplicate key, first on line 2"},
		"merges that disagree":    {"<<: {k: 1}\n<<: {k: 2}", "2: k: duplicate key: two <<"},
		"merge of a scalar":       {"a:\n  <<: hunter2", "2: a: the value of << must be"},
		"key that is a list":      {"? [hunter2]\n: 1", "1: : a key must be a string"},
		"no-break indentation":    {"a:\n\u00A0\u00A0b: 1", "2: : a key starts with a no-break"},
		"unknown tag":             {"a: !hunter2", "1: a: unsupported YAML tag"},
		"tag on a mapping":        {"a: !hunter2 {}", "1: a: unsupported YAML tag"},
		"wrong tag":               {"a: !!int hunter2", "1: a: the value does not fit"},
		"binary that is not text": {"a: !!binary /w==", "1: a: a !!binary value"},
		"infinity":                {"a: -.inf", "1: a: infinity"},
		"huge JSON number":        {`{"a": 1e999}`, "1: a: the value does not fit"},
		"wide integer":            {"a: 9223372036854775809", "1: a: the integer does not fit"},
		"wide JSON integer":       {`{"a": 123456789012345678901234}`, "1: a: the integer does not fit"},
		"Latin-1 in a value":      {"a: 1\nb: hunter2\xE9", "2: : not valid UTF-8"},
		"Latin-1 in JSON":         {"{\"b\": \"\\nhunter2\xE9\"}", "1: : not valid UTF-8"},
		"cut UTF-16":              {"\xFF\xFEa\x00:\x00 \x00\x3D\xD8", "0: : not valid UTF-16"},
		"control character":       {"a: 1\nb: 2\nc: \x1B[0m\nd: 1", "3: : invalid YAML: control characters"},
		"unknown anchor":          {"a: 1\nb: *hunter2\nc: 1\nd: 1", "2: : invalid YAML: an alias has no anchor"},
		"anchor of another":       {"a: &a 1\n---\nb: *a", "3: : invalid YAML: an alias has no anchor"},
		"alias inside its anchor": {"a: &a\n  b: *a", "2: : an alias refers to the anchor"},
		"bad indentation":         {"# c\na:\n  b: 1\n  c:\n    d: 1\n   e: 1\n\n# c\n# c\n  f: 1\n", "6: : invalid YAML: this does not continue"},
		"dedent below the root":   {"  a: 1\nb: 2", "2: : invalid YAML: this does not continue"},
		"colon in a value":        {"a: 1\n---\nb: hunter2: x\nc: 1", "3: : invalid YAML: mapping values"},
		"missing colon":           {"a: 1\nhunter2\n\n\nc: 1", "2: : invalid YAML: could not find expected ':'"},
		"open quote":              {"a: 1\nb: \"hunter2\nc: 1\nd: 1", "2: : invalid YAML: a quote is not closed"},
		"bad escape":              {"a: 1\nb: \"\\/ \\hunter2\"", "2: : invalid YAML: found unknown escape"},
		"tab indentation":         {"a:\n\tb: 1", "2: : invalid YAML: a tab is used"},
		"tab comment in a block":  {"a: |\n  x\n\t# y\n", "3: : invalid YAML: a tab is used"},
		"code fence":              {"```yaml\na: 1\n```", "1: : invalid YAML: a Markdown code fence"},
		"comment before JSON":     {"// c\n{\n\"a\": 1\n}", "3: : invalid YAML: the document starts with a //"},
		"no-break after a colon":  {"a:\u00A01\nb: 1", "2: : invalid YAML: a no-break space"},
		"missing marker":          {"apiVersion: v1\napiVersion: v1", "2: apiVersion: duplicate key, first on line 1; is a --- missing"},
		"merge conflict":          {"a: 1\n<<<<<<< HEAD\nb: 1", "2: : invalid YAML: a merge conflict"},
		"template action":         {"a:\n  b: {{ .Values.b }}", "2: a.b: this looks like a template"},
		"template control":        {"{{- if .Values.on }}\na: 1\n{{- end }}", "1: : invalid YAML: this looks like a template"},
		"JSON without a comma":    {"{\n\"a\": 1,\n\"b\": \"x\"\n\"c\": hunter2\n}", "4: : invalid JSON: unexpected character"},
		"cut JSON":                {"{}\n{\n\"a\": 1,", "3: : invalid JSON: the document ends too early"},
		"JSON comment":            {"{\n\"a\": 1 // one\n}", "2: : invalid JSON: comments"},
		"hidden second document":  {"a: 1\u0085---\u0085b: 2", "1: : invalid YAML: a document marker follows"},
	} {
		t.Run(name, func(t *testing.T) {
			_, problems := read(c.text)
			if len(problems) != 1 || !strings.HasPrefix(problems[0], c.want) {
				t.Fatalf("got %q, want %q", problems, c.want)
			}
			if strings.Contains(problems[0], "hunter2") {
				t.Errorf("%q quotes the input", problems[0])
			}
		})
	}
}

func TestLine(t *testing.T) {
	var s Splitter
	docs, _ := s.Split([]byte(`first: 1
--- # 2
# 3
base: &base
  kept: 5
  lost: 6
labels:
  app: 8
  app.kubernetes.io/name: 9
  <<: *base
  lost: 11
list:
- a: 13
- a: 14
  b: [15,
    16]
copy: *base
---
{"list": [
  {"a":
    21}]}
`))
	for field, want := range map[string]int{
		"": 4, "absent": 4, "labels": 7, "labels.app": 8, "labels.apple": 7, "labels[app]": 8,
		"labels.app.kubernetes.io/name": 9, "labels[app.kubernetes.io/name]": 9, "labels.kept": 5, "labels.lost": 11,
		"list[1].b[1]": 16, "list[1].c.d": 14, "list[2].a": 12, "list[-1]": 12, "list.a": 12, "list[": 12,
		"copy": 17, "copy.lost": 6, "base.kept.deeper[0]": 5,
	} {
		if got := docs[1].Line(field); got != want {
			t.Errorf("Line(%q) = %d, want %d", field, got, want)
		}
	}
	if got := docs[2].Line("list[0].a"); got != 20 {
		t.Errorf("line in JSON = %d, want 20", got)
	}
}

func TestNestingLimitIsExact(t *testing.T) {
	for name, nest := range map[string]func(int) string{
		"JSON":  func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) },
		"flow":  func(n int) string { return strings.Repeat(`[']', `, n) + strings.Repeat("]", n) },
		"block": func(n int) string { return strings.Repeat("- ", n) + "a" },
		"alias": func(n int) string { return "- &a [[a]]\n- " + strings.Repeat("- ", n-3) + "*a" },
	} {
		if _, problems := read(nest(maxDepth)); problems != nil {
			t.Errorf("%s at the limit: %q", name, problems)
		}
		for _, depth := range []int{maxDepth + 1, 20_000} {
			if _, problems := read(nest(depth)); len(problems) != 1 || !strings.Contains(problems[0], "nesting is deeper") {
				t.Errorf("%s at depth %d: %q", name, depth, problems)
			}
		}
	}
}

func TestALargeInputIsRefusedAtTheLineOfTheFault(t *testing.T) {
	// The aliases of the first document add 600,600 of the 1,000,000 nodes allowed.
	aliases := "a: &a [" + strings.Repeat("x,", 1000) + "]\nb: [" + strings.Repeat("*a,", 600) + "]\n"
	filler := "# " + strings.Repeat("x", 9<<20) + "\na: b\n"
	for name, c := range map[string]struct{ fault, want string }{
		"aliases":      {aliases, "8: : aliases expand"},
		"hidden depth": {strings.Repeat(`["]", `, 201) + "a" + strings.Repeat("]", 201), "7: : nesting is deeper"},
	} {
		_, problems := read(aliases + "---\n" + filler + "---\n" + c.fault)
		if len(problems) != 1 || !strings.HasPrefix(problems[0], c.want) {
			t.Errorf("%s: got %q, want %q", name, problems, c.want)
		}
	}
}
