package health_test

import (
	"slices"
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
		if got, _, err := health.Parse(text, ""); err != nil || !slices.Equal(got, []health.Test{want}) {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestSeveralTests(t *testing.T) {
	a, b := health.Test{Condition: "A", Value: "True"}, health.Test{Condition: "B", Value: "False"}
	for text, want := range map[string][]health.Test{
		"condition=A,condition=B=False":               {a, b},
		"condition=A , Condition=B=False":             {a, b},
		"condition=A\n\ncondition=B=False\n":          {a, b},
		"condition=A,\r\n  condition=B=False,\n":      {a, b},
		"jsonpath={.a}, condition=A":                  {{Path: "{.a}"}, a},
		"jsonpath={.a[0,1]}=up, condition=A":          {{Path: "{.a[0,1]}", Value: "up"}, a},
		"jsonpath={.a}=it's up, at last, condition=A": {{Path: "{.a}", Value: "it's up, at last"}, a},
		`jsonpath={.a}="b, condition=C", condition=A`: {{Path: "{.a}", Value: "b, condition=C"}, a},
	} {
		if ready, failed, err := health.Parse(text, text); err != nil || !slices.Equal(ready, want) || !slices.Equal(failed, want) {
			t.Errorf("%q: got %+v and %+v, %v; want %+v", text, ready, failed, err, want)
		}
	}
}

func TestTwoValuesOfOneFieldSuitOnlyFailed(t *testing.T) {
	for _, text := range []string{"jsonpath={.a}=b, jsonpath=.a=c", "condition=A, condition=a=False"} {
		if _, _, err := health.Parse(text, ""); err == nil || !strings.Contains(err.Error(), "tests 1 and 2") {
			t.Errorf("%q for ready: got %v", text, err)
		}
		if _, failed, err := health.Parse("", text); err != nil || len(failed) != 2 {
			t.Errorf("%q for failed: got %+v, %v", text, failed, err)
		}
	}
}

func TestABadValueIsRefusedWithTheAnnotationsName(t *testing.T) {
	for _, text := range []string{
		"", "Synced", "delete", "create", "condition=", "condition=A=", "jsonpath=", "jsonpath={}",
		"jsonpath={.a", "jsonpath={.a}=", "jsonpath={.a}==b", "jsonpath={.a}{.b}", "jsonpath={.a[}", "jsonpath={range .a[*]}",
		`jsonpath={.a[?(@.b="c")]}`, "jsonpath={.a..b..c}",
		",", "\n", "condition=A,B", "condition=A condition=B", "condition=A, create", "condition=A\nB", "jsonpath={.a}=b; condition=A",
		"jsonpath={.a}=b, conditon=A", //nolint:misspell // That is the fault.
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
		tests, _, err := health.Parse("jsonpath="+path, "")
		if err != nil {
			return
		}
		values, _ := tests[0].Find(obj)
		for _, value := range values {
			if value == nil {
				t.Errorf("%s found a null", path)
			}
		}
	})
}
