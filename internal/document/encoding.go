package document

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\uFEFF"
	dosEndOfFile  = "\x1A"
)

// normalize returns data, which must be UTF-8, or UTF-16 with a byte order mark,
// as UTF-8 with a line feed at the end of every line.
func normalize(data []byte) ([]byte, *Problem) {
	// Nop leaves bad bytes for checkUTF8 to find, where a UTF-8 decoder would replace them.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || wasRepaired(data, text) {
		return nil, &Problem{Message: "not valid UTF-16; save the file as UTF-8"}
	}
	text = unifyLineEnds(bytes.TrimSuffix(text, []byte(dosEndOfFile)))
	if problem := checkUTF8(text); problem != nil {
		return nil, problem
	}
	// kubectl ends the last line too, which a final block scalar then keeps.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text, nil
}

// wasRepaired reports whether text has more replacement characters than data,
// from which it was decoded. The UTF-16 decoder writes one for whatever it
// cannot read, and returns no error.
func wasRepaired(data, text []byte) bool {
	var written string // U+FFFD in the byte order of data
	switch {
	case hasPrefix(data, "\xFF\xFE"):
		written = "\xFD\xFF"
	case hasPrefix(data, "\xFE\xFF"):
		written = "\xFF\xFD"
	default:
		return false
	}
	added := bytes.Count(text, []byte("\uFFFD"))
	for unit := range slices.Chunk(data, len(written)) {
		if string(unit) == written {
			added--
		}
	}
	return added > 0
}

// checkUTF8 refuses text that is not UTF-8. It refuses a zero byte too, which
// neither YAML nor JSON allows, since ASCII in a wider encoding passes for UTF-8.
func checkUTF8(text []byte) *Problem {
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return &Problem{
			Line:    1 + countLines(text[:at]),
			Message: "found a zero byte, as in UTF-32 or in UTF-16 without a byte order mark; save the file as UTF-8",
		}
	}
	if utf8.Valid(text) {
		return nil
	}
	number := 1
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return &Problem{Line: number, Message: "not valid UTF-8; save the file as UTF-8"}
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

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func countLines(text []byte) int {
	return bytes.Count(text, []byte("\n"))
}
