package main

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAWrongCommandLineExitsWithTwoBeforeAnyConnection(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()) // a folder, which no command could load
	for line, word := range map[string]string{
		"aply":                            "Did you mean this?\n  apply",
		"apply":                           "filename",
		"apply -f a extra":                "extra",
		"apply -f a -o yaml":              "not json",
		"apply -f a --conflicts ours":     "ours",
		"apply -f a --timeout 0":          "not positive",
		"apply -f a --set=":               "empty",
		"apply -f a --allow-empty":        "needs --set",
		"delete":                          "give one of",
		"delete -f a --set b":             "give one of",
		"delete ds/a --cascade sometimes": "sometimes",
		"history shop":                    "davit history --set shop",
		"diff --set a --to 0":             "not positive",
		"diff -f a --to 1":                "--to",
		"status":                          "give one of",
		"events":                          "arg",
	} {
		var stdout, stderr bytes.Buffer
		code := newApp(strings.NewReader(""), &stdout, &stderr).execute(t.Context(), strings.Fields(line))
		if code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), word) || !strings.Contains(stderr.String(), "--help") {
			t.Errorf("davit %s: exit code %d, output %q and:\n%s", line, code, &stdout, &stderr)
		}
	}
}

func TestControlCharactersStayText(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\r\nb"
	if got, want := escape(hostile), `a\x1b[2J\u009b\u202e\r\nb`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var out bytes.Buffer
	if err := printItems(newApp(nil, &out, &out), []string{hostile}, nil); err != nil || !strings.Contains(out.String(), `"a\u001b[2J\u009b\u202e\r\nb"`) {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestWrapFitsAnyWidthAndLosesNothing(t *testing.T) {
	const text = "Deployment shop/web: error: cannot pull image registry.test/a/very/long/name:v3 on nöde-1"
	for width := 8; width < 100; width++ {
		rows := wrap(text, width)
		for _, row := range rows {
			if utf8.RuneCountInString(row) > width {
				t.Fatalf("%q is wider than %d", row, width)
			}
		}
		if got := strings.ReplaceAll(strings.Join(rows, ""), " ", ""); got != strings.ReplaceAll(text, " ", "") {
			t.Fatalf("at %d: %q", width, rows)
		}
	}
}
