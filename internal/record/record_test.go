package record_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/record"
)

func keys(n int) record.Fields {
	data := record.Fields{}
	for i := range n {
		data[fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))] = nil
	}
	return record.Fields{"data": data}
}

// Records like these are in clusters. The files never change.
func TestVersionOneOpensInEachForm(t *testing.T) {
	for file, n := range map[string]int{"plain": 3, "compressed": 70, "digested": 3000} {
		text, err := os.ReadFile("testdata/v1-" + file + ".json")
		if err != nil {
			t.Fatal(err)
		}
		if !record.Same(string(text), record.Encode(keys(n))) {
			t.Errorf("%s: the same fields now give another record", file)
		}
		fields, err := record.Decode(string(text))
		if err != nil {
			t.Fatal(file, err)
		}
		holds(t, fields, keys(n))
		if _, ok := fields["data"].Lookup("a-key-that-was-never-declared"); ok {
			t.Errorf("%s holds an undeclared key", file)
		}
	}
}

func TestKeysAreValidAndStable(t *testing.T) {
	for manager, want := range map[string]string{
		"davit": "davit", "My_Operator-1.2": "My_Operator-1.2", "team/agent": "", "a b": "", strings.Repeat("x", 64): "",
	} {
		key := record.Key(manager)
		if want == "" {
			want = "m" + record.Digest([]byte(manager)) + "0"
		}
		if key != "record.davit-k8s.github.io/"+want || len(validation.IsQualifiedName(key)) > 0 {
			t.Errorf("Key(%q) = %q", manager, key)
		}
	}
	if got := record.Digest([]byte("abc")); got != "ungWv48Bz-p" {
		t.Errorf("Digest = %s", got)
	}
}

func TestDecodeRefusesWhatItDoesNotUnderstand(t *testing.T) {
	for _, text := range []string{
		``, `{}`, `[]`, `{"v":1}`, `{"v":0,"fields":{}}`, `{"v":1,"fields":null}`, `{"v":1,"fields":{"a":1}}`,
		`{"v":1,"gzip":"AAAA"}`, `{"v":1,"gzip":7}`, `{"v":1,"fields":{},"gzip":""}`, `{"v":1,"fields":{}} x`,
	} {
		if _, err := record.Decode(text); err == nil || errors.Is(err, record.ErrNewer) {
			t.Errorf("Decode(%q) = %v", text, err)
		}
	}
	if _, err := record.Decode(`{"v":2,"fields":[1]}`); !errors.Is(err, record.ErrNewer) {
		t.Errorf("a newer record: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(record.Encode(keys(2)))
	f.Add(record.Encode(keys(70)))
	f.Add(record.Encode(record.Fields{"é\"\n": {"#": nil, "name=a#2": nil}}))
	f.Fuzz(func(t *testing.T, text string) {
		fields, err := record.Decode(text)
		if err != nil {
			return
		}
		again, err := record.Decode(record.Encode(fields))
		if err != nil {
			t.Fatal(err)
		}
		holds(t, again, fields)
	})
}

func holds(t *testing.T, got, want record.Fields) {
	for name, sub := range want {
		found, ok := got.Lookup(name)
		if !ok {
			t.Fatalf("%q is lost", name)
		}
		holds(t, found, sub)
	}
}
