// Package releases_test proves a set's member list, its history and rollbacks on a real control plane.
package releases_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/juju/clock/testclock"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Nodes: 1, Backoff: time.Second}) }

const (
	app     = applier.Set("app")
	history = applier.History(10)
	parent  = "configmap/davit-set-app"
	setKey  = "applyset.kubernetes.io/part-of"
)

// refused is a Deployment that only its real write finds fault with.
var refused = Refused()

// quick runs davit's delays ten times as fast, so that a dead run's Lease lapses in a second.
func quick() applier.Option {
	return applier.WithClock(testclock.NewDilatedWallClock(100 * time.Millisecond))
}

func secret(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: '%s'}}", name, value)
}

// release is a version of an application. From one to the next, a run changes, creates and prunes.
func release(n int) string {
	return Join(ConfigMap("settings", fmt.Sprintf("version: '%d', only%[1]d: x", n)), secret(fmt.Sprint("token", n), fmt.Sprint("password", n)))
}

// releaseAt returns the number of the release that the namespace is wholly at, or 0.
func releaseAt(s *Story) int {
	var tokens []string
	for _, obj := range s.List("secrets") {
		if strings.HasPrefix(obj.GetName(), "token") {
			tokens = append(tokens, obj.GetName()+" "+s.FieldOf(&obj, "{.metadata.annotations.davit-k8s\\.github\\.io/set}"))
		}
	}
	for n := 1; n < 10; n++ {
		isMember := len(tokens) == 1 && tokens[0] == fmt.Sprintf("token%d %s/app", n, s.Namespace)
		if isMember && s.Field("configmap/settings", "{.data}") == fmt.Sprintf(`{"only%d":"x","version":"%[1]d"}`, n) {
			return n
		}
	}
	return 0
}

func in(s *Story, opts ...applier.Option) []applier.Option {
	return append([]applier.Option{applier.Namespace(s.Namespace)}, opts...)
}

func revisions(t *testing.T, s *Story, opts ...applier.Option) []applier.Revision {
	t.Helper()
	found, err := applier.Revisions(t.Context(), s.Client, "app", in(s, opts...)...)
	Must(t, err)
	return found
}

// outcomes gives a history as "1 succeeded, 2 undone".
func outcomes(t *testing.T, s *Story) string {
	t.Helper()
	var parts []string
	for _, r := range revisions(t, s) {
		parts = append(parts, fmt.Sprint(r.Number, " ", r.Outcome))
	}
	return strings.Join(parts, ", ")
}

func tryRollback(t *testing.T, s *Story, to int, opts ...applier.Option) (applier.Result, error) {
	return applier.Rollback(t.Context(), s.Davit, "app", to, in(s, opts...)...)
}

func rollback(t *testing.T, s *Story, to int, opts ...applier.Option) applier.Result {
	t.Helper()
	result, err := tryRollback(t, s, to, opts...)
	Must(t, err)
	return result
}

// bookkeeping names the set's own objects that exist.
func bookkeeping(s *Story) []string {
	var names []string
	for _, resource := range []string{"configmaps", "secrets", "leases"} {
		for _, obj := range s.List(resource) {
			if strings.HasPrefix(obj.GetName(), "davit-set-") {
				names = append(names, resource+"/"+obj.GetName())
			}
		}
	}
	return names
}

func missing(t *testing.T, s *Story) []string {
	t.Helper()
	_, ids, err := applier.Inventory(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	var names []string
	for _, id := range ids {
		names = append(names, id.Name)
	}
	return names
}

// withoutRealWrites fails the test if davit sends a write that is no dry run during do.
func withoutRealWrites(t *testing.T, s *Story, do func()) {
	t.Helper()
	s.Via.Reset()
	do()
	Same(t, "writes", s.Via.Requests().Where(IsRealWrite).String(), "")
}

// davit runs the command, with documents as its standard input.
func davit(t *testing.T, s *Story, documents string, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Kubeconfig: s.Via.Kubeconfig, Stdin: s.Expand(documents), Args: args}.Run(t)
}

// expectOutput fails the test unless a command ended with code and printed each of the words.
func expectOutput(t *testing.T, r harness.Result, code int, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(r.Stdout+r.Stderr, word) {
			t.Errorf("the output lacks %q: %s", word, r)
		}
	}
	if r.Code != code {
		t.Errorf("want exit %d: %s", code, r)
	}
}

// createCopy creates an object under a new name, with all else that an export of it has.
func createCopy(t *testing.T, s *Story, original *unstructured.Unstructured, name string) {
	t.Helper()
	original.SetName(name)
	original.SetResourceVersion("")
	text, err := original.MarshalJSON()
	Must(t, err)
	s.Create(string(text))
}
