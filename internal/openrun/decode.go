package openrun

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// largestShare bounds, in bytes, what a reader inflates.
const largestShare = 1 << 30

var (
	errDamaged = errors.New("it is damaged")
	errNewer   = fmt.Errorf("it was %w", record.ErrNewer)
)

// Decode reads what [Encode] wrote. A share other than home's may be missing or damaged, and
// its lines then stay [Place.IsElsewhere]. Its errors never quote the text.
func Decode(shares map[string][]byte, home string) (*Journal, error) {
	lines, err := linesOf(shares[home])
	switch {
	case len(lines) > 0 && lines[0].V > version:
		return nil, fmt.Errorf("%w (format %d; this one reads %d)", errNewer, lines[0].V, version)
	case err != nil:
		return nil, err
	case len(lines) == 0 || lines[0].V != version || lines[0].Head == nil:
		return nil, errDamaged
	}
	j := &Journal{Head: *lines[0].Head}
	for _, l := range lines[1:] {
		switch {
		case l.Declaration != nil:
			j.Declarations = append(j.Declarations, *l.Declaration)
		case l.Change != nil:
			j.Changes = append(j.Changes, *l.Change)
		default:
			return nil, errDamaged
		}
	}
	for namespace, share := range shares {
		if namespace != home {
			j.fillIn(share, namespace)
		}
	}
	if slices.ContainsFunc(j.Changes, j.isUnsound) {
		return nil, errDamaged
	}
	return j, nil
}

// fillIn takes from a namespace only what is about that namespace's own Secrets.
func (j *Journal) fillIn(share []byte, namespace string) {
	lines, err := linesOf(share)
	if err != nil {
		return
	}
	fits := func(stub, whole Place, objects ...Tree) bool {
		isOther := func(obj Tree) bool { return obj != nil && meta.IDOf(obj) != stub.Object() }
		return stub.IsElsewhere && stub.ID == whole.ID && stub.ID.Namespace == namespace && !slices.ContainsFunc(objects, isOther)
	}
	for _, l := range lines {
		switch at := l.Number - 1; {
		case at < 0:
		case l.Declaration != nil && at < len(j.Declarations) && fits(j.Declarations[at].Place, l.Declaration.Place, l.Declaration.Intent):
			j.Declarations[at] = *l.Declaration
		case l.Change != nil && at < len(j.Changes) && fits(j.Changes[at].Place, l.Change.Place, l.Change.Before):
			j.Changes[at] = *l.Change
		}
	}
}

// isUnsound is true for a change that an undo would misread, as the create of an object that existed.
func (j *Journal) isUnsound(c Change) bool {
	lacksBefore := c.Existed != (c.Before != nil) && !c.IsElsewhere
	isOtherObject := c.Before != nil && tree.Name(c.Before) != c.ID.Name
	return lacksBefore || isOtherObject || c.Apply != nil && (c.Apply.Declaration < 0 || c.Apply.Declaration > len(j.Declarations))
}

// linesOf also returns the lines before the first that it cannot read.
func linesOf(share []byte) (lines []line, err error) {
	plain, err := stored.Inflate(share, largestShare)
	if err != nil {
		return nil, errDamaged
	}
	for text := range bytes.Lines(plain) {
		var l line
		strict := json.NewDecoder(bytes.NewReader(text))
		strict.DisallowUnknownFields()
		if strict.Decode(&l) != nil {
			if l = (line{}); json.Unmarshal(text, &l) == nil {
				return append(lines, l), errNewer
			}
			return lines, errDamaged
		}
		lines = append(lines, l)
	}
	return lines, nil
}
