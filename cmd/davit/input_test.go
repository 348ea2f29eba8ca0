package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAForgottenRecursiveFlagIsNotMetWithAHintToPrune(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()) // a folder, which no command could load
	empty, nested := t.TempDir(), t.TempDir()
	if err := os.Mkdir(filepath.Join(nested, "web"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args           []string
		hint, unwanted string
	}{
		{[]string{"apply", "-f", nested}, "hint: -R", "--allow-empty"},
		{[]string{"diff", "-f", nested}, "hint: -R", "--allow-empty"},
		{[]string{"apply", "-f", nested, "-R"}, "hint: --allow-empty", "hint: -R"},
		{[]string{"apply", "-f", empty}, "hint: --allow-empty", "hint: -R"},
	} {
		var out bytes.Buffer
		code := newApp(strings.NewReader(""), &out, &out).execute(t.Context(), append(c.args, "--set", "shop"))
		if code == 0 || !strings.Contains(out.String(), c.hint) || strings.Contains(out.String(), c.unwanted) {
			t.Errorf("%v: exit code %d and:\n%s", c.args, code, &out)
		}
	}
}
