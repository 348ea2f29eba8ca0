package revision

import (
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/tree"
)

var shop, _ = set.New("shop", "prod")

func entryOf(origin Origin, name string, data tree.Object) Entry {
	intent := tree.Object{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Object{"name": name, "namespace": "prod"}, "data": data}
	return Entry{ID: meta.IDOf(intent), Origin: origin, Intent: intent}
}

func sample() (Header, Content) {
	header := Header{
		Number: 7, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Author: "ada", Message: "first <try>",
		RollbackTo: 3, Holder: "host/1/abc", Limit: 10,
	}
	return header.Ended(Succeeded, "", []int{1}), Content{
		Options: Options{FieldManager: "shipper", Labels: map[string]string{"team": "a"}, Owners: []Owner{{APIVersion: "v1", Kind: "ConfigMap", Namespace: "prod", Name: "o", UID: "u"}}},
		InOrder: true,
		Entries: []Entry{
			entryOf(Declared, "plain", tree.Object{"large": int64(1<<62 + 1), "half": 0.5, "off": false, "none": nil}),
			entryOf(Wrapped, "altered", tree.Object{"a": "YQ=="}),
			entryOf(Wrapped, "hooked", tree.Object{"a": "Yg=="}),
			{ID: meta.ID{Group: "apps", Kind: "Deployment", Namespace: "prod", Name: "seen"}, Origin: Observed},
			{ID: meta.ID{Kind: "Bucket", Name: "far"}, Origin: Foreign},
		},
	}
}

func secretsOf(t testing.TB, h Header, c Content) ([]tree.Object, Header) {
	t.Helper()
	encoded, err := c.Encode(shop.Namespace)
	if err != nil {
		t.Fatal(err)
	}
	return Secrets(shop, h, encoded)
}

