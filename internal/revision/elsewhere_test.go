package revision

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/tree"
)

// storedWithParcel is a revision with a Secret of the namespace far, as the Secrets in each namespace.
type storedWithParcel struct {
	Home, Far []tree.Object
}

func (s storedWithParcel) shares() map[string][]byte {
	return map[string][]byte{"far": parcel.Join(s.Far)}
}

func sampleWithParcel(t testing.TB) (Header, Content, storedWithParcel) {
	t.Helper()
	header, content := sample()
	intent := tree.With(entryOf(Declared, "token", tree.Object{"a": "far-value"}).Intent, "far", "metadata", "namespace")
	content.Entries = append(content.Entries, Entry{ID: meta.IDOf(intent), Intent: intent})
	encoded, err := content.Encode(shop.Namespace)
	if err != nil || bytes.Contains(encoded.Plain, []byte("far-value")) {
		t.Fatalf("the value leaves its namespace, or %v", err)
	}
	elsewhere := ParcelOf(shop, header, encoded)
	header.Previous, header.PreviousHealth, header.Elsewhere = 6, Failing, &elsewhere.Address
	secrets, header := Secrets(shop, header, encoded)
	return header, content, storedWithParcel{secrets, elsewhere.Secrets["far"]}
}

// Revisions like this one are in clusters. The file never changes.
func TestVersionTwoIsGolden(t *testing.T) {
	data, err := os.ReadFile("testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	var golden storedWithParcel
	if err := json.Unmarshal(data, &golden); err != nil {
		t.Fatal(err)
	}
	header, content, written := sampleWithParcel(t)
	read := Gather(shop, golden.Home)[0]
	opened, err := read.Open(golden.shares())
	header.Checksum = read.Checksum // Go's compressor may change.
	diff := cmp.Diff(header, read.Header) + cmp.Diff(content, opened) +
		cmp.Diff(tree.Without(golden.Home[0], "data"), tree.Without(header.AddTo(written.Home[0]), "data")) +
		cmp.Diff(tree.Without(golden.Far[0], "data"), tree.Without(written.Far[0], "data"))
	if err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestARevisionWhoseValuesAreGoneDoesNotOpen(t *testing.T) {
	_, _, written := sampleWithParcel(t)
	for name, shares := range map[string]map[string][]byte{
		"deleted": nil, "damaged": {"far": []byte("noise")}, "in another namespace": {"other": written.shares()["far"]},
	} {
		if _, err := Gather(shop, written.Home)[0].Open(shares); err == nil || !strings.Contains(err.Error(), "Secret far/token") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzValuesElsewhere(f *testing.F) {
	_, _, written := sampleWithParcel(f)
	f.Add([]byte(`{"options":{},"entries":[{"object":{"apiVersion":"v1","kind":"Secret","metadata":{"name":"token","namespace":"far"}}}]}`))
	f.Fuzz(func(t *testing.T, plain []byte) {
		forged := ParcelOf(shop, Header{}, Encoded{Elsewhere: map[string][]byte{"far": plain}})
		opened, err := Gather(shop, written.Home)[0].Open(storedWithParcel{Far: forged.Secrets["far"]}.shares())
		if err != nil {
			return
		}
		if id := meta.IDOf(opened.Entries[len(opened.Entries)-1].Intent); id != (meta.ID{Kind: "Secret", Namespace: "far", Name: "token"}) {
			t.Errorf("another namespace has put %s into the revision", id)
		}
	})
}
