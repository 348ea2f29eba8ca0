package command_test

import (
	"errors"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/test/harness"
	"github.com/davit-k8s/davit/test/story"
)

func TestRevisionsCanBeCompletedAndCompared(t *testing.T) {
	t.Parallel()
	s := story.New(t)
	for _, value := range []string{"one", "two"} {
		s.Apply(story.ConfigMap("settings", "k: "+value), applier.Set("shop"), applier.History(5))
	}
	prints := func(code int, want string, args ...string) {
		t.Helper()
		result := harness.Davit(t, s.Via.Kubeconfig, args...)
		story.Same(t, "the exit code", result.Code, code)
		story.Mentions(t, errors.New(result.Stdout), want)
	}
	prints(1, "-  k: two\n+  k: one\n", "diff", "--set", "shop", "--to", "1")
	prints(0, "shop\n", "__complete", "history", "--set", "")
	prints(0, "1\n2\n", "__complete", "rollback", "--set", "shop", "--to", "")
	prints(0, s.Namespace+"\n", "__complete", "list", "-n", "")
	s.Expect("configmap/settings", "{.data.k}", "two")
}
