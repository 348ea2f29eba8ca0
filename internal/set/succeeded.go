package set

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
)

const (
	succeededVersion = 1
	// succeededUpTo entries take half of the 256 KiB that an object's annotations may hold.
	succeededUpTo = 9000
)

// Succeeded remembers which declarations of Jobs and Pods have run to success, oldest
// first. Each entry is a digest of an object's ID and its declaration, so one
// object may have many. When it is full, it forgets the oldest.
type Succeeded []string

// Has reports whether an object has succeeded with the declaration that has this digest.
func (s Succeeded) Has(id meta.ID, digest string) bool {
	return slices.Contains(s, successKey(id, digest))
}

// With returns s with one more success.
func (s Succeeded) With(id meta.ID, digest string) Succeeded {
	if s.Has(id, digest) {
		return s
	}
	return slices.Concat(s[max(0, len(s)+1-succeededUpTo):], Succeeded{successKey(id, digest)})
}

// Success is one declaration of an object that has run to success.
type Success struct {
	ID     meta.ID
	Digest string
}

// WithAll returns s with some more successes.
func (s Succeeded) WithAll(successes []Success) Succeeded {
	for _, success := range successes {
		s = s.With(success.ID, success.Digest)
	}
	return s
}

func successKey(id meta.ID, digest string) string {
	return record.Digest([]byte(id.Group + "/" + id.Kind + "/" + id.Namespace + "/" + id.Name + "/" + digest))
}

// storedSucceeded is version 1 of the format.
type storedSucceeded struct {
	V       int      `json:"v"`
	Digests []string `json:"digests"`
}

func (s Succeeded) encode() string {
	if len(s) == 0 {
		return ""
	}
	text, _ := json.Marshal(storedSucceeded{succeededVersion, s}) // it holds only strings
	return string(text)
}

func decodeSucceeded(text string) (Succeeded, error) {
	if text == "" {
		return nil, nil
	}
	var in storedSucceeded
	switch err := json.Unmarshal([]byte(text), &in); {
	case in.V > succeededVersion:
		return nil, fmt.Errorf("was %w (format %d; this one reads %d)", record.ErrNewer, in.V, succeededVersion)
	case err != nil || in.V != succeededVersion:
		return nil, errors.New("is damaged; removing it lets every Job that has succeeded run again")
	}
	return in.Digests, nil
}