func golden(t testing.TB) tree.Object {
	t.Helper()
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	secret, err := tree.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

// Revisions like this one are in clusters. The file never changes.
func TestVersionOneIsGolden(t *testing.T) {
	header, content := sample()
	_, header = secretsOf(t, header, content)
	read := Gather(shop, []tree.Object{golden(t)})[0]
	opened, err := read.Open(nil)
	if err != nil {
		t.Fatal(err)
	}
	header.Checksum, header.V = read.Checksum, 1 // Go's compressor may change
	if diff := cmp.Diff(header, read.Header) + cmp.Diff(content, opened); diff != "" {
		t.Error(diff)
	}
	var replayed []bool
	for i, e := range opened.Entries {
		replayed = append(replayed, read.WhyNotReplayed(i, e) == "")
	}
	if want := []bool{true, false, true, false, false}; !slices.Equal(replayed, want) {
		t.Errorf("replayed: got %v, want %v", replayed, want)
	}
	if read.Outcome = Interrupted; read.WhyNotReplayed(2, opened.Entries[2]) == "" {
		t.Error("a wrapper that was never seen to the end is trusted")
	}
}

func TestTheDigestIsOfWhatIsDeclared(t *testing.T) {
	digest := func(edit func(*Content)) string {
		header, content := sample()
		edit(&content)
		_, header = secretsOf(t, header, content)
		return header.Digest
	}
	same := digest(func(*Content) {})
	if digest(func(c *Content) { slices.Reverse(c.Entries); c.InOrder = false }) != same {
		t.Error("the order changes the digest")
	}
	for what, edit := range map[string]func(*Content){
		"a value":     func(c *Content) { tree.Map(c.Entries[0].Intent, "data")["off"] = true },
		"an entry":    func(c *Content) { c.Entries = c.Entries[:4] },
		"a label":     func(c *Content) { c.Options.Labels["team"] = "b" },
		"an owner":    func(c *Content) { c.Options.Owners[0].UID = "v" },
		"the manager": func(c *Content) { c.Options.FieldManager = "" },
	} {
		if digest(edit) == same {
			t.Errorf("%s does not change the digest", what)
		}
	}
}

func TestALargeRevisionIsSplitAndItsDamageIsFound(t *testing.T) {
	noise := make([]byte, 5<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	header, _ := sample()
	content := Content{Entries: []Entry{entryOf(Declared, "large", tree.Object{"a": base64.StdEncoding.EncodeToString(noise)})}}
	secrets, _ := secretsOf(t, header, content)
	if opened, err := Gather(shop, secrets)[0].Open(nil); err != nil || len(secrets) != 3 || !cmp.Equal(opened, content) {
		t.Fatalf("%d parts: %v", len(secrets), err)
	}
	withHeader := func(text string) tree.Object {
		return tree.With(secrets[0], text, "metadata", "annotations", headerAnnotation)
	}
	for want, damaged := range map[string][]tree.Object{
		"first part is missing":  secrets[1:],
		"part 3 of 3 is missing": secrets[:2],
		"part 2 of 3 is missing": {secrets[0], tree.With(secrets[1], "copy", "metadata", "name"), secrets[2]},
		"match its checksum":     {secrets[0], tree.With(secrets[1], secrets[2]["data"], "data"), secrets[2]},
		"header cannot be read":  {withHeader(`{"v":1,`), secrets[1], secrets[2]},
		"newer davit":            {withHeader(`{"v":3,"parts":"many"}`), secrets[1], secrets[2]},
	} {
		r := Gather(shop, damaged)[0]
		if _, err := r.Open(nil); err == nil || !strings.Contains(err.Error(), want) || r.Verify() == nil || r.Number != header.Number {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOptionThatThisReleaseLacksIsRefused(t *testing.T) {
	for _, text := range []string{
		`{"options":{"later":true},"entries":[]}`,
		`{"options":{},"entries":[{"origin":"later"}]}`,
	} {
		if _, err := decodeContent([]byte(text)); !errors.Is(err, record.ErrNewer) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestEachSetHasNamesOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	long := strings.Repeat("a.", 121)
	for _, name := range []string{"a", "a.v1", "a.v1-1", long + "b", long + "c", "a" + long[:240] + "d"} {
		s, err := set.New(name, "prod")
		secret := Name(s, 1<<31-1, 1)
		if err != nil || len(validation.IsDNS1123Subdomain(secret)) > 0 || seen[secret] || !IsPart(s, meta.ID{Kind: "Secret", Namespace: "prod", Name: secret}) {
			t.Errorf("%s: %s, %v", name, secret, err)
		}
		seen[secret] = true
	}
}

// The checksum would stop nearly every input, so the target stores its content as a run does.
func FuzzRevision(f *testing.F) {
	header, content := sample()
	encoded, _ := content.Encode(shop.Namespace)
	f.Add(tree.Annotation(golden(f), headerAnnotation), encoded.Plain)
	f.Add(`{"v":2}`, []byte(`{"options":{},"entries":[{"object":null}]}`))
	f.Fuzz(func(t *testing.T, text string, plain []byte) {
		secrets, _ := Secrets(shop, header, Encoded{Plain: plain})
		foreign := Gather(shop, []tree.Object{tree.With(secrets[0], text, "metadata", "annotations", headerAnnotation)})[0]
		if _, err := foreign.Open(nil); err == nil && foreign.Checksum != Gather(shop, secrets)[0].Checksum {
			t.Error("content opens under another checksum")
		}
		opened, err := Gather(shop, secrets)[0].Open(nil)
		if err != nil {
			return
		}
		secrets, first := secretsOf(t, header, opened)
		again, err := Gather(shop, secrets)[0].Open(nil)
		if _, second := secretsOf(t, header, again); err != nil || len(again.Entries) != len(opened.Entries) || !sameUpToNumbers(first, second, opened, again) {
			t.Errorf("what was read is not read again: %v", err)
		}
	})
}

// sameUpToNumbers allows for a number such as -0.0, which is stored as another that equals it.
func sameUpToNumbers(first, second Header, a, b Content) bool {
	return first.Digest == second.Digest || slices.EqualFunc(a.Entries, b.Entries, func(a, b Entry) bool { return a.ID == b.ID && tree.Equal(a.Intent, b.Intent) })
}

func TestTheStoredFormOfTheHooksThatEntriesComeAfter(t *testing.T) {
	const want = `{"options":{"hooks":[{"group":"batch","kind":"Job","namespace":"shop","name":"migrate"}]},"entries":[]}`
	encoded, err := Content{Options: Options{Hooks: []ObjectID{{"batch", "Job", "shop", "migrate"}}}}.Encode(shop.Namespace)
	if err != nil || string(encoded.Plain) != want {
		t.Errorf("got %s, %v", encoded.Plain, err)
	}
}
