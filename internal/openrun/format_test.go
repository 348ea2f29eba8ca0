package openrun

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/revision"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const home, far = "prod", "far"

func object(kind, namespace, name, value string) (Place, Tree) {
	return Place{ID: revision.ObjectID{Kind: kind, Namespace: namespace, Name: name}},
		Tree{"apiVersion": "v1", "kind": kind, "metadata": tree.Object{"namespace": namespace, "name": name}, "data": tree.Object{"a": value, "large": int64(1<<62 + 1)}}
}

// sample uses each field of the format.
func sample() *Journal {
	settings, newSettings := object("ConfigMap", home, "settings", "new")
	_, oldSettings := object("ConfigMap", home, "settings", "old")
	token, newToken := object("Secret", far, "token", "new-value")
	_, oldToken := object("Secret", far, "token", "old-value")
	claim, oldClaim := object("PersistentVolumeClaim", home, "data", "")
	gadget, newGadget := object("Gadget", home, "g", "")
	return &Journal{
		Head: Head{Seal: "seal", Parent: Tree{"kind": "ConfigMap"}, Settings: Settings{
			Identity:  Identity{Declaring: revision.Options{FieldManager: "shipper"}, SkipsHooks: true, DeleteSet: true, Heir: new("helm"), RollbackTo: 3},
			HelmHooks: true, InOrder: true, AllowEmpty: true, CreateNamespace: true, Recreate: true, AllowDataLoss: true, TakeOver: []string{"kubectl"},
			Adopt: "never", Conflicts: "force", Propagation: "Orphan", History: new(5), Author: "ci", Message: "try", Timeout: time.Minute, HasPlan: true,
			Waits: Waits{
				Steady: new(time.Second), Graces: []Grace{{Class: "image", Duration: time.Hour}}, Logs: new(0), BasicRules: true,
				SkipNotReadyNodes: true, Health: []Health{{ID: gadget.ID, Ready: "condition=Ready", Failed: "condition=Stalled"}}, HasRules: true,
			},
		}},
		Declarations: []Declaration{
			{Place: settings, Intent: newSettings}, {Place: token, Intent: newToken},
			{Place: claim, IsDelete: true, IsSynced: true, Origin: revision.Foreign},
		},
		Changes: []Change{
			{Place: settings, Version: "v1", Before: oldSettings, Existed: true, Recreates: true, Orphans: true, Apply: &Apply{
				Declaration: 1, Membership: "join", TakeOver: []string{"kubectl"}, LeavesContent: true, Adopts: true, OnceDigest: "once",
			}},
			{Place: token, Version: "v1", Rank: 1, Before: oldToken, Existed: true, Apply: &Apply{Intent: newToken, Base: oldToken, Target: newToken}},
			{Place: gadget, Rank: 2, Origin: revision.Wrapped, IsUnread: true, IsOfNewKind: true, Apply: &Apply{Intent: newGadget}},
			{Place: claim, Rank: 3, Before: oldClaim, Existed: true, Deletes: true, Lost: "its volume", Outlives: true, Disown: &Disown{Manager: "davit", Heir: "helm"}},
		},
	}
}

func encoded(t testing.TB, j *Journal) map[string][]byte {
	t.Helper()
	declared, err := Declare(j.Settings.Identity, j.Declarations, home)
	if err != nil {
		t.Fatal(err)
	}
	shares, err := Encode(j.Head, declared, j.Changes, home)
	if err != nil {
		t.Fatal(err)
	}
	return shares
}

func golden(t testing.TB, namespace string) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/v1-" + namespace + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func sharesOf(homeText, farText []byte) map[string][]byte {
	return map[string][]byte{home: stored.Compress(homeText, gzip.BestSpeed), far: stored.Compress(farText, gzip.BestSpeed)}
}

