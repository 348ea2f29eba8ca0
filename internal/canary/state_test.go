package canary

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	jujuerrors "github.com/juju/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/tree"
)

func object(t *testing.T, text string) tree.Object {
	t.Helper()
	obj, err := tree.Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

const (
	oldRelease = `{"metadata":{"labels":{"gone":"1","release":"1"}},"spec":{"minReadySeconds":5,"revisionHistoryLimit":10,
		"updateStrategy":{"type":"RollingUpdate","rollingUpdate":{"maxUnavailable":1}},"template":{"image":"v1"}}}`
	newRelease = `{"metadata":{"labels":{"release":"2"},"annotations":{"note":"new"}},"spec":{"revisionHistoryLimit":0,
		"updateStrategy":{"type":"RollingUpdate","rollingUpdate":{"maxUnavailable":"10%"}},"template":{"image":"v2"}}}`
)

func golden(t *testing.T, version string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + version + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

// The file is what clusters hold. Never change it: add one for a new version.
func TestVersionOneIsWrittenAndReadAsStored(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	s, keep := Between(object(t, oldRelease), object(t, newRelease), 1)
	s.Phase, s.Started, s.Nodes, s.From = Paused, at, []string{"a", "b"}, Revision{"agent-abc", 3}
	s.SoakMillis, s.MaxRestarts, s.Forgiven, s.Manual, s.Checked = 60000, 1, 2, true, true
	s.Soaking, s.Pause = &Soaking{at, "digest"}, &Pause{Reason: "Requested", Message: "lunch", Since: at}
	if got := s.Encode(); got != golden(t, "v1") || keep != 1 {
		t.Fatalf("keeps %d revisions and encodes as\n%s", keep, got)
	}
	read, err := Decode(golden(t, "v1"))
	if err != nil || read.Encode() != golden(t, "v1") {
		t.Fatalf("read back as %s with %v", read.Encode(), err)
	}
	aborted := read.Old.Release(tree.With(read.Revert(read.Store(object(t, newRelease))), "v1", "spec", "template", "image"))
	if want := object(t, oldRelease); !tree.Equal(aborted, want) {
		t.Errorf("after an abort (-want +got):\n%s", cmp.Diff(want, aborted))
	}
}

// The file is what clusters hold. Never change it: add one for a new version.
func TestVersionTwoIsWrittenAndReadAsStored(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	before := object(t, `{"spec":{"updateStrategy":{"type":"OnDelete"},"template":{"image":"v1"}}}`)
	after := object(t, `{"spec":{"updateStrategy":{"type":"RollingUpdate","rollingUpdate":{"partition":1}},"template":{"image":"v2"}}}`)
	s, _ := Between(before, after, 1)
	s.Phase, s.Started, s.From, s.SoakMillis, s.MaxRestarts = Paused, at, Revision{"db-abc", 3}, 60000, 1
	s.Units = Units{Canary: "db-2", Last: "role=leader", Before: true, After: true, Turns: []Turn{{"db-1", "uid-1"}}, Spared: []types.UID{"uid-0"}}
	s.Pause = &Pause{Reason: "AfterUnitFailed", Message: "no quorum", Since: at, Promoting: true}
	if got := s.Encode(); got != golden(t, "v2") {
		t.Fatalf("encodes as\n%s", got)
	}
	read, err := Decode(golden(t, "v2"))
	if err != nil || read.Encode() != golden(t, "v2") || read.New.Partition() != 1 {
		t.Fatalf("read back as %s with partition %d and %v", read.Encode(), read.New.Partition(), err)
	}
	read.Phase = Promoting
	if !SettingsOf(read.Store(after)).OnDelete() {
		t.Error("a promotion has handed a StatefulSet to its controller")
	}
}

func TestRevertLeavesWhatOthersChanged(t *testing.T) {
	s, _ := Between(object(t, oldRelease), object(t, newRelease), 1)
	reverted := s.Revert(tree.With(object(t, newRelease), "theirs", "metadata", "labels", "release"))
	if diff := cmp.Diff(tree.Object{"gone": "1", "release": "theirs"}, tree.Map(reverted, "metadata", "labels")); diff != "" {
		t.Error(diff)
	}
}

func TestDecodeRefusesWhatItCannotTrust(t *testing.T) {
	with := func(from, to string) string { return strings.Replace(golden(t, "v1"), from, to, 1) }
	withUnits := func(from, to string) string { return strings.Replace(golden(t, "v2"), from, to, 1) }
	for _, c := range []struct {
		text string
		kind error
		word string
	}{
		{`{"v":3,"phase":7}`, jujuerrors.NotSupported, "newer davit"},
		{"hunter2", jujuerrors.NotValid, "not JSON"},
		{golden(t, "v1")[:90], jujuerrors.NotValid, "not JSON"},
		{"null", jujuerrors.NotValid, `"v"`},
		{with(`"paused"`, `"hunter2"`), jujuerrors.NotValid, `"phase"`},
		{with(`"pause":`, `"x":`), jujuerrors.NotValid, `"pause"`},
		{with(`"old":`, `"x":`), jujuerrors.NotValid, `"old"`},
		{with(`60000`, `9223372036854775807`), jujuerrors.NotValid, `"soakMillis"`},
		{with(`"minReadySeconds"`, `"template"`), jujuerrors.NotValid, `"edits"`},
		{with(`"v":1`, `"v":2`), jujuerrors.NotValid, `"v"`},
		{withUnits(`"v":2`, `"v":1`), jujuerrors.NotValid, `"v"`},
		{withUnits(`role=leader`, `hunter2 in (`), jujuerrors.NotValid, `"units"`},
	} {
		_, err := Decode(c.text)
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.word) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40s: got %v, want %v with %s", c.text, err, c.kind, c.word)
		}
	}
}
