package revision

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/parcel"
	"github.com/davit-k8s/davit/internal/record"
)

const (
	// version 2 has added Elsewhere, PreviousHealth, ForwardOnly and Adopted. A revision of version 1 is one without them.
	version, firstVersion = 2, 1

	// LongestText bounds, in bytes, an author, a message and a cause.
	LongestText = 4 << 10
)

// Outcome is how a revision's run ended.
type Outcome string

// The outcomes, which applier.Outcome describes.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "succeeded"
	Undone      Outcome = "undone"
	Failed      Outcome = "failed"
	Interrupted Outcome = "interrupted"
)

// Health is how the workloads of a revision were doing when the next one replaced it.
type Health string

// The values, as they are stored.
const (
	Healthy Health = "healthy"
	Failing Health = "failing"
)

// Header is all of a revision but its content.
type Header struct {
	V       int       `json:"v"`
	Number  int       `json:"revision"`
	Outcome Outcome   `json:"outcome"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author,omitempty"`
	Message string    `json:"message,omitempty"`
	Cause   string    `json:"cause,omitempty"`
	// RollbackTo is the number of the revision that the run replayed, or 0.
	RollbackTo int `json:"rollbackTo,omitempty"`
	// Previous is the number of the revision that was the current one when the run began, or may have been. It is 0 if there was none.
	Previous int `json:"previous,omitempty"`
	// PreviousHealth is how that revision was doing then. It is empty if the run could not tell.
	PreviousHealth Health `json:"previousHealth,omitempty"`
	// Holder is the identity under which the run held the set's Lease.
	Holder string `json:"holder,omitempty"`
	// FieldManager is that of the content's options, so that a rollback past this revision need not read the content.
	FieldManager string `json:"fieldManager,omitempty"`
	// Limit is the number of revisions that the set kept then. It stands in for a parent that has been deleted.
	Limit int `json:"limit"`

	// Digest is that of [Encoded].
	Digest string `json:"digest"`
	Parts  int    `json:"parts"`
	// Checksum is the SHA-256 of the parts together.
	Checksum string `json:"checksum"`
	// Elsewhere is nil unless it declares a Secret outside the namespace of its set.
	Elsewhere *parcel.Address `json:"elsewhere,omitempty"`
	// ForwardOnly holds the keys of those entries, so that a rollback past this revision need not read the content.
	ForwardOnly []string `json:"forwardOnly,omitempty"`
	// Adopted holds the keys of the entries that have joined the set after its first revision, and that it did not create.
	Adopted Adopted `json:"adopted,omitempty"`
	// Altered has a bit for each entry, which is set if its wrapper applied something other than it showed.
	Altered []byte `json:"altered,omitempty"`
}

// Ended returns the header with the outcome of its run. altered holds the indexes of entries.
func (h Header) Ended(outcome Outcome, cause string, altered []int) Header {
	h.Outcome, h.Cause, h.Altered = outcome, Cut(cause), nil
	if len(altered) > 0 {
		h.Altered = make([]byte, slices.Max(altered)/8+1)
	}
	for _, i := range altered {
		h.Altered[i/8] |= 1 << (i % 8)
	}
	return h
}

// Cut shortens a text to what a header holds.
func Cut(text string) string {
	const more = "..."
	if len(text) <= LongestText {
		return text
	}
	return strings.ToValidUTF8(text[:LongestText-len(more)], "") + more
}

// WhyNotReplayed says why a rollback cannot apply the entry with this index. It is "" if it can.
func (h Header) WhyNotReplayed(index int, e Entry) string {
	switch {
	case whyWithoutIntent[e.Origin] != "":
		return whyWithoutIntent[e.Origin]
	case e.Origin == Declared:
		return ""
	case h.Outcome != Succeeded:
		return "it was wrapped, and its run did not show what the wrapper applies"
	case index/8 < len(h.Altered) && h.Altered[index/8]&(1<<(index%8)) != 0:
		return "its wrapper applied something other than it showed"
	}
	return ""
}

func (h Header) encode() string {
	h.V = version
	text, _ := json.Marshal(h) // it holds nothing that can fail
	return string(text)
}

// decodeHeader reads the header of the revision with this number. Its errors never quote the text.
func decodeHeader(text string, number int) (Header, error) {
	var h Header
	err := json.Unmarshal([]byte(text), &h)
	isKnownOutcome := slices.Contains([]Outcome{Running, Succeeded, Undone, Failed, Interrupted}, h.Outcome)
	switch {
	case h.V > version:
		return Header{}, fmt.Errorf("it was %w (format %d; this one reads %d)", record.ErrNewer, h.V, version)
	case err != nil || h.V < firstVersion || h.Number != number || !isKnownOutcome || h.Parts < 1 || h.Limit < 1:
		return Header{}, errors.New("its header cannot be read")
	}
	return h, nil
}
