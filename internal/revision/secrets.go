package revision

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/set"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

const (
	secretType       = stored.Domain + "/revision"
	setLabel         = stored.Domain + "/revision-of"
	numberLabel      = stored.Domain + "/revision"
	headerAnnotation = stored.Domain + "/header"
	partKey          = "part"

	// partSize leaves a margin below the 1 MiB that a Secret holds.
	partSize = 1000 << 10
	// longestStem leaves room for two numbers within the 253 characters of a name.
	longestStem = 210

	// AnySelector matches the Secrets of all sets' revisions.
	AnySelector = setLabel
)

// Selector matches the Secrets of a set's revisions, and any copies of them.
func Selector(s set.Set) string { return setLabel + "=" + s.ID }

// SetID returns the ID of the set that a Secret is labelled as a revision of.
func SetID(secret tree.Object) string { return tree.Label(secret, setLabel) }

// SelectorOf matches the Secrets of one revision.
func SelectorOf(s set.Set, number int) string {
	return Selector(s) + "," + numberLabel + "=" + strconv.Itoa(number)
}

// Name returns the name of the Secret that holds one part of a revision. Both count from 1.
func Name(s set.Set, number, part int) string {
	return stem(s) + strconv.Itoa(number) + "-" + strconv.Itoa(part)
}

func stem(s set.Set) string {
	name := s.Parent
	if len(name) > longestStem {
		sum := sha256.Sum256([]byte(name))
		name = name[:longestStem-16] + hex.EncodeToString(sum[:8])
	}
	return name + ".v"
}

// parseName undoes Name.
func parseName(s set.Set, name string) (number, part int, ok bool) {
	numbers, ok := strings.CutPrefix(name, stem(s))
	first, second, _ := strings.Cut(numbers, "-")
	number, _ = strconv.Atoi(first)
	part, _ = strconv.Atoi(second)
	return number, part, ok && number > 0 && part > 0 && name == Name(s, number, part)
}

// IsPart reports whether an object has the place of a part of one of a set's revisions.
func IsPart(s set.Set, id meta.ID) bool {
	if !id.Is("Secret") || id.Namespace != s.Namespace {
		return false
	}
	_, _, ok := parseName(s, id.Name)
	return ok
}

// Secrets returns the Secrets that store a revision, and its complete header. The first holds the header.
func Secrets(s set.Set, h Header, content Encoded) ([]tree.Object, Header) {
	packed := content.compressed()
	var secrets []tree.Object
	for part := range slices.Chunk(packed, partSize) {
		secrets = append(secrets, tree.Object{
			"apiVersion": "v1", "kind": "Secret", "type": secretType,
			"metadata": tree.Object{
				"name": Name(s, h.Number, len(secrets)+1), "namespace": s.Namespace,
				"labels": tree.Object{setLabel: s.ID, numberLabel: strconv.Itoa(h.Number)},
			},
			"data": tree.Object{partKey: base64.StdEncoding.EncodeToString(part)},
		})
	}
	h.V, h.Digest, h.Parts, h.Checksum = version, content.Digest, len(secrets), checksum(packed)
	secrets[0] = h.AddTo(secrets[0])
	return secrets, h
}

// AddTo returns the first Secret of a revision with this header.
func (h Header) AddTo(secret tree.Object) tree.Object {
	return tree.With(secret, h.encode(), "metadata", "annotations", headerAnnotation)
}

func checksum(packed []byte) string {
	sum := sha256.Sum256(packed)
	return hex.EncodeToString(sum[:])
}

// Revision is one revision as it was found.
type Revision struct {
	// Header has only the number and the time when it cannot be read.
	Header
	// Secrets holds the parts that were found, by their number. They may be metadata alone.
	Secrets map[int]tree.Object
	// Damage says why the revision cannot be used, as far as metadata shows.
	Damage error
}

// Gather sorts Secrets into a set's history. It leaves out those that are not its own, such as copies.
func Gather(s set.Set, secrets []tree.Object) History {
	byNumber := map[int]map[int]tree.Object{}
	for _, secret := range secrets {
		number, part, ok := parseName(s, tree.Name(secret))
		if !ok || SetID(secret) != s.ID || tree.Terminating(secret) {
			continue
		}
		if byNumber[number] == nil {
			byNumber[number] = map[int]tree.Object{}
		}
		byNumber[number][part] = secret
	}
	var history History
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		r := newRevision(number, byNumber[number])
		if r.Elsewhere != nil && !s.HasParcel(*r.Elsewhere) { // What that names is deleted with the revision.
			r.Elsewhere, r.Damage = nil, errors.New("its header names Secrets that are not the set's")
		}
		history = append(history, r)
	}
	return history
}

func newRevision(number int, secrets map[int]tree.Object) Revision {
	r := Revision{Secrets: secrets, Damage: errors.New("its first part is missing")}
	if first := secrets[1]; first != nil {
		r.Header, r.Damage = decodeHeader(tree.Annotation(first, headerAnnotation), number)
	}
	if r.Damage != nil {
		r.Number = number
		_ = r.Time.UnmarshalText([]byte(tree.String(secrets[r.PartNumbers()[0]], "metadata", "creationTimestamp"))) // or it stays unknown
		return r
	}
	for part := 1; part <= r.Parts && r.Damage == nil; part++ {
		if secrets[part] == nil {
			r.Damage = fmt.Errorf("part %d of %d is missing", part, r.Parts)
		}
	}
	return r
}

// PartNumbers returns the numbers of the parts that were found, in order.
func (r Revision) PartNumbers() []int { return slices.Sorted(maps.Keys(r.Secrets)) }

// MayBeEdited reports whether the metadata fails to show that the content is as manager wrote it.
func (r Revision) MayBeEdited(manager string) bool {
	for _, secret := range r.Secrets {
		own := managed.Of(secret).Where(func(e *managed.Entry) bool { return e.Manager == manager })
		if !own.Owned().At("data", partKey).Any() {
			return true
		}
	}
	return false
}

// Verify is Damage for a revision whose Secrets were read whole.
func (r Revision) Verify() error {
	_, err := r.packed()
	return err
}

func (r Revision) packed() ([]byte, error) {
	if r.Damage != nil {
		return nil, r.Damage
	}
	var packed []byte
	for part := 1; part <= r.Parts; part++ {
		packed, _ = base64.StdEncoding.AppendDecode(packed, []byte(tree.String(r.Secrets[part], "data", partKey))) // or the checksum fails
	}
	if checksum(packed) != r.Checksum {
		return nil, errors.New("its content does not match its checksum")
	}
	return packed, nil
}

// Open returns the content of a revision whose Secrets were read whole. shares
// holds what it has stored in other namespaces. Its errors never quote the content.
func (r Revision) Open(shares map[string][]byte) (Content, error) {
	packed, err := r.packed()
	if err != nil {
		return Content{}, err
	}
	plain, err := stored.Inflate(packed, largestContent)
	if err != nil {
		return Content{}, errNotContent
	}
	content, err := decodeContent(plain)
	if err == nil {
		err = content.fillIn(shares)
	}
	return content, err
}

// IsBookkeeping reports whether an object is a set's parent, its Lease, or a part of a revision or a journal.
func IsBookkeeping(s set.Set, id meta.ID) bool {
	return id == s.ParentRef().ID() || id == s.LeaseID() || IsPart(s, id) || parcel.IsNamedFor(s.ParcelPrefix(), id)
}
