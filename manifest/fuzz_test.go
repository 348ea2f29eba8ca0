package manifest_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/juju/errors"

	"github.com/davit-k8s/davit/manifest"
)

var problemLine = regexp.MustCompile(`^(f\.yaml(:\d+)?: |no objects found|only \d+ problems)[^\x00-\x1F]+$`)

// FuzzRead checks that any input gives either well-formed problems, or objects
// that can be located and that read the same again from their JSON.
func FuzzRead(f *testing.F) {
	const custom = "apiVersion: x.io/v1\nkind: W\nmetadata: {name: a}\n"
	for _, seed := range []string{
		workload(0), workload(1), workload(2), workload(3),
		"%YAML 1.2\n---\n" + configMap("a") + "...\n" + configMap("b") + "--- {}",
		custom + "a: &a {k: [0644, yes, 1e3, ~, !!binary aGk=]}\nb: {<<: [*a], l: \"\\/\\ud83d\\ude00\"}\n\t\nc: |+\r\n  x\u2028",
		`{"apiVersion":"v1","kind":"SecretList","items":[{"metadata":{"name":"\u00e9"},"data":{"k":"aGk="}}]} {}`,
		"\xFF\xFE" + strings.Join(strings.Split(custom, ""), "\x00") + "\x00",
		custom + "a: {{ .b }}\nc: 1\nc: \xE9", "{\"a\": 1 // c\n}", "&a [*a]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := manifest.Read("f.yaml", bytes.NewReader(data))
		if err != nil {
			checkProblems(t, err)
			return
		}
		for _, object := range objects {
			line, _ := strconv.Atoi(strings.TrimPrefix(locate(object, "metadata.name"), "f.yaml:"))
			if line < 1 || line > 1+bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte("\r")) {
				t.Errorf("%v is on line %d", object.ID(), line)
			}
			checkRoundTrip(t, content(object))
		}
	})
}

func checkProblems(t *testing.T, err error) {
	if !errors.Is(err, errors.NotValid) {
		t.Errorf("%v is not NotValid", err)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if !problemLine.MatchString(line) {
			t.Errorf("malformed problem %q", line)
		}
	}
}

func checkRoundTrip(t *testing.T, fields map[string]any) {
	text, err := json.Marshal(fields)
	if err != nil {
		t.Fatal(err)
	}
	again, err := read(string(text))
	if err != nil || len(again) != 1 {
		t.Fatalf("%s gives %d objects and %v", text, len(again), err)
	}
	if diff := cmp.Diff(fields, content(again[0])); diff != "" {
		t.Error(diff)
	}
}
