package parcel_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/tree"
)

func sample() parcel.Parcel {
	return parcel.Pack("applyset-id", "davit-set-shop.0123456789.run.abcdefgh", "seal", map[string][]byte{"prod": []byte("share"), "far": nil})
}

// Secrets like these are in clusters. The file never changes. Their version is that of what they hold.
func TestTheSecretsAreGolden(t *testing.T) {
	data, err := os.ReadFile("testdata/secrets.json")
	if err != nil {
		t.Fatal(err)
	}
	var golden map[string][]tree.Object
	if err := json.Unmarshal(data, &golden); err != nil {
		t.Fatal(err)
	}
	index := parcel.Index{Address: sample().Address, Seal: "seal"}
	if diff := cmp.Diff(golden, sample().Secrets) + cmp.Diff(index, parcel.IndexOf(golden["far"][0])) + cmp.Diff("share", string(parcel.Join(golden["prod"]))); diff != "" {
		t.Error(diff)
	}
}

func TestALargeShareIsCutAndJoined(t *testing.T) {
	share := bytes.Repeat([]byte("abcdefg"), 300<<10)
	parts := parcel.Pack("id", "name", "", map[string][]byte{"prod": share}).Secrets["prod"]
	if len(parts) != 3 || !bytes.Equal(parcel.Join(parts), share) {
		t.Errorf("%d parts do not give the share back", len(parts))
	}
}

func TestACopyOfAPartIndexesNothing(t *testing.T) {
	if index := parcel.IndexOf(tree.With(sample().Secrets["prod"][0], "copy", "metadata", "name")); index.Name != "" {
		t.Errorf("got %+v", index)
	}
}
