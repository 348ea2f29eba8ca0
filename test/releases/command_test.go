package releases_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	. "github.com/davit-k8s/davit/test/story"
)

func TestTheCommandsOfARelease(t *testing.T) {
	t.Parallel()
	s := New(t)
	run := func(documents, line string) func(code int, words ...string) {
		t.Helper()
		result := davit(t, s, documents, strings.Fields(line)...)
		return func(code int, words ...string) {
			t.Helper()
			expectOutput(t, result, code, words...)
		}
	}
	run("", "list")(0, "No sets")
	run("", "history --set app")(1, "does not exist")
	run(release(1), "apply -f - --set app --message lost")(0, "the message is not stored")
	run("", "diff --set app")(2, "keeps no history")
	run(release(1), "apply -f - --set app --history 5 --message \x1b[31mfirst --author ada -o json")(0, `"revision": 1`)
	run(Join(release(2), refused), "apply -f - --set app")(1, "undone")
	run(release(2), "apply -f - --set app")(0)
	run("", "history --set app")(0, "REVISION", "ada", `\x1b[31mfirst`, "2         undone", "spec.replicas", "3         succeeded  yes")
	run("", "list -A")(0, s.Namespace, "3 succeeded")

	run("", "diff --set app")(0)
	s.Edit("configmap/settings", "{data: {version: drifted}}")
	s.Remove("secret/token2")
	run("", "diff --set app")(1, "-  version: drifted", "+  key: '***'")

	run("", "rollback --set app --dry-run")(0, "revision 1, the last that succeeded before revision 3", "token1 created (dry run)")
	run("", "rollback --set app --to 1 --wait --message back -o json")(0, `"revision": 4`, `"rollbackTo": 1`)
	Same(t, "the release", releaseAt(s), 1)

	var listed struct {
		Items []struct {
			Revision                 int
			Outcome, Message, Author string
			Time                     time.Time
		}
	}
	Must(t, json.Unmarshal([]byte(davit(t, s, "", "history", "--set", "app", "-o", "json").MustSucceed(t).Stdout), &listed))
	if last := listed.Items[3]; last.Revision != 4 || last.Outcome != "succeeded" || last.Message != "back" || last.Author == "" || last.Time.IsZero() {
		t.Errorf("got %+v", last)
	}

	for _, line := range []string{
		"apply -f - --history 3", "apply -f - --set app --history -1", "apply -f - --message a", "rollback", "rollback --set app --to 0",
		"rollback --set=", "history", "diff", "diff --set app --field-manager other",
	} {
		run(release(1), line)(2, "--help")
	}
}

func TestRestartTakesAnyWorkload(t *testing.T) {
	t.Parallel()
	s := New(t)
	ready := Container("readinessProbe: {tcpSocket: {port: 1}}")
	documents := Join(Workload("Deployment", "web", "", ready), Workload("StatefulSet", "db", "", ready), Workload("Deployment", "held", "paused: true", ""))
	s.Apply(documents, app)
	for _, object := range []string{"deployment/web", "statefulset/db"} {
		s.Await(object, "{.status.readyReplicas}", "1")
		davit(t, s, "", "rollout", "restart", object, "--wait").MustSucceed(t)
	}
	restarted := 0
	for _, pod := range s.List("pods") {
		if pod.GetAnnotations()["kubectl.kubernetes.io/restartedAt"] != "" {
			restarted++
		}
	}
	Same(t, "restarted pods", restarted, 2)
	s.Quietly(func() {
		s.Apply(documents, app)
		expectOutput(t, davit(t, s, "", "rollout", "restart", "deployment/held"), 1, "paused")
		expectOutput(t, davit(t, s, "", "rollout", "restart", parent), 1, "a Deployment, a StatefulSet or a DaemonSet")
	})
}
