package manifest

import (
	"bytes"
	"fmt"
	"io"

	"github.com/juju/errors"
)

const (
	// maxInputSize is the limit on the bytes of all files together.
	maxInputSize = 64 << 20

	// longStream is the length at which a stream stops growing its buffer by
	// steps, which would hold it in memory three times over.
	longStream = 8 << 20

	errTooLarge = errors.ConstError("input is larger than the limit")
)

// readAtMost returns all of r, unless that is more than limit bytes. size is
// the length to expect, or 0.
func readAtMost(r io.Reader, size, limit int64) ([]byte, error) {
	tooLarge := func() error { return fmt.Errorf("%w of %d MiB", errTooLarge, maxInputSize>>20) }
	if size > limit {
		return nil, tooLarge()
	}
	r = io.LimitReader(r, limit+1)
	buffer := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	expected := max(size, longStream)
	n, err := buffer.ReadFrom(io.LimitReader(r, expected+1))
	if err == nil && n > expected {
		// Memory that is never written to costs nothing.
		buffer = bytes.NewBuffer(append(make([]byte, 0, limit+1+bytes.MinRead), buffer.Bytes()...))
		_, err = buffer.ReadFrom(r)
	}
	if err == nil && int64(buffer.Len()) > limit {
		return nil, tooLarge()
	}
	return buffer.Bytes(), err
}
