package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\uFEFF"
	replacement   = "\uFFFD"
	dosEndOfFile  = "\x1A"

	// invalidBytes stands in for bytes that are not UTF-8, so that they do no
	// harm in a comment and are found again in a value. It is a noncharacter,
	// which Unicode sets aside for such internal use.
	invalidBytes = "\uFDD0"
)

// normalize returns data as UTF-8 with a line feed at the end of every line.
// It may overwrite data.
func normalize(data []byte) ([]byte, *Problem) {
	if wide := wideEncoding(data); wide != nil {
		var problem *Problem
		if data, problem = transcode(data, wide); problem != nil {
			return nil, problem
		}
	}
	data = unifyLineEnds(bytes.TrimSuffix(data, []byte(dosEndOfFile)))
	// kubectl ends the last line too, which a final block scalar then keeps.
	if !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, '\n')
	}
	return data, nil
}

// wideEncoding recognises UTF-16 and UTF-32 as the YAML specification says: by
// the byte order mark, or by the zero bytes of an ASCII first character.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 2 {
		return nil
	}
	first, second := string(data[:2]), string(data[2:min(4, len(data))])
	const zeros = "\x00\x00"
	littleEndian := first == "\xFF\xFE" || first[0] != 0 && first[1] == 0
	switch {
	case first == zeros:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case littleEndian && second == zeros:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case littleEndian:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case first == "\xFE\xFF" || first[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// transcode converts data to UTF-8. The decoder silently replaces what it
// cannot read, so any replacement character that it added is a problem.
func transcode(data []byte, from encoding.Encoding) ([]byte, *Problem) {
	damaged := &Problem{Message: "not valid UTF-16 or UTF-32 text; save the file as UTF-8"}
	text, _, err := transform.Append(from.NewDecoder(), make([]byte, 0, len(data)*3/2+utf8.UTFMax), data)
	if err != nil {
		return nil, damaged
	}
	encoded, err := from.NewEncoder().Bytes([]byte(replacement))
	if err != nil || bytes.Count(text, []byte(replacement)) > bytes.Count(data, encoded) {
		return nil, damaged
	}
	return text, nil
}

// unifyLineEnds turns CRLF, CR and the CRCRLF of a double conversion into LF,
// and drops a byte order mark from the start of any line, where concatenating
// files leaves one. It works in place.
func unifyLineEnds(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 && !bytes.Contains(text, []byte(byteOrderMark)) {
		return text
	}
	out := text[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\r':
			if hasPrefix(text[i:], "\r\n") || hasPrefix(text[i:], "\r\r\n") {
				continue
			}
			c = '\n'
		case c == byteOrderMark[0] && hasPrefix(text[i:], byteOrderMark) && (len(out) == 0 || out[len(out)-1] == '\n'):
			i += len(byteOrderMark) - 1
			continue
		}
		out = append(out, c)
	}
	return out
}

func markInvalidBytes(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte(invalidBytes))
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func countLines(text []byte) int {
	return bytes.Count(text, []byte("\n"))
}
