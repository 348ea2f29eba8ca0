package set_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

// withRuns uses each field of the format.
func withRuns() set.State {
	at, key := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), set.KeyOf(migrate, "pre-upgrade")
	address := parcel.Address{Name: shop.ParcelPrefix() + "run.abcdefgh", Parts: map[string]int{"prod": 2, "other": 1}}
	state := sample()
	state.Installed, state.Runs = set.IsNotInstalled, set.Runs{
		Open: []set.Run{{Digest: "first", State: set.Failed, Began: at, IsUnrecorded: true, Cause: "it has crashed"}, {
			Digest: "second", State: set.Suspended, Began: at, Revision: 4, RollbackTo: 2, Wait: true, NoBlock: true, Failures: 1,
			Journals: []parcel.Address{address}, Outdated: []string{"uid"}, Passed: []string{key}, Adopted: []string{set.KeyOf(secretID("a"), "")},
			Replicas: map[string]int64{key: 3}, Awaiting: "Job prod/migrate",
			Waits: map[string]set.Wait{"step": {
				Began: at, IsOver: true, Troubles: map[string]time.Time{"image": at},
				Attempts: map[string]set.Attempts{"pod": {UID: "uid", Restarts: 2, LastPull: at, LastWarning: at}},
			}},
		}},
		Failure: &set.Failure{Digest: "third", Seal: &address, Cause: "it has timed out", Kinds: []string{"timeout"}, Count: 2, Until: at},
	}
	return state
}

// Parents like this one are in clusters. The file never changes.
func TestVersionOneOfTheRunsIsGolden(t *testing.T) {
	data, err := os.ReadFile("testdata/runs-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	golden, err := tree.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	read, err := shop.Read(golden)
	want := withRuns()
	if diff := cmp.Diff(golden, parentOf(want)) + cmp.Diff(want.Runs.Open, read.Runs.Open) + cmp.Diff(want.Runs.Failure, read.Runs.Failure); err != nil || diff != "" || read.Installed != want.Installed {
		t.Error(err, diff, read.Installed)
	}
}

func withStoredRuns(text string) tree.Object {
	return tree.With(parentOf(sample()), text, "data", "runs.json")
}

func TestRunsThatAreNotUnderstoodAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"v":2,"open":"many"}`: "newer davit",
		`{"v":1,"open":`:        "is damaged",
		`{"v":1,"open":[{"journals":[{"name":"theirs","parts":{"prod":1}}]}]}`: "is damaged",
	} {
		if _, err := shop.Read(withStoredRuns(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheOldestOfManyRunsKeepOnlyTheirAdoptions(t *testing.T) {
	var runs set.Runs
	for i := range 10 {
		runs = runs.With(set.Run{Adopted: []string{fmt.Sprint(i)}, Journals: []parcel.Address{{Name: fmt.Sprint(i)}}})
	}
	if diff := cmp.Diff(set.Run{IsUnrecorded: true, Adopted: []string{"0", "1", "2"}}, runs.Open[0]); diff != "" || len(runs.Parcels()) != 7 {
		t.Error(diff, runs.Parcels())
	}
}

func FuzzRuns(f *testing.F) {
	f.Add(tree.String(parentOf(withRuns()), "data", "runs.json"))
	f.Fuzz(func(t *testing.T, text string) {
		read, err := shop.Read(withStoredRuns(text))
		if err != nil {
			return
		}
		for _, address := range read.Runs.Parcels() {
			if !strings.HasPrefix(address.Name, "davit-set-shop.") {
				t.Errorf("a run would delete %s", address.Name)
			}
		}
		if again, err := shop.Read(parentOf(read)); err != nil || !again.Runs.Equal(read.Runs) {
			t.Errorf("got %v, %v; want %v", again.Runs, err, read.Runs)
		}
	})
}

// Parents like this one are in clusters. The text never changes.
func TestVersionOneOfTheHooksIsGolden(t *testing.T) {
	golden := `{"v":1,"digest":"abc","parcel":{"name":"` + shop.ParcelPrefix() + `hooks.abcdefgh","parts":{"prod":1}}}`
	want := sample()
	want.Hooks = set.Hooks{Digest: "abc", Parcel: &parcel.Address{Name: shop.ParcelPrefix() + "hooks.abcdefgh", Parts: map[string]int{"prod": 1}}}
	with := func(text string) tree.Object { return tree.With(parentOf(sample()), text, "data", "hooks.json") }
	read, err := shop.Read(with(golden))
	if diff := cmp.Diff(with(golden), parentOf(want)) + cmp.Diff(want.Hooks, read.Hooks); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for text, want := range map[string]string{`{"v":2}`: "newer davit", "[": "damaged", `{"v":1,"digest":"abc","parcel":{"name":"password"}}`: "damaged"} {
		if _, err := shop.Read(with(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
