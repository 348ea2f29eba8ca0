package document

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v3"
)

// parseJSON returns the nodes of text, which json.Valid has accepted. The YAML
// library cannot stand in, since it refuses "\/", surrogate pairs, long keys
// and some tabs, and encoding/json tells neither lines nor duplicate keys.
func parseJSON(text []byte, line int) *yaml.Node {
	p := jsonParser{rest: text, line: line}
	return p.value()
}

type jsonParser struct {
	rest []byte
	line int
}

// peek returns the first byte of the next value or closing bracket. In valid
// JSON, commas and colons tell nothing new.
func (p *jsonParser) peek() byte {
	for i := 0; ; i++ {
		switch c := p.rest[i]; c {
		case '\n':
			p.line++
		case ' ', '\t', ',', ':':
		default:
			p.rest = p.rest[i:]
			return c
		}
	}
}

func (p *jsonParser) take(length int) []byte {
	taken := p.rest[:length]
	p.rest = p.rest[length:]
	return taken
}

func (p *jsonParser) value() *yaml.Node {
	first := p.peek()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch first {
	case '{':
		n.Kind, n.Content = yaml.MappingNode, p.members('}')
	case '[':
		n.Kind, n.Content = yaml.SequenceNode, p.members(']')
	case '"':
		n.Style, n.Value = yaml.DoubleQuotedStyle, unquote(p.take(stringLength(p.rest)))
	default:
		n.Value = string(p.take(bytes.IndexAny(p.rest, ",]} \t\n")))
		if first <= '9' {
			// Untagged, a number too large for a float64 would be a string.
			n.Style, n.Tag = yaml.TaggedStyle, floatTag
		}
	}
	return n
}

func (p *jsonParser) members(closing byte) []*yaml.Node {
	var members []*yaml.Node
	p.take(1)
	for p.peek() != closing {
		members = append(members, p.value())
	}
	p.take(1)
	return members
}

// unquote returns the value of a valid JSON string.
func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // cannot fail on a valid string
	return s
}
