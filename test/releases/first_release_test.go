package releases_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	"github.com/davit-k8s/davit/test/harness"
	. "github.com/davit-k8s/davit/test/story"
)

const firstRelease = "5ded774"

var errNoGitHistory = errors.New("this test builds commit " + firstRelease + ", which git cannot find in this checkout")

// buildFirstRelease builds that commit's command from git's history, into the checkout's bin folder, unless it is there.
var buildFirstRelease = sync.OnceValues(func() (string, error) {
	program, err := filepath.Abs("../../bin/davit-" + firstRelease)
	if _, statErr := os.Stat(program); err != nil || statErr == nil {
		return program, err
	}
	if exec.Command("git", "cat-file", "-e", firstRelease+"^{commit}").Run() != nil {
		return "", errNoGitHistory
	}
	source, err := os.MkdirTemp("", "davit-first-release")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	for _, step := range [][]string{
		{"git", "-C", "../..", "archive", "-o", archive, firstRelease},
		{"tar", "-C", source, "-xf", archive},
		{"go", "build", "-C", source, "-buildvcs=false", "-o", program, "./cmd/davit"},
	} {
		if out, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", step, err, out)
		}
	}
	return program, nil
})

// firstDavit returns a function that runs the first release's command, which must succeed.
func firstDavit(t *testing.T, s *Story) func(documents, line string) harness.Result {
	program, err := buildFirstRelease()
	if errors.Is(err, errNoGitHistory) {
		t.Skip(err)
	}
	Must(t, err)
	return func(documents, line string) harness.Result {
		t.Helper()
		return harness.Command{Program: program, Kubeconfig: s.Via.Kubeconfig, Stdin: documents, Args: strings.Fields(line)}.Run(t).MustSucceed(t)
	}
}

func TestBothReleasesRunOneSetInTurns(t *testing.T) {
	t.Parallel()
	s := New(t)
	first, apply := firstDavit(t, s), "apply -f - --set app"
	first(release(1), apply)
	s.Quietly(func() { s.Apply(release(1), app) })
	s.Apply(release(2), app, history)
	Same(t, "after this release", releaseAt(s), 2)
	s.Quietly(func() { first(release(2), apply) })

	t.Log("with the same kinds, the first release leaves the parent and its list alone")
	first(release(3), apply)
	Same(t, "after the first release", releaseAt(s), 3)
	Same(t, "missing", missing(t, s), nil)
	createCopy(t, s, s.Get("configmap/settings"), "copy")
	Same(t, "the copy", Actions(s.Apply(release(4), app))["copy"], applier.Kept)
	Same(t, "what the first release added is pruned", releaseAt(s), 4)
	s.Remove("configmap/copy")

	t.Log("with other kinds it rewrites the parent, which takes the list and leaves the history on")
	first(Join(release(5), Service("extra", "clusterIP: None")), apply)
	s.Expect(parent, "{.data}", "")
	Same(t, "missing", missing(t, s), nil)
	rollback(t, s, applier.CurrentRevision)
	Same(t, "after a rollback", releaseAt(s), 4)
	s.Absent("service/extra")
	s.Apply(release(6), app)
	Same(t, "the history", outcomes(t, s), "1 succeeded, 2 succeeded, 3 succeeded")
	s.Remove("secret/token6")
	Same(t, "the list is rebuilt", missing(t, s), []string{"token6"})

	t.Log("the first release knows of no revisions, so this one deletes those that it leaves")
	first("", "delete --set app")
	s.Absent("configmap/settings", parent)
	_, err := s.Run(applier.New(), app, applier.DeleteSet(true))
	Must(t, err)
	Same(t, "bookkeeping", bookkeeping(s), nil)
}

func agent(tag, more string) string {
	return strings.Replace(Workload("DaemonSet", "agent", "", Container("readinessProbe: {tcpSocket: {port: 1}}"+more)), ":v1", tag, 1)
}

const dropped = ", env: [{name: DROPPED, value: a}]"

func TestACanaryOfTheFirstReleaseIsAborted(t *testing.T) {
	t.Parallel()
	s := New(t)
	first := firstDavit(t, s)
	first(agent(":v1", ""), "apply -f - --set app --wait")
	first(agent(":v2", dropped), "rollout canary -f - --manual --soak 0")
	davit(t, s, "", "rollout", "abort", "ds/agent").MustSucceed(t)
	s.Quietly(func() { s.Apply(agent(":v1", ""), app) })
}

// goldenNamespace is where the objects in the file were stored. A set's ID depends on it.
const goldenNamespace = "golden"

// The file holds what the first release stored for a set of release(1) and
// agent(":v1"), with a canary of agent(":v2", dropped) that has passed. It never changes.
func TestWhatTheFirstReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Create("{apiVersion: v1, kind: Namespace, metadata: {name: " + goldenNamespace + "}}")
	s.Namespace = goldenNamespace
	data, err := os.ReadFile("testdata/first-release.json")
	Must(t, err)
	var objects []json.RawMessage
	Must(t, json.Unmarshal(data, &objects))
	for _, object := range objects {
		s.Create(string(object))
	}

	members, ids, err := applier.Inventory(t.Context(), s.Davit, "app", in(s)...)
	Must(t, err)
	Same(t, "members and missing", []int{len(members), len(ids)}, []int{3, 0})
	id := resources.ID{Namespace: goldenNamespace, Name: "agent"}
	snapshot, err := rollout.Inspect(t.Context(), s.Davit, id)
	Must(t, err)
	if snapshot.Canary == nil || snapshot.Canary.Phase != "passed" || len(snapshot.Canary.Nodes) != 1 {
		t.Fatalf("the canary is %+v", snapshot.Canary)
	}
	davit(t, s, "", "rollout", "promote", "ds/agent", "--force", "-n", goldenNamespace).MustSucceed(t)
	s.Expect("daemonset/agent", "{.spec.updateStrategy.type}", "RollingUpdate")
	s.Quietly(func() { s.Apply(Join(release(1), agent(":v2", dropped)), app) })

	s.Apply(Join(release(2), agent(":v2", "")), app)
	Same(t, "the release", releaseAt(s), 2)
	s.Expect("daemonset/agent", "{.spec.template.spec.containers[0].env}", "")
}
