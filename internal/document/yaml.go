package document

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Each repair costs a few more parses, so a document gets only so many.
const (
	maxRepairs     = 200
	maxRepairBytes = 8 << 20
)

// parseYAML returns the root node of text, whose first line has the given
// number. What the library refuses though YAML allows it is repaired, without
// moving any line, and tried again.
func parseYAML(text []byte, line int) (*yaml.Node, *Problem) {
	if problem := commentInJSON(text, line); problem != nil {
		return nil, problem
	}
	masked := false
	for repairs := 0; ; repairs++ {
		root, err := decodeNode(bytes.NewReader(text))
		if err == nil {
			renumber(root, text, line)
			if masked {
				walk(root, unmaskEscapes)
			}
			return root, nil
		}
		if strings.Contains(err.Error(), "exceeded max depth") {
			return nil, tooDeep(line + max(reportedLine(err)-2, 0))
		}
		if !masked && strings.Contains(err.Error(), " escape ") {
			text, masked = maskEscapes(text)
			if masked {
				continue
			}
		}
		f := findFault(text, err)
		if !f.isStrayTab() || repairs >= maxRepairs || repairs*len(text) > maxRepairBytes {
			return nil, f.problem(line)
		}
		text = slices.Concat(text[:f.start], text[f.end-1:])
	}
}

// decodeNode parses exactly one document. It puts an empty line first, because
// the library's messages name another line for a fault on the first.
func decodeNode(r io.Reader) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(io.MultiReader(strings.NewReader("\n"), r))
	var doc yaml.Node
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Line: 2}, nil
	} else if err != nil {
		return nil, err
	}
	// The library stops without a word where a document's root ends.
	if err := decoder.Decode(new(yaml.Node)); err == nil {
		return nil, errors.New("a document marker follows a Unicode line separator")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return doc.Content[0], nil
}

// renumber turns the library's line numbers into the file's. The library also
// counts three Unicode separators as line ends, which editors do not.
func renumber(root *yaml.Node, text []byte, firstLine int) {
	separators := unicodeLineEnds(text)
	walk(root, func(n *yaml.Node) {
		line := n.Line - 2
		before, _ := slices.BinarySearch(separators, line)
		n.Line = firstLine + line - before
	})
}

func hasUnicodeLineEnds(text []byte) bool {
	return bytes.Contains(text, []byte("\u0085")) || bytes.Contains(text, []byte("\u2028")) || bytes.Contains(text, []byte("\u2029"))
}

// unicodeLineEnds lists the lines, as the library counts them from 0, that end
// in something other than a line feed.
func unicodeLineEnds(text []byte) []int {
	if !hasUnicodeLineEnds(text) {
		return nil
	}
	var lines []int
	line := 0
	for _, r := range string(text) {
		switch r {
		case '\u0085', '\u2028', '\u2029':
			lines = append(lines, line)
			line++
		case '\n':
			line++
		}
	}
	return lines
}
