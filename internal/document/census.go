package document

// census is what one pass over a document's text tells about the cost of
// parsing it. The YAML library builds a whole document before it returns, at
// 160 bytes a node, so limits must be judged without it.
type census struct {
	entries  int  // mapping entries, list items and comments; each makes at most two nodes
	comments int  // at most this many
	depth    int  // an estimate
	aliased  bool // false if there is certainly no alias
}

// scanYAML counts punctuation. It does not know whether it is inside a string,
// so it may count too much, but no quoting can make it count too little.
func scanYAML(text []byte) census {
	var c census
	var anchors [256]bool // by nameHash
	brackets := 0
	for i, char := range text {
		switch char {
		case '\n':
			c.depth = max(c.depth, indentation(text[i+1:]))
		case ':', ',', '?':
			c.entries++
		case '-':
			if i+1 == len(text) || !isNameChar(text[i+1]) {
				c.entries++
			}
		case '#':
			c.entries++
			c.comments++
		case '[', '{':
			c.entries++
			brackets++
			c.depth = max(c.depth, brackets)
		case ']', '}':
			brackets = max(0, brackets-1)
		case '&':
			if hash, ok := nameHash(text[i+1:]); ok {
				anchors[hash] = true
			}
		case '*':
			if hash, ok := nameHash(text[i+1:]); ok && anchors[hash] {
				c.aliased = true
			}
		}
	}
	c.depth = max(c.depth, indentation(text))
	return c
}

// indentation returns the column at which a line's content starts, past the
// indicators that open nested blocks, as in "- - a".
func indentation(line []byte) int {
	for i, char := range line {
		opensBlock := (char == '-' || char == '?' || char == ':') && i+1 < len(line) && line[i+1] == ' '
		if char != ' ' && !opensBlock {
			return i
		}
	}
	return 0
}

// nameHash digests the anchor name that text starts with, if there is one.
func nameHash(text []byte) (hash byte, ok bool) {
	for _, char := range text {
		if !isNameChar(char) {
			break
		}
		hash, ok = hash*31+char, true
	}
	return hash, ok
}

func isNameChar(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-'
}

// scanJSON returns the length and census of the JSON object or array that text
// starts with, or 0 if there is none. It only matches brackets.
func scanJSON(text []byte) (int, census) {
	var c census
	if text[0] != '{' && text[0] != '[' {
		return 0, c
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case ',':
			c.entries++
		case '{', '[':
			c.entries++
			depth++
			c.depth = max(c.depth, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, c
			}
		}
	}
	return 0, c
}

// stringLength returns the length of the JSON string that text starts with,
// quotes included.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}
