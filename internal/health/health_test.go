package health_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/health"
)

func TestTheSyntaxOfKubectlWait(t *testing.T) {
	for text, want := range map[string]health.Test{
		"condition=Synced":                     {Condition: "Synced", Value: "True"},
		" Condition=example.com/up=false\n":    {Condition: "example.com/up", Value: "false"},
		"jsonpath={.status.phase}=Running":     {Path: "{.status.phase}", Value: "Running"},
		`jsonpath='{.status.phase}'="In sync"`: {Path: "{.status.phase}", Value: "In sync"},
		"jsonpath=status.url":                  {Path: "{.status.url}"},
		`jsonpath={.a[?(@.b=="c")].d}=e=`:      {Path: `{.a[?(@.b=="c")].d}`, Value: "e="},
		"create":                               {},
	} {
		if got, _, err := health.Parse(text, ""); err != nil || *got != want {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestABadValueIsRefusedWithTheAnnotationsName(t *testing.T) {
	for _, text := range []string{
		"", "Synced", "delete", "create", "condition=", "condition=A=", "condition=A, condition=B", "jsonpath=", "jsonpath={}",
		"jsonpath={.a", "jsonpath={.a}=", "jsonpath={.a}==b", "jsonpath={.a}{.b}", "jsonpath={.a[}", "jsonpath={range .a[*]}",
		`jsonpath={.a[?(@.b="c")]}`, "jsonpath={.a..b..c}",
	} {
		err := health.CheckAnnotations(map[string]string{health.FailedAnnotation: text})
		if err == nil || !strings.Contains(err.Error(), health.FailedAnnotation) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, seed := range []string{"{.a[*].b}", `{.a[?(@.b=="c")]}`, "{.a[0:1]}", "{.n.x}", "{..b}", "{.a[?(@.b>1)]}", "{.a[*].*}"} {
		f.Add(seed)
	}
	obj := map[string]any{"a": []any{map[string]any{"b": "c"}, nil, int64(1), map[string]any{"b": nil}}, "n": nil}
	f.Fuzz(func(t *testing.T, path string) {
		test, _, err := health.Parse("jsonpath="+path, "")
		if err != nil {
			return
		}
		values, _ := test.Find(obj)
		for _, value := range values {
			if value == nil {
				t.Errorf("%s found a null", path)
			}
		}
	})
}
