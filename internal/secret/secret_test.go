package secret_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/secret"
	"github.com/davit-k8s/davit/internal/tree"
)

func secretWith(values map[string]string) tree.Object {
	data := tree.Object{}
	for key, value := range values {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return tree.Object{"apiVersion": "v1", "kind": "Secret", "data": data}
}

func TestMaskShowsOnlyWhichValuesDiffer(t *testing.T) {
	old := tree.With(secretWith(map[string]string{"same": "a", "changed": "b"}), "a copy", "metadata", "annotations", schema.LastApplied)
	before, after := secret.Mask(old, secretWith(map[string]string{"same": "a", "changed": "c", "added": "d"}))
	got := fmt.Sprint(before["data"], after["data"], before["metadata"])
	if want := "map[changed:*** (before) same:***] map[added:*** changed:*** (after) same:***] <nil>"; got != want {
		t.Errorf("got %s", got)
	}
	if tree.String(old, "data", "same") != "YQ==" {
		t.Error("it has changed its argument")
	}
	configMap := tree.Object{"apiVersion": "v1", "kind": "ConfigMap", "data": tree.Object{"a": "b"}}
	if _, after := secret.Mask(nil, configMap); !tree.Equal(after, configMap) {
		t.Errorf("a ConfigMap became %v", after)
	}
}

func TestTheScrubberHidesEachFormOfAValue(t *testing.T) {
	const value = "first <line>\n  second \"line\"\n"
	scrub := secret.Scrubber(nil, secretWith(map[string]string{"key": value, "short": "is"}))
	for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value)), fmt.Sprintf("%q", value), `first \u003cline\u003e\n  second \"line\"\n`, `second "line"`} {
		if got := scrub("it is " + form); strings.ReplaceAll(got, `"`, "") != "it is ***" {
			t.Errorf("%q became %q", form, got)
		}
	}
	if got := scrub("this is ordinary"); got != "this is ordinary" {
		t.Errorf("got %q", got)
	}
}

func TestTheScrubberHidesAValueThatAMessageHasReshaped(t *testing.T) {
	scrub := secret.Scrubber(secretWith(map[string]string{"password": "p@ss/word  #1"}))
	for text, want := range map[string]string{
		"postgres://app:p%40ss%2Fword%20%20%231@db": "postgres://app:***@db",
		"?password=p%40ss%2Fword++%231":             "?password=***",
		"denied for p@ss/word #1":                   "denied for ***",
		"with p@ss/wo ... ord #1 again":             "with *** ... *** again",
		"nothing ... here":                          "nothing ... here",
	} {
		if got := scrub(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