// Journals like this one are in clusters. The files never change.
func TestVersionOneIsGolden(t *testing.T) {
	read, err := Decode(sharesOf(golden(t, home), golden(t, far)), home)
	if diff := cmp.Diff(sample(), read); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for namespace, share := range encoded(t, sample()) {
		text, err := stored.Inflate(share, 1<<20)
		if diff := cmp.Diff(string(golden(t, namespace)), string(text)); err != nil || diff != "" {
			t.Error(namespace, err, diff)
		}
		if hasValues := bytes.Contains(text, []byte("-value")); hasValues != (namespace == far) {
			t.Errorf("the values of the Secret are in %s: %t", namespace, hasValues)
		}
	}
}

// An open run is found by these two, also by a later davit.
func TestTheDigestAndTheSealAreGolden(t *testing.T) {
	j := sample()
	declared, err := Declare(j.Settings.Identity, j.Declarations, home)
	if got := declared.Digest + " " + declared.Seal; err != nil || got != "ae5d4f38e0fea5ef71b2992d643d57f9 ff4a4f4bc5a9885661cb30959e073957" {
		t.Errorf("got %s, %v", got, err)
	}
	_, j.Declarations[1].Intent = object("Secret", far, "token", "another")
	if other, _ := Declare(j.Settings.Identity, j.Declarations, home); other.Digest != declared.Digest || other.Seal == declared.Seal {
		t.Error("the value of a Secret must change the seal, and not the digest")
	}
}

func TestALargeJournalKeepsItsOrder(t *testing.T) {
	j := &Journal{}
	for i := range 2000 {
		place, intent := object("Secret", []string{home, far}[i%2], fmt.Sprint("s", i), "x")
		j.Declarations = append(j.Declarations, Declaration{Place: place, Intent: intent})
		j.Changes = append(j.Changes, Change{Place: place, Rank: i, Apply: &Apply{Declaration: i + 1}})
	}
	if read, err := Decode(encoded(t, j), home); err != nil || !cmp.Equal(j, read) {
		t.Errorf("it is not read back: %v", err)
	}
}

func TestADamagedJournalIsRefusedWithoutBeingQuoted(t *testing.T) {
	whole := string(golden(t, home))
	for name, c := range map[string]struct {
		text    string
		isNewer bool
	}{
		"empty":                             {},
		"cut short":                         {text: whole[:len(whole)-10]},
		"a later version":                   {text: strings.Replace(whole, `"v":1`, `"v":2`, 1), isNewer: true},
		"an unknown field":                  {text: strings.Replace(whole, `"deletes"`, `"shreds"`, 1), isNewer: true},
		"no such declaration":               {text: strings.Replace(whole, `"declaration":1`, `"declaration":9`, 1)},
		"an object that it says was absent": {text: strings.Replace(whole, `"existed":true,`, ``, 1)},
	} {
		_, err := Decode(sharesOf([]byte(c.text), nil), home)
		if err == nil || errors.Is(err, record.ErrNewer) != c.isNewer || strings.Contains(err.Error(), "settings") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnotherNamespaceSpeaksOnlyOfItsOwnSecrets(t *testing.T) {
	for name, text := range map[string][]byte{
		"a share that is gone": nil,
		"another object":       bytes.ReplaceAll(golden(t, far), []byte(`"namespace":"far"}`), []byte(`"namespace":"prod"}`)),
	} {
		j, err := Decode(sharesOf(golden(t, home), text), home)
		if err != nil || !j.Declarations[1].IsElsewhere || !j.Changes[1].IsElsewhere || j.Changes[1].Before != nil {
			t.Errorf("%s: got %+v, %v", name, j, err)
		}
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(golden(f, home), golden(f, far))
	f.Add([]byte(`{"v":1,"head":{}}`+"\n"+`{"change":{"apply":{"declaration":1}}}`), []byte(`{"number":-1}`))
	f.Fuzz(func(t *testing.T, homeText, farText []byte) {
		j, err := Decode(sharesOf(homeText, farText), home)
		if err != nil {
			return
		}
		for _, c := range j.Changes {
			if c.Apply != nil {
				j.IntentOf(c.Apply)
			}
		}
		again, err := Decode(encoded(t, j), home)
		if err != nil || len(again.Declarations) != len(j.Declarations) || len(again.Changes) != len(j.Changes) {
			t.Errorf("what was read is not read again: %v", err)
		}
	})
}
