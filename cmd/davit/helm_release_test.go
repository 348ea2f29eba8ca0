package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"testing"

	"github.com/davit-k8s/davit/internal/marks"
)

func TestTheCommandFindsTheRecordsThatTheLibraryRetires(t *testing.T) {
	if retiredOwner != marks.RetiredOwner {
		t.Errorf("the command looks for %q, and the library writes %q", retiredOwner, marks.RetiredOwner)
	}
}

func TestARecordIsInflatedOnlyUpToALimit(t *testing.T) {
	const release = `{"config": {"a": 1}, "manifest": ""}`
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(release)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	record := base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	if values, ok := valuesOfRecord(record, int64(len(release))); !ok || string(values) != `{"a": 1}` {
		t.Errorf("within the limit: %s, %v", values, ok)
	}
	if _, ok := valuesOfRecord(record, int64(len(release))-1); ok {
		t.Error("a record over the limit was read")
	}
}
