// Package record is the stored format that says which fields a manager declared.
//
// A record holds field names and list keys, never values. Version 1 is a JSON
// object with "v" and either "fields", a tree of names, or "gzip", that tree
// compressed and in base64.
package record

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/stored"
)

const (
	version = 1

	compressAbove = 4 << 10
	// All annotations of an object together may hold 256 KiB.
	digestAbove = 96 << 10
	maxInflated = 16 << 20

	// digested marks a node whose long names are stored as digests.
	digested  = "#"
	digestLen = 11
)

// Fields is a tree of declared names. A leaf is empty.
type Fields map[string]Fields

// Lookup returns what was declared under a name, and whether the name was.
func (f Fields) Lookup(name string) (Fields, bool) {
	if sub, ok := f[name]; ok {
		return sub, true
	}
	if _, ok := f[digested]; !ok {
		return nil, false
	}
	sub, ok := f[digested+Digest([]byte(name))]
	return sub, ok
}

// Digest is a short name for data. Records store it, so it never changes.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLen]
}

// Key returns the annotation that holds a field manager's record. A name that
// an annotation key cannot hold is replaced by its digest.
func Key(manager string) string {
	if !isPlain(manager) && (strings.Contains(manager, "/") || len(validation.IsQualifiedName(manager)) > 0) {
		manager = "m" + Digest([]byte(manager)) + "0"
	}
	return stored.RecordPrefix + manager
}

// TookOverKey returns the annotation which says that a field manager has taken over from its own name.
func TookOverKey(manager string) string {
	return stored.TookOverPrefix + strings.TrimPrefix(Key(manager), stored.RecordPrefix)
}

// isPlain spares the usual names a regular expression.
func isPlain(name string) bool {
	return name != "" && len(name) < 64 && !strings.ContainsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
}

// IsKey reports whether an annotation holds some manager's record.
func IsKey(annotation string) bool { return strings.HasPrefix(annotation, stored.RecordPrefix) }

// Encode returns the annotation's value. Equal fields give equal text, except
// that Go's compressor may change between releases: compare with Same.
func Encode(f Fields) string {
	plain := appendFields(make([]byte, 0, 512), f)
	if len(plain) <= compressAbove {
		return `{"v":1,"fields":` + string(plain) + `}`
	}
	packed := compress(plain)
	if len(packed) > digestAbove {
		packed = compress(appendFields(nil, withDigests(f)))
	}
	return `{"v":1,"gzip":"` + packed + `"}`
}

func appendFields(out []byte, f Fields) []byte {
	if len(f) == 0 {
		return append(out, "{}"...)
	}
	var room [16]string
	names := room[:0]
	for name := range f {
		names = append(names, name)
	}
	slices.Sort(names)
	separator := byte('{')
	for _, name := range names {
		out = append(appendName(append(out, separator), name), ':')
		out, separator = appendFields(out, f[name]), ','
	}
	return append(out, '}')
}

func appendName(out []byte, name string) []byte {
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(name) // a string always encodes
		return append(out, quoted...)
	}
	return append(append(append(out, '"'), name...), '"')
}

func withDigests(f Fields) Fields {
	out := make(Fields, len(f))
	for name, sub := range f {
		if len(name) > len(digested)+digestLen {
			name, out[digested] = digested+Digest([]byte(name)), nil
		}
		out[name] = withDigests(sub)
	}
	return out
}

func compress(plain []byte) string {
	return base64.StdEncoding.EncodeToString(stored.Compress(plain, gzip.DefaultCompression))
}

// ErrNewer means that a later release of davit wrote the record.
var ErrNewer = errors.New("written by a newer davit")

// Decode reads an annotation's value. Its errors never quote the text.
func Decode(text string) (Fields, error) {
	var head struct {
		V      int             `json:"v"`
		Fields json.RawMessage `json:"fields"`
		Gzip   json.RawMessage `json:"gzip"`
	}
	switch err := json.Unmarshal([]byte(text), &head); {
	case head.V > version:
		return nil, fmt.Errorf("%w (format %d; this one reads %d)", ErrNewer, head.V, version)
	case err != nil || head.V != version || (head.Fields == nil) == (head.Gzip == nil):
		return nil, errors.New("damaged: not a record")
	case head.Gzip != nil:
		if head.Fields, err = inflate(head.Gzip); err != nil {
			return nil, errors.New("damaged: cannot be decompressed")
		}
	}
	var f Fields
	if json.Unmarshal(head.Fields, &f) != nil || f == nil {
		return nil, errors.New("damaged: not a tree of field names")
	}
	return f, nil
}

func inflate(quoted json.RawMessage) ([]byte, error) {
	var packed []byte
	if err := json.Unmarshal(quoted, &packed); err != nil {
		return nil, err
	}
	return stored.Inflate(packed, maxInflated)
}

// Same reports whether two annotation values hold the same fields.
func Same(a, b string) bool {
	if a == b || !strings.Contains(a, `"gzip":"`) {
		return a == b
	}
	fa, errA := Decode(a)
	fb, errB := Decode(b)
	return errA == nil && errB == nil && fa.Equal(fb)
}

// Equal reports whether two trees hold the same names.
func (f Fields) Equal(other Fields) bool { return maps.EqualFunc(f, other, Fields.Equal) }

// Union returns the names that are in either tree.
func (f Fields) Union(other Fields) Fields {
	if len(other) == 0 {
		return f
	}
	out := make(Fields, len(f)+len(other))
	maps.Copy(out, f)
	for name, sub := range other {
		own, _ := f.Lookup(name)
		out[name] = own.Union(sub)
	}
	return out
}
