package command_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	. "github.com/davit-k8s/davit/test/story"
)

func TestASavedPlanBindsAnApply(t *testing.T) {
	t.Parallel()
	s, plan := New(t), filepath.Join(t.TempDir(), "plan.json")
	v1, v2 := file(t, s, ConfigMap("a", "k: one")), file(t, s, ConfigMap("a", "k: two"))
	davit(t, s, 0, "apply", "--set", "app", "-f", v1)
	davit(t, s, 1, "diff", "--set", "app", "-f", v2, "--save-plan", plan)

	davit(t, s, 0, "apply", "--set", "app", "-f", v1, "-f", file(t, s, ConfigMap("theirs", "")))
	Mentions(t, errors.New(davit(t, s, 1, "apply", "--set", "app", "-f", v2, "--plan", plan).Stderr), "/theirs", "stale", "--save-plan")
	s.Present("configmap/theirs")
	s.Expect("configmap/a", "{.data.k}", "one")

	davit(t, s, 1, "diff", "--set", "app", "-f", v2, "--save-plan", plan)
	davit(t, s, 0, "apply", "--set", "app", "-f", v2, "--plan", plan)
	s.Absent("configmap/theirs")
	s.Expect("configmap/a", "{.data.k}", "two")
}

func TestAPlanFileAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	s, plan := New(t), filepath.Join(t.TempDir(), "plan.json")
	manifests := file(t, s, ConfigMap("a", "k: 'grüße & <b>'"))
	davit(t, s, 1, "diff", "-f", manifests, "--save-plan", plan)
	data, err := os.ReadFile(plan)
	Must(t, err)
	text := string(data)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	Must(t, err)
	try := func(content string, code int) string {
		Must(t, os.WriteFile(plan, []byte(content), 0o600))
		return davit(t, s, code, "apply", "-f", manifests, "--plan", plan).Stderr
	}
	for content, want := range map[string]string{
		"": "no plan", text[:len(text)/2]: "no plan", "{}": "no version", text + text: "no plan",
		strings.Replace(text, `"version": 1`, `"version": 2`, 1): "newer davit", strings.Replace(text, `"reason"`, `"raeson"`, 1): "raeson",
	} {
		Mentions(t, errors.New(try(content, 1)), "plan.json", want)
	}
	Mentions(t, errors.New(davit(t, s, 2, "apply", "-f", manifests, "--plan", "").Stderr), "--plan")
	s.Absent("configmap/a")
	for _, content := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), wide, strings.ReplaceAll(text, "ü", `\u00fc`)} {
		try(content, 0)
		s.Remove("configmap/a")
	}
}
