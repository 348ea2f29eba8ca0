package document

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Splitter cuts the files of one input into documents, and holds them all
// together to the limits. The zero value is ready to use.
type Splitter struct {
	documents, entries int
	suspects           []*Document // those that have aliases or look deep
}

// Split returns the documents of one file, leaving out those that hold only
// comments. It parses nothing, so an input that is too large is refused at
// the cost of a few passes over its bytes.
func (s *Splitter) Split(data []byte) ([]*Document, *Problem) {
	text, problem := normalize(data)
	if problem != nil {
		return nil, problem
	}
	var docs []*Document
	for line, section := range sections(text) {
		for content := skipComments(section); len(content) > 0; content = skipComments(section) {
			doc, counted, rest := cutDocument(section, content, line)
			if problem := s.admit(doc, counted); problem != nil {
				return nil, problem
			}
			docs = append(docs, doc)
			line += countLines(section[:len(section)-len(rest)])
			section = rest
		}
	}
	return docs, nil
}

// sections yields the text between document markers, with its first line's
// number. YAML forbids a marker at the start of a line within any scalar, so
// no parser is needed to find them.
func sections(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		start, startLine := 0, 1
		for at, line := 0, 1; at < len(text); line++ {
			if text[at] == '\n' {
				at++
				continue
			}
			if width := markerWidth(text[at:]); width > 0 {
				if !yield(startLine, text[start:at]) {
					return
				}
				start, startLine = at+width, line
			}
			at += lineLength(text[at:])
		}
		yield(startLine, text[start:])
	}
}

// markerWidth returns the length of the document marker or directive that text
// starts with, or 0. Directives are dropped: the library refuses "%YAML 1.2".
func markerWidth(text []byte) int {
	switch text[0] {
	case '-', '.':
		isMarker := hasPrefix(text, "---") || hasPrefix(text, "...")
		if isMarker && (isSpace(text[3]) || text[3] == '#') {
			return 3
		}
	case '%':
		if hasPrefix(text, "%YAML 1.") || hasPrefix(text, "%TAG !") {
			return lineLength(text) - 1
		}
	}
	return 0
}

// cutDocument takes the first document off a section: one JSON value, of which
// a stream has many, or else all of it as YAML. content is the section past
// its leading comments. What is too large to be admitted is not examined.
func cutDocument(section, content []byte, line int) (doc *Document, counted census, rest []byte) {
	if length, counted := scanJSON(content); length > 0 {
		value := content[:length]
		if length > maxDocumentSize || json.Valid(value) {
			line += countLines(section[:len(section)-len(content)])
			return &Document{text: value, line: line, isJSON: true}, counted, content[length:]
		}
	}
	if len(section) <= maxDocumentSize {
		counted = scanYAML(section)
	}
	return &Document{text: section, line: line}, counted, nil
}

// skipComments returns text without its leading white space and comments.
func skipComments(text []byte) []byte {
	inComment := false
	for i, c := range text {
		switch {
		case c == '\n':
			inComment = false
		case c == '#':
			inComment = true
		case !inComment && !isSpace(c):
			return text[i:]
		}
	}
	return nil
}

// lineLength returns the length of text's first line with its line feed.
func lineLength(text []byte) int {
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		return i + 1
	}
	return len(text)
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }
