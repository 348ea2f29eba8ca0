package document

import (
	"bytes"
	"cmp"
)

// skimmer estimates a document's nesting and what its aliases add, in one pass
// and many times as fast as the YAML library parses it. It follows
// quotes, comments, block scalars and indentation, so text inside a string does
// not mislead it. On valid YAML it never counts more than [measurer] does, and
// counts less only for empty values, escapes and rare forms.
type skimmer struct {
	text          []byte
	at, lineStart int
	open          []collection // outermost first
	brackets      int          // the flow collections among open
	anchors       map[string]*size

	anchor     *size // of an anchor whose node has not begun
	anchorLine int   // the lineStart of that anchor
	keyColumn  int   // where the node began that a colon would make a key; -1 if none has
	depth      int
	added      size
}

// collection is a mapping or a list that has begun and not yet ended.
type collection struct {
	column int // of its entries; -1 in flow style
	isList bool
	anchor *size
	size
}

// skim returns the depth of a document and what its aliases add to it. It stops
// once either is past its limit.
func skim(text []byte) (depth int, added size) {
	s := skimmer{text: text, keyColumn: -1, anchors: map[string]*size{}}
	for s.skipToToken() && s.depth <= maxDepth && !s.added.isPastLimit() {
		s.token()
	}
	return s.depth, s.added
}

// skipToToken passes white space and comments, and reports whether text is left.
func (s *skimmer) skipToToken() bool {
	for s.at < len(s.text) {
		switch s.text[s.at] {
		case ' ', '\t':
			s.at++
		case '\n':
			s.at++
			s.lineStart, s.keyColumn = s.at, -1
		case '#':
			s.at += len(bytes.TrimSuffix(s.text[s.at:][:lineLength(s.text[s.at:])], []byte("\n")))
		default:
			return true
		}
	}
	return false
}

func (s *skimmer) token() {
	char, column := s.text[s.at], s.at-s.lineStart
	isIndicator := s.isBlank(s.at+1) || s.brackets > 0 && char != '-'
	if s.brackets == 0 && s.keyColumn < 0 {
		// The library lets an item's block scalar start in the column of the item's dash.
		s.endBlocksAt(column, char == '-' && isIndicator || char == '|' || char == '>')
	}
	switch {
	case (char == '-' || char == '?' || char == ':') && isIndicator:
		if char == ':' && s.keyColumn >= 0 {
			column, s.anchor = s.keyColumn, nil // any anchor was on an empty key
		}
		if s.at++; s.brackets == 0 {
			s.beginBlock(column, char == '-')
		}
		s.anchor = nil
	case char == ',', char == ']', char == '}':
		if s.at, s.anchor = s.at+1, nil; char != ',' && s.brackets > 0 {
			s.brackets--
			s.end()
		}
	default:
		if s.keyColumn < 0 {
			s.keyColumn = column
		}
		s.node(char)
	}
}

// node reads the start of a node: a property, a bracket, an alias or a scalar.
func (s *skimmer) node(first byte) {
	start, line := s.at, s.lineStart
	switch first {
	case '&':
		s.anchor, s.anchorLine = &size{}, line
		s.anchors[s.name()] = s.anchor
	case '!':
		for !s.isBlank(s.at) {
			s.at++
		}
	case '[', '{':
		s.at++
		s.brackets++
		s.begin(collection{column: -1})
	case '*':
		aliased := *cmp.Or(s.anchors[s.name()], &size{})
		s.beginMappingIfKey(line)
		s.added = size{nodes: s.added.nodes + aliased.nodes, bytes: s.added.bytes + aliased.bytes}
		s.depth = max(s.depth, len(s.open)+aliased.height)
		s.anchor = nil
		s.add(aliased)
	default:
		content := s.scalar(first)
		s.at = max(s.at, start+1)
		s.beginMappingIfKey(line)
		scalar := size{nodes: 1, bytes: leastLength(content)}
		if s.anchor != nil {
			*s.anchor, s.anchor = scalar, nil
		}
		s.add(scalar)
	}
}

// beginMappingIfKey is called after a scalar that began on the given line. An
// anchor on that same line belongs to the key, and one above it to the mapping.
func (s *skimmer) beginMappingIfKey(line int) {
	rest := bytes.TrimLeft(s.text[s.at:], " \t")
	if s.brackets > 0 || line != s.lineStart || !hasPrefix(rest, ":") {
		return
	}
	var ofKey *size
	if s.anchorLine == line {
		ofKey, s.anchor = s.anchor, nil
	}
	s.beginBlock(s.keyColumn, false)
	s.anchor = ofKey
}

// beginBlock begins a block collection, unless this is a further entry of one.
// A list may stand in the same column as the keys of the mapping around it.
func (s *skimmer) beginBlock(column int, isList bool) {
	if column > s.column() || column == s.column() && isList && !s.open[len(s.open)-1].isList {
		s.begin(collection{column: column, isList: isList})
	}
	s.anchor = nil
}

func (s *skimmer) endBlocksAt(column int, continuesList bool) {
	for s.column() > column || s.column() == column && s.open[len(s.open)-1].isList && !continuesList {
		s.anchor = nil // it was on an empty value
		s.end()
	}
}

// column returns the indentation of the innermost block collection, or -1.
func (s *skimmer) column() int {
	if blocks := len(s.open) - s.brackets; blocks > 0 {
		return s.open[blocks-1].column
	}
	return -1
}

func (s *skimmer) begin(c collection) {
	c.anchor, c.size, s.anchor = s.anchor, size{nodes: 1, height: 1}, nil
	s.open = append(s.open, c)
	s.depth = max(s.depth, len(s.open))
}

func (s *skimmer) end() {
	c := s.open[len(s.open)-1]
	s.open = s.open[:len(s.open)-1]
	if c.anchor != nil {
		*c.anchor = c.size
	}
	s.add(c.size)
}

func (s *skimmer) add(child size) {
	if len(s.open) > 0 {
		parent := &s.open[len(s.open)-1]
		parent.size = parent.with(child)
	}
}

// name reads the name of an anchor or an alias.
func (s *skimmer) name() string {
	start := s.at + 1
	for s.at = start; s.at < len(s.text) && isNameChar(s.text[s.at]); {
		s.at++
	}
	return string(s.text[start:s.at])
}

func (s *skimmer) isBlank(at int) bool { return at >= len(s.text) || isSpace(s.text[at]) }
