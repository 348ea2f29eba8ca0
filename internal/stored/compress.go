package stored

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

// Compress returns data in gzip's format, at one of its levels. Go's
// compressor may change between releases, so never compare what it returns.
func Compress(data []byte, level int) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, level) // the levels are constants
	_, _ = w.Write(data)                        // a Buffer does not fail
	_ = w.Close()
	return packed.Bytes()
}

// Inflate undoes [Compress], and refuses a result of more than limit bytes.
func Inflate(packed []byte, limit int) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, errors.New("it is larger than it may be")
	}
	return data, err
}
