// Package revision is the stored form of a set's history, and the rules for
// adding to it, trimming it and going back in it. It is pure.
//
// A revision is the declarations of one run. Its content is JSON, compressed and
// cut into parts of one Secret each. The first part also holds the header, in an
// annotation, so that a list of metadata tells a whole history.
package revision

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// largestContent bounds, in bytes, what is stored and so what a reader inflates.
const largestContent = 1 << 30

// Content is what a run declared.
type Content struct {
	Options Options
	// InOrder says that the run wrote its entries one at a time. It does not change what was declared.
	InOrder bool
	// Entries are in the order queued, with one for each object.
	Entries []Entry
}

// Options holds the options of a run that shape its declarations.
//
// To add one, add a field that is left out when it is zero, so that earlier
// revisions keep their digests. A release that meets a field which it does not
// know refuses the revision, since it could not replay it faithfully.
type Options struct {
	FieldManager  string            `json:"fieldManager,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Owners        []Owner           `json:"owners,omitempty"`
	RespectOwners bool              `json:"respectOwners,omitempty"`
	Policies      []Policy          `json:"policies,omitempty"`
	// Hooks are those of Helm's hooks that an entry comes after, or that are members. A rollback neither waits for them nor prunes them.
	Hooks []ObjectID `json:"hooks,omitempty"`
}

// Sorted returns the options with the policies sorted by their objects. Only the order of one object's policies matters.
func (o Options) Sorted() Options {
	o.Policies = slices.SortedStableFunc(slices.Values(o.Policies), func(a, b Policy) int { return meta.ID(a.ID).Compare(meta.ID(b.ID)) })
	return o
}

// Policy is what a run's options said of one object, in place of its annotations.
type Policy struct {
	ID     ObjectID `json:"object"`
	Step   int      `json:"step,omitempty"`
	After  ObjectID `json:"after,omitzero"`
	NoWait bool     `json:"noWait,omitempty"`
	Update string   `json:"update,omitempty"`
	Ignore string   `json:"ignore,omitempty"`
	Shared bool     `json:"shared,omitempty"`
	Keep   bool     `json:"keep,omitempty"`

	Restart     string `json:"restart,omitempty"`
	ForwardOnly bool   `json:"forwardOnly,omitempty"`
}

// ObjectID is the stored form of an object's ID.
type ObjectID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Owner is an owner that a run gave every object. It converts to and from resources.Owner.
type Owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`

	Controller         bool `json:"controller,omitempty"`
	BlockOwnerDeletion bool `json:"blockOwnerDeletion,omitempty"`
}

// Origin says what kind of value an entry was queued as.
type Origin string

const (
	// Declared is a value of package resources that declares its object.
	Declared Origin = ""
	// Wrapped is another type that shows a declaration, and that may apply a different one.
	Wrapped Origin = "wrapped"
	// Observed is a value that sends only its edits. It has no intent.
	Observed Origin = "observed"
	// Foreign is a resource that shows nothing. It has no intent.
	Foreign Origin = "foreign"
	// ForwardOnly is an object that no rollback may touch. It has no intent.
	ForwardOnly Origin = "forward-only"
	// Undeclared is a member of which a run that declared only a part did not have the whole declaration. It has no intent.
	Undeclared Origin = "undeclared"
)

var whyWithoutIntent = map[Origin]string{
	Foreign:     "it was a resource that shows no declaration",
	Observed:    "it was an observation, which declares nothing",
	ForwardOnly: "it is forward-only",
	Undeclared:  "its run declared only a part of the set",
}

// Entry is one applied object.
type Entry struct {
	ID     meta.ID
	Origin Origin
	// Intent has the namespace that the object was given.
	Intent tree.Object
	// IsElsewhere is true for a Secret whose intent has yet to be read from its own namespace.
	IsElsewhere bool
}

// storedContent is the content. Version 2 of the format has added the entries that are elsewhere.
type storedContent struct {
	Options Options           `json:"options"`
	InOrder bool              `json:"inOrder,omitempty"`
	Entries []json.RawMessage `json:"entries"`
}

