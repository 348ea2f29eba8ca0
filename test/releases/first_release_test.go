package releases_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/applier"
	"github.com/davit-k8s/davit/resources"
	"github.com/davit-k8s/davit/rollout"
	. "github.com/davit-k8s/davit/test/story"
)

func agent(tag, more string) string {
	return strings.Replace(Workload("DaemonSet", "agent", "", Container("readinessProbe: {tcpSocket: {port: 1}}"+more)), ":v1", tag, 1)
}

const dropped = ", env: [{name: DROPPED, value: a}]"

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
