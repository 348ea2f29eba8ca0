package document

import "bytes"

// scalar passes a scalar and returns its text, quotes and indentation included.
func (s *skimmer) scalar(first byte) []byte {
	start := s.at
	switch {
	case first == '"':
		s.at += stringLength(s.text[start:])
	case first == '\'':
		s.singleQuoted()
	case (first == '|' || first == '>') && s.brackets == 0:
		return s.blockScalar()
	default:
		s.plain()
	}
	if last := bytes.LastIndexByte(s.text[start:s.at], '\n'); last >= 0 {
		s.lineStart = start + last + 1
	}
	return s.text[start:s.at]
}

func (s *skimmer) singleQuoted() {
	for s.at < len(s.text) && s.text[s.at] == '\'' { // two quotes in a row stand for one
		length := bytes.IndexByte(s.text[s.at+1:], '\'')
		if length < 0 {
			s.at = len(s.text)
			return
		}
		s.at += length + len("''")
	}
}

// plain passes an unquoted scalar, which goes on in each line that is indented
// further than the collection around it.
func (s *skimmer) plain() {
	lineStart := -1
	for at := s.at; at < len(s.text); at++ {
		switch char := s.text[at]; {
		case char == '\n':
			lineStart = at + 1
		case char == ' ', char == '\t':
		case lineStart >= 0 && s.brackets == 0 && at-lineStart <= s.column(),
			char == '#' && s.isBlank(at-1),
			char == ':' && s.isBlank(at+1),
			s.brackets > 0 && isFlowIndicator(char):
			return
		default:
			s.at = at + 1
		}
	}
}

func isFlowIndicator(char byte) bool {
	return char == ',' || char == '?' || char == '[' || char == ']' || char == '{' || char == '}'
}

// blockScalar passes a scalar that starts with | or >, up to the end of its last line.
func (s *skimmer) blockScalar() []byte {
	header := s.text[s.at:][:lineLength(s.text[s.at:])]
	least, indent := max(s.column(), 0)+1, 0
	if digit := bytes.IndexAny(header[:min(len(header), len("|+1"))], "123456789"); digit > 0 && header[digit-1] != '#' {
		indent = least - 1 + int(header[digit]-'0')
	}
	start := s.at + len(header)
	for s.at = start; s.at < len(s.text); {
		line := s.text[s.at:][:lineLength(s.text[s.at:])]
		content := bytes.TrimLeft(line, " ")
		spaces := len(line) - len(content)
		if !hasPrefix(content, "\n") {
			if indent == 0 {
				indent = max(spaces, least)
			}
			if spaces < indent {
				break
			}
		}
		s.at += len(line)
	}
	s.lineStart, s.keyColumn = s.at, -1
	return s.text[start:s.at]
}

// leastLength returns a length that a scalar's value has at least, however its
// white space is folded and whatever its escapes stand for.
func leastLength(text []byte) int {
	const longestEscape = len(`\U00000000`)
	length := len(text) - longestEscape*bytes.Count(text, []byte(`\`))
	for _, char := range text {
		if isSpace(char) || char == '"' || char == '\'' {
			length--
		}
	}
	return max(length, 0)
}