// storedEntry has an ID only where there is no object to state it.
type storedEntry struct {
	Origin Origin          `json:"origin,omitempty"`
	ID     *ObjectID       `json:"id,omitempty"`
	Object json.RawMessage `json:"object,omitempty"`
	// Elsewhere is true for a Secret whose object is stored in its own namespace.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// Encoded is content that is ready to be compared and stored.
type Encoded struct {
	// Digest is the same for two runs that declare the same, in whatever order.
	Digest string
	Plain  []byte
	// Elsewhere holds the content of each other namespace that has a Secret.
	Elsewhere map[string][]byte
	// ForwardOnly is as in the [Header].
	ForwardOnly []string
}

// Encode serialises the content of a set whose namespace is home. Its errors never quote a value.
func (c Content) Encode(home string) (Encoded, error) {
	options, _ := json.Marshal(c.Options) // they hold only strings
	plain := append([]byte(`{"options":`), options...)
	if c.InOrder {
		plain = append(plain, `,"inOrder":true`...)
	}
	plain = append(plain, `,"entries":[`...)
	sums, elsewhere := make([][sha256.Size]byte, len(c.Entries)), map[string][]json.RawMessage{}
	for i, e := range c.Entries {
		data, err := e.marshal()
		if err != nil {
			return Encoded{}, fmt.Errorf("%s cannot be encoded as JSON", e.ID)
		}
		if i > 0 {
			plain = append(plain, ',')
		}
		if sums[i] = sha256.Sum256(data); e.belongsElsewhere(home) {
			elsewhere[e.ID.Namespace] = append(elsewhere[e.ID.Namespace], data)
			data, _ = json.Marshal(storedEntry{Origin: e.Origin, ID: (*ObjectID)(&e.ID), Elsewhere: true})
		}
		plain = append(plain, data...)
	}
	if plain = append(plain, "]}"...); len(plain) > largestContent {
		return Encoded{}, fmt.Errorf("the declarations take %d bytes, and a revision holds %d", len(plain), largestContent)
	}
	slices.SortFunc(sums, func(a, b [sha256.Size]byte) int { return bytes.Compare(a[:], b[:]) })
	digest := sha256.New()
	digest.Write(options)
	for _, sum := range sums {
		digest.Write(sum[:])
	}
	encoded := Encoded{Digest: hex.EncodeToString(digest.Sum(nil)), Plain: plain, Elsewhere: map[string][]byte{}}
	for _, e := range c.Entries {
		if e.Origin == ForwardOnly {
			encoded.ForwardOnly = append(encoded.ForwardOnly, set.KeyOf(e.ID, ""))
		}
	}
	for namespace, entries := range elsewhere {
		encoded.Elsewhere[namespace], _ = json.Marshal(storedContent{Entries: entries}) // They are JSON already.
	}
	return encoded, nil
}

// marshal writes a storedEntry, in one pass over the object.
func (e Entry) marshal() ([]byte, error) {
	if e.Intent == nil {
		return json.Marshal(storedEntry{Origin: e.Origin, ID: (*ObjectID)(&e.ID)})
	}
	return json.Marshal(struct {
		Origin Origin      `json:"origin,omitempty"`
		Object tree.Object `json:"object"`
	}{e.Origin, e.Intent})
}

func (e Encoded) compressed() []byte { return stored.Compress(e.Plain, gzip.BestSpeed) }

var errNotContent = errors.New("it does not hold declarations")

// decodeContent reads what Encode wrote. Its errors never quote the text.
func decodeContent(plain []byte) (Content, error) {
	var in storedContent
	if err := unmarshalKnown(plain, &in); err != nil {
		return Content{}, err
	}
	content := Content{Options: in.Options, InOrder: in.InOrder, Entries: make([]Entry, len(in.Entries))}
	for i, data := range in.Entries {
		var err error
		if content.Entries[i], err = decodeEntry(data); err != nil {
			return Content{}, err
		}
	}
	if in.Entries == nil { // which a rollback would take for an empty release
		return Content{}, errNotContent
	}
	return content, nil
}

func decodeEntry(data []byte) (Entry, error) {
	var in storedEntry
	if err := unmarshalKnown(data, &in); err != nil {
		return Entry{}, err
	}
	e := Entry{Origin: in.Origin, IsElsewhere: in.Elsewhere}
	switch hasObject := in.Origin == Declared || in.Origin == Wrapped; {
	case hasObject && !in.Elsewhere:
		if intent, err := tree.Decode(in.Object); err == nil {
			e.ID, e.Intent = meta.IDOf(intent), intent
		}
		if e.ID.Kind == "" || e.ID.Name == "" {
			return Entry{}, errNotContent
		}
	case hasObject || whyWithoutIntent[in.Origin] != "":
		if in.ID == nil {
			return Entry{}, errNotContent
		}
		e.ID = meta.ID(*in.ID)
	default:
		return Entry{}, errUnknownField
	}
	return e, nil
}

var errUnknownField = fmt.Errorf("it was %w, and uses a feature that this one lacks", record.ErrNewer)

// unmarshalKnown refuses JSON that has a field which the type lacks.
func unmarshalKnown[T any](data []byte, into *T) error {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	switch {
	case strict.Decode(into) == nil:
		return nil
	case json.Unmarshal(data, into) == nil:
		return errUnknownField
	}
	return errNotContent
}
