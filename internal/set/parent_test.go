package set_test

import (
	"encoding/base32"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

var (
	shop, _ = set.New("shop", "prod")
	migrate = meta.ID{Group: "batch", Kind: "Job", Namespace: "prod", Name: "migrate"}
)

func secretID(name string) meta.ID { return meta.ID{Kind: "Secret", Namespace: "other", Name: name} }

func stateOf(list set.List) set.State {
	state := set.State{Scope: set.NewScope(), List: list}
	for id := range list {
		shop.Add(state.Scope, id.GroupKind(), id.Namespace)
	}
	return state
}

func sample() set.State {
	state := stateOf(set.List{
		{Kind: "Namespace", Name: "prod"}: set.Expected, migrate: set.Optional,
		secretID("a"): set.Expected, secretID("b"): set.Expected,
	})
	state.Notes = set.Notes{History: 10, Succeeded: set.Succeeded{}.With(migrate, "one").With(migrate, "two")}
	return state
}

func parentOf(state set.State) tree.Object {
	parent, _ := shop.Declaration(state)
	return state.AddTo(parent)
}

func numbered(count int) set.List {
	list := set.List{}
	for i := range count {
		list[secretID(fmt.Sprint("member-", i))] = set.Expected
	}
	return list
}

// Parents like these are in clusters. The file never changes.
func TestVersionOneOfTheListIsGolden(t *testing.T) {
	data, err := os.ReadFile("testdata/list-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	golden, err := tree.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	// A stored list may also name objects as no members, which says no more than leaving them out.
	plain := tree.Map(golden, "plain")
	withoutOutsiders := strings.Replace(tree.String(plain, "data", "members.json"), `,"outsiders":["left"]`, "", 1)
	if diff := cmp.Diff(tree.With(plain, withoutOutsiders, "data", "members.json"), parentOf(sample())); diff != "" {
		t.Error(diff)
	}
	for name, want := range map[string]set.State{"plain": sample(), "packed": stateOf(numbered(1200))} {
		read, err := shop.Read(tree.Map(golden, name))
		if err != nil || !maps.Equal(read.List, want.List) || !read.Scope.Equal(want.Scope) || !read.Equal(want.Notes) {
			t.Errorf("%s: got %v, %v", name, read, err)
		}
	}
}

func TestAParentHoldsTwentyThousandMembersOfAnyName(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for length, keepsNames := range map[int]bool{63: true, 253: false} {
		list, noise := set.List{}, make([]byte, length)
		for range 20_000 {
			_, _ = random.Read(noise)
			list[secretID(strings.ToLower(base32.StdEncoding.EncodeToString(noise)[:length]))] = set.Expected
		}
		parent := parentOf(stateOf(list))
		packed, _ := base64.StdEncoding.DecodeString(tree.String(parent, "binaryData", "members.json.gz"))
		read, err := shop.Read(parent)
		if err != nil || len(packed) > 1<<20 || !read.List.Matches(list) || maps.Equal(read.List, list) != keepsNames {
			t.Fatalf("names of %d take %d bytes: %v", length, len(packed), err)
		}
		if wide := read.List.Union(list); len(wide) != len(list) || wide.Of(secretID(strings.Repeat("a", length))) != set.Unlisted {
			t.Errorf("names of %d: the union has %d entries", length, len(wide))
		}
	}
}

func TestAListThatCannotBeTrusted(t *testing.T) {
	parent := parentOf(sample())
	if read, err := shop.Read(tree.Without(parent, "data")); err != nil || read.List != nil || !read.Equal(sample().Notes) {
		t.Errorf("without a list: got %v, %v", read, err)
	}
	for word, damaged := range map[string]tree.Object{
		"newer davit (format 2":          tree.With(parent, `{"v":2,"groups":3}`, "data", "members.json"),
		"remove the key members.json":    tree.With(parent, `{"v":1}`, "data", "members.json"),
		"remove the key members.json.gz": tree.With(tree.Without(parent, "data"), "AAAA", "binaryData", "members.json.gz"),
		"not a number":                   tree.With(parent, "-1", "metadata", "annotations", "davit-k8s.github.io/history"),
		"run again":                      tree.With(parent, "{", "metadata", "annotations", "davit-k8s.github.io/succeeded"),
	} {
		if _, err := shop.Read(damaged); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q", err, word)
		}
	}
}

func TestWhoIsAMember(t *testing.T) {
	writtenBy := func(name, manager string) tree.Object {
		labels := tree.Object{"f:applyset.kubernetes.io/part-of": tree.Object{}}
		return shop.Mark(tree.Object{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Object{
			"name": name, "namespace": "other", "annotations": tree.Object{"record.davit-k8s.github.io/shipper": "{}"},
			"managedFields": []any{tree.Object{
				"manager": manager, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1",
				"fieldsV1": tree.Object{"f:metadata": tree.Object{"f:labels": labels}},
			}},
		}})
	}
	for what, c := range map[string]struct {
		obj                   tree.Object
		withList, withoutList bool
	}{
		"listed":                 {writtenBy("a", "shipper"), true, true},
		"listed and restored":    {writtenBy("a", "velero"), true, true},
		"without its annotation": {tree.Without(writtenBy("a", "shipper"), "metadata", "annotations"), true, false},
		"without its label":      {tree.Without(writtenBy("a", "shipper"), "metadata", "labels"), false, false},
		"a copy":                 {writtenBy("copy", "kubectl-create"), false, true},
		"of a deleted parent":    {writtenBy("left", "shipper"), false, true},
	} {
		if with, without := shop.IsMember(sample().List, c.obj), shop.IsMember(nil, c.obj); with != c.withList || without != c.withoutList {
			t.Errorf("%s: got %t with a list and %t without", what, with, without)
		}
	}
}

func TestSuccessesAreRememberedForEachDeclaration(t *testing.T) {
	succeeded := sample().Succeeded
	if !succeeded.Has(migrate, "one") || !succeeded.Has(migrate, "two") || succeeded.Has(migrate, "three") || succeeded.Has(secretID("migrate"), "one") {
		t.Errorf("got %v", succeeded)
	}
	full := append(succeeded, make(set.Succeeded, 8998)...).With(migrate, "three")
	if len(full) != 9000 || full.Has(migrate, "one") || !full.Has(migrate, "two") || !full.Has(migrate, "three") {
		t.Errorf("a full one has %d entries, or forgets the wrong one", len(full))
	}
}

func FuzzList(f *testing.F) {
	parent := parentOf(sample())
	f.Add(tree.String(parent, "data", "members.json"), tree.Annotation(parent, "davit-k8s.github.io/succeeded"))
	f.Add(`{"v":1,"groups":[{"kind":"A.b.","optional":["%"]}]}`, "")
	f.Fuzz(func(t *testing.T, list, succeeded string) {
		changed := tree.With(tree.With(parent, list, "data", "members.json"), succeeded, "metadata", "annotations", "davit-k8s.github.io/succeeded")
		read, err := shop.Read(changed)
		if err != nil {
			return
		}
		if again, err := shop.Read(parentOf(read)); err != nil || !maps.Equal(again.List, read.List) || !again.Equal(read.Notes) {
			t.Errorf("got %v, %v; want %v", again, err, read)
		}
	})
}
